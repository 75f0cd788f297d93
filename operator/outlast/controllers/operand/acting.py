"""The loop of a pass: decide, act, save the record if that changed it, and decide again."""

import time
from collections.abc import AsyncIterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial

from outlast.api.notices import Notice
from outlast.api.objects import has_finalizer, is_terminating, key_of, ref_of
from outlast.api.record import Record
from outlast.controllers.operand.services import Services
from outlast.decisions.operand import actions, effects, inventory, lingering
from outlast.decisions.operand.actions import Action, Rest
from outlast.decisions.operand.decide import decide, repair_meanwhile
from outlast.decisions.operand.facts import Observation
from outlast.kube.errors import ApiError
from outlast.kube.finalizers import add_finalizer
from outlast.kube.resources import OPERANDS, PODS
from outlast.lifecycle import choosing, recall
from outlast.lifecycle.apply import PhaseGate, apply, closed_gate, survey
from outlast.lifecycle.hooks import run as hooks
from outlast.lifecycle.observe import World
from outlast.lifecycle.prune import prune
from outlast.lifecycle.site import Site
from outlast.records.store import Slot
from outlast.turns.bulk import over_objects
from outlast.turns.turn import GiveWay, checkpoint, current

_STEPS = 256  # a pass takes about ten, two more for each Job that it sees finish, and one for each hook


@dataclass(frozen=True)
class Actor:
    services: Services
    site: Site
    slot: Slot
    world: World

    async def run(self, seen: Observation) -> AsyncIterator[tuple[Action, Observation]]:
        """Each action with the observation after it. The last is Rest, unless an ApiError cuts the pass short."""
        for _ in range(_STEPS):
            await checkpoint()
            action, before = decide(seen), seen.record
            seen = await self._act(action, seen)
            # A change of the Operand alone is saved with whatever it causes, or else at the end.
            if seen.record is not before or isinstance(action, Rest):
                seen = await self._save(seen)
            yield action, seen
            if isinstance(action, actions.Render | actions.Assess) and await self._is_called_off(seen):
                raise GiveWay
            if isinstance(action, Rest):
                return
        raise ApiError(409, "the pass has not come to rest")

    async def repair(self, seen: Observation) -> AsyncIterator[Observation]:
        """Only put the objects right, which needs no sandbox. It opens no phase."""
        for _ in range(_STEPS):
            action, before = repair_meanwhile(seen), seen.record
            if not isinstance(action, actions.Converge):
                return
            seen = await self._converge(self.site.with_record(before), seen, action, closed_gate)
            if seen.record is not before:
                seen = await self._save(seen)
            yield seen

    async def _is_called_off(self, seen: Observation) -> bool:
        """Whether the Operand was suspended or deleted during a wait for the sandbox, which can take minutes."""
        operands = self.services.caches.operands
        if operands.version(seen.key) == seen.operand["metadata"]["resourceVersion"]:
            return False
        now = await operands.fetch(*seen.key)
        return now is None or is_terminating(now) or (bool(now["spec"].get("suspend")) and not seen.spec.suspend)

    async def _save(self, seen: Observation) -> Observation:
        has_sources = seen.record.leave and seen.record.leave.sources  # which must be known after a restart
        if not (seen.is_stored or seen.record.current or seen.record.rebuilt or has_sources):
            return seen
        operand = seen.operand
        if not has_finalizer(operand):  # first, so that no record is ever left without one
            patch = add_finalizer(self.site.api, OPERANDS, operand)
            patched = await self.services.caches.operands.through(seen.key, patch)
            operand = operand | {"metadata": patched["metadata"]}
        await self.slot.save(seen.record)
        return seen if seen.is_stored and operand is seen.operand else replace(seen, operand=operand, is_stored=True)

    async def _act(self, action: Action, seen: Observation) -> Observation:
        services, site = self.services, self.site.with_record(seen.record)
        match action:
            case actions.Rebuild():
                await self._confirm_record()
                return await choosing.rebuilt(site, seen, self.world)
            case actions.Render():
                if refusal := services.caches.roster.refusal_of_render(seen.key):
                    return effects.rendered(seen, refusal)
                services.metrics.renders.inc()
                return await choosing.rendered(site, seen, action, self.world, services.sandbox)
            case actions.DryRun():
                return await choosing.rehearsed(site, seen, action)
            case actions.Begin(proposal) | actions.Amend(proposal):
                if offer := proposal.offer:
                    await services.caches.archive.keep(offer.digest, offer.template, services.catalog.fetch)
                if isinstance(action, actions.Begin) and proposal.revision:
                    seen = replace(seen, writers=await recall.writers(site, proposal.revision, seen.operand))
                count = len(proposal.revision.objects) if proposal.revision else 0
                seen = await _taken(replace(seen, now=time.time()), action, count)
                return replace(seen, record=await _reach(site, seen.record))
            case actions.Converge():
                if turn := current():
                    turn.looks()
                return await self._converge(site, seen, action, partial(services.judge.passes, site, action.revision))
            case actions.RunHooks(revision, step):
                stepped = await hooks.take(site, revision, step)
                seen = replace(seen, notices=seen.notices + stepped.notices)
                if stepped.to_record:
                    return effects.hooks_stepped(seen, stepped.to_record)
                return effects.hooks_stopped(seen, stepped.waiting, stepped.running, stepped.error)
            case actions.Assess(revision):
                assert seen.deployed
                verdict = await services.judge.verdict(site, revision, seen.deployed.running | seen.deployed.live)
                return replace(seen, verdict=verdict, now=time.time())
            case actions.ApprovePlans(plans):
                for plan in plans:
                    await services.subscriptions.approve(seen.key, plan)
                return replace(effects.did(seen, action), verdict=None)
            case actions.Prune(revision):
                pruned, lingering = await prune(site, revision)
                seen = replace(seen, lingering=lingering)
                notices = (Notice("Pruned", f"{ref} has left the template") for ref in pruned)
                return effects.did(seen, action, inventory.without(seen.record, pruned), *notices)
            case actions.Unstick(pods):
                for pod in pods:
                    await site.api.delete(PODS, *key_of(pod), propagation="Background", uid=pod["metadata"]["uid"])
                notices = (Notice("Unstuck", f"{ref_of(pod)}, of a failed revision, is deleted") for pod in pods)
                return effects.did(seen, action, None, *notices)
            case Rest():
                return seen
            case _:
                return await _taken(seen, action)

    async def _converge(self, site: Site, seen: Observation, action: actions.Converge, gate: PhaseGate) -> Observation:
        fights = self.services.fights
        if action.look_only:
            applied = await survey(site, action.revision)
        else:
            may_repair = partial(fights.may_repair, seen.key)
            applied = await apply(site, action.revision, gate, may_repair, in_order=action.in_order)
        seen = effects.heard(seen, applied.to_record or seen.record, applied.notices)
        if applied.to_record:
            return seen
        repairs = site.spec.drift.mode == "Repair" and not action.look_only
        waits = [wait for ref in applied.deployed.drift if repairs and (wait := fights.next_repair(seen.key, ref))]
        return replace(
            seen, deployed=replace(applied.deployed, next_repair=time.time() + min(waits) if waits else None)
        )

    async def _confirm_record(self) -> None:
        """Read the record live before it is rebuilt, since it may look lost or old only because the cache is behind."""
        live = await self.services.caches.store.slot(self.slot.key, live=True)
        if live.version != self.slot.version:
            raise ApiError(409, "the record has just changed")


async def _taken(seen: Observation, action: Action, objects: int = 0) -> Observation:
    """Take an action that needs no I/O. A revision's start and end search its objects for each secret."""
    return await over_objects(objects + len(lingering.all_secrets(seen.record)), effects.taken, seen, action)


async def _reach(site: Site, record: Record) -> Record:
    """The record with a note of each object of the current revision whose kind the operator can look up."""
    found = []
    for obj in record.current.objects if record.current else ():
        if not record.inventory[ref_of(obj).id].reachable:
            with suppress(ApiError):  # the apply meets it again, and reports it
                await site.find(obj)
                found.append(ref_of(obj))
    return await over_objects(len(found), inventory.reached, record, found)
