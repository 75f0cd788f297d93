"""Changes to policies over hours, in milliseconds: their pace, their failures, their deletion and their windows."""

import pytest

from outlast.api import labels
from outlast.api.objects import condition_of
from outlast.api.times import epoch_of
from outlast.decisions.operand import actions
from outlast.decisions.operand.proposals import Inputs
from tests.decisions.operand.model import Model

HOUR = 3600
NIGHTLY = [{"schedule": "0 2 * * *", "duration": "1h"}]


def fleet(namespaces="abcd", **policy):
    model = Model()
    model.now = epoch_of("2027-06-01T12:00:00Z")
    model.restart()
    model.publish("1.0.0")
    if policy:
        model.apply_policy(**policy)
    tenants = [model.create(namespace) for namespace in namespaces]
    model.run(2)
    return model, tenants


def images(tenants):
    return " ".join(tenant.image for tenant in tenants)


def revised(tenants):
    return "".join(tenant.key.namespace for tenant in tenants if len(tenant.history) > 1)


def counts(model, name="rules"):
    status = model.policies[name]["status"]
    return [status[count] for count in ("matched", "updated", "updating", "waiting", "failed")]


def ready(model, name="rules"):
    return condition_of(model.policies[name], "Ready")


def recover(model, *tenants):
    """Let the pods of a `slow` image become ready."""
    for tenant in tenants:
        model.edit(tenant, values={"image": "ready"})
    model.run(2)


def test_the_digest_of_an_operand_with_no_policy_is_that_of_the_last_release():
    assert Inputs({"values": {"a": 1}}, {}, requested_at="x").digest("template") == "e00d229510359a875e9a1454"


def test_one_goes_first_and_the_rest_follow_at_the_pace():
    model, tenants = fleet("abcdef")
    model.apply_policy(values={"image": "slow"}, rollout={"maxConcurrent": 2})
    model.run(2)
    assert (revised(tenants), counts(model)) == ("a", [6, 0, 1, 5, 0])
    assert [tenant.operand["status"].get("policies") for tenant in tenants[:2]] == [["rules"], None]
    assert (tenants[1].reason(), tenants[1].reason("UpgradePending")) == ("Succeeded", "AwaitingRollout")
    recover(model, tenants[0])
    assert (revised(tenants), counts(model)) == ("abc", [6, 1, 2, 3, 0])
    model.restart()
    model.run(2)
    assert (revised(tenants), counts(model)) == ("abc", [6, 1, 2, 3, 0])


def test_an_operand_that_it_leaves_the_same_is_not_touched_and_proves_nothing():
    model, (own, *others) = fleet()
    model.edit(own, values={"image": "own"})
    model.run()
    own.actions.clear()
    model.apply_policy(values={"image": "slow"}, rollout={"maxConcurrent": 9})
    model.run(2)
    assert not any(isinstance(action, actions.Begin | actions.DryRun) for action in own.actions)
    assert (own.operand["status"]["policies"], revised(others), counts(model)) == (["rules"], "b", [4, 1, 1, 2, 0])


def test_a_failure_rolls_back_and_halts_and_the_tenants_go_on_with_the_policy_that_they_have():
    model, tenants = fleet(values={"image": "first"})
    model.apply_policy(values={"image": "crash"})
    model.run(HOUR)
    model.restart()
    model.run(HOUR)
    assert (images(tenants), revised(tenants), counts(model)) == ("first first first first", "a", [4, 0, 0, 3, 1])
    assert (tenants[0].reason(), tenants[1].reason("UpgradePending")) == ("RolledBack", "RolloutHalted")
    assert ready(model)["reason"] == "RolloutHalted" and "a/hello" in ready(model)["message"]

    model.edit(tenants[1], values={"n": 1})
    late = model.create("e")
    model.publish("1.1.0")
    model.run(HOUR)
    assert all(tenant.operand["status"]["installedVersion"] == "1.1.0" for tenant in tenants)
    assert images([*tenants, late]) == " ".join(["first"] * 5) and model.policies["rules"]["status"]["halted"]

    model.apply_policy(values={"image": "mended"})
    model.run(HOUR)
    assert {(tenant.image, tenant.reason()) for tenant in (*tenants, late)} == {("mended", "Succeeded")}


def test_a_resumed_rollout_goes_on_and_one_that_is_taken_back_leaves_no_failure():
    model, tenants = fleet(values={"image": "first"})
    model.apply_policy(values={"image": "crash"})
    model.run(HOUR)
    model.resume_policy()
    model.run(HOUR)
    assert revised(tenants) == "ab"
    histories = [tenant.history for tenant in tenants]
    model.apply_policy(values={"image": "first"})
    model.run(HOUR)
    assert [(tenant.reason(), tenant.history) for tenant in tenants] == [("Succeeded", each) for each in histories]
    assert (counts(model), ready(model)["status"]) == ([4, 4, 0, 0, 0], "True")


def test_a_correction_does_not_wait_for_the_timeout_of_the_mistake():
    model, tenants = fleet()
    model.apply_policy(values={"image": "slow"})
    model.run(2)
    model.apply_policy(values={"image": "mended"})
    model.run(5)
    assert images(tenants) == "mended mended mended mended"


def test_a_failed_version_and_a_failed_policy_do_not_take_turns_for_ever():
    model, (hello,) = fleet("a")
    model.publish("1.1.0", "crash", {"maxFailures": 9})
    model.run(HOUR)
    model.apply_policy(values={"image": "slow"}, rollout={"maxFailures": 9})
    model.run(24 * HOUR)
    assert hello.record.history[0].number <= 7 and hello.record.part().failed and hello.record.part("rules").failed


def test_a_dry_run_that_is_refused_halts_it_before_any_object_changes():
    model, tenants = fleet()
    model.apply_policy(values={"image": "refused"})
    model.run(HOUR)
    assert {(tenant.image, tenant.reason()) for tenant in tenants} == {("good", "Succeeded")}
    assert "the API server refuses it" in ready(model)["message"]


@pytest.mark.parametrize(
    ("fault", "reason", "message"),
    [
        ({"values": {"image": "new", "wrong": 1}}, "PolicyDoesNotFit", "for b/hello and"),
        ({"patches": [{"target": {"kind": "Deploymnet"}, "patch": []}]}, "PolicyDoesNotFit", "has a Deploymnet"),
        ({"windows": [{"schedule": "0 25 * * *", "duration": "1h"}]}, "InvalidPolicy", "bad hour"),
        ({"windows": [NIGHTLY[0] | {"timeZone": "Europe/Bonn"}]}, "InvalidPolicy", "Europe/Bonn"),
        ({"patches": [{"target": {"kind": "Secret"}, "patch": [{"op": "add", "path": "a"}]}]}, "InvalidPolicy", "path"),
    ],
)
def test_a_bad_policy_is_reported_and_changes_nobody_even_where_it_would_fit(fault, reason, message):
    model, tenants = fleet(values={"image": "first"})
    model.edit(tenants[0], values={"wrong": 2})
    model.run()
    model.apply_policy(**{"values": {"image": "new"}} | fault)
    model.run(HOUR)
    model.restart()
    model.run(HOUR)
    tenants.append(model.create("e"))
    model.run(HOUR)
    assert {(tenant.image, tenant.reason()) for tenant in tenants} == {("first", "Succeeded")}
    assert ready(model)["reason"] == reason and "it changes no Operand" in ready(model)["message"]
    assert message in ready(model)["message"]


def test_a_policy_that_fits_nobody_keeps_nobody_from_being_installed():
    model, tenants = fleet(values={"wrong": 1})
    assert all(tenant.runs("1.0.0") for tenant in tenants) and ready(model)["reason"] == "PolicyDoesNotFit"


def test_a_deletion_is_a_rollout_too_and_halts():
    model, tenants = fleet(values={"image": "mirrored"})
    model.images["1.0.0"] = "crash"
    model.delete_policy()
    model.run(3)
    assert revised(tenants) == ""
    model.run(HOUR)
    model.restart()
    model.run(HOUR)
    assert (images(tenants), revised(tenants)) == ("mirrored mirrored mirrored mirrored", "a")
    assert tenants[1].reason("UpgradePending") == "RolloutHalted"

    model.images["1.0.0"] = "good"
    model.annotate(tenants[0], labels.REQUESTED_AT, "again")
    model.run(HOUR)
    assert images(tenants) == "good good good good"
    assert not any(tenant.record.policies or "policies" in tenant.operand["status"] for tenant in tenants)


def test_an_operand_that_it_no_longer_matches_is_rid_of_it_in_its_turn():
    model, tenants = fleet(values={"image": "mirrored"})
    model.images["1.0.0"] = "slow"
    model.apply_policy(values={"image": "mirrored"}, match={"namespaces": ["a"]})
    model.run(2)
    assert (images(tenants), counts(model)) == ("mirrored slow mirrored mirrored", [1, 1, 1, 2, 0])


def test_a_policy_that_goes_with_its_crd_stays_in_force_with_its_windows_even_after_a_new_install():
    model, tenants = fleet(values={"image": "mirrored"}, windows=NIGHTLY)
    model.publish("1.1.0")
    model.run()
    model.delete_policy()
    model.run(3)
    model.crd_created = None
    model.run(HOUR)
    model.crd_created = model.now
    model.restart()
    model.run(HOUR)
    assert revised(tenants) == "" and tenants[0].reason("UpgradePending") == "AwaitingWindow"
    model.run(24 * HOUR)
    assert {(tenant.image, tenant.runs("1.1.0")) for tenant in tenants} == {("mirrored", True)}


def test_a_version_waits_until_the_windows_of_policy_and_operand_are_both_open():
    model, (first, second) = fleet("ab", windows=NIGHTLY)
    model.edit(second, windows=[{"schedule": "30 4 * * FRI", "duration": "8h", "timeZone": "Europe/Berlin"}])
    model.publish("1.1.0")
    model.run(14 * HOUR - 10)
    assert revised([first, second]) == ""
    assert "opens at 2027-06-04T02:30:00Z" in condition_of(second.operand, "UpgradePending")["message"]
    model.run(10)
    assert revised([first, second]) == "a"
    model.run(2 * 24 * HOUR + 1800)
    assert second.runs("1.1.0")


def test_now_opens_the_window_for_what_is_pending_until_its_turn_comes_and_for_nothing_later():
    model, (first, second) = fleet("ab", windows=NIGHTLY)
    model.publish("1.1.0", "slow", {"maxConcurrent": 1})
    for tenant in (first, second):
        model.hurry(tenant)
        model.run(2)
    assert second.reason("UpgradePending") == "AwaitingRollout"
    model.images["1.1.0"] = "good"
    recover(model, first)
    assert second.runs("1.1.0")
    model.publish("1.2.0")
    model.run(HOUR)
    assert second.runs("1.1.0") and second.reason("UpgradePending") == "AwaitingWindow"


def test_now_neither_lifts_a_freeze_nor_outlasts_it():
    freeze = {"from": "2027-06-01T00:00:00Z", "until": "2027-06-01T13:00:00Z", "reason": "Sale"}
    model, (hello,) = fleet("a", windows=NIGHTLY, freezes=[freeze])
    model.publish("1.1.0")
    model.hurry(hello)
    model.run(2)
    assert (
        hello.reason("UpgradePending") == "Frozen"
        and "Sale" in condition_of(hello.operand, "UpgradePending")["message"]
    )
    model.run(HOUR)
    assert hello.runs("1.0.0") and hello.reason("UpgradePending") == "AwaitingWindow"


def test_a_change_that_fails_in_its_soak_goes_back_and_no_further():
    model, tenants = fleet(values={"image": "first"})
    model.apply_policy(values={"image": "second"}, rollout={"soak": "10m"})
    model.run(60)
    model.publish("1.1.0")
    model.run(60)
    assert images(tenants) == "second first first first" and tenants[0].runs("1.0.0")
    model.spoil("second")
    model.run(HOUR)
    assert (images(tenants), ready(model)["reason"]) == ("first first first first", "RolloutHalted")


def test_a_policy_does_not_undo_a_rollback_that_the_tenant_asked_for():
    model, (hello,) = fleet("a")
    model.edit(hello, values={"image": "regretted"})
    model.run()
    model.roll_back(hello)
    model.run()
    model.apply_policy(values={"unknown": 1})
    model.run(HOUR)
    assert (hello.image, counts(model)) == ("good", [1, 0, 0, 1, 0])


def test_a_change_that_replaces_one_in_its_soak_goes_back_to_what_is_proven():
    model, (hello,) = fleet("a", values={"image": "first"})
    model.apply_policy(values={"image": "second"}, rollout={"soak": "10m"})
    model.run(60)
    model.apply_policy(values={"image": "crash"}, rollout={"soak": "10m"})
    model.run(HOUR)
    assert (hello.image, hello.reason()) == ("first", "RolledBack")
