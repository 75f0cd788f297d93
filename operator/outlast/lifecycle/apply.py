"""Applying the current revision in order, each phase once those before it are healthy."""

from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import groupby

from outlast.api import labels, objects
from outlast.api.errors import OwnershipConflict, StepError
from outlast.api.notices import Notice
from outlast.api.objects import Obj, Ref, annotation, group_kind, is_terminating, ref_of
from outlast.api.record import Record, Revision
from outlast.decisions.drift import Change
from outlast.decisions.grants import may_write
from outlast.decisions.health.builtin import assess, is_available
from outlast.decisions.hooks.runs import holds_back
from outlast.decisions.operand.effects import SERVER_WARNING
from outlast.decisions.operand.facts import Deployed
from outlast.decisions.updates.rivals import is_displaced
from outlast.kube.errors import ApiError, UnknownKind
from outlast.lifecycle.objects import write
from outlast.lifecycle.objects.budgets import is_withdrawn
from outlast.lifecycle.objects.converge import MayRepair, converge, observe
from outlast.lifecycle.objects.delete import delete
from outlast.lifecycle.objects.outcome import Outcome
from outlast.lifecycle.objects.ownership import is_ours
from outlast.lifecycle.objects.refusals import refused
from outlast.lifecycle.site import Site
from outlast.manifests.ordering import Stage, is_teardown_hook, phase, stage
from outlast.turns.turn import checkpoint

# Given the objects of the earlier phases: whether all are healthy.
PhaseGate = Callable[[dict[Ref, Obj]], Awaitable[bool]]
_MOST_WARNINGS = 5  # of one object


@dataclass(frozen=True)
class Applied:
    """What a walk over a revision did. With `to_record` it stopped early: save that, and walk again."""

    deployed: Deployed
    notices: tuple[Notice, ...]
    to_record: Record | None


async def closed_gate(_: object) -> bool:
    """The PhaseGate of a repair, which opens no phase."""
    return False


async def wanted_objects(site: Site, revision: Revision) -> list[Obj]:
    running = (obj for obj in revision.objects if not is_teardown_hook(obj))
    return [obj for obj in running if not await is_withdrawn(site, obj, revision)]


async def survey(site: Site, revision: Revision) -> Applied:
    """Look, and change nothing."""
    walk = _Walk(site, revision, await wanted_objects(site, revision), lambda _: False)
    for obj in walk.wanted:
        if walk.to_record is None:
            await walk.look_at(obj)
    return walk.result()


async def apply(
    site: Site, revision: Revision, gate: PhaseGate, may_repair: MayRepair, *, in_order: bool = True
) -> Applied:
    """Apply and repair the revision's objects. A rollback goes on past what is refused."""
    walk = _Walk(site, revision, await wanted_objects(site, revision), may_repair)
    await walk.withdraw_budgets()
    entered = None
    for (number, part), batch in groupby(walk.wanted, lambda obj: (phase(obj), stage(group_kind(obj)))):
        for obj in batch:
            # Order matters only until a revision has settled. After that, each repair stands alone.
            if in_order and not revision.settled and not await walk.has_reached(obj):
                if holds_back(site.record, revision, obj):
                    continue
                if walk.waiting is None and entered != (number, part):
                    walk.waiting = await walk.obstacle(obj, gate)
                    entered = number, part
                if walk.waiting or (walk.errors and not revision.restored):
                    continue
            await walk.tend(obj, revision)
            if walk.to_record:
                return walk.result()
    await walk.tend_holdovers()
    return walk.result()


@dataclass
class _Walk:
    """Collects the outcomes of one walk. It never leaves this module."""

    site: Site
    revision: Revision
    wanted: list[Obj]
    may_repair: MayRepair
    live: dict[Ref, Obj] = field(default_factory=dict)
    drift: dict[Ref, list[Change]] = field(default_factory=dict)
    errors: list[StepError] = field(default_factory=list)
    waiting: str | None = None
    unreadable: bool = False
    tended: set[Ref] = field(default_factory=set)
    failed: set[Ref] = field(default_factory=set)
    refusing: dict[Ref, tuple[Obj, StepError]] = field(default_factory=dict)
    notices: list[Notice] = field(default_factory=list)
    to_record: Record | None = None

    def result(self) -> Applied:
        found = self.wanted, self.live, self.drift, self.errors, self.waiting, self.unreadable, frozenset(self.tended)
        return Applied(Deployed(*found, refusing=self.refusing), tuple(self.notices), self.to_record)

    def note(self, obj: Obj, outcome: Outcome, *, current: bool = True) -> None:
        self.notices += outcome.notices
        self.to_record = outcome.to_record
        if current and outcome.live and outcome.applied:
            self.live[ref_of(obj)] = outcome.live
        if current and outcome.drift:
            self.drift[ref_of(obj)] = outcome.drift

    async def look_at(self, obj: Obj) -> None:
        try:
            self.note(obj, await observe(self.site, obj, self.revision))
        except UnknownKind:
            pass
        except ApiError as error:
            self.errors.append(refused(obj, error, self.revision, self.site.record))
            self.unreadable = True

    async def has_reached(self, obj: Obj) -> bool:
        try:
            live = await self.site.find(obj)
        except ApiError:  # it is reported when the object's turn comes
            return False
        if live is None:
            return annotation(obj, labels.DIGEST) in self.site.record.jobs
        return write.is_applied(obj, live)

    async def obstacle(self, obj: Obj, gate: PhaseGate) -> str | None:
        """What must happen before the stage of this object may begin."""
        number, part, live = phase(obj), stage(group_kind(obj)), self.live
        before = [o for o in self.wanted if (phase(o), stage(group_kind(o))) < (number, part)]
        if self.revision.restored:
            before = [o for o in before if ref_of(o) not in self.failed]
        if missing := next((o for o in before if ref_of(o) not in live), None):
            return f"{ref_of(obj)} waits for {ref_of(missing)}"
        lower = {ref_of(o): live[ref_of(o)] for o in before if phase(o) < number}
        if lower and not await gate(lower):
            return f"phase {number} waits for the phases before it"
        for ref, earlier in live.items():
            unestablished = ref.group_kind == objects.CRD and assess(earlier).state != "Healthy"
            silent = part is Stage.EXTENSION and ref.group_kind in objects.WORKLOADS and not is_available(earlier)
            if unestablished or silent:
                return f"{ref_of(obj)} waits for {ref}"
        return None

    async def tend(self, obj: Obj, revision: Revision) -> None:
        ref, current = ref_of(obj), revision is self.revision
        if not may_write(revision, obj, self.site.key.namespace):
            if current:
                await self.look_at(obj)
                if revision.settled and ref not in self.live:
                    self.waiting = self.waiting or f"{ref} stays away, as the namespace may no longer use its template"
            return
        await checkpoint()
        self.tended.add(ref)
        heard: list[str] = []
        try:
            outcome = await converge(replace(self.site, on_warning=heard.append), obj, revision, self.may_repair)
        except OwnershipConflict as error:
            self.errors.append(error)
            self.failed.add(ref)
        except ApiError as error:
            self.errors.append(refusal := refused(obj, error, revision, self.site.record))
            self.failed.add(ref)
            if current:  # a repair that was refused leaves the object deployed all the same
                await self.look_at(obj)
                await self.note_refusing(obj, refusal)
        else:
            self.note(obj, outcome, current=current)
        warnings = list(dict.fromkeys(heard))[:_MOST_WARNINGS]
        self.notices += (Notice(SERVER_WARNING, f"{ref}: {text}", warning=True) for text in warnings)

    async def note_refusing(self, obj: Obj, refusal: StepError) -> None:
        """Note the live object, if a rollback has had to leave it as the failed revision made it."""
        if self.revision.restored and not self.revision.settled and ref_of(obj) not in self.live:
            with suppress(ApiError):  # `look_at` has reported it
                if (live := await self.site.find(obj)) and is_ours(self.site, live):
                    self.refusing[ref_of(obj)] = live, refusal

    async def tend_holdovers(self) -> None:
        """Repair the last healthy revision's objects that this one has dropped or not reached. Its pods need them."""
        previous = self.site.record.previous
        for obj in await wanted_objects(self.site, previous) if previous else ():
            if ref_of(obj) in self.tended or group_kind(obj) in (objects.JOB, objects.BUDGET):
                continue
            if previous and is_displaced(obj, previous.objects, self.revision.objects):
                continue
            try:
                live = await self.site.find(obj)
            except ApiError:  # its kind has gone, or the lookup is reported for the current revision
                continue
            if previous and (live is None or is_terminating(live) or write.is_applied(obj, live)):
                await self.tend(obj, previous)
            if self.to_record:
                return

    async def withdraw_budgets(self) -> None:
        """Delete the budgets that are no longer wanted, without waiting for pruning: a second one stops drains."""
        wanted = {ref_of(obj) for obj in (*self.wanted, *self.revision.hooks)}
        for ref, entry in self.site.record.entries().items() if self.revision.is_rendered else ():
            if ref.group_kind == objects.BUDGET and ref not in wanted:
                await delete(self.site, ref, entry.but(keep=False), trust_view=True)
