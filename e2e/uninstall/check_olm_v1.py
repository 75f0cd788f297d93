"""The bundle, the catalog and olm-v1.yaml under the real OLM v1. Only `make olm-v1` runs this."""

import os
import subprocess
from pathlib import Path

import pytest

from e2e.uninstall.site import SLOW
from e2e.uninstall.trial import trial
from outlast import __version__
from testkit.clusters.control_plane import ControlPlane
from testkit.clusters.workspace import REPOSITORY, OwnedWorkspace
from testkit.harness.olm import OLM_V1_MARKS
from testkit.harness.olm_v1 import OlmV1
from testkit.harness.waiting import eventually
from testkit.image.build import IMAGE, NEXT_IMAGE, builder_for_tests
from testkit.registries import programs
from testkit.registries.fixtures import *  # noqa: F403
from tools.generate.__main__ import generated
from tools.generate.bundle import CSV

EARLIER = "0.0.1"
CRD = "CustomResourceDefinition"


class Extension:
    """The route of the manual: apply olm-v1.yaml, and delete the ClusterExtension."""

    namespace = "outlast-system"

    def __init__(self, cluster, manifests, version):
        self.cluster, self.manifests, self.version = cluster, manifests, version

    def apply(self):
        self.cluster.kubectl("apply", "-f", self.manifests)

    def install(self):
        self.apply()
        eventually(self.assert_installed, SLOW)

    def uninstall(self):
        self.cluster.kubectl("delete", "clusterextension", "outlast")

    def status(self):
        return self.cluster.get("ClusterExtension", "outlast")["status"]

    def assert_installed(self):
        status = self.status()
        reasons = {each["type"]: each["reason"] for each in status["conditions"]}
        assert reasons["Installed"] == reasons["Progressing"] == "Succeeded", status
        assert status["install"]["bundle"]["version"] == self.version
        return True


@pytest.fixture
def olm(crane):
    """Starts OLM on a cluster, and shows its logs. It ends with the cluster, since `site` needs it to uninstall."""
    started = []

    def start(cluster):
        started.append(OlmV1(cluster, Path(os.environ["OUTLAST_OLM_V1"]).resolve(), crane.host))
        started[-1].start(*os.environ.get("OUTLAST_OLM_V1_OPTIONS", "").split())

    yield start
    for daemon in (daemon for each in started for daemon in each.daemons):
        if daemon.running:
            print(daemon.tail(15))


@pytest.fixture
def release(crane, tmp_path):
    """Pushes the bundle and the catalog under some version, and gives the route that installs them."""

    def release(cluster, version=__version__, image=IMAGE, crds_of=None):
        folder = tmp_path / version
        bundle, catalog = (f"{crane.host}/outlast-{part}:{version}" for part in ("bundle", "catalog"))
        for name, text in generated("THE-IMAGE", bundle, catalog).items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            if crds_of and name.endswith("customresourcedefinition.yaml"):
                text = subprocess.run(["git", "show", f"{crds_of}:{name}"], **_CAPTURED).stdout or text
            (folder / name).write_text(text.replace(__version__, version).replace("THE-IMAGE", image))
        for dockerfile, reference in (("bundle/Dockerfile", bundle), ("catalog.Dockerfile", catalog)):
            archive = folder / f"{Path(dockerfile).name}.tar"
            builder_for_tests().build(folder / "config" / dockerfile, reference, archive)
            programs.run("crane", "push", archive, reference)
        return Extension(cluster, folder / "config/olm-v1.yaml", version)

    return release


_CAPTURED = {"cwd": REPOSITORY, "capture_output": True, "text": True}


@pytest.fixture
def control_plane(olm):
    with OwnedWorkspace() as workspace:
        cluster = ControlPlane(workspace)
        cluster.start()
        olm(cluster)
        yield cluster


def test_olm_takes_the_crds_of_the_last_release_to_these(control_plane, release):
    """OLM refuses an upgrade whose CRDs could reject what is stored, and is stricter in that than Kubernetes."""
    last = os.environ.get("OUTLAST_LAST_RELEASE") or "HEAD"
    subprocess.run(["git", "rev-parse", "--verify", last], check=True, **_CAPTURED)
    release(control_plane, EARLIER, crds_of=last).install()
    release(control_plane).install()


def test_moving_to_olm_from_another_route(control_plane, release):
    cluster, route = control_plane, release(control_plane)
    cluster.outlast("install", "--crds-only")
    uids = {crd["metadata"]["uid"] for crd in cluster.list(CRD, labels="app.kubernetes.io/name=outlast")}
    route.apply()
    eventually(lambda: "already exists" in str(route.status()), SLOW)

    manual = (REPOSITORY / "docs/install.md").read_text()
    for line in manual.replace("\\\n", "").splitlines():
        if line.startswith(("kubectl label crd", "kubectl annotate crd")):
            cluster.kubectl(*line.split()[1:])
    route.install()
    assert {crd["metadata"]["uid"] for crd in cluster.list(CRD, labels="app.kubernetes.io/name=outlast")} == uids

    # The stand-in of the other tests must mark objects as OLM does.
    (role,) = (each for each in cluster.list("ClusterRole") if each["metadata"]["name"].startswith(f"{CSV}-"))
    for each in (role, cluster.get("Deployment", "outlast-operator", route.namespace)):
        assert OLM_V1_MARKS["labels"].items() <= each["metadata"]["labels"].items()
        assert OLM_V1_MARKS["annotations"].keys() <= each["metadata"]["annotations"].keys()
    for command in ("install", "uninstall"):
        assert "through OLM" in cluster.outlast(command, check=False).stderr
    cluster.kubectl("delete", "-f", route.manifests)
    eventually(lambda: not [each for kind in (CRD, "ClusterRole") for each in cluster.list(kind) if is_ours(each)])


def is_ours(obj):
    return "outlast" in obj["metadata"]["name"]


def test_operands_outlast_an_upgrade_and_an_uninstall(cluster, site, operands, olm, release):
    olm(cluster)
    present = release(cluster, image=NEXT_IMAGE)
    with trial(site, operands, release(cluster, EARLIER)) as then:
        assert cluster.get("ClusterRoleBinding", "outlast-operator-extra-olm")
        site.install(present)
        eventually(lambda: site.releaser()["spec"]["containers"][0]["image"] == NEXT_IMAGE and site.is_at_work(), SLOW)
        then.assert_nothing_restarted()

        present.uninstall()
        then.assert_outlasted(crds=False)
        site.install(present)
        cluster.outlast("restore", "--all")
