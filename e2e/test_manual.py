"""The manual's commands work as printed, and restart only what they say."""

import sys
from pathlib import Path

import pytest

from e2e.clusters.images import WEB, WEB_2
from e2e.clusters.tools import tool
from e2e.manual import follow


@pytest.fixture
def read(cluster, operator, tmp_path):
    """Follows a page, and gives the commands after which the serving pods were other ones."""
    namespaces = []

    def read(page, namespace):
        namespaces.append(namespace)
        programs = [Path(sys.executable).parent, tool("kubectl").parent, tool("helm").parent]
        rollouts, before = [], set()
        for command, _ in follow(page, cluster, tmp_path, programs):
            if "--wait" in command or not command.startswith(("kubectl apply -f operand", "kubectl patch")):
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
    assert cluster.fetch("greeter", "tutorial") == f"Hello from {WEB_2}\n"


def test_moving_from_helm(cluster, read):
    (only,) = read("helm.md", "shop")
    assert only.startswith("helm install")
    assert cluster.fetch("shop", "shop") == f"Hello from {WEB}\n"
    assert cluster.run([tool("helm"), "list", "-q", "-n", "shop"]).stdout == ""
