"""Applying the current revision in order, each phase once those before it are healthy."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from itertools import groupby

from outlast.api import labels, objects
from outlast.api.errors import OwnershipConflict, StepError
from outlast.api.objects import Obj, Ref, annotation, group_kind, is_terminating, ref_of
from outlast.api.record import Revision
from outlast.decisions.drift import Change
from outlast.decisions.health.builtin import assess, is_available
from outlast.kube.errors import ApiError, UnknownKind
from outlast.lifecycle.installation import Installation
from outlast.lifecycle.objects import write
from outlast.lifecycle.objects.budgets import is_withdrawn
from outlast.lifecycle.objects.converge import MayRepair, State, converge, observe
from outlast.lifecycle.objects.delete import delete
from outlast.lifecycle.objects.refusals import refused
from outlast.manifests.ordering import Stage, is_teardown_hook, phase, stage

# Given the objects of the earlier phases: whether all are healthy.
PhaseGate = Callable[[dict[Ref, Obj]], Awaitable[bool]]


@dataclass
class Deployed:
    """How the current revision's objects stand."""

    wanted: list[Obj] = field(default_factory=list)
    live: dict[Ref, Obj] = field(default_factory=dict)  # those that are applied
    drift: dict[Ref, list[Change]] = field(default_factory=dict)
    errors: list[StepError] = field(default_factory=list)
    waiting: str | None = None  # what is held back
    unreadable: bool = False  # some object could not be looked up
    tended: set[Ref] = field(default_factory=set)  # objects that are recreated if they are deleted

    @property
    def complete(self) -> bool:
        return len(self.live) == len(self.wanted)

    @property
    def shortfall(self) -> str | None:
        """What keeps it from being complete, errors aside."""
        missing = next((ref for ref in map(ref_of, self.wanted) if ref not in self.live), None)
        return self.waiting or f"{missing} is not applied yet" if missing else None

    def note(self, obj: Obj, state: State) -> None:
        if state.live and state.applied:
            self.live[ref_of(obj)] = state.live
        if state.drift:
            self.drift[ref_of(obj)] = state.drift


async def wanted_objects(installation: Installation, revision: Revision) -> list[Obj]:
    running = (obj for obj in revision.objects if not is_teardown_hook(obj))
    return [obj for obj in running if not await is_withdrawn(installation, obj, revision)]


async def survey(installation: Installation, revision: Revision) -> Deployed:
    """Look, and change nothing."""
    deployed = Deployed(await wanted_objects(installation, revision))
    for obj in deployed.wanted:
        await _observe(installation, obj, revision, deployed)
    return deployed


async def _observe(installation: Installation, obj: Obj, revision: Revision, deployed: Deployed) -> None:
    try:
        deployed.note(obj, await observe(installation, obj))
    except UnknownKind:
        pass
    except ApiError as error:
        deployed.errors.append(refused(obj, error, revision))
        deployed.unreadable = True


async def apply(
    installation: Installation, revision: Revision, gate: PhaseGate, may_repair: MayRepair, *, confined: bool = False
) -> Deployed:
    """`confined` leaves alone what lies outside the Operand's namespace."""
    walk = _Walk(installation, revision, may_repair, confined, Deployed(await wanted_objects(installation, revision)))
    await walk.withdraw_budgets()
    deployed, entered = walk.deployed, None
    for (number, part), batch in groupby(deployed.wanted, lambda obj: (phase(obj), stage(group_kind(obj)))):
        for obj in batch:
            # Order matters only until a revision has settled. After that, each repair stands alone.
            if not revision.settled and not await walk.has_reached(obj):
                if deployed.waiting is None and entered != (number, part):
                    deployed.waiting = await walk.obstacle(obj, gate)
                    entered = number, part
                if deployed.waiting or deployed.errors:
                    continue
            await walk.tend(obj, revision)
    await walk.tend_holdovers()
    return deployed


@dataclass
class _Walk:
    installation: Installation
    revision: Revision
    may_repair: MayRepair
    confined: bool
    deployed: Deployed

    async def has_reached(self, obj: Obj) -> bool:
        try:
            live = await self.installation.find(obj)
        except ApiError:  # it is reported when the object's turn comes
            return False
        if live is None:
            return annotation(obj, labels.DIGEST) in self.installation.record.jobs
        return write.is_applied(obj, live)

    async def obstacle(self, obj: Obj, gate: PhaseGate) -> str | None:
        """What must happen before the stage of this object may begin."""
        number, part, live = phase(obj), stage(group_kind(obj)), self.deployed.live
        before = [o for o in self.deployed.wanted if (phase(o), stage(group_kind(o))) < (number, part)]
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
        if self.confined and ref.namespace != self.installation.key.namespace:
            if current:
                await _observe(self.installation, obj, revision, self.deployed)
            return
        self.deployed.tended.add(ref)
        try:
            state = await converge(self.installation, obj, revision, self.may_repair)
        except OwnershipConflict as error:
            self.deployed.errors.append(error)
        except ApiError as error:
            self.deployed.errors.append(refused(obj, error, revision))
            if current:  # a repair that was refused leaves the object deployed all the same
                await _observe(self.installation, obj, revision, self.deployed)
        else:
            if current:
                self.deployed.note(obj, state)

    async def tend_holdovers(self) -> None:
        """The last healthy revision's objects that this one has dropped or not yet reached still serve its pods."""
        previous = self.installation.record.previous
        for obj in await wanted_objects(self.installation, previous) if previous else ():
            if ref_of(obj) in self.deployed.tended or group_kind(obj) in (objects.JOB, objects.BUDGET):
                continue
            try:
                live = await self.installation.find(obj)
            except ApiError:  # its kind has gone, or the lookup is reported for the current revision
                continue
            if previous and (live is None or is_terminating(live) or write.is_applied(obj, live)):
                await self.tend(obj, previous)

    async def withdraw_budgets(self) -> None:
        """At once, not when the revision is healthy, since a second budget stops every drain."""
        wanted = {ref_of(obj) for obj in self.deployed.wanted}
        for ref, entry in self.installation.record.entries().items():
            if ref.group_kind == objects.BUDGET and ref not in wanted:
                await delete(self.installation, ref, entry.model_copy(update={"keep": False}), trust_view=True)
