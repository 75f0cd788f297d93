"""However it is installed, outlast runs a Jinja template and a chart away from the checkout."""

import base64
import os
import sys

import pytest

from testkit.clusters.images import WEB
from testkit.clusters.tools import tool, unavailable
from testkit.clusters.workspace import REPOSITORY
from testkit.harness import installation
from testkit.harness.handles import Operand
from testkit.harness.operator import Operator
from testkit.harness.waiting import eventually
from testkit.pins import write_constraints
from testkit.sample_chart import app_chart


@pytest.fixture(params=["wheel", "git"])
def programs(request, cluster, tmp_path):
    """The bin directory of a new environment that holds outlast and only what it declares."""
    if request.param == "wheel":
        # By way of the sdist, so that this is checked too.
        cluster.run([sys.executable, "-m", "build", "--no-isolation", "--outdir", tmp_path, REPOSITORY])
        (source,) = tmp_path.glob("*.whl")
    elif (REPOSITORY / ".git").exists():
        source = f"git+{REPOSITORY.as_uri()}"
    else:
        unavailable("needs a git checkout")
    pins = write_constraints(tmp_path / "pins.txt")
    programs = tmp_path / "venv" / "bin"
    cluster.run([sys.executable, "-m", "venv", "--without-pip", programs.parent])
    pip = [sys.executable, "-m", "pip", "--python", programs / "python"]
    cluster.run([*pip, "install", "--no-compile", "--constraint", pins, source], timeout=400)
    return programs


@pytest.fixture
def own_operator(cluster):
    operator = Operator(cluster)
    yield operator
    operator.stop()
    installation.remove_everything(cluster)


def test_an_installed_outlast_does_the_main_job(cluster, programs, own_operator, namespace, tmp_path):
    away = ["env", "-C", tmp_path, "-u", "PYTHONPATH"]
    outlast = [*away, programs / "outlast"]
    where = cluster.run([*away, programs / "python", "-c", "import outlast; print(outlast.__file__)"]).stdout
    assert where.startswith(str(programs.parent))
    assert cluster.get("CustomResourceDefinition", "operands.outlast.dev") is None

    cluster.run([*outlast, "install", "--crds-only"])
    installation.grant_access(cluster)
    # As a user has it: helm is found on the PATH.
    path = os.pathsep.join((str(tool("helm").parent), os.environ["PATH"]))
    own_operator.start(program=[*away, "-u", "OUTLAST_HELM", programs / "outlast"], env={"PATH": path})
    shipped = {path.parent.name for path in (REPOSITORY / "templates").glob("*/template.yaml")}
    eventually(lambda: {each["spec"]["package"] for each in cluster.list("OperandTemplate")} == shipped)

    (tmp_path / "app.tgz").write_bytes(base64.b64decode(app_chart()["archive"]))
    cluster.run([*outlast, "publish", "app.tgz", "--allow-namespace", namespace])
    charted = Operand.create(cluster, {"name": "charted", "namespace": namespace}, {"package": "app"})
    spec = {"package": "web-service", "values": {"image": WEB}}
    hello = Operand.create(cluster, {"name": "hello", "namespace": namespace}, spec)
    hello.wait("Ready", timeout=60)
    charted.wait("Ready", timeout=60)
    pods, uid = hello.restarts(), hello.object("Deployment")["metadata"]["uid"]
    cluster.kubectl("delete", "deployment", "-n", namespace, "hello", "--wait=false")
    eventually(lambda: hello.object("Deployment")["metadata"]["uid"] != uid and hello.is_ready())

    own_operator.stop()
    installation.revoke_access(cluster)
    assert hello.restarts() == pods
    for name in ("hello", "charted"):
        assert eventually(lambda name=name: cluster.fetch(name, namespace)) == f"Hello from {WEB}\n"
    assert "hello" in cluster.run([*away, programs / "kubectl-outlast", "list", "-n", namespace]).stdout
