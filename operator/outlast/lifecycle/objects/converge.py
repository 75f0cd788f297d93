"""Bringing one live object to its rendered state."""

from collections.abc import Callable
from dataclasses import dataclass, replace

from outlast.api import objects
from outlast.api.notices import Notice
from outlast.api.objects import Obj, Ref, dig, has_finalizer, is_terminating, key_of, owner_of, ref_of
from outlast.api.record import Record, Revision
from outlast.decisions import drift
from outlast.decisions.operand import inventory
from outlast.kube.errors import ApiError
from outlast.kube.finalizers import add_finalizer
from outlast.kube.resources import Resource
from outlast.lifecycle.objects import jobs, ownership, recreate, restart, write
from outlast.lifecycle.objects.outcome import Outcome
from outlast.lifecycle.site import Site

MayRepair = Callable[[Ref], bool]
_TRIES = 3


async def ignored_paths(site: Site, desired: Obj, live: Obj | None) -> list[str]:
    scalable = live is not None and dig(live, "spec", "replicas") is not None
    autoscaled = scalable and await site.around.is_autoscaled(ref_of(desired))
    return drift.ignored_paths(desired, live, site.spec.drift, autoscaled)


async def observe(site: Site, desired: Obj) -> Outcome:
    """The state of an object, changing nothing in the cluster."""
    live = await site.find(desired)
    live = live if live and ownership.is_ours(site, live) else None
    if objects.group_kind(desired) == objects.JOB:
        if record := jobs.note_outcome(site, desired, live):
            return Outcome(to_record=record)
        ended = jobs.finished(site, desired, live)
        return Outcome(ended or live, ended is not None or (live is not None and write.is_applied(desired, live)))
    if live is None or not write.is_applied(desired, live):
        return Outcome(live, False)
    return Outcome(live, True, drift.changes(desired, live, await ignored_paths(site, desired, live)))


async def converge(site: Site, desired: Obj, revision: Revision, may_repair: MayRepair) -> Outcome:
    """Raises ApiError or OwnershipConflict."""
    resource = await write.resource_for(site, desired)
    live = await site.view.get(resource, *key_of(desired))
    if not site.record.inventory[ref_of(desired).id].reachable:
        kind = desired["apiVersion"], desired["kind"]  # one save for the kind, not one for each object
        alike = (ref_of(obj) for obj in revision.objects if (obj["apiVersion"], obj["kind"]) == kind)
        return Outcome(to_record=inventory.reached(site.record, alike))
    step = _Step(site, resource, desired, revision, may_repair)
    for _ in range(_TRIES - 1):
        try:
            return await step.run(live)
        except ApiError as error:
            if not error.conflict:
                raise
        # The view was behind, or the object exists without our labels.
        live = await site.api.get(resource, *key_of(desired))
    return await step.run(live)


@dataclass(frozen=True)
class _Step:
    site: Site
    resource: Resource
    desired: Obj
    revision: Revision
    may_repair: MayRepair

    async def run(self, live: Obj | None) -> Outcome:
        site, desired = self.site, self.desired
        adopting = live is not None and ownership.must_adopt(site, live)
        if self.resource.group_kind == objects.JOB:
            return await self._job(live, adopting)
        ignored = await ignored_paths(site, desired, live)
        if live and is_terminating(live):
            if record := recreate.note_carried(site, desired, live, ignored):
                return Outcome(to_record=record)
            if not await recreate.let_go(site, self.resource, live):
                return Outcome(live, write.is_applied(desired, live))
            live = None
        if live is None:
            outcome = await self._create(recreate.successor_of(site, desired))
        elif adopting:
            live = await write.take_fields(site, self.resource, live, ownership.is_deploy_tool, ignored)
            outcome = self._told(await self._update(live, ignored), "Adopted", f"{ref_of(desired)} is adopted")
        else:
            outcome = await self._repair(live, ignored)
        return replace(outcome, to_record=self._without_what_was_due()) if outcome.applied else outcome

    async def _create(self, manifest: Obj) -> Outcome:
        is_account = self.resource.group_kind == objects.SERVICE_ACCOUNT
        if is_account and (planned := await restart.plan_restarts(self.site, manifest, self.revision)):
            return planned
        manifest = restart.with_restart(self.site, manifest)
        outcome = Outcome(await write.send(self.site, self.resource, manifest, None), True)
        message = f"{ref_of(manifest)} was deleted, and is back"
        return self._told(outcome, "Repaired", message) if self.revision.settled else outcome

    async def _update(self, live: Obj, ignored: list[str]) -> Outcome:
        manifest = restart.with_restart(self.site, drift.manifest(self.desired, live, ignored))
        return await write.update(self.site, self.resource, manifest, live)

    async def _repair(self, live: Obj, ignored: list[str]) -> Outcome:
        site, desired, ref = self.site, self.desired, ref_of(self.desired)
        if has_finalizer(desired) and not has_finalizer(live):  # by itself, so that it undoes no tolerated drift
            patch = add_finalizer(site.api, self.resource, live)
            live = await site.view.through(self.resource, *key_of(live), patch)
        changes = drift.changes(desired, live, ignored)
        applied = write.is_applied(desired, live)
        repairs = site.spec.drift.mode == "Repair"
        due = not applied or not owner_of(live) or restart.is_due(site, live)
        if not due and not (changes and repairs and self.may_repair(ref)):
            return Outcome(live, True, changes)
        if repairs and any(change.added for change in changes):
            live = await write.take_fields(site, self.resource, live, drift.by_hand, ignored)
        outcome = await self._update(live, ignored)
        return self._told(outcome, "Repaired", drift.describe(ref, changes)) if applied and changes else outcome

    async def _job(self, live: Obj | None, adopting: bool) -> Outcome:
        site, desired = self.site, self.desired
        if live and adopting:
            adopted = await write.update(site, self.resource, jobs.without_ttl(desired), live)
            if (live := adopted.live) is None:
                return adopted
        if record := jobs.note_outcome(site, desired, live):
            return Outcome(to_record=record)
        if ended := jobs.finished(site, desired, live):
            if live:
                await jobs.expire(site, desired, live)
            return Outcome(ended, True)
        if live and (is_terminating(live) or await jobs.make_way(site, desired, live)):
            return Outcome(None, False)
        if live is None or not write.is_applied(desired, live) or not owner_of(live):
            live = await write.send(site, self.resource, jobs.without_ttl(desired), live)
        return Outcome(live, True)

    def _without_what_was_due(self) -> Record | None:
        """The record with no values or restart left to carry to this object, if it has any."""
        record, id = self.site.record, ref_of(self.desired).id
        if id not in record.carried and id not in record.restarts:
            return None
        carried = {other: values for other, values in record.carried.items() if other != id}
        return record.but(carried=carried, restarts={other: at for other, at in record.restarts.items() if other != id})

    def _told(self, outcome: Outcome, reason: str, message: str) -> Outcome:
        return replace(outcome, notices=(*outcome.notices, Notice(reason, message, about=ref_of(self.desired))))
