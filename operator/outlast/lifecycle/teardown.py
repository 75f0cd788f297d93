"""Tearing an operand down, so that nothing is taken from a pod that still needs it."""

import time
from itertools import groupby

from outlast.api import objects
from outlast.api.errors import OwnershipConflict
from outlast.api.objects import Ref, ref_of
from outlast.api.record import Entry
from outlast.api.times import seconds
from outlast.decisions.health.builtin import job_outcome
from outlast.kube.errors import ApiError
from outlast.lifecycle.installation import Installation, Notice
from outlast.lifecycle.objects.converge import converge
from outlast.lifecycle.objects.delete import delete
from outlast.lifecycle.objects.refusals import refused
from outlast.manifests.ordering import Stage, is_teardown_hook, stage

_RUNS_PODS = objects.WORKLOADS | {objects.JOB, objects.CRON_JOB, objects.POD}


async def tear_down(installation: Installation, since: float) -> str | None:
    """Go as far as is possible now, and return what is awaited. None means done: the record is gone too.

    `since` is when the teardown began, from which its Jobs have the Operand's timeout to finish.
    """
    entries = installation.record.entries()
    by_stage = {part: {r: e for r, e in entries.items() if stage(r.group_kind) is part} for part in Stage}
    if waiting := await _delete_all(installation, by_stage[Stage.EXTENSION]):
        return waiting
    if waiting := await _run_hooks(installation, since):
        return waiting
    # A custom resource goes before the workloads of its phase, one of which may have to lift its finalizer.
    ordered = sorted(by_stage[Stage.WORKLOAD].items(), key=_rank)
    for _, batch in groupby(ordered, _rank):
        if waiting := await _delete_all(installation, dict(batch)):
            return waiting
    for part in (Stage.CONFIGURATION, Stage.FOUNDATION):
        await _delete_all(installation, dict(reversed(by_stage[part].items())))
    await installation.slot.delete()
    return None


def _rank(item: tuple[Ref, Entry]) -> tuple[int, bool]:
    return -item[1].phase, item[0].group_kind in _RUNS_PODS


async def _delete_all(installation: Installation, entries: dict[Ref, Entry]) -> str | None:
    # In the foreground a workload outlives its pods, so its going says that they are gone.
    lingering = [
        ref
        for ref, entry in entries.items()
        if await delete(installation, ref, entry, "Foreground" if ref.group_kind in _RUNS_PODS else "Background")
    ]
    return f"waiting for {lingering[0]} to go" if lingering else None


async def _run_hooks(installation: Installation, since: float) -> str | None:
    """A Job that fails, or cannot run, is reported and holds nothing up: a deletion must finish."""
    record = installation.record
    revision = record.healthy or record.current
    if revision is None or record.hooks_done or not (hooks := [o for o in revision.objects if is_teardown_hook(o)]):
        return None
    overdue = time.time() > since + seconds(installation.spec.timeout)
    problems = []
    for hook in hooks:
        try:
            job = (await converge(installation, hook, revision, lambda _: True)).live
        except (ApiError, OwnershipConflict) as error:
            if isinstance(error, ApiError) and error.transient and not overdue:
                raise
            problems.append(str(refused(hook, error, revision) if isinstance(error, ApiError) else error))
            continue
        outcome = job_outcome(job) if job else None
        if outcome is None and not overdue:
            return f"waiting for {ref_of(hook)} to finish"
        if outcome != "Complete":
            problems.append(f"{ref_of(hook)} {'failed' if outcome else 'did not finish in time'}")
    installation.notices += (Notice("TeardownJobFailed", problem, warning=True) for problem in problems)
    record.hooks_done = True
    await installation.save()
    return None
