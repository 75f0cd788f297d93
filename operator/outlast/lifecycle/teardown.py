"""Tearing an operand down, so that nothing is taken from a pod that still needs it."""

import time
from dataclasses import dataclass
from typing import Literal

from outlast.api.errors import OwnershipConflict
from outlast.api.notices import Notice
from outlast.api.objects import Ref, ref_of
from outlast.api.record import Entry, Record
from outlast.api.times import seconds
from outlast.decisions.health.builtin import job_outcome
from outlast.decisions.hooks.runs import is_past_the_objects
from outlast.decisions.operand.inventory import removal_order
from outlast.kube.errors import ApiError
from outlast.lifecycle.handover import has_moved, kept_notices, seal_kept
from outlast.lifecycle.hooks.deletion import not_run, run_delete_hooks, why_not_run
from outlast.lifecycle.hooks.failures import why_it_failed
from outlast.lifecycle.objects.converge import converge
from outlast.lifecycle.objects.delete import delete_all
from outlast.lifecycle.objects.refusals import refused
from outlast.lifecycle.site import Site
from outlast.manifests.ordering import Stage, is_teardown_hook, stage
from outlast.records.store import Slot


@dataclass(frozen=True)
class Progress:
    waiting: str | None = None  # what is awaited; None when nothing is
    notices: tuple[Notice, ...] = ()
    to_record: Record | None = None


async def tear_down(site: Site, slot: Slot, since: float) -> tuple[Progress, Record]:
    """Go as far as is possible now. When nothing is awaited it is done, and the record is gone too.

    `since` is when the teardown began, from which its Jobs have the Operand's timeout to finish.
    """
    notices: tuple[Notice, ...] = ()
    while (progress := await _advance(site, since)).to_record:
        await slot.save(progress.to_record)
        site, notices = site.with_record(progress.to_record), notices + progress.notices
    if progress.waiting is None:
        await slot.delete()
    return Progress(progress.waiting, notices + progress.notices), site.record


async def _advance(site: Site, since: float) -> Progress:
    """A chart's delete hooks come before and after the objects, and may need what other hooks configured."""
    entries = site.record.entries()
    if not is_past_the_objects(site.record.hook_run):
        first = {ref: e for ref, e in entries.items() if not e.hook or stage(ref.group_kind) >= Stage.WORKLOAD}
        if progress := await _chart_hooks(site, "pre", since) or await _take_down(site, first, since):
            return progress
        entries = {ref: entry for ref, entry in entries.items() if ref not in first}
    progress = await _chart_hooks(site, "post", since) or await _take_down(site, entries, since)
    if progress is None:
        await seal_kept(site)
    return progress or Progress(notices=await kept_notices(site))


async def _chart_hooks(site: Site, part: Literal["pre", "post"], since: float) -> Progress | None:
    if await has_moved(site) or (stepped := await run_delete_hooks(site, part, since)) is None:
        return None
    return Progress(None if stepped.to_record else stepped.waiting, stepped.notices, stepped.to_record)


async def _take_down(site: Site, entries: dict[Ref, Entry], since: float) -> Progress | None:
    batches = removal_order(entries)
    if waiting := await _delete_in_turn(site, [each for each in batches if each[0] is Stage.EXTENSION]):
        return Progress(waiting)
    if not await has_moved(site) and (progress := await _run_hooks(site, since)):
        return progress
    if waiting := await _delete_in_turn(site, [each for each in batches if each[0] is not Stage.EXTENSION]):
        return Progress(waiting)
    return None


async def _delete_in_turn(site: Site, batches: list[tuple[Stage, dict[Ref, Entry]]]) -> str | None:
    for part, batch in batches:
        if (lingering := await delete_all(site, batch)) and part >= Stage.WORKLOAD:
            return next(iter(lingering.values())).message
    return None


async def _run_hooks(site: Site, since: float) -> Progress | None:
    """A Job that fails, or cannot run, is reported and holds nothing up: a deletion must finish."""
    record = site.record
    revision = record.healthy or record.current
    if revision is None or record.hooks_done or not (hooks := [o for o in revision.objects if is_teardown_hook(o)]):
        return None
    if reason := await why_not_run(site, revision):
        return Progress(notices=tuple(not_run(hook, reason) for hook in hooks), to_record=record.but(hooks_done=True))
    overdue = time.time() > since + seconds(site.spec.timeout)
    problems = []
    for hook in hooks:
        try:
            converged = await converge(site, hook, revision, lambda _: True)
        except (ApiError, OwnershipConflict) as error:
            if isinstance(error, ApiError) and error.transient and not overdue:
                raise
            problems.append(str(refused(hook, error, revision, site.record) if isinstance(error, ApiError) else error))
            continue
        if converged.to_record:
            return Progress(to_record=converged.to_record)
        outcome = job_outcome(converged.live) if converged.live else None
        if outcome is None and not overdue:
            return Progress(f"waiting for {ref_of(hook)} to finish")
        if outcome != "Complete":
            why = await why_it_failed(site, converged.live) if outcome and converged.live else "did not finish in time"
            problems.append(f"{ref_of(hook)} {why}")
    notices = tuple(Notice("TeardownJobFailed", site.redact(problem), warning=True) for problem in problems)
    return Progress(notices=notices, to_record=record.but(hooks_done=True))
