"""A bad release stops and rolls back, and its users never notice."""

from testkit.clusters.images import WEB, WEB_2, WEB_BROKEN
from testkit.harness.traffic import RequestLoop
from testkit.harness.waiting import eventually


def test_the_old_pods_serve_through_a_failed_upgrade(cluster, namespace, serve, publish_variant):
    hello = serve(publish_variant("1.0.0"), version="*", timeout="12s")
    pods, installed = hello.restarts(), hello.condition("Installed")

    with RequestLoop(cluster, "hello", namespace) as requests:
        publish_variant("1.1.0", WEB_BROKEN)
        eventually(lambda: WEB_BROKEN in [pod["spec"]["containers"][0]["image"] for pod in hello.pods()])
        hello.wait("Ready", "False", "RolledBack", timeout=60)
        eventually(lambda: hello.restarts() == pods)

        assert list(requests.answers) == [f"Hello from {WEB}"]
        assert hello.installed_version() == "1.0.0"
        assert hello.condition("Installed")["lastTransitionTime"] == installed["lastTransitionTime"]
        (failed,) = [entry for entry in hello.status()["history"] if entry["version"] == "1.1.0"]
        assert "exit code 3" in failed["cause"]

        publish_variant("1.2.0", WEB_2)
        hello.patch(timeout="10m")  # on a busy machine, a good rollout can outlast the short one
        eventually(lambda: hello.installed_version() == "1.2.0" and hello.is_ready())
        eventually(lambda: len(cluster.list("Pod", namespace)) == 2)

    assert requests.failures == []
    assert list(requests.answers) == [f"Hello from {WEB}", f"Hello from {WEB_2}"]
