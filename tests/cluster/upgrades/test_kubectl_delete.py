"""`kubectl delete` waits until the object is gone. It must not go on to wait for the one that takes its place."""

import time

import pytest

from testkit.clusters.client import write_kubeconfig
from testkit.harness.proxy import Proxy
from testkit.harness.waiting import eventually
from tests.cluster.upgrades import builders as b

DELAY = 0.08  # between kubectl's two calls, as from a distant cluster


@pytest.mark.parametrize("manifest", [b.deployment(), b.service()], ids=lambda manifest: manifest["kind"])
def test_it_returns_although_the_object_goes_between_its_first_look_and_its_watch(cluster, install, tmp_path, manifest):
    hello, _ = install([manifest])
    kind = manifest["kind"]

    def set_finalizers(*names):
        cluster.patch(kind, "hello", hello.namespace, {"metadata": {"finalizers": list(names)}})

    def kubectl_returns():
        finalizers = eventually(lambda: hello.is_ready() and hello.object(kind))["metadata"].get("finalizers", [])
        set_finalizers(*finalizers, "example.org/lingers")
        let_go = []

        def once_kubectl_has_looked(call):
            if call.resource and not call.name and not let_go:  # it lists the object, or watches it
                eventually(lambda: hello.object(kind)["metadata"]["finalizers"] == ["example.org/lingers"])
                let_go.append(set_finalizers())
                time.sleep(DELAY)

        with Proxy(cluster, as_admin=True) as proxy:
            proxy.rule = once_kubectl_has_looked
            arguments = (
                "delete",
                kind,
                "hello",
                "-n",
                hello.namespace,
                "--timeout=8s",
                "--kubeconfig",
                kubeconfig(proxy),
            )
            output = cluster.kubectl(*arguments, check=False)
        assert let_go, output
        return "timed out" not in output

    def kubeconfig(proxy):
        return write_kubeconfig(tmp_path / "kubeconfig", proxy.url, "", "")

    # On a loaded machine the delay can be longer than outlast allows for, so one success is enough.
    assert any(kubectl_returns() for _ in range(3))
    eventually(lambda: "deletionTimestamp" not in hello.object(kind)["metadata"])
