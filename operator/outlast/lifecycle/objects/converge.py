"""Bringing one live object to its rendered state."""

from collections.abc import Callable
from dataclasses import dataclass, field

from outlast.api import objects
from outlast.api.objects import Obj, Ref, dig, has_finalizer, is_terminating, key_of, owner_of, ref_of
from outlast.api.record import Revision
from outlast.decisions import drift
from outlast.decisions.drift import Change
from outlast.kube.errors import ApiError
from outlast.kube.finalizers import add_finalizer
from outlast.kube.resources import Resource
from outlast.lifecycle.installation import Installation, Notice
from outlast.lifecycle.objects import jobs, ownership, recreate, restart, write

MayRepair = Callable[[Ref], bool]
_TRIES = 3


@dataclass(frozen=True)
class State:
    live: Obj | None
    applied: bool
    drift: list[Change] = field(default_factory=list)  # what was left as it is


def describe(ref: Ref, changes: list[Change]) -> str:
    shown = [f"{c.path} {'added' if c.added else 'changed'} by {c.manager}" for c in changes[:3]]
    return f"{ref}: {', '.join(shown)}" + (f" and {len(changes) - 3} more" if len(changes) > 3 else "")


async def ignored_paths(installation: Installation, desired: Obj, live: Obj | None) -> list[str]:
    scalable = live is not None and dig(live, "spec", "replicas") is not None
    autoscaled = scalable and await installation.around.is_autoscaled(ref_of(desired))
    return drift.ignored_paths(desired, live, installation.spec.drift, autoscaled)


async def observe(installation: Installation, desired: Obj) -> State:
    """The state of an object, changing nothing in the cluster."""
    live = await installation.find(desired)
    live = live if live and ownership.is_ours(installation, live) else None
    if objects.group_kind(desired) == objects.JOB:
        ended = await jobs.finished(installation, desired, live)
        return State(ended or live, ended is not None or (live is not None and write.is_applied(desired, live)))
    if live is None or not write.is_applied(desired, live):
        return State(live, False)
    return State(live, True, drift.changes(desired, live, await ignored_paths(installation, desired, live)))


async def converge(installation: Installation, desired: Obj, revision: Revision, may_repair: MayRepair) -> State:
    """Raises ApiError or OwnershipConflict."""
    resource = await write.resource_for(installation, desired)
    live = await installation.view.get(resource, *key_of(desired))
    if not installation.record.inventory[ref_of(desired).id].reachable:
        for alike in revision.objects:  # one write for the kind, not one for each object
            entry = installation.record.inventory.get(ref_of(alike).id)
            if entry and (alike["apiVersion"], alike["kind"]) == (desired["apiVersion"], desired["kind"]):
                entry.reachable = True
        await installation.save()
    step = _Step(installation, resource, desired, revision, may_repair)
    for _ in range(_TRIES - 1):
        try:
            return await step.run(live)
        except ApiError as error:
            if not error.conflict:
                raise
        # The view was behind, or the object exists without our labels.
        live = await installation.api.get(resource, *key_of(desired))
    return await step.run(live)


@dataclass(frozen=True)
class _Step:
    installation: Installation
    resource: Resource
    desired: Obj
    revision: Revision
    may_repair: MayRepair

    async def run(self, live: Obj | None) -> State:
        installation, desired = self.installation, self.desired
        adopting = live is not None and ownership.must_adopt(installation, live)
        if self.resource.group_kind == objects.JOB:
            return await self._job(live, adopting)
        ignored = await ignored_paths(installation, desired, live)
        if live and is_terminating(live):
            if not await recreate.let_go(installation, self.resource, desired, live, ignored):
                return State(live, write.is_applied(desired, live))
            live = None
        if live is None:
            state = await self._create(recreate.successor(installation, desired))
        elif adopting:
            live = await write.take_fields(installation, self.resource, live, ownership.is_deploy_tool, ignored)
            state = await self._update(live, ignored)
            self._notice("Adopted", f"{ref_of(desired)} is adopted")
        else:
            state = await self._repair(live, ignored)
        if state.applied:
            await self._forget_what_was_due()
        return state

    async def _create(self, manifest: Obj) -> State:
        if self.resource.group_kind == objects.SERVICE_ACCOUNT:
            await restart.plan_restarts(self.installation, manifest, self.revision)
        manifest = restart.with_restart(self.installation, manifest)
        created = await write.send(self.installation, self.resource, manifest, None)
        if self.revision.settled:
            self._notice("Repaired", f"{ref_of(manifest)} was deleted, and is back")
        return State(created, True)

    async def _update(self, live: Obj, ignored: list[str]) -> State:
        manifest = restart.with_restart(self.installation, drift.manifest(self.desired, live, ignored))
        updated = await write.update(self.installation, self.resource, manifest, live)
        return State(updated, updated is not None)

    async def _repair(self, live: Obj, ignored: list[str]) -> State:
        installation, desired, ref = self.installation, self.desired, ref_of(self.desired)
        if has_finalizer(desired) and not has_finalizer(live):  # by itself, so that it undoes no tolerated drift
            patch = add_finalizer(installation.api, self.resource, live)
            live = await installation.view.through(self.resource, *key_of(live), patch)
        changes = drift.changes(desired, live, ignored)
        applied = write.is_applied(desired, live)
        repairs = installation.spec.drift.mode == "Repair"
        due = not applied or not owner_of(live) or restart.is_due(installation, live)
        if not due and not (changes and repairs and self.may_repair(ref)):
            return State(live, True, changes)
        if repairs and any(change.added for change in changes):
            live = await write.take_fields(installation, self.resource, live, drift.by_hand, ignored)
        state = await self._update(live, ignored)
        if applied and changes:
            self._notice("Repaired", describe(ref, changes))
        return state

    async def _job(self, live: Obj | None, adopting: bool) -> State:
        installation, desired = self.installation, self.desired
        if live and adopting:
            live = await write.update(installation, self.resource, jobs.without_ttl(desired), live)
        if ended := await jobs.finished(installation, desired, live):
            if live:
                await jobs.expire(installation, desired, live)
            return State(ended, True)
        if live and (is_terminating(live) or await jobs.make_way(installation, desired, live)):
            return State(None, False)
        if live is None or not write.is_applied(desired, live) or not owner_of(live):
            live = await write.send(installation, self.resource, jobs.without_ttl(desired), live)
        return State(live, True)

    async def _forget_what_was_due(self) -> None:
        record, id = self.installation.record, ref_of(self.desired).id
        if any([record.carried.pop(id, None), record.restarts.pop(id, None)]):
            await self.installation.save()

    def _notice(self, reason: str, message: str) -> None:
        self.installation.notices.append(Notice(reason, message, about=ref_of(self.desired)))
