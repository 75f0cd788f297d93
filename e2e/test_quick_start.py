"""The README's quick start works as written, from a copy of the checkout, on a cluster that has nothing of outlast.

The nodes reach no registry, so the tests' own web image stands in for the README's, under that one's name.
"""

import os
import re
import shutil
import sys
from pathlib import Path

import pytest

from testkit.clusters import images
from testkit.clusters.tools import tool
from testkit.clusters.workspace import REPOSITORY
from testkit.harness import installation
from testkit.harness.handles import Operand
from testkit.harness.waiting import eventually
from testkit.pins import write_constraints


@pytest.fixture
def shell(cluster, token):
    shell = cluster.workspace.daemon(f"shell-{token}")
    yield shell
    shell.stop()
    installation.remove_everything(cluster)


def test_the_quick_start(cluster, shell, namespace, tmp_path):
    blocks = re.findall(r"^```sh\n(.*?)^```$", (REPOSITORY / "README.md").read_text(), re.M | re.S)
    (commands,) = (block for block in blocks if "kind: Operand" in block)
    (image,) = re.findall(r'image: "(.*?)"', commands)
    cluster.load_image(images.write_archive(tmp_path / "images.tar", web_also_as=f"docker.io/{image}"))
    checkout = shutil.copytree(REPOSITORY, tmp_path / "outlast", ignore=shutil.ignore_patterns(".*", "venv", "dist"))
    kubeconfig = shutil.copy(cluster.kubeconfig, tmp_path / "kubeconfig")
    cluster.kubectl("--kubeconfig", kubeconfig, "config", "set-context", "--current", "--namespace", namespace)
    python = Path(sys.executable).resolve()  # not that of the tests' own environment
    env = {
        "KUBECONFIG": str(kubeconfig),
        "KUBECACHEDIR": str(tmp_path / "cache"),
        "PATH": os.pathsep.join((str(python.parent), str(tool("kubectl").parent), os.defpath)),
        "PYTHONPATH": "",
        "PIP_CONSTRAINT": str(write_constraints(tmp_path / "pins.txt")),
        "PIP_COMPILE": "0",
    }

    script = f"trap 'kill $(jobs -p); wait' EXIT\ncd '{checkout}'\n{commands}\necho ran $(command -v outlast)"
    shell.start(["bash", "-e", "-c", script], env)
    eventually(lambda: not shell.running, 500)

    assert f"ran {checkout}/" in shell.tail(), shell.tail()
    assert Operand(cluster, "hello", namespace).is_ready()
    assert eventually(lambda: cluster.fetch("hello", namespace)) == f"Hello from {images.WEB}\n"
    log = (checkout / "outlast.log").read_text()
    assert "leading" in log and "Traceback" not in log
