"""Which revisions run hooks, and which step of a run comes next."""

from dataclasses import replace

import pytest

from outlast.api import labels
from outlast.api.objects import Key, ref_of
from outlast.api.record import ChartState, HookRun, Record, Revision
from outlast.decisions.hooks import runs
from outlast.decisions.hooks.steps import Close, Open, Report, Run, Tidy, Wait, next_delete_step, next_step
from outlast.decisions.operand import revisions
from outlast.decisions.operand.decide import decide
from outlast.decisions.operand.inventory import leftovers
from outlast.rendering.hardening.hooks import marked
from outlast.rendering.helm.hooks import Hook
from tests.decisions.operand.model import Model

VERSIONS = {
    "Job": "batch/v1",
    "CronJob": "batch/v1",
    "Deployment": "apps/v1",
    "CustomResourceDefinition": "apiextensions.k8s.io/v1",
}
EVERY = ",".join(f"{part}-{verb}" for part in ("pre", "post") for verb in ("install", "upgrade", "rollback", "delete"))


def thing(kind, name, annotations=None, **fields):
    metadata = {"name": name, "namespace": "ns", "annotations": annotations or {}}
    return {"apiVersion": VERSIONS.get(kind, "v1"), "kind": kind, "metadata": metadata, **fields}


def hook(kind, name, events=EVERY, policy="", **fields):
    return Hook.of(thing(kind, name, {"helm.sh/hook": events, "helm.sh/hook-delete-policy": policy}, **fields))


WEB = thing("Deployment", "web", spec={"template": {"spec": {"serviceAccountName": "runner"}}})
CRD = thing("CustomResourceDefinition", "widgets")
ESTABLISHED = CRD | {"status": {"conditions": [{"type": "Established", "status": "True"}]}}


def revision(*hooks, objects=(CRD, WEB), source="app/crds/a.yaml:1", **fields):
    hooks = marked(hooks or [hook("ConfigMap", "a"), hook("Job", "b")], Key("ns", "x"), "1.0.0")
    fields = {"package": "app", "inputs": "new", "origins": {ref_of(CRD).id: source}} | fields
    return Revision(version="1.0.0", objects=list(objects), hooks=hooks, **fields)


def record(current=None, **fields):
    return Record(namespace="ns", name="x", spec={}, current=current, **fields)


def run(event, **fields):
    part, operation = event.split("-")
    return HookRun(operation=operation, part=part, started=1, **fields)


def named(step):
    return step.hook.manifest["metadata"]["name"] if isinstance(step, Run) else step and type(step)


HEALTHY, UNSETTLED = revision(inputs="old", settled=True), revision(inputs="old")
AS_UPGRADE = revision(chart=ChartState(upgrade=True))


@pytest.mark.parametrize(
    ("before", "new", "event"),
    [
        pytest.param(record(), revision(), "pre-install", id="a first revision"),
        pytest.param(record(HEALTHY), revision(), "pre-upgrade", id="new inputs"),
        pytest.param(record(UNSETTLED), revision(), "pre-install", id="a second try at an install"),
        pytest.param(record(UNSETTLED), AS_UPGRADE, "pre-upgrade", id="adopted, and never healthy"),
        pytest.param(
            record(UNSETTLED, hook_run=run("pre-install", is_open=False)), AS_UPGRADE, "pre-install", id="adopt is set"
        ),
        pytest.param(record(HEALTHY), revision(package="other"), "pre-install", id="another package"),
        pytest.param(record(UNSETTLED), revision(restored=True), "pre-rollback", id="a rollback"),
        pytest.param(record(HEALTHY), revision(hook("Job", "b", "post-upgrade")), "post-upgrade", id="no pre- hook"),
        pytest.param(record(HEALTHY), revision(hook("Job", "b", "pre-install")), None, id="none for an upgrade"),
        pytest.param(record(), revision(hook("Job", "b", "test")), None, id="only a test"),
        pytest.param(record(HEALTHY), HEALTHY, None, id="a renewal, or watched configuration"),
        pytest.param(record(UNSETTLED), UNSETTLED.but(restored=True), None, id="the rollback of a renewal"),
        pytest.param(record(UNSETTLED, hook_run=run("post-upgrade")), UNSETTLED, "post-upgrade", id="a renewal midway"),
        pytest.param(record(revision(inputs="", package="")), revision(), None, id="a rebuilt record"),
        pytest.param(
            record(revision(inputs="", package="").but(version="0.1.0")), revision(), "pre-upgrade", id="and a move"
        ),
    ],
)
def test_the_event_that_a_revision_begins_with(before, new, event):
    begun = revisions.begin(before, new, 5).hook_run
    assert (begun and begun.event) == event


ALL = (ESTABLISHED, WEB)


@pytest.mark.parametrize(
    ("state", "live", "paused", "expected"),
    [
        (run("pre-install", is_open=False), (), False, Open),
        (run("pre-install"), (), False, Wait),
        (run("pre-install"), (CRD,), False, Wait),
        (run("pre-install"), (ESTABLISHED,), False, "a"),
        (run("pre-upgrade", finished=1), (ESTABLISHED,), False, "b"),
        (run("post-upgrade"), (ESTABLISHED,), False, Wait),
        (run("post-upgrade"), ALL, False, "a"),
        (run("post-upgrade"), ALL, True, Wait),
        (run("post-upgrade", doomed=["x"]), (), False, Tidy),
        (run("done-upgrade", expiring={"x": 0}), ALL, False, Tidy),
        (run("done-upgrade", doomed=["x"]), ALL, True, Wait),
        (run("done-upgrade"), (), False, Close),
        (run("pre-upgrade", failure="no", doomed=["x"]), ALL, False, Tidy),
        (run("pre-upgrade", failure="no"), ALL, False, Report),
        (run("pre-upgrade", failure="no"), ALL, True, Report),
        (run("pre-delete"), ALL, False, Close),
    ],
)
def test_the_next_step(state, live, paused, expected):
    step = next_step(state, revision(), [CRD, WEB], {ref_of(obj): obj for obj in live}, paused=paused)
    assert named(step) == expected


@pytest.mark.parametrize(
    ("state", "before_the_objects", "after_them"),
    [
        (None, Open, Open),
        (run("pre-upgrade", failure="no"), Open, Open),
        (run("pre-install", is_open=False), None, None),
        (run("pre-delete", finished=1), "b", None),
        (run("pre-delete", failure="no"), Report, Report),
        (run("post-delete", is_open=False, doomed=["x"]), Tidy, Tidy),
        (run("post-delete", is_open=False), None, Open),
        (run("post-delete"), None, "a"),
        (run("done-delete"), None, None),
    ],
)
def test_the_next_step_of_a_teardown(state, before_the_objects, after_them):
    found = [named(next_delete_step(state, revision(), part)) for part in ("pre", "post")]
    assert found == [before_the_objects, after_them]


@pytest.mark.parametrize(
    ("source", "phase", "is_held"),
    [
        ("app/crds/a.yaml:1", "0", False),
        ("app/charts/db/crds/v1/a.yaml:1", "0", False),
        ("app/templates/crds/a.yaml:1", "0", True),
        ("app/charts/crds/templates/a.yaml:1", "0", True),
        ("extra.yaml.j2:1", "-1", False),
    ],
)
def test_only_crds_and_negative_phases_come_before_the_hooks(source, phase, is_held):
    obj, current = thing("CustomResourceDefinition", "widgets", {labels.PHASE: phase}), revision(source=source)
    assert runs.holds_back(record(hook_run=run("pre-upgrade")), current, obj) is is_held
    assert runs.holds_back(record(hook_run=run("post-upgrade", doomed=["x"])), current, obj) is is_held
    assert not runs.holds_back(record(hook_run=run("post-upgrade")), current, obj)


POLICIES = revision(
    hook("CustomResourceDefinition", "never", policy="hook-succeeded"),
    hook("Secret", "first", policy="hook-succeeded"),
    hook("Job", "stays", policy="hook-failed", spec={"ttlSecondsAfterFinished": 0}),
    hook("Job", "last", policy="hook-succeeded,hook-failed"),
)


def tidied(state):
    return [[id.rpartition("/")[2] for id in ids] for ids in (state.doomed, state.expiring)]


@pytest.mark.parametrize(
    ("ends", "finished", "doomed", "expiring"),
    [
        ("well", 2, [], []),
        ("well", 3, ["last", "first"], ["stays"]),
        ("badly", 1, [], []),
        ("badly", 2, ["stays", "first"], []),
        ("badly", 3, ["last", "first"], ["stays"]),
        ("with the next revision", 3, ["last", "first"], ["stays"]),
    ],
)
def test_what_the_policies_delete_when_a_hook_ends(ends, finished, doomed, expiring):
    state = run("pre-upgrade", finished=finished)
    after = {
        "well": runs.succeeded(state, POLICIES),
        "badly": runs.failed(state, POLICIES, "no"),
        "with the next revision": runs.run_for(record(POLICIES, hook_run=state), HEALTHY.but(restored=True), 2),
    }[ends]
    assert tidied(after) == [doomed, expiring]


@pytest.mark.parametrize(
    ("given", "is_replaced"),
    [
        (hook("ConfigMap", "a"), True),
        (hook("ConfigMap", "a", policy="hook-succeeded"), False),
        (hook("Job", "a", policy="hook-succeeded"), True),
        (hook("ServiceAccount", "idle"), True),
        (hook("ServiceAccount", "runner"), False),
        (hook("PersistentVolumeClaim", "data"), False),
        (hook("Deployment", "web"), False),
    ],
)
def test_what_an_earlier_run_left_is_replaced_unless_that_would_do_harm(given, is_replaced):
    current = revision(given)
    assert runs.is_replaced(record(current), Hook.of(current.hooks[0])) is is_replaced


def test_of_what_old_hooks_made_only_jobs_are_pruned():
    old, new = revision(hook("Secret", "password"), hook("Job", "v1")), revision(hook("Job", "v2"), settled=True)
    entered = runs.entered(record(new), [*old.hooks, *new.hooks])
    assert [ref.name for ref in leftovers(entered, new)] == ["v1"]


def test_a_change_to_a_hook_alone_is_a_new_revision():
    changed = revision(hook("ConfigMap", "a", data={"a": "b"}), hook("Job", "b"))
    assert revision().same_objects(HEALTHY) and not changed.same_objects(HEALTHY)


def test_a_renewal_rewrites_the_configuration_that_hooks_made_and_runs_nothing():
    def holding(text):
        return revision(hook("Secret", "tls", data={"a": text}), hook("Secret", "same"), hook("Job", "b", note=text))

    state = runs.run_for(record(holding("old")), holding("new"), 2)
    assert state.outdated == ["/Secret/ns/tls"] and next_step(state, holding("new"), [], {}) == Tidy()
    assert next_step(runs.tidied(state), holding("new"), [], {}) == Close()


@pytest.mark.parametrize(("event", "stops"), [("pre-rollback", True), ("post-rollback", False)])
def test_not_even_a_failed_rollback_goes_past_its_pre_rollback_hooks(event, stops):
    model = Model()
    model.publish("1.0.0", "slow")
    hello = model.create(timeout="1m")
    model.run(120)
    failed = hello.record.but(current=hello.record.current.but(restored=True), hook_run=run(event, failure="no"))
    assert decide(replace(model.observe(hello, failed), proposals=())).in_order is stops


@pytest.mark.parametrize(
    ("kind", "spec"),
    [
        ("Deployment", {"template": {"spec": {"serviceAccount": "runner"}}}),
        ("CronJob", {"jobTemplate": {"spec": {"template": {"spec": {"serviceAccountName": "runner"}}}}}),
        ("Pod", {"serviceAccountName": "runner"}),
    ],
)
def test_a_hooks_account_is_not_replaced_under_any_kind_of_pod_that_runs_as_it(kind, spec):
    current = revision(hook("ServiceAccount", "runner"), objects=[thing(kind, "web", spec=spec)])
    assert not runs.is_replaced(record(current), Hook.of(current.hooks[0]))
