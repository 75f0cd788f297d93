"""Rollouts over hours, in milliseconds: who is blamed, how long a place is held, and that everyone arrives."""

import pytest

from outlast.api import labels
from tests.decisions.operand.model import Model

HOUR = 3600
ONE_BY_ONE = {"maxConcurrent": 1}


def fleet(namespaces, **spec):
    model = Model()
    model.publish("1.0.0")
    tenants = [model.create(namespace, f"app-{n}", **spec) for n, namespace in enumerate(namespaces)]
    model.run()
    return model, tenants


def reached(tenants, version="1.1.0"):
    return "".join(t.key.namespace for t in tenants if any(entry[0] == version for entry in t.history))


def test_a_release_that_fails_in_two_namespaces_and_works_in_none_halts():
    model, tenants = fleet("abcdef", timeout="6s")
    model.publish("1.1.0", "slow", ONE_BY_ONE)
    model.run(HOUR)
    assert (reached(tenants), model.is_halted("1.1.0")) == ("ab", True)
    model.resume("1.1.0")
    model.run(HOUR)
    assert reached(tenants) == "abcd"


def test_one_tenant_cannot_halt_a_release_with_any_number_of_operands():
    model, tenants = fleet("aaaa", timeout="6s")
    other = model.create("b")
    model.run()
    model.edit(other, suspend=True)
    model.publish("1.1.0", "slow", ONE_BY_ONE)
    model.run(60)
    model.edit(other, suspend=False)
    model.run()
    assert (reached([*tenants, other]), model.is_halted("1.1.0")) == ("aaaab", False)


def test_a_release_that_is_overdue_in_two_namespaces_goes_no_further():
    model, tenants = fleet("abcd", timeout="100h")
    model.publish("1.1.0", "slow", ONE_BY_ONE)
    model.run(10 * HOUR)
    assert reached(tenants) == "ab"


@pytest.mark.parametrize(
    "stall",
    [
        lambda model, tenant, n: model.edit(tenant, suspend=True),
        lambda model, tenant, n: model.edit(tenant, suspend=n % 2 == 0),
        lambda model, tenant, n: model.edit(tenant, values={"image": "slow", "n": n}),
        lambda model, tenant, n: model.annotate(tenant, labels.REQUESTED_AT, str(n)),
        lambda model, tenant, n: model.change(tenant, settings=f"other-{n}"),
    ],
)
def test_a_place_is_held_no_longer_than_the_timeout_whatever_the_tenant_does(stall):
    model, (first, second) = fleet("ab")
    model.publish("1.1.0", "slow", ONE_BY_ONE | {"timeout": "1m"})
    model.run()
    for n in range(7):
        assert reached([first, second]) == "a" or n == 6
        stall(model, first, n)
        model.run(9)
    assert reached([second]) == "b"


@pytest.mark.parametrize("moment", ["before it sets out", "on its way"])
def test_a_tenants_own_broken_image_halts_nobody(moment):
    model, (first, second) = fleet("ab")
    model.publish("1.1.0", "slow", ONE_BY_ONE | {"timeout": "1m"})
    if moment == "on its way":
        model.run()
    else:
        model.fleet.plan("app", model.now)
    model.edit(first, values={"image": "crash"})
    model.images["1.1.0"] = "good"
    model.run(HOUR)
    assert (first.reason(), second.runs("1.1.0"), model.is_halted("1.1.0")) == ("RolledBack", True, False)


def test_a_failure_of_the_release_itself_halts_at_once():
    model, tenants = fleet("abc")
    model.publish("1.1.0", "crash", ONE_BY_ONE)
    model.run(HOUR)
    model.restart()
    model.run(HOUR)
    assert (reached(tenants), tenants[1].reason("UpgradePending")) == ("a", "RolloutHalted")


def test_one_that_failed_tries_again_after_a_restart_though_it_is_heard_from_first():
    model, (first, second) = fleet("ab")
    model.publish("1.1.0", "crash", {"maxFailures": 5})
    model.run(HOUR)
    model.edit(first, values={"image": "fixed"})
    model.restart()
    model.run()
    assert first.runs("1.1.0") and second.reason() == "RolledBack"


def test_a_malformed_rotation_on_a_lost_record_holds_nobody_up():
    model, (first, second) = fleet("ab")
    model.annotate(first, labels.ROTATE, "now")
    model.change(first, stored=None)
    model.restart()
    model.publish("1.1.0", rollout=ONE_BY_ONE)
    model.run(5)
    assert first.reason() == "InvalidValues" and second.runs("1.1.0")


def test_one_that_is_on_its_way_keeps_its_place_though_a_newer_version_is_out():
    model, (first, pinned) = fleet("ab")
    model.edit(pinned, version="<1.2")
    model.publish("1.1.0", "slow", ONE_BY_ONE)
    model.run()
    model.edit(first, values={"old": 1})
    model.publish("1.2.0", renames=True)
    model.run(30)
    assert reached([first, pinned]) == "a"
