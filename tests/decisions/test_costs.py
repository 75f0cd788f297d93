"""What a tenant can make large costs time in proportion, and is not kept."""

import json
import tracemalloc
from dataclasses import replace
from functools import partial

import pytest

from outlast.api import labels, limits
from outlast.api.conditions import Condition
from outlast.api.errors import InvalidValues, RenderFailed
from outlast.api.objects import ref_of
from outlast.api.operand import Drift, OperandSpec
from outlast.api.record import Record, Revision
from outlast.api.windows import Window
from outlast.decisions import drift, fields
from outlast.decisions.health.verdict import Verdict
from outlast.decisions.operand.facts import Deployed, Observation
from outlast.decisions.operand.rebuilding import rotations_in_force
from outlast.decisions.operand.revisions import mirrored
from outlast.decisions.operand.status import status_of
from outlast.decisions.policies import windows
from outlast.decisions.recall import changes
from outlast.decisions.tolerance import tolerated
from outlast.decisions.updates import extras, places
from outlast.decisions.versions import Package
from outlast.rendering.patches import apply_patches
from testkit.growth import growth


def pod(names, value="ours") -> dict:
    spec = {"env": [{"name": name, "value": value} for name in names], "data": dict.fromkeys(names, value)}
    return {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "p"}, "spec": spec}


def entry(manager: str, names) -> dict:
    env = {f"k:{json.dumps({'name': name})}": {".": {}, "f:name": {}, "f:value": {}} for name in names}
    node = {"f:spec": {"f:env": env, "f:data": {f"f:{name}": {} for name in names}}}
    return {"manager": manager, "operation": "Apply", "apiVersion": "v1", "fieldsV1": node}


def edited(how: str, count: int) -> tuple[dict, dict, list[str]]:
    """A manifest, its live object after an edit of this size, and the ignored pointers."""
    ours, theirs = [f"a{n}" for n in range(count)], [f"b{n}" for n in range(count)]
    live, entries = pod(ours + theirs), [entry("outlast", ours), entry("kubectl-edit", theirs)]
    if how == "changed":
        live, entries = pod(ours, "theirs"), [entry("kubectl-edit", ours)]
    elif how == "renamed":
        live, entries = pod(theirs, "theirs"), entries[1:]
    elif how == "managers":
        entries[1:] = [entry(f"kubectl-{name}", [name]) for name in theirs]
    live["metadata"]["managedFields"] = entries
    return pod(ours), live, [f"/spec/*/*/x{n}" for n in range(count)] if how == "ignored" else []


@pytest.mark.parametrize("how", ["added", "changed", "renamed", "managers", "ignored"])
def test_finding_and_undoing_an_edit_takes_linear_time(how):
    def repair(count):
        desired, live, ignored = edited(how, count)

        def work():
            assert drift.changes(desired, live, ignored)
            drift.manifest(desired, live, ignored)
            drift.absorb(live, fields.by_hand, ignored)
            found = [extra.place for extra in extras.extras(desired, live, ignored)]
            places.without(extras.merged(desired, live), reversed(found), desired)
            extras.taken(live, found)

        return work

    assert growth(repair, 150) < 2


def kept_by(work) -> int:
    tracemalloc.start()
    try:
        work()
        return tracemalloc.get_traced_memory()[0]
    finally:
        tracemalloc.stop()


def test_neither_ignored_pointers_nor_keys_are_remembered_if_they_are_large():
    def work():
        for number in range(30):
            long = f"{number}".ljust(50_000, "x")
            live = pod([long])
            live["metadata"]["managedFields"] = [entry("kubectl-edit", [long])]
            assert drift.changes(pod(["a"]), live, [f"/{long}"])

    assert kept_by(work) < 200_000


def test_choices_of_versions_are_remembered_within_a_fixed_size():
    package = Package("p", ())

    def work():
        for number in range(600):
            package.choose("team", None, [f"{number}.{minor}.0" for minor in range(256)], None)

    assert kept_by(work) < 5 * limits.MIB


def given(values: dict) -> dict:
    return changes.given(OperandSpec(package="p", values=values), [], [])


def test_a_long_name_above_many_values_is_recorded_once_and_a_change_is_still_seen():
    values = {"top": {"x" * 100_000: {f"k{n}": n for n in range(900)}}, "other": 1}
    before = given(values)
    assert sum(map(len, before)) < 1000
    values["top"]["new"] = 1
    assert [id for id, each in given(values).items() if each != before[id]] == ['["values","top"]']


def test_any_number_of_values_takes_a_bounded_part_of_the_record():
    assert len(given({f"k{n}": n for n in range(limits.TRACKED_VALUES)})) > limits.TRACKED_VALUES
    assert len(given({f"k{n}": n for n in range(limits.TRACKED_VALUES + 1)})) < 5


def rotating(asked: dict, done: dict) -> dict:
    annotations = {labels.ROTATE: json.dumps(asked)}
    known = {"secret:password": "p"}
    record = Record(namespace="a", name="b", spec={}, annotations=annotations, rotations=done, generated=known)
    return rotations_in_force(record)


def test_requests_for_rotation_cannot_fill_the_record_and_a_real_one_always_passes():
    full = {"junk": "x" * limits.ROTATION_BYTES}
    assert rotating({"password": "1"}, full) == full | {"password": "1"}
    with pytest.raises(InvalidValues, match="take more than 64 KiB"):
        rotating({"more": "1"}, full)


def test_copies_that_double_an_object_are_refused_by_their_limit():
    objects = [{"apiVersion": "v1", "kind": "Thing", "metadata": {"name": "t"}, "spec": {"a": "x" * 10_000}}]
    doubling = [{"op": "copy", "from": "/spec", "path": f"/spec/c{n}"} for n in range(12)]
    with pytest.raises(RenderFailed, match=r"patch\[8\]: the copy makes Thing t larger than 3 MiB"):
        apply_patches(objects, [{"target": {"kind": "Thing"}, "patch": doubling}], ["/spec"])


def test_windows_that_never_meet_a_policys_are_given_up_early(monkeypatch):
    asked, opens = [], windows._opens
    monkeypatch.setattr(windows, "_opens", lambda *question: asked.append(question) or opens(*question))
    own = [Window(schedule=f"{minute} * * * *", duration="1s") for minute in range(1, 33)]
    tables = [windows.Timetable("it", own), windows.Timetable("p", [Window(schedule="0 * * * *", duration="1s")])]
    assert "no time was found" in windows.closed(tables, 1.8e9).explanation
    assert len(asked) < 1700


def test_the_status_lists_every_object_but_only_so_many_of_their_conditions():
    objects = [{"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": f"n{n}"}} for n in range(100)]
    results = [Condition(f"Rule{n}", "True", message="x" * limits.MESSAGE_CHARS) for n in range(limits.RULES)]
    operand = {"metadata": {"name": "b", "generation": 1, "annotations": {labels.REQUESTED_AT: "x" * 200_000}}}
    record, choice = mirrored(None, operand | {"spec": {}}, 0), Package("p", ()).choose("a", None, (), None)
    seen = Observation(operand, OperandSpec(package="p"), record, choice, InvalidValues("none"), now=0)
    seen = replace(seen, deployed=Deployed(objects), verdict=Verdict(by_object={ref_of(o): results for o in objects}))
    shown = status_of(seen).wire()
    assert len(shown["objects"]) == len(objects)
    assert len(shown["objects"][0]["conditions"]) == limits.RULES
    assert len(json.dumps(shown)) < 1.3 * limits.OBJECT_CONDITIONS_BYTES
    assert record.annotations[labels.REQUESTED_AT] == shown["lastHandledReconcileAt"] == "x" * limits.REQUEST_CHARS


def test_many_outside_volumes_are_compared_in_linear_time():
    def compare(count):
        def stamped(digest):
            volumes = [{"name": f"v{n}", "nfs": {"server": "files"}} for n in range(count)]
            metadata = {"name": "x", "annotations": {labels.DIGEST: digest}}
            spec = {"template": {"spec": {"volumes": volumes}}}
            return {"apiVersion": "apps/v1", "kind": "Deployment", "metadata": metadata, "spec": spec}

        ignoring = Drift.stored({"ignore": [{"kind": "Deployment", "paths": ["/spec/replicas"]}]})
        return partial(tolerated, ignoring, Revision(version="1.0.0", objects=[]), stamped("new"), stamped("old"))

    assert growth(compare, 300) < 2


def test_many_pull_secrets_are_compared_in_linear_time():
    def compare(count):
        account = {"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": "x"}}
        wanted = account | {"imagePullSecrets": [{"name": f"s{n}"} for n in range(count)]}
        managed = [{"manager": "injector", "operation": "Update", "fieldsV1": {"f:imagePullSecrets": {}}}]
        live = json.loads(json.dumps(wanted)) | {"metadata": {"name": "x", "managedFields": managed}}
        work = partial(drift.ignored_paths, wanted, live, Drift(), False)
        assert work() == ["/imagePullSecrets"]
        return work

    assert growth(compare, 500) < 2
