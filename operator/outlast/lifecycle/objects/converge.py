"""Bringing one live object to its rendered state."""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass, replace

from outlast.api import objects
from outlast.api.errors import AwaitsHandover, OwnershipConflict
from outlast.api.notices import Notice
from outlast.api.objects import Obj, Ref, dig, has_finalizer, is_terminating, key_of, owner_of, ref_of
from outlast.api.record import Record, Revision
from outlast.decisions import crds, drift, fields
from outlast.decisions.handover import predates_adoption
from outlast.decisions.operand import inventory
from outlast.decisions.updates import rivals
from outlast.decisions.updates.installers import UNKNOWN
from outlast.decisions.updates.replacement import may_replace
from outlast.kube.errors import ApiError
from outlast.kube.finalizers import add_finalizer
from outlast.kube.resources import Resource
from outlast.lifecycle.objects import jobs, make_way, ownership, recreate, replacing, restart, write
from outlast.lifecycle.objects.intent import ignored_paths, update_for
from outlast.lifecycle.objects.outcome import Outcome
from outlast.lifecycle.objects.refusals import Unchangeable
from outlast.lifecycle.site import Site
from outlast.lifecycle.surroundings import Surroundings
from outlast.turns.bulk import over_object

MayRepair = Callable[[Ref], bool]
_TRIES = 3
# A server goes on checking against a CRD's old schema for a moment after the CRD has changed, and nothing says when it
# stops. Kubernetes itself allows five seconds for all servers to see a new CRD.
_SCHEMA_PAUSES = (0.1, 0.4, 1.5, 3.0)


async def observe(site: Site, desired: Obj, revision: Revision) -> Outcome:
    """The state of an object, changing nothing in the cluster."""
    live = await site.find(desired)
    if ownership.is_shared(site, desired, live):
        return Outcome(live, True)
    live = live if live and ownership.is_ours(site, live) else None
    if objects.group_kind(desired) == objects.JOB:
        if record := jobs.note_outcome(site, desired, live):
            return Outcome(to_record=record)
        ended = jobs.finished(site, desired, live)
        return Outcome(ended or live, ended is not None or (live is not None and write.is_applied(desired, live)))
    if live is None or not write.is_applied(desired, live):
        return Outcome(live, False)
    ignored = await ignored_paths(site, revision, desired, live)
    return Outcome(live, True, await over_object(live, drift.changes, desired, live, ignored))


async def converge(site: Site, desired: Obj, revision: Revision, may_repair: MayRepair) -> Outcome:
    """Raises ApiError or OwnershipConflict."""
    for pause in _SCHEMA_PAUSES if _may_have_new_schema(desired, revision) else ():
        try:
            return await _converge(site, desired, revision, may_repair)
        except ApiError as error:
            if error.transient or error.code == 403:
                raise
        await asyncio.sleep(pause)
    return await _converge(site, desired, revision, may_repair)


def _may_have_new_schema(desired: Obj, revision: Revision) -> bool:
    if revision.settled or revision.restored:  # a rollback leaves CRDs as they are
        return False
    group = ref_of(desired).group
    return "." in group and any(
        obj["kind"] == objects.CRD[1] and dig(obj, "spec", "group") == group for obj in revision.objects
    )


async def _converge(site: Site, desired: Obj, revision: Revision, may_repair: MayRepair) -> Outcome:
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
        """Converge. If the server says that something is taken, and an old object has it, take it and try again."""
        site, desired, revision = self.site, self.desired, self.revision
        try:
            return await self._run(live)
        except ApiError as error:
            is_taken = not revision.settled and rivals.is_about_a_rival(self.resource.group_kind, str(error))
            if not (is_taken and (found := await make_way.rivals_of(site, revision, desired))):
                raise
        notices = await make_way.displace(site, found, desired)
        return (await self._run(live)).telling(*notices)

    async def _run(self, live: Obj | None) -> Outcome:
        site, desired, revision = self.site, self.desired, self.revision
        if ownership.is_shared(site, desired, live):
            return Outcome(live, True)
        try:
            adopting = live is not None and await ownership.may_adopt(site, self.resource, live)
        except OwnershipConflict:
            if live and (noted := self._with_foreign(live["metadata"]["uid"])):
                return noted
            raise
        if adopting and predates_adoption(site.record, site.spec):
            raise AwaitsHandover(f"{ref_of(desired)} exists already, and is adopted once all else can be")
        if adopting and (cleared := self._with_foreign("")):
            return cleared
        if self.resource.group_kind == objects.JOB:
            return await self._job(live, adopting)
        notices = await make_way.displace(site, await make_way.dropped_autoscalers(site, revision, desired), desired)
        # A cache would still show the autoscaler that has just been deleted.
        unscaled = bool(notices) and not await Surroundings(site.api).is_autoscaled(ref_of(desired))
        ignored = await ignored_paths(site, revision, desired, live, unscaled=unscaled)
        if live and is_terminating(live):
            if record := await over_object(live, recreate.note_carried, site, revision, desired, live, ignored):
                return Outcome(to_record=record, notices=notices)
            if not await recreate.let_go(site, self.resource, live):
                return Outcome(live, write.is_applied(desired, live), notices=notices)
            outcome = await self._create(has_lingered=True)
        elif live is None:
            outcome = await self._create(has_lingered=site.view.has_just_gone(ref_of(desired)))
        elif adopting:
            outcome = await self._adopt(live, ignored)
        else:
            outcome = await self._repair(live, ignored, unscaled)
        if outcome.applied:
            outcome = replace(outcome, to_record=self._without_what_was_due())
        if self.resource.group_kind == objects.STATEFUL_SET:
            outcome = await replacing.roll_misfits(site, revision, outcome)
        return outcome.telling(*notices)

    def _with_foreign(self, uid: str) -> Outcome | None:
        record = inventory.with_foreign(self.site.record, ref_of(self.desired), uid)
        return None if record is self.site.record else Outcome(to_record=record)

    async def _create(self, *, has_lingered: bool) -> Outcome:
        site, revision, kind = self.site, self.revision, self.resource.group_kind
        carried = site.record.carried.get(ref_of(self.desired).id)
        manifest = await over_object(
            carried.old if carried else None, recreate.successor_of, site, revision, self.desired
        )
        if kind == objects.SERVICE_ACCOUNT and (planned := await restart.plan_restarts(site, manifest, revision)):
            return planned
        # Nothing refuses a workload whose host port or volume is taken. Its pods just never start.
        found = (
            await make_way.rivals_of(site, revision, manifest)
            if kind in objects.WORKLOADS and not revision.settled
            else []
        )
        notices = await make_way.displace(site, found, manifest)
        if has_lingered:
            await recreate.leave_vacant()
        created = await write.send(site, self.resource, restart.with_restart(site, manifest), None)
        outcome = Outcome(created, True, notices=notices)
        message = f"{ref_of(manifest)} was deleted, and is back"
        return self._told(outcome, "Repaired", message) if revision.settled else outcome

    async def _adopt(self, live: Obj, ignored: list[str]) -> Outcome:
        outcome = await self._update(self.desired, live, ignored, adopting=True)
        # An object without managedFields gets an entry for its earlier fields only with the first apply.
        if outcome.live and any(entry.get("manager") == UNKNOWN for entry in fields.entries(outcome.live)):
            outcome = await self._update(self.desired, outcome.live, ignored, adopting=True)
        return self._told(outcome, "Adopted", f"{ref_of(self.desired)} is adopted")

    async def _update(
        self, desired: Obj, live: Obj, ignored: list[str], *, adopting: bool = False, unscaled: bool = False
    ) -> Outcome:
        """Where a field cannot change, this may delete the object, so that the next pass creates it anew."""
        change = await update_for(
            self.site, self.resource, desired, live, ignored, adopting=adopting, unscaled=unscaled
        )
        try:
            written = await write.update(self.site, self.resource, change)
        except Unchangeable as error:
            if not may_replace(desired, live, rolling_back=self.revision.restored):
                raise
            return Outcome(notices=await replacing.remove(self.site.api, self.resource, desired, live, error.fields))
        if await self._has_new_defaults_in_use(live, written):
            await asyncio.sleep(sum(_SCHEMA_PAUSES))  # the server would store the old ones, and no refusal would say so
        return Outcome(written, True)

    async def _has_new_defaults_in_use(self, old: Obj, new: Obj) -> bool:
        """Whether this is a CRD whose defaults have changed, and the revision has objects of its kind."""
        if self.resource.group_kind != objects.CRD:
            return False
        defined = new["spec"]["group"], new["spec"]["names"]["kind"]
        is_in_use = defined in map(objects.group_kind, self.revision.objects)
        return is_in_use and await over_object(new, crds.defaults_differ, old, new)

    async def _repair(self, live: Obj, ignored: list[str], unscaled: bool) -> Outcome:
        site, desired, ref = self.site, self.desired, ref_of(self.desired)
        if has_finalizer(desired) and not has_finalizer(live):  # by itself, so that it undoes no tolerated drift
            patch = add_finalizer(site.api, self.resource, live)
            live = await site.view.through(self.resource, *key_of(live), patch)
        changes = await over_object(live, drift.changes, desired, live, ignored)
        applied = write.is_applied(desired, live) and not unscaled
        repairs = site.spec.drift.mode == "Repair"
        due = not applied or owner_of(live) != site.key or restart.is_due(site, live)
        if not due and not (changes and repairs and self.may_repair(ref)):
            return Outcome(live, True, changes)
        outcome = await self._update(desired, live, ignored, unscaled=unscaled)
        return self._told(outcome, "Repaired", drift.describe(ref, changes)) if applied and changes else outcome

    async def _job(self, live: Obj | None, adopting: bool) -> Outcome:
        site, desired = self.site, self.desired
        if live and adopting:
            adopted = await self._update(jobs.without_ttl(desired), live, [], adopting=True)
            if (live := adopted.live) is None:  # it ran something else, and no watch would see it go
                return (await self._job(None, False)).telling(*adopted.notices)
        if record := jobs.note_outcome(site, desired, live):
            return Outcome(to_record=record)
        if ended := jobs.finished(site, desired, live):
            if live:
                await jobs.expire(site, desired, live)
            return Outcome(ended, True)
        if live and (is_terminating(live) or await jobs.make_way(site, desired, live)):
            return Outcome(None, False)
        if live is None or not write.is_applied(desired, live) or owner_of(live) != site.key:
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
        return outcome.telling(Notice(reason, message, about=ref_of(self.desired)))
