"""A drain finishes, and an operand with two replicas and a readiness probe serves throughout."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from testkit.clusters.client import ApiError
from testkit.clusters.images import WEB, WEB_2, WEB_BROKEN
from testkit.harness.traffic import RequestLoop
from testkit.harness.waiting import eventually
from testkit.sample_chart import app_chart

UNHARDENED = {"spread": False, "disruptionBudget": False, "preStopSleep": 0}
OWN_BUDGET = """
    apiVersion: policy/v1
    kind: PodDisruptionBudget
    metadata: {name: own}
    spec:
      minAvailable: 1
      selector: {matchLabels: {app.kubernetes.io/instance: hello}}
"""
OWN_SPREAD = """
      topologySpreadConstraints:
        - maxSkew: 2
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: DoNotSchedule
          labelSelector: {matchLabels: {app.kubernetes.io/instance: hello}}
      automountServiceAccountToken:"""


def ready_pods(operand):
    return sum(each["ready"] for pod in operand.pods() for each in pod["status"].get("containerStatuses", ()))


def budgets(cluster, namespace):
    return [budget["metadata"]["name"] for budget in cluster.list("PodDisruptionBudget", namespace)]


def test_no_request_fails_while_every_node_is_drained_in_turn(
    cluster, namespace, nodes, serve, publish, create_operand
):
    charted = create_operand(publish(None, chart=app_chart(replicas=2)), "charted")
    agent = create_operand("node-agent", "agent", values={"image": WEB, "healthPort": 8080, "probePath": "/"})
    hello = serve()
    agent.wait("Ready")
    charted.wait("Ready", timeout=60)
    first_pods, agent_pods = hello.pod_uids() | charted.pod_uids(), agent.restarts()
    assert len(nodes.names) == 3
    assert len(set(nodes.of(hello))) == 2

    with RequestLoop(cluster, "hello", namespace) as requests, RequestLoop(cluster, "charted", namespace) as more:
        for node in nodes.names:
            nodes.drain(node)
            assert node not in nodes.of(hello) + nodes.of(charted)
            nodes.allow_all()
        eventually(lambda: ready_pods(hello) == ready_pods(charted) == 2)

    assert requests.failures == more.failures == []
    assert min(requests.succeeded, more.succeeded) > 50
    assert (hello.pod_uids() | charted.pod_uids()).isdisjoint(first_pods)
    assert len(set(nodes.of(hello))) == 2
    assert agent.restarts() == agent_pods


def test_control_without_hardening_a_drain_fails_requests(cluster, namespace, nodes, serve):
    """The other nodes stay cordoned, since a quick replacement can be ready before the old pods have stopped."""
    drained = nodes.names[1]
    nodes.allow(drained)
    hello = serve(availability=UNHARDENED)
    assert nodes.of(hello) == [drained] * 2

    with RequestLoop(cluster, "hello", namespace) as requests:
        nodes.drain(drained)
        eventually(lambda: requests.failures, 30)


def test_the_budget_saves_two_replicas_that_share_the_drained_node(cluster, namespace, nodes, serve):
    """As the control, but hardened. There is no room until a pod has gone, so its pause cannot cover for the budget."""
    first, drained, third = nodes.names
    nodes.allow(drained)
    hello = serve()
    assert nodes.of(hello) == [drained] * 2

    def left_on_the_node():
        return sum(pod["spec"].get("nodeName") == drained for pod in cluster.list("Pod", namespace))

    with RequestLoop(cluster, "hello", namespace) as requests, ThreadPoolExecutor(1) as thread:
        draining = thread.submit(nodes.drain, drained, timeout=90)
        eventually(lambda: left_on_the_node() < 2)
        assert ready_pods(hello) == 1
        nodes.allow(first, third)
        draining.result()
        eventually(lambda: ready_pods(hello) == 2)

    assert requests.failures == []


def test_a_single_replica_and_crashing_pods_do_not_hold_a_drain(cluster, namespace, nodes, serve, create_operand):
    nodes.allow(nodes.names[0])
    crashing = create_operand("web-service", "crashing", values={"image": WEB_BROKEN})
    single = serve(name="single", values={"replicas": 1})
    crashing.wait("Healthy", "False", message="exit code 3", timeout=60)
    nodes.allow_all()
    assert set(nodes.of(single) + nodes.of(crashing)) == {nodes.names[0]}
    assert "crashing" in budgets(cluster, namespace)

    nodes.drain(nodes.names[0], timeout=40)

    eventually(lambda: ready_pods(single) == 1)
    assert nodes.names[0] not in nodes.of(single) + nodes.of(crashing)


@pytest.mark.parametrize("count", [3, 1], ids=["as many replicas as nodes", "one node"])
def test_spread_never_blocks_a_rollout(nodes, serve, count):
    nodes.allow(*nodes.names[:count])
    hello = serve(values={"replicas": 3})
    assert set(nodes.of(hello)) == set(nodes.names[:count])

    hello.patch(values={"image": WEB_2})
    hello.wait("Ready", timeout=60)

    assert [pod["spec"]["containers"][0]["image"] for pod in hello.pods()] == [WEB_2] * 3
    assert set(nodes.of(hello)) == set(nodes.names[:count])


def test_a_template_keeps_its_own_budget_and_constraints(cluster, namespace, nodes, serve, publish_variant):
    hello = serve(publish_variant(edit=("\n      automountServiceAccountToken:", OWN_SPREAD), more=OWN_BUDGET))

    assert budgets(cluster, namespace) == ["own"]
    assert [each["maxSkew"] for each in hello.pods()[0]["spec"]["topologySpreadConstraints"]] == [2]
    nodes.drain(nodes.of(hello)[0], timeout=40)


def test_the_added_budget_yields_to_one_that_comes_later(cluster, namespace, nodes, serve):
    hello = serve()
    assert budgets(cluster, namespace) == ["hello"]

    cluster.apply(OWN_BUDGET, namespace)
    eventually(lambda: budgets(cluster, namespace) == ["own"])
    nodes.drain(nodes.of(hello)[0], timeout=40)

    cluster.delete("PodDisruptionBudget", "own", namespace)
    eventually(lambda: budgets(cluster, namespace) == ["hello"])


def test_preflight_names_what_a_drain_would_hurt(cluster, namespace, nodes, serve):
    serve(name="sturdy")
    cluster.outlast("preflight", "-n", namespace)

    nodes.allow(nodes.names[0])
    serve(name="huddled", availability=UNHARDENED)
    nodes.allow_all()
    serve(name="single", values={"replicas": 1})
    hello = serve()
    cluster.apply(OWN_BUDGET.replace("minAvailable: 1", "minAvailable: 2"), namespace)
    eventually(lambda: budgets(cluster, namespace) == ["own", "single", "sturdy"])
    eventually(lambda: cluster.get("PodDisruptionBudget", "own", namespace)["status"]["currentHealthy"] == 2)

    finished = cluster.outlast("preflight", "-n", namespace, check=False, env={"COLUMNS": "400"})

    assert finished.returncode == 1
    for operand, harm in [
        ("huddled", f"all its pods are on {nodes.names[0]}"),
        ("single", "its only pod"),
        ("hello", "own lets no pod go"),
    ]:
        assert any(operand in line and harm in line for line in finished.stdout.splitlines()), finished.stdout
    assert "sturdy" not in "".join(line for line in finished.stdout.splitlines() if line.startswith("  harm"))
    # And it is right about the last.
    pod = hello.pods()[0]["metadata"]["name"]
    eviction = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": pod}}
    with pytest.raises(ApiError, match="disruption budget"):
        cluster.request("POST", cluster.path("Pod", pod, namespace, "eviction"), eviction)
