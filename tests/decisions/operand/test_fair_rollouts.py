"""One tenant against a rollout, over hours, on the model. The tenant is in namespace `a`, which sorts first."""

import pytest

from outlast.api import labels
from tests.decisions.operand.test_rollouts import HOUR, ONE_BY_ONE, fleet, reached

TIMED = ONE_BY_ONE | {"timeout": "1m"}
OVERDUE = 660  # seconds, without rollout.timeout


def of(namespace, tenants):
    return [tenant for tenant in tenants if tenant.key.namespace in namespace]


def ail_on_arrival(model, how, namespace="a"):
    """The pods of this namespace turn bad whenever they have left 1.0.0, as those of a tenant's own image can."""

    def watcher(tenant, action, seen):
        current = seen.record.current
        if tenant.key.namespace == namespace and current:
            tenant.ailment = how if current.version != "1.0.0" or current.policies else None

    model.watchers.append(watcher)


def in_wave(model, wave, tenants):
    for tenant in tenants:
        tenant.operand["metadata"]["labels"] = {labels.WAVE: str(wave)}
        model.change(tenant)
    model.run()


def broken_after_updating(namespaces, broken, change):
    model, tenants = fleet(namespaces)
    for tenant in tenants[broken:]:
        model.edit(tenant, suspend=True)
    change(model)
    model.run(60)
    for tenant in tenants[:broken]:
        model.change(tenant, ailment="crash")
    model.run(5)
    for tenant in tenants[broken:]:
        model.edit(tenant, suspend=False)
    model.run(HOUR)
    return [tenant.image for tenant in tenants[broken:]]


CHANGES = {
    "release": lambda model: model.publish("1.1.0", "new", ONE_BY_ONE),
    "policy": lambda model: model.apply_policy(values={"image": "new"}, rollout=ONE_BY_ONE),
}


@pytest.mark.parametrize("change", CHANGES)
def test_updated_operands_that_break_in_one_namespace_pause_only_that_one(change):
    assert broken_after_updating("aaabc", 2, CHANGES[change]) == ["good", "new", "new"]


@pytest.mark.parametrize("change", CHANGES)
def test_updated_operands_that_break_in_two_namespaces_pause_everyone(change):
    assert broken_after_updating("abcd", 2, CHANGES[change]) == ["good", "good"]


@pytest.mark.parametrize("change", CHANGES)
@pytest.mark.parametrize(("slow", "moved"), [((0,), "bcc"), ((0, 3), "")])
def test_one_namespace_whose_passes_never_come_is_waited_for_a_minute(change, slow, moved):
    model, tenants = fleet("aabcc")
    reconcile = model.reconcile
    model.reconcile = lambda tenant: None if any(tenant is tenants[n] for n in slow) else reconcile(tenant)
    model.restart()
    CHANGES[change](model)
    model.run(50)
    assert {tenant.image for tenant in tenants} == {"good"}
    model.run(20)
    assert "".join(tenant.key.namespace for tenant in tenants if tenant.image == "new") == moved


def test_pinning_and_freeing_does_not_win_the_first_place_again():
    model, (first, second) = fleet("ab")
    ail_on_arrival(model, "slow")
    model.publish("1.1.0", "new", TIMED)
    model.run(30)
    for version in ("1.0.0", "*"):  # both before the fleet is next reviewed
        model.edit(first, version=version)
        model.reconcile(first)
    model.run(5)
    assert second.runs("1.1.0")


@pytest.mark.parametrize("limit", [1, 3, "25%"])
@pytest.mark.parametrize("wave", [0, 1])
def test_many_operands_that_stall_hold_the_others_up_twice_at_most(limit, wave):
    model, tenants = fleet("a" * 12 + "bbc", timeout="100h")
    in_wave(model, wave, of("bc", tenants))
    ail_on_arrival(model, "slow")
    model.publish("1.1.0", "new", {"maxConcurrent": limit})
    model.run((2 if wave else 1) * OVERDUE + 5)
    assert all(tenant.runs("1.1.0") for tenant in of("bc", tenants))


@pytest.mark.parametrize("how", ["slow", None])
def test_operands_that_come_and_go_do_not_hold_a_wave_for_ever(how):
    model, (passing, other) = fleet("ab")
    in_wave(model, 1, [other])
    ail_on_arrival(model, how)
    model.publish("1.1.0", "new", TIMED | {"soak": "10s"})
    for number in range(4):
        successor = model.create("a", f"next-{number}", version="1.0.0")
        model.run()
        model.edit(successor, version="*")
        model.run(9)
        model.delete(passing)
        passing = successor
    model.run()
    assert reached([other]) == "b"


def test_slow_operands_of_one_namespace_never_hold_every_place():
    model, tenants = fleet("aaaaaabbbbbb")
    model.create("c", version="1.1.0")
    ail_on_arrival(model, "slow")
    model.publish("1.1.0", "new", {"maxConcurrent": 2})
    model.run(10)
    assert all(tenant.runs("1.1.0") for tenant in of("b", tenants))


def test_one_namespace_cannot_use_up_the_failures_that_are_allowed():
    model, tenants = fleet("aaaabbc")
    model.edit(tenants[-1], suspend=True)
    ail_on_arrival(model, "crash")
    model.publish("1.1.0", "new", TIMED | {"maxFailures": 1})
    model.run(HOUR)
    model.edit(tenants[-1], suspend=False)
    model.run(HOUR)
    assert reached(tenants) == "aabbc" and all(tenant.runs("1.1.0") for tenant in of("bc", tenants))
    assert model.is_halted("1.1.0")


def test_a_namespace_that_was_forgiven_cannot_halt_it_again():
    model, tenants = fleet("aaabc")
    model.edit(tenants[-1], suspend=True)
    ail_on_arrival(model, "crash")
    model.publish("1.1.0", "new", TIMED)
    model.run(HOUR)
    assert (reached(tenants), model.is_halted("1.1.0")) == ("a", True)
    model.resume("1.1.0")
    model.run(HOUR)
    model.edit(tenants[-1], suspend=False)
    model.run(HOUR)
    assert reached(tenants) == "aabc"


@pytest.mark.parametrize("allowed", [0, 1, 3])
@pytest.mark.parametrize("namespaces", ["aaaaaa", "aaabbb", "abcdef"])
def test_a_bad_release_still_hurts_only_one_more_than_is_allowed(namespaces, allowed):
    model, tenants = fleet(namespaces)
    model.publish("1.1.0", "crash", {"maxConcurrent": 3, "maxFailures": allowed})
    model.run(10 * HOUR)
    assert (len(reached(tenants)), model.is_halted("1.1.0")) == (allowed + 1, True)


def test_a_bad_release_does_not_get_past_a_first_wave_in_one_namespace():
    model, tenants = fleet("aaaab")
    in_wave(model, 1, of("b", tenants))
    model.publish("1.1.0", "crash", ONE_BY_ONE | {"maxFailures": 2})
    model.run(10 * HOUR)
    assert (reached(tenants), model.is_halted("1.1.0")) == ("aaa", True)


def test_a_release_that_works_for_some_halts_when_a_second_namespace_fails():
    model, tenants = fleet("abcd")
    for namespace in "bc":
        ail_on_arrival(model, "crash", namespace)
    model.publish("1.1.0", "new", TIMED | {"maxFailures": 1})
    model.run(HOUR)
    assert (reached(tenants), model.is_halted("1.1.0")) == ("abc", True)


def test_a_crowd_of_operands_does_not_speed_a_release_up_for_the_others():
    model, tenants = fleet("bcdefghi")
    model.publish("1.1.0", "slow", {"maxConcurrent": "25%"})
    for number in range(24):
        model.create("a", f"crowd-{number}", values={"image": "own"})
    model.run(10)
    assert len(reached(tenants)) == 4  # and 8 if the crowd counted in full


def test_values_that_a_policy_does_not_fit_keep_it_from_no_other_namespace():
    model, tenants = fleet("aabc")
    for tenant in of("bc", tenants):
        model.edit(tenant, values={"wrong": 2})
    model.run()
    model.apply_policy(values={"image": "new", "wrong": 1})
    model.run(HOUR)
    assert [tenant.image for tenant in tenants] == ["good", "good", "new", "new"]
