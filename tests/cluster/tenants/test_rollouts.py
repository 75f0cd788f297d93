"""One tenant against a rollout that others wait in. The model in tests/decisions/operand has many more cases."""

import pytest

from testkit.harness.looking import image_of, runs
from testkit.harness.waiting import eventually
from testkit.sample import PARAMETERS, app

HOLD_UP = pytest.mark.cannot("Keep a release from the other namespaces")


@pytest.fixture
def first(publish):
    return publish(app(), parameters=PARAMETERS)


@pytest.fixture
def hostile(create_tenant, create_namespace):
    """Their namespace sorts first, and so has the first place."""
    return create_tenant(namespace=create_namespace("a"))


@pytest.fixture
def quiet(first, create_tenant, create_namespace):
    return create_tenant(namespace=create_namespace("b")).create_operand(first, version="*")


@HOLD_UP
def test_one_broken_operand_pauses_nobody_else(cluster, first, hostile, quiet):
    broken = hostile.create_operand(first, version="*")
    quiet.wait()
    broken.wait()
    quiet.patch(suspend=True)
    quiet.wait(status=None)
    second = first.release("1.1.0", app("app:2"), rollout={"maxConcurrent": 1})
    eventually(lambda: runs(broken, "1.1.0"))
    cluster.make_pods("crash", hostile.namespace)  # as an image of the tenant's own can at any time
    eventually(lambda: second.status().get("failed") == 1)
    quiet.patch(suspend=False)
    eventually(lambda: runs(quiet, "1.1.0"))


@HOLD_UP
def test_a_place_that_is_given_up_goes_to_another_namespace(first, hostile, quiet):
    one, two = (hostile.create_operand(first, name, version="*") for name in ("one", "two"))
    for operand in (one, two, quiet):
        operand.wait()
    first.release("1.1.0", app("slow"), rollout={"maxConcurrent": 1})
    eventually(lambda: image_of(one) == "slow")
    one.patch(version="1.0.0")
    eventually(lambda: image_of(one) == "app:1")
    one.patch(version="*")
    eventually(lambda: image_of(quiet) == "slow")
    assert image_of(two) == "app:1"


@HOLD_UP
def test_a_short_timeout_does_not_make_the_wait_for_a_node_the_releases_fault(first, hostile, quiet):
    hasty = hostile.create_operand(first, version="*")
    quiet.wait()
    hasty.wait()
    hasty.patch(timeout="2s")
    hasty.wait()
    second = first.release("1.1.0", app("unschedulable"), rollout={"maxConcurrent": 1, "soak": "1m"})
    hasty.wait("Ready", False, "RolledBack")
    eventually(lambda: image_of(quiet) == "unschedulable" or second.status().get("halted"))
    assert not second.status().get("halted")


@pytest.mark.cannot("Keep a policy from the other namespaces")
def test_values_that_a_policy_does_not_fit_hold_back_only_their_operand(hostile, tenant, publish, create_policy):
    manifests = """
        apiVersion: v1
        kind: ConfigMap
        metadata: {name: hello}
        {% if not values.extra %}
        data: {greeting: hello}
        {% endif %}
    """
    template = publish(manifests, parameters=PARAMETERS)
    misfit, other = hostile.create_operand(template, values={"extra": "bare"}), tenant.create_operand(template)
    misfit.wait()
    other.wait()
    rule = {"target": {"kind": "ConfigMap"}, "patch": [{"op": "add", "path": "/data/rule", "value": "kept"}]}
    policy = create_policy(patches=[rule])
    policy.wait("Ready", False, "PolicyDoesNotFit", "it applies where it fits")
    eventually(lambda: other.object("ConfigMap")["data"]["rule"] == "kept")
