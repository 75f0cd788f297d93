"""A cluster leaves nothing behind, however the process that started it ends."""

import signal
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

from testkit.clusters.backends import running_pods
from testkit.clusters.control_plane import ControlPlane
from testkit.clusters.kind import Kind
from testkit.clusters.tools import tool
from testkit.clusters.workspace import REPOSITORY
from testkit.harness.waiting import eventually

OWNER = """
import sys
from testkit.clusters.backends import BACKENDS
from testkit.clusters.images import WEB
from testkit.clusters.workspace import OwnedWorkspace

with OwnedWorkspace() as workspace:
    cluster = BACKENDS[sys.argv[1]](workspace)
    cluster.start()
    cluster.kubectl("create", "deployment", "web", "--image", WEB)
    cluster.kubectl("rollout", "status", "deployment/web")
    print(workspace.directory, flush=True)
    sys.stdin.read()
"""


@pytest.mark.parametrize(
    "ending", [signal.SIGINT, signal.SIGKILL], ids=["a control plane, interrupted", "nodes, killed"]
)
def test_nothing_outlives_the_owner_of_a_cluster(ending):
    backend = ControlPlane if ending == signal.SIGINT else running_pods()
    with subprocess.Popen(
        [sys.executable, "-c", "import signal; signal.signal(2, signal.default_int_handler)" + OWNER, backend.backend],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
        cwd=REPOSITORY,
    ) as owner:
        directory = Path(owner.stdout.readline().strip())
        assert (directory / "kubeconfig").exists()
        processes = psutil.Process(owner.pid).children(recursive=True)
        containers = [task.name for task in directory.glob("*/containerd/*.v2.task/k8s.io/*")]
        if backend is Kind:  # its nodes are children of Docker's
            name = (directory / "kind-name").read_text()
            assert name in kind_clusters()
        else:
            assert ("httpd" if backend.runs_pods else "etcd") in map(name_of, processes)
            assert bool(containers) == backend.runs_pods
        owner.send_signal(ending)

    eventually(lambda: not directory.exists())
    eventually(lambda: not any(map(is_alive, processes)))
    assert [group for name in containers for group in Path("/sys/fs/cgroup").glob(f"**/{name}")] == []
    assert backend is not Kind or name not in kind_clusters()


def kind_clusters():
    return subprocess.check_output([tool("kind"), "get", "clusters"], text=True).split()


def name_of(process):
    """None for one that has ended since it was listed, as a node's calls of runc and iptables soon do."""
    try:
        return process.name()
    except psutil.NoSuchProcess:
        return None


def is_alive(process):
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False
