"""Faults of revisions, each reached by a longer route than the obvious one."""

import asyncio
import json
from dataclasses import replace
from types import SimpleNamespace

import pytest

from outlast.api import labels
from outlast.api.objects import ref_of
from outlast.api.record import ChartState, JobRun, Record
from outlast.controllers.metrics import Metrics
from outlast.controllers.operand import reconciler
from outlast.decisions.operand import actions
from outlast.decisions.operand.facts import Deployed
from outlast.decisions.operand.rebuilding import rebuilt, rotations_due
from outlast.decisions.operand.trial import way_back
from outlast.decisions.rollout import Turn
from outlast.lifecycle.rebuild import has_strangers
from outlast.runtime.logs import _Formatter
from tests.decisions.operand.model import Model

HOUR = 3600


def running(**spec):
    model = Model()
    model.publish("1.0.0")
    hello = model.create(timeout="1m", **spec)
    model.run()
    return model, hello


def rewrite(tenant, /, **changes):
    """Change the current revision in the stored record."""
    record = tenant.record
    tenant.stored = record.but(current=record.current.but(**changes)).model_dump_json().encode()


def begun(tenant):
    return [action.proposal.version for action in tenant.actions if isinstance(action, actions.Begin)]


def finished_job(name, version, digest):
    annotations = {labels.VERSION: version, labels.DIGEST: digest}
    metadata = {"namespace": "a", "name": name, "annotations": annotations, "labels": labels.owner_labels("a", "hello")}
    status = {"conditions": [{"type": "Complete", "status": "True"}]}
    return {"apiVersion": "batch/v1", "kind": "Job", "metadata": metadata, "status": status}


def test_a_bad_edit_is_not_applied_again_though_an_upgrade_has_failed_since():
    model, hello = running()
    model.edit(hello, values={"image": "crash"})
    model.run(HOUR)
    model.publish("1.1.0")
    model.run(HOUR)
    hello.actions.clear()
    model.publish("1.2.0", rollout={})
    model.reconcile(hello)
    assert (begun(hello), hello.reason(), hello.reason("UpgradePending")) == ([], "RolledBack", "AwaitingRollout")


def test_an_edit_that_failed_and_later_worked_is_not_held_against_the_tenant():
    model, hello = running()
    model.spoil("new")
    model.edit(hello, values={"image": "new"})
    model.run(HOUR)
    model.spoil("new", None)
    model.change(hello, settings="mended")
    model.run()
    model.spoil("new")
    model.publish("1.1.0")
    model.run(70)
    model.spoil("new", None)
    model.edit(hello, version="1.0.0")
    model.run()
    assert hello.runs("1.0.0")


def test_a_rotation_that_goes_along_with_a_withdrawal_is_done_once():
    model, hello = running()
    model.publish("1.1.0")
    model.run()
    first = hello.password
    model.annotate(hello, labels.ROTATE, '{"password": 1}')
    model.withdraw("1.1.0")
    model.run()
    second = hello.password
    model.edit(hello, values={"n": 1})
    model.run()
    assert hello.runs("1.0.0") and first != second == hello.password


def test_a_certificate_that_needs_a_render_and_cannot_have_one_is_no_busy_loop():
    model, hello = running()
    rewrite(hello, chart=ChartState(render_at=model.now))
    model.edit(hello, version="9.x")
    hello.actions.clear()
    model.run(HOUR)
    assert sum(isinstance(action, actions.Rest) for action in hello.actions) < 80


@pytest.mark.parametrize(
    ("version", "digest", "is_stranger"),
    [("0.9.0", "same", False), ("1.1.0", "failed", False), ("1.1.0", "other", True)],
)
def test_a_job_that_the_record_knows_does_not_make_a_backup_look_old(version, digest, is_stranger):
    """A finished Job keeps the version that it ran under, and a failed one outlasts its rollback."""
    _, hello = running()
    wanted, record = finished_job("migrate", "1.0.0", "same"), hello.record
    jobs = {"failed": JobRun(uid="1", outcome="Retry")}

    async def find(obj):
        return finished_job("migrate", version, digest)

    record = record.but(current=record.current.but(objects=[wanted]), jobs=jobs)
    site = SimpleNamespace(record=record, key=hello.key, find=find)
    assert asyncio.run(has_strangers(site, [wanted])) is is_stranger


def test_old_jobs_have_no_say_in_which_version_a_lost_record_ran():
    model, hello = running()
    jobs = [finished_job(f"job-{n}", "0.9.0", str(n)) for n in range(4)]
    current = rebuilt(hello.record.but(history=[]), [*jobs, *hello.live.values()], {}, model.now).current
    assert (current.version, current.settled) == ("1.0.0", True)
    assert ref_of(jobs[0]) in current.by_ref()
    assert rebuilt(hello.record, jobs, {}, model.now).current.version == "0.9.0"


def test_a_tenants_edit_halts_nobody_though_an_older_outlast_wrote_the_record():
    model, hello = running()
    rewrite(hello, tenant="")
    model.publish("1.1.0", rollout={})
    model.edit(hello, values={"image": "crash"})
    model.fleet.turn = lambda record, template: Turn.GO
    model.run(HOUR)
    assert (hello.reason(), model.is_halted("1.1.0")) == ("RolledBack", False)


def test_a_release_is_still_blamed_where_an_older_outlast_wrote_the_record():
    model, hello = running()
    rewrite(hello, tenant="")
    model.publish("1.1.0", "crash", {})
    model.run(HOUR)
    assert model.is_halted("1.1.0")


def test_a_renewal_is_not_rolled_back_to_a_certificate_that_would_be_renewed_at_once():
    model, hello = running()
    record = hello.record
    due = record.current.but(chart=ChartState(renew_at=model.now))
    renewed = due.but(chart=ChartState(renew_at=model.now + HOUR), objects=due.objects[1:], settled=False)
    seen = replace(model.observe(hello, record.but(current=renewed, previous=due)), deployed=Deployed())
    assert way_back(seen, renewed) is None
    assert way_back(seen, renewed.but(inputs="an edit")) is not None


def test_a_rotation_that_came_with_a_copied_manifest_is_an_old_one():
    """Otherwise an Operand that is renamed, or adopts after an ejection, would replace the password that it finds."""
    _, hello = running()
    asked, new = {"password": "1"}, Record(namespace="a", name="renamed", spec={})
    assert rotations_due(new, asked) == []
    assert rotations_due(new.but(rebuilt=True), asked) == rotations_due(hello.record, asked) == ["password"]
    assert rotations_due(hello.record.but(rotations=asked), asked) == []


def test_an_adoption_that_an_older_outlast_began_is_not_begun_again_until_it_is_edited():
    model = Model()
    model.publish("1.0.0", "slow")
    hello = model.create(adopt=True)
    model.run()
    rewrite(hello, adopts=False, tenant="", given=None)
    saves = hello.saves
    model.restart()
    model.run()
    assert hello.saves == saves
    hello.actions.clear()
    model.edit(hello, rollback=False)
    model.run()
    assert begun(hello) == ["1.0.0"]


def test_the_traceback_of_a_bug_shows_no_secret(monkeypatch, caplog):
    _, hello = running()
    record = hello.record.but(current=hello.record.current.but(sensitive=["Very-secret-1"]))

    async def publish_status(*arguments):
        pass

    monkeypatch.setattr(reconciler, "publish_status", publish_status)
    slot, error = SimpleNamespace(key=hello.key, record=record), KeyError("Very-secret-1")
    services = SimpleNamespace(metrics=Metrics({}, lambda: True))
    asyncio.run(reconciler.OperandReconciler(services)._report_mishap(hello.operand, slot, error))
    assert json.loads(_Formatter().format(caplog.records[0]))["traceback"].strip() == "KeyError: '<hidden>'"
