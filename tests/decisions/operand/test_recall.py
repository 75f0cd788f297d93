"""Soaks, withdrawals and requested rollbacks, over hours, on the model."""

import pytest

from outlast.api import labels
from outlast.api.operand import OperandSpec
from outlast.api.record import Past, Record, Revision
from outlast.decisions.operand.proposals import EDIT, Proposal
from outlast.decisions.operand.states import State
from outlast.decisions.recall import changes
from tests.decisions.operand.test_rollouts import HOUR, ONE_BY_ONE, fleet, reached

SOAKED = ONE_BY_ONE | {"soak": "10m"}


def counts(model, version="1.1.0"):
    plan = model.plans[f"app-{version}"]
    return plan.updated, plan.updating, plan.waiting, plan.failed


def versions(tenants):
    return [tenant.record.current.version for tenant in tenants]


def test_each_operand_keeps_its_place_until_it_has_soaked():
    model, tenants = fleet("abc")
    model.publish("1.1.0", "new", ONE_BY_ONE | {"soak": "1h"})
    model.run(HOUR - 10)
    assert (reached(tenants), counts(model)) == ("a", (0, 1, 2, 0))
    assert tenants[0].runs("1.1.0") and "soakingUntil" in tenants[0].operand["status"]
    model.restart()
    model.run(20)
    assert reached(tenants) == "ab" and "soakingUntil" not in tenants[0].operand["status"]
    model.run(2 * HOUR + 10)
    assert counts(model) == (3, 0, 0, 0)


@pytest.mark.parametrize("how", ["crash", "slow"])
def test_a_release_that_fails_after_it_was_ready_is_rolled_back_and_halts(how):
    model, tenants = fleet("abc")
    model.publish("1.1.0", "new", SOAKED)
    model.run(30)
    model.spoil("new", how)
    model.run(HOUR)
    assert (reached(tenants), model.is_halted("1.1.0"), tenants[0].image) == ("a", True, "good")
    assert tenants[0].history == [("1.0.0", "Healthy"), ("1.1.0", "RolledBack"), ("1.0.0", "Healthy")]


def test_a_drain_starts_the_soak_again_and_rolls_nothing_back():
    model, tenants = fleet("ab")
    model.publish("1.1.0", "new", SOAKED)
    model.run(500)
    model.change(tenants[0], ailment="slow")
    model.run(30)
    model.change(tenants[0], ailment=None)
    model.run(590)
    assert (reached(tenants), tenants[0].state) == ("a", State.SOAKING)
    model.run(20)
    assert (reached(tenants), tenants[0].state) == ("ab", State.SETTLED)


def test_health_that_comes_and_goes_never_passes_a_soak():
    model, tenants = fleet("ab")
    model.publish("1.1.0", "new", SOAKED)
    for turn in range(50):
        model.run(30)
        model.spoil("new", None if turn % 2 else "slow")
    assert (reached(tenants), model.is_halted("1.1.0")) == ("a", True)


def test_a_tenants_bad_edit_during_the_soak_halts_nobody():
    model, (first, second) = fleet("ab")
    model.publish("1.1.0", "new", SOAKED)
    model.run(30)
    model.edit(first, values={"image": "crash"}, timeout="1m")
    model.run(120)
    assert (first.image, first.reason(), first.state, second.runs("1.0.0")) == (
        "new",
        "RolledBack",
        State.SOAKING,
        True,
    )
    model.run(HOUR)
    assert (first.image, second.runs("1.1.0"), model.is_halted("1.1.0")) == ("new", True, False)


def test_a_soak_that_fails_after_an_edit_goes_back_to_the_earlier_release():
    model, (hello,) = fleet("a")
    model.publish("1.1.0", "new", SOAKED)
    model.run(30)
    model.edit(hello, values={"n": 1})
    model.run(30)
    model.spoil("new")
    model.run()
    assert (hello.image, hello.reason()) == ("good", "RolledBack")


def test_with_no_way_back_a_failed_soak_still_halts():
    model, tenants = fleet("ab", rollback=False)
    model.publish("1.1.0", "new", SOAKED)
    model.run(30)
    model.spoil("new")
    model.run(HOUR)
    assert (reached(tenants), model.is_halted("1.1.0"), tenants[0].state) == ("a", True, State.FAILED)


@pytest.mark.parametrize("remedy", ["it recovers", "resume"])
def test_a_rollout_waits_while_an_operand_that_it_updated_is_failing(remedy):
    model, (first, second) = fleet("aa")
    model.edit(second, suspend=True)
    model.publish("1.1.0", "new", ONE_BY_ONE)
    model.run(60)
    model.change(first, ailment="crash")
    model.run(5)
    model.edit(second, suspend=False)
    model.restart()
    model.run(HOUR)
    assert (reached([first, second]), counts(model), model.is_halted("1.1.0")) == ("a", (0, 0, 1, 1), False)
    model.resume("1.1.0") if remedy == "resume" else model.change(first, ailment=None)
    model.run(5)
    assert second.runs("1.1.0")


def upgraded(namespaces, rollout=ONE_BY_ONE, **spec):
    model, tenants = fleet(namespaces, **spec)
    model.publish("1.1.0", "new", rollout)
    model.run(HOUR)
    assert set(versions(tenants)) == {"1.1.0"}
    return model, tenants


def test_a_withdrawn_release_is_left_at_its_pace_with_todays_values():
    model, tenants = upgraded("abc", timeout="1h")
    for n in range(6):  # more than the history and the kept revisions hold
        model.edit(tenants[0], values={"n": n})
        model.run()
    model.spoil("good", "slow")
    model.withdraw("1.1.0")
    model.run(60)
    assert (versions(tenants), counts(model)) == (["1.0.0", "1.1.0", "1.1.0"], (0, 1, 2, 0))
    assert tenants[1].reason("Withdrawn") == "Leaving"
    model.spoil("good", None)
    model.run(10)
    assert all(tenant.runs("1.0.0") and tenant.reason("Withdrawn") is None for tenant in tenants)
    assert counts(model) == (0, 0, 0, 0) and '["values","n"]' in tenants[0].record.current.given
    newcomer = model.create("d")
    model.run()
    assert newcomer.runs("1.0.0")


@pytest.mark.parametrize(
    ("spec", "reason"),
    [
        ({"version": "1.1.0"}, "Pinned"),
        ({"version": None}, "Pinned"),
        ({"version": ">=1.1"}, "Pinned"),
        ({"approvedVersions": ["1.1.0"]}, "Pinned"),
        ({"rollback": False}, "RollbackDisabled"),
    ],
)
def test_one_that_may_not_go_back_stays_says_so_and_holds_nobody_up(spec, reason):
    model, (first, second) = upgraded("ab")
    model.edit(first, **spec)
    model.withdraw("1.1.0")
    model.run(10)
    assert (first.runs("1.1.0"), first.reason("Withdrawn"), second.runs("1.0.0")) == (True, reason, True)
    assert counts(model) == (1, 0, 0, 0)


def test_one_that_never_had_another_release_stays_until_a_fix_comes():
    model, _ = upgraded("a")
    late = model.create("b")
    model.run()
    model.withdraw("1.1.0")
    model.run(10)
    assert (late.runs("1.1.0"), late.reason("Withdrawn")) == (True, "NoEarlierRelease")
    model.publish("1.1.1", rollout=ONE_BY_ONE)
    model.run(10)
    assert late.runs("1.1.1")


def test_a_way_back_that_fails_halts_and_keeps_nobody_from_a_fix():
    model, tenants = upgraded("abc")
    model.spoil("good")
    model.withdraw("1.1.0")
    model.run(HOUR)
    assert ([t.image for t in tenants], model.is_halted("1.1.0")) == (["new"] * 3, True)
    assert [t.reason() for t in tenants] == ["RolledBack", "Succeeded", "Succeeded"]
    model.publish("1.1.1", "fixed", ONE_BY_ONE)
    model.run(60)
    assert all(tenant.runs("1.1.1") for tenant in tenants)


def test_a_halted_release_can_be_withdrawn_from_those_that_it_reached():
    model, tenants = fleet("abc")
    model.publish("1.1.0", "new", SOAKED)
    model.run(700)
    model.spoil("new")
    model.run(10)
    assert (versions(tenants), model.is_halted("1.1.0")) == (["1.1.0", "1.0.0", "1.0.0"], True)
    model.withdraw("1.1.0")
    model.run(10)
    assert all(tenant.runs("1.0.0") for tenant in tenants)


def edited(times):
    model, (hello,) = fleet("a")
    for n in range(times):
        model.edit(hello, values={"image": f"image-{n + 2}"})  # as its revision is numbered
        model.run()
    return model, hello


@pytest.mark.parametrize("release", ["reconcile", "edit", "publish"])
def test_a_rollback_stays_until_an_input_changes(release):
    model, hello = edited(5)
    assert hello.operand["status"]["rollback"] == {"revisions": [5, 4, 3]}
    model.roll_back(hello, 3)
    model.run()
    model.restart()
    model.change(hello, settings="other")
    model.run(HOUR)
    assert (hello.image, hello.reason(), hello.operand["spec"]["values"]) == (
        "image-3",
        "RolledBack",
        {"image": "image-6"},
    )
    if release == "reconcile":
        model.annotate(hello, labels.REQUESTED_AT, "now")
    else:
        model.edit(hello, values={"image": "image-6", "n": 1}) if release == "edit" else model.publish("1.1.0")
    model.run()
    assert (hello.image, hello.reason()) == ("image-6", "Succeeded")


def test_a_rollback_keeps_todays_password():
    model, hello = edited(1)
    model.annotate(hello, labels.ROTATE, '{"password": 1}')
    model.run()
    password = hello.password
    model.roll_back(hello, 1)
    model.run()
    assert (hello.image, hello.password) == ("good", password)


def test_a_rollback_from_a_release_that_is_then_withdrawn_ends_by_itself():
    model, (hello,) = upgraded("a")
    model.roll_back(hello)
    model.run(HOUR)
    assert (hello.image, hello.reason(), model.is_halted("1.1.0")) == ("good", "RolledBack", False)
    model.withdraw("1.1.0")
    model.run()
    assert hello.runs("1.0.0")


@pytest.mark.parametrize(
    ("obstacle", "to", "why"),
    [
        (lambda model, hello: None, 9, "not kept; it can go back to 1"),
        (lambda model, hello: None, "x", "not kept"),
        (lambda model, hello: model.withdraw("1.0.0"), 1, "which is withdrawn"),
        (lambda model, hello: model.published.pop("app-1.0.0"), 1, "no longer on offer"),
        (lambda model, hello: model.published["app-1.0.0"]["spec"].update(allowedNamespaces=[]), 1, "on offer"),
        (lambda model, hello: model.edit(hello, approvedVersions=["1.1.0"]), 1, "approvedVersions"),
        (lambda model, hello: model.edit(hello, suspend=True), 1, "suspended"),
    ],
)
def test_a_refused_rollback_says_why_and_changes_nothing(obstacle, to, why):
    model, (hello,) = upgraded("a")
    obstacle(model, hello)
    model.roll_back(hello, to)
    model.run()
    assert why in hello.operand["status"]["rollback"]["refusal"]
    model.edit(hello, suspend=False, approvedVersions=None)
    model.run(HOUR)
    assert hello.runs("1.1.0")


def test_the_history_says_what_changed_and_names_secrets_only():
    model, (hello,) = fleet("a", values={"replicas": 1, "db": {"password": "hunter2"}, "gone": True})
    secrets = {
        "db": {"password": "hunter3"},
        "url": "pg://me:hunter4@db",
        "env": [{"name": "TOKEN", "value": "hunter5"}],
    }
    model.edit(hello, values={"replicas": 2, **secrets})
    model.run()
    latest, first = hello.operand["status"]["history"]
    assert (first["triggers"], latest["triggers"]) == (["Install"], ["Values"])
    assert latest["changes"] == [
        {"what": "values.db.password"},
        {"what": "values.env"},
        {"what": "values.gone", "from": "true"},
        {"what": "values.replicas", "from": "1", "to": "2"},
        {"what": "values.url"},
    ]


def test_a_revision_that_recorded_no_values_still_shows_the_next_change():
    model, (hello,) = fleet("a", values={"replicas": 1})
    record = hello.record
    hello.stored = record.but(current=record.current.but(given=None)).model_dump_json().encode()
    model.edit(hello, values={"replicas": 2})
    model.run()
    assert hello.operand["status"]["history"][0]["changes"] == [{"what": "values.replicas", "from": "1", "to": "2"}]


@pytest.mark.parametrize(
    ("version", "spec", "blamed"),
    [
        ("1.1.0", {}, []),  # a release in range is nobody's edit
        ("1.1.0", {"version": "1.1.0"}, ["creator"]),
        ("1.0.0", {"values": {"a": 2, "b": 1}}, ["editor"]),
        ("1.0.0", {"values": {"a": 1}}, ["editor"]),  # nobody owns what is gone, but one has written since
    ],
)
def test_a_change_is_put_down_to_the_manager_of_its_field(version, spec, blamed):
    def revision(version, spec):
        stated = OperandSpec.stored({"package": "app", "version": "*", "values": {"a": 1, "b": 1}} | spec)
        return Revision(version=version, objects=[], given=changes.given(stated, (), ()), started=10.5)

    writers = [
        {"manager": "creator", "time": "1970-01-01T00:00:10Z", "fieldsV1": {"f:spec": {"f:version": {}}}},
        {"manager": "editor", "time": "1970-01-01T00:00:20Z", "fieldsV1": {"f:spec": {"f:values": {"f:a": {}}}}},
    ]
    record = Record(namespace="a", name="b", spec={}, history=[Past(number=2, version=version, started=20)])
    proposal = Proposal(EDIT, version, revision=revision(version, spec))
    assert changes.explained(record, revision("1.0.0", {}), proposal, {"": writers}).history[0].managers == blamed


def test_a_parameter_can_say_that_it_is_a_secret():
    schema = {"properties": {"licence": {"writeOnly": True}, "codes": {"items": {"format": "password"}}, "size": {}}}
    spec = OperandSpec.stored({"package": "app", "values": {"licence": "L-1", "codes": ["c"], "size": 3}})
    assert [each.text for each in changes.given(spec, (), (), schema).values()] == [None, None, "3", ""]


def test_a_release_that_breaks_under_an_edit_still_goes_back_to_the_earlier_one():
    model, (hello,) = fleet("a")
    model.publish("1.1.0", "new", SOAKED)
    model.run(30)
    model.spoil("new")
    model.edit(hello, values={"n": 1})
    model.run(2 * HOUR)
    assert (hello.image, hello.reason(), hello.state) == ("good", "RolledBack", State.ROLLED_BACK)


@pytest.mark.parametrize(
    ("licence", "name"),
    [
        ({"$ref": "#/$defs/alias"}, "licence"),
        ({"items": {"allOf": [{"$ref": "#/$defs/hidden~1text"}]}}, "licence"),
        ({"writeOnly": True, "x-renamed-from": "serial"}, "serial"),
        ({"$ref": "#/$defs/alias", "x-renamed-from": ["old.serial"]}, "serial"),
    ],
)
def test_a_parameter_is_a_secret_through_a_reference_and_under_its_old_name(licence, name):
    shared = {"alias": {"$ref": "#/$defs/hidden~1text"}, "hidden/text": {"writeOnly": True}}
    schema = {"$defs": shared, "properties": {"licence": licence, "size": {"$ref": "#"}, "lost": {"$ref": "#/no"}}}
    spec = OperandSpec.stored({"package": "app", "values": {name: "L-1", "size": 3}})
    assert [each.text for each in changes.given(spec, (), (), schema).values()] == [None, "3", ""]
