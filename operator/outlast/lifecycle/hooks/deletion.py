"""A chart's delete hooks. One that fails, hangs or cannot run is reported, and holds nothing up for long."""

import time
from dataclasses import replace
from typing import Literal

from outlast.api.errors import Refused
from outlast.api.notices import Notice
from outlast.api.objects import CRD, Obj, group_kind, ref_of
from outlast.api.record import HookRun, Record, Revision
from outlast.api.times import seconds
from outlast.decisions.hooks import runs, steps
from outlast.kube.errors import ApiError
from outlast.lifecycle.hooks.adoption import find_live
from outlast.lifecycle.hooks.run import Stepped, take
from outlast.lifecycle.objects.ownership import is_ours
from outlast.lifecycle.site import Site


def deadline(site: Site, since: float) -> float:
    """When to give up on the pre-delete or the post-delete hooks.

    Each of the two events has the Operand's timeout, and has it anew after a restart of the operator.
    """
    run = site.record.hook_run
    return max(since, run.started if run else 0) + seconds(site.spec.timeout)


async def why_not_run(site: Site, revision: Revision) -> str | None:
    """Why a teardown runs none of this revision's Jobs and hooks.

    A first install is recorded before it meets a conflict. Its Jobs would run as the ServiceAccount, or read the
    Secret, that someone else has under the name which the tenant chose.
    """
    if revision.revoked:
        return f"namespace {site.key.namespace} may no longer use its template"
    for obj in () if site.record.healthy else (*revision.objects, *revision.hooks):
        if group_kind(obj) not in (CRD, *runs.RUN_TO_COMPLETION) and await _is_someone_elses(site, obj):
            return f"{ref_of(obj)} is someone else's"
    return None


async def _is_someone_elses(site: Site, obj: Obj) -> bool:
    try:
        found = await find_live(site, obj)
    except ApiError as error:
        if error.transient:
            raise
        return False  # the kind is closed to the operator, and a deletion must finish
    return found is not None and not is_ours(site, found[1])


def not_run(hook: Obj, why: str) -> Notice:
    return Notice("TeardownJobFailed", f"{ref_of(hook)} is not run, as {why}", warning=True)


async def run_delete_hooks(site: Site, part: Literal["pre", "post"], since: float) -> Stepped | None:
    """One step of the pre-delete or the post-delete hooks, or None once they are over."""
    record, revision = site.record, site.record.healthy or site.record.current
    if revision is None:
        return None
    match step := steps.next_delete_step(record.hook_run, revision, part):
        case None:
            return None
        case steps.Open():
            return Stepped(record.but(hook_run=HookRun(operation="delete", part=part, started=time.time())))
        case steps.Report(failure):
            return Stepped(_past_the_event(record), notices=(Notice("TeardownJobFailed", failure, warning=True),))
        case steps.Run(hook) if why := await why_not_run(site, revision):
            return Stepped(_past_the_event(record), notices=(not_run(hook.manifest, why),))
    stepped = await take(site, revision, step)
    may_pass = stepped.error is None or (isinstance(stepped.error, Refused) and stepped.error.transient)
    if stepped.to_record:
        return stepped
    if may_pass and time.time() < deadline(site, since):
        if stepped.error:
            raise stepped.error
        return stepped
    return replace(stepped, to_record=_given_up(record, revision, step, stepped))


def _given_up(record: Record, revision: Revision, step: steps.Step, stepped: Stepped) -> Record:
    run = record.hook_run
    assert run
    if isinstance(step, steps.Tidy):  # the teardown deletes them anyway
        return record.but(hook_run=runs.tidied(run))
    message = stepped.waiting if stepped.error else f"gave up {stepped.waiting}"
    return record.but(hook_run=runs.failed(run, revision, message))


def _past_the_event(record: Record) -> Record:
    assert record.hook_run
    return record.but(hook_run=runs.moved_on(record.hook_run))
