"""The reconciler of Operands. A pass observes, decides and acts until it comes to rest, and then reports."""

import logging
import time
import traceback
from contextlib import suppress
from dataclasses import replace

from outlast.api.conditions import Condition
from outlast.api.errors import (
    ApplyFailed,
    InvalidValues,
    OutlastError,
    OwnershipConflict,
    RecordLost,
    Refused,
    StepError,
)
from outlast.api.objects import Key, Obj, Ref, has_finalizer, is_terminating, key_of
from outlast.api.operand import OperandSpec
from outlast.api.record import Record
from outlast.controllers.caches import KINDS, CachedSurroundings
from outlast.controllers.operand.acting import Actor
from outlast.controllers.operand.deletion import Deletions
from outlast.controllers.operand.permits import permitted
from outlast.controllers.operand.reporting import publish_status, tell
from outlast.controllers.operand.services import Services
from outlast.controllers.operand.world import CachedWorld
from outlast.controllers.stubs import is_stub
from outlast.decisions.adoption.leave import why_not_heir
from outlast.decisions.operand import status
from outlast.decisions.operand.actions import Publish, Rest, RollBack
from outlast.decisions.operand.facts import Observation
from outlast.decisions.operand.revisions import mirrored, redact
from outlast.decisions.operand.standing import standing_of
from outlast.decisions.quota import without_edit
from outlast.kube.errors import ApiError
from outlast.kube.finalizers import drop_finalizer
from outlast.kube.queue import Retry
from outlast.kube.resources import OPERANDS
from outlast.lifecycle.observe import observe
from outlast.lifecycle.orphan import orphan
from outlast.lifecycle.site import Site
from outlast.records.store import Slot
from outlast.turns.turn import claim_room

log = logging.getLogger(__name__)

_QUIET_TRIES = 3  # a hiccup of the API server is not worth a change of status


class OperandReconciler:
    def __init__(self, services: Services) -> None:
        self._services = services
        self._deletions = Deletions()
        self._mishaps: dict[Key, int] = {}

    async def reconcile(self, key: Key) -> float | None:
        """Returns the seconds until the next pass is due, or raises Retry."""
        caches = self._services.caches
        caches.interests.clear(key)
        operand = caches.operands.get(*key)
        if operand and not is_terminating(operand) and (refusal := caches.roster.refusal(key)):
            return await self._refuse(operand, refusal)
        claim_room(caches.roster.bulk(key))
        if operand and is_stub(operand):
            operand = await caches.operands.fetch(*key)
        if operand is None or (is_terminating(operand) and not has_finalizer(operand)):
            await self._forget(key)
            return None
        if key in self._mishaps:  # a status whose write was not answered may be missing from the cache
            with suppress(ApiError):
                live = await caches.api.get(OPERANDS, *key)
                if live and live["metadata"]["uid"] == operand["metadata"]["uid"]:
                    operand["status"] = live.get("status", {})
        slot = await caches.store.slot(key)
        try:
            again = await (self._delete if is_terminating(operand) else self._tend)(operand, slot)
        except Retry:
            self._services.fleet.heard_from(key)
            self._mishaps.pop(key, None)
            raise
        except Exception as error:
            self._services.fleet.heard_from(key)
            self._services.policies.book.heard_from(key)
            await self._report_mishap(operand, slot, error)
            raise Retry from error
        self._services.fleet.heard_from(key)  # not so after giving way, which may come before the record is read
        self._mishaps.pop(key, None)
        return again

    async def repair(self, key: Key) -> bool:
        """Undo edits while the Operand's pass waits for the sandbox. Says whether that has changed the record.

        It starts from the Operand as it is now, which may have been suspended or deleted since the pass began.
        """
        services, caches = self._services, self._services.caches
        slot = await caches.store.slot(key)
        version = slot.version
        with suppress(OutlastError):  # the pass, or the one that follows it, meets the same and reports it
            operand = await caches.operands.fetch(*key)
            if operand is None or is_terminating(operand) or (stored := await slot.load()) is None:
                return False
            if why_not_heir(stored, operand):
                return False
            # Drift that was tolerated until this edit may be just what the edit asks for.
            if any(stored.spec.get(field) != operand["spec"].get(field) for field in ("suspend", "drift")):
                return False
            operand, refusal = self._within_limits(operand, stored)
            site, world = self._site(operand, stored), CachedWorld(services, operand)
            seen = await observe(site, operand, world, is_stored=True, was_put_back=slot.was_put_back, refusal=refusal)
            seen = replace(seen, notices=())
            try:
                async for seen in Actor(services, site, slot, world).repair(seen):  # noqa: B007, B020
                    pass
            finally:
                await tell(services, operand, seen.record, seen.notices)
        return slot.version != version

    async def _refuse(self, operand: Obj, refusal: StepError) -> float | None:
        """Report that the namespace has no room. That takes only a stub of the Operand."""
        key = key_of(operand)
        self._services.fleet.note(key, None)
        self._services.policies.book.forget(key)
        await self._release_held(key)
        shown = status.interrupted(operand, Record(**key._asdict(), spec={}), _failed(refusal), time.time())
        return await publish_status(self._services, operand, shown)

    async def _tend(self, operand: Obj, slot: Slot) -> float | None:
        services, key = self._services, slot.key
        try:
            stored = await slot.load()
            if why := why_not_heir(stored, operand):
                raise OwnershipConflict(why)
        except (RecordLost, OwnershipConflict) as error:
            services.fleet.note(key, None)
            services.policies.book.forget(key)
            await self._release_held(key)
            return await publish_status(
                services, operand, status.interrupted(operand, None, _failed(error), time.time())
            )
        operand, refusal = self._within_limits(operand, stored)
        site, world = self._site(operand, stored), CachedWorld(services, operand)
        services.caches.note_reach(key, listed := site.record)
        seen = await observe(
            site, operand, world, is_stored=stored is not None, was_put_back=slot.was_put_back, refusal=refusal
        )
        if refusal is None:  # or else the spec is not the one that was last written
            site, seen = await permitted(services.guard, site, seen)
        if not services.fleet.knows(key):
            services.fleet.note(key, standing_of(seen))
        until = None
        try:
            async for action, seen in Actor(services, site, slot, world).run(seen):  # noqa: B020
                if seen.record.inventory is not listed.inventory:
                    services.caches.note_reach(key, listed := seen.record)
                if isinstance(action, RollBack):
                    services.metrics.rollbacks.inc()
                elif isinstance(action, Publish):  # a sensitive output changes no status that would wake them
                    services.caches.interests.changed(("operand", key))
                until = action.until if isinstance(action, Rest) else None
        finally:
            await tell(services, operand, seen.record, seen.notices)
        services.fleet.note(key, standing_of(seen))
        services.policies.book.note(seen)
        services.metrics.note(seen)
        await self._release_held(key, sparing=seen.deployed.tended if seen.deployed else frozenset())
        return await self._report(seen, until)

    async def _report(self, seen: Observation, until: float | None) -> float | None:
        services, current, errors = self._services, seen.record.current, list(status.errors_of(seen))
        if any(isinstance(error, Refused) and error.unserved for error in errors):
            services.caches.interests.note(seen.key, KINDS)
        self._remember_renders(seen)
        also = [await services.independence.check(seen.key, current.objects)] if current else []
        again = await publish_status(services, seen.operand, status.status_of(seen, also))
        if again is None and until is not None:
            again = max(until - time.time(), 0)
        if any(error.retry for error in errors):
            raise Retry(again)
        return again

    def _remember_renders(self, seen: Observation) -> None:
        """Remember whether each waiting change renders, so that later passes need not render it again.

        Of failures, only bad values are remembered. Any other may pass with no change of the inputs.
        """
        waiting = {p.inputs: seen.renders[p.inputs] for p, _ in seen.held if p.cause.paced and p.inputs in seen.renders}
        lasting: dict[str, StepError | None] = {
            inputs: error and InvalidValues(str(error))  # a copy, which holds no frames
            for inputs, error in waiting.items()
            if error is None or isinstance(error, InvalidValues)
        }
        self._services.renders.pop(seen.key, None)
        if lasting:
            self._services.renders[seen.key] = lasting

    async def _delete(self, operand: Obj, slot: Slot) -> float | None:
        services = self._services
        services.fleet.note(slot.key, None)
        services.policies.book.forget(slot.key)
        services.judge.forget(slot.key)
        services.caches.note_reach(slot.key, None)
        site = self._site(operand, None)
        leaving = await self._deletions.proceed(site, slot, operand, CachedWorld(services, operand))
        await tell(services, operand, leaving.record, leaving.notices)
        if leaving.waiting is None:
            return None
        await self._release_held(slot.key)
        waiting = Condition("Applied", "False", "TearingDown", leaving.waiting)
        again = await publish_status(
            services, operand, status.interrupted(operand, leaving.record, waiting, time.time())
        )
        return leaving.again if again is None else again

    def _within_limits(self, operand: Obj, stored: Record | None) -> tuple[Obj, StepError | None]:
        """The Operand without an edit for which its namespace has no room, and why not."""
        roster = self._services.caches.roster
        if stored and (refusal := roster.refusal_of_edit(stored.key, operand["spec"], stored.spec)):
            return operand | {"spec": without_edit(operand["spec"], stored.spec)}, refusal
        return operand, None

    def _site(self, operand: Obj, stored: Record | None) -> Site:
        caches, record = self._services.caches, mirrored(stored, operand, time.time())
        return Site(record, OperandSpec.stored(operand["spec"]), caches.mirror, CachedSurroundings(caches, record.key))

    async def _release_held(self, key: Key, sparing: frozenset[Ref] = frozenset()) -> None:
        """A deleted workload that will not be recreated must still lose the finalizer."""
        api = self._services.caches.api
        for ref, workload in list(self._services.caches.held.get(key, {}).items()):
            if ref not in sparing:
                await drop_finalizer(api, await api.discovery.resource_of(workload), workload)

    async def _forget(self, key: Key) -> None:
        services = self._services
        await self._release_held(key)
        if services.fleet.knows(key) and services.caches.roster.is_recorded(key):
            await orphan(services.caches.api, key)  # it went without us: someone took its finalizer off
        services.fleet.note(key, None)
        services.metrics.operand_is(key, None)
        services.renders.pop(key, None)
        services.caches.note_reach(key, None)
        services.caches.roster.graphs.enter(key, ())
        self._mishaps.pop(key, None)
        for keeper in (services.judge, services.fights, services.policies.book, self._deletions):
            keeper.forget(key)

    async def _report_mishap(self, operand: Obj, slot: Slot, error: Exception) -> None:
        """Report a pass that was cut short, if the failure lasts. What the pass had found out is dropped."""
        tries = self._mishaps[slot.key] = self._mishaps.get(slot.key, 0) + 1
        record = slot.record or mirrored(None, operand, time.time())
        if slot.record:  # passes that keep failing renew nothing
            self._services.metrics.note_certificates(slot.key, record)
        if isinstance(error, OutlastError):
            if tries < _QUIET_TRIES or (isinstance(error, ApiError) and (error.conflict or error.absent)):
                return
            message = redact(record, str(error))
        else:  # its text may hold anything, a secret included
            trace = redact(record, "".join(traceback.format_exception(error)))
            log.error("the pass failed", extra={"key": str(slot.key), "traceback": trace})
            message = f"the operator met an unexpected {type(error).__name__}; its log has the details"
        cause = _failed(ApplyFailed(message))
        await publish_status(self._services, operand, status.interrupted(operand, record, cause, time.time()))


def _failed(error: StepError) -> Condition:
    return Condition(error.condition, "False", error.reason, str(error))
