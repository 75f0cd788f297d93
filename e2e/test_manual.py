"""The manual's commands work as printed, and restart only what they say."""

import sys
from pathlib import Path

import pytest

from e2e.manual import follow
from testkit.clusters.images import WEB_2, WEB_BROKEN
from testkit.clusters.tools import tool
from testkit.harness.handles import Operand
from testkit.harness.waiting import eventually


@pytest.fixture
def read(cluster, operator, tmp_path):
    """Follows a page, and gives the commands after which other pods were serving."""
    namespaces = []

    def read(page, namespace, after=lambda command: None):
        namespaces.append(namespace)
        programs = [Path(sys.executable).parent, tool("kubectl").parent, tool("helm").parent]
        rollouts, before = [], set()
        for command, _ in follow(page, cluster, tmp_path, programs):
            after(command)
            if not command.startswith(("kubectl apply -f operand", "kubectl patch")):  # the next command waits
                now = serving(cluster, namespace)
                rollouts += [command] if now != before else []
                before = now
        return rollouts

    yield read
    for namespace in namespaces:
        cluster.delete("Namespace", namespace)


def serving(cluster, namespace):
    return {
        (pod["metadata"]["uid"], container["restartCount"])
        for pod in cluster.list("Pod", namespace)
        if "deletionTimestamp" not in pod["metadata"]
        for container in pod["status"].get("containerStatuses", ())
        if container["ready"]
    }


def test_the_tutorial(cluster, read):
    assert read("tutorial.md", "tutorial") == ["outlast status greeter --wait", "outlast approve greeter 1.1.0 --wait"]
    eventually(lambda: cluster.fetch("greeter", "tutorial") == f"Hello from {WEB_2}\n")


def test_moving_from_helm_even_with_a_failed_first_upgrade(cluster, read):
    shop, helms_pods, told = Operand(cluster, "shop", "shop"), [], []

    def after(command):
        if command.startswith("helm install"):
            helms_pods.append(serving(cluster, "shop"))
        if command.startswith("outlast adopt") and "--yes" in command:
            shop.patch(
                timeout="10s", values={"image": dict(zip(("repository", "tag"), WEB_BROKEN.split(":"), strict=True))}
            )
            told.append(cluster.outlast("status", "shop", "-n", "shop", "--wait", check=False).stderr)
            shop.patch(timeout=None, values=None)
            shop.wait()
            helms_pods.append(serving(cluster, "shop"))

    install, upgrade = read("helm.md", "shop", after)

    assert (install.split()[:2], upgrade) == (["helm", "install"], "outlast status shop --wait")
    assert helms_pods[0] == helms_pods[1]
    assert "RolledBack" in told[0]
    assert "exit code 3" in told[0]
    eventually(lambda: cluster.fetch("shop", "shop") == f"Hello from {WEB_2}\n")
    assert cluster.run([tool("helm"), "list", "-q", "-n", "shop"]).stdout == "shop\n"
