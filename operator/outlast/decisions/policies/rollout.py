"""The rollout of one policy as it is now, and whether it fits the Operands that it matches.

It is paced by a `Fleet` of its own, to which the policy appears as a package with one release: an Operand runs that
release once it has the policy as it should, and an earlier one until then.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace

from outlast.api import labels
from outlast.api.errors import PolicyDoesNotFit
from outlast.api.objects import Key, Obj, annotation, condition_of, ref_of
from outlast.api.policy import PolicySpec
from outlast.api.record import PolicyCopy, Record, Shape, Upgrade
from outlast.decisions.fleet import Fleet
from outlast.decisions.operand.facts import Observation
from outlast.decisions.operand.proposals import Change, Inputs, Offer
from outlast.decisions.operand.standing import standing_of
from outlast.decisions.policies.view import riddance
from outlast.decisions.rollout import Plan
from outlast.decisions.versions import Package, Release

_BEFORE, _AFTER = "0.0.0", "1.0.0"
_NOBODY = Plan([], halted=False, updated=0, updating=0, waiting=0, failed=0)
_AT_LEISURE = 1.0


@dataclass(frozen=True, slots=True)
class _Share:
    """What the policy's status needs to know of one Operand."""

    matches: bool
    is_updated: bool
    is_proof: bool  # the policy as it is now has made a difference to it
    misfit: str | None  # why it does not render with the policy
    has_own_patches: bool  # which may be the reason
    failure: str | None


@dataclass(frozen=True)
class Progress:
    matched: int
    updated: int
    updating: int
    waiting: int
    failed: int
    halted: bool
    misfit: str | None  # what in the policy does not fit
    failure: str | None  # what an Operand failed with


def _translated(part: Upgrade | None, target: str) -> Upgrade | None:
    """A part in the move to this target, as one in the move to the release."""
    return part.but(version=_AFTER, policy="") if part and part.target == target else None


class PolicyRollout:
    def __init__(
        self,
        name: str,
        copy: PolicyCopy,
        shape: Shape | None,
        status: Obj,
        wake: Callable[[Key], None],
        review: Callable[[str, float], None],
        leading_since: float,
    ) -> None:
        """`status` is the policy's, which tells of a halt or a refusal under an earlier leader."""
        self.copy = copy
        self.last_good: Shape | None = None  # the latest shape that has worked for an Operand
        self._name, self._spec, self._target = name, PolicySpec.stored(copy.spec), shape.digest if shape else None
        self._wake, self._review = wake, review
        self._shares: dict[Key, _Share] = {}
        self._fitted: set[int] | None = None  # the patches that have found an object; None until one is looked at
        metadata = {"name": name, "uid": copy.created, "generation": copy.generation}
        self._template: Obj = {
            "metadata": metadata | {"annotations": {labels.REQUESTED_AT: copy.token}},
            "spec": {"package": name, "version": _AFTER, "rollout": self._spec.rollout.wire()},
            "status": status,
        }
        self._fleet = Fleet(self, wake, review, leading_since)
        valid = condition_of(self._template, "Valid") or {}
        self.is_refused = (valid.get("status"), valid.get("observedGeneration")) == ("False", copy.generation)

    def succeed(self, earlier: "PolicyRollout") -> None:
        self.last_good = earlier.last_good
        if (earlier._target, earlier._spec.match) == (self._target, self._spec.match):
            self._fitted = earlier._fitted

    # What the fleet asks of a catalog.

    def package(self, name: str) -> Package:
        return Package(name, [Release(name, _AFTER, allowed=None, privileged=False, offered=True)])

    def templates(self, package: str) -> list[Obj]:
        return [self._template]

    def template(self, package: str, name: str) -> Obj:
        return self._template

    # What passes ask, and tell.

    @property
    def is_halted(self) -> bool:
        return self._fleet.is_halted(self._template)

    @property
    def is_over(self) -> bool:
        return self.copy.deleted and self._fleet.is_complete and not self._shares

    def expect(self, keys: Iterable[Key]) -> None:
        """Nobody moves until all have been heard from, and so have tried the policy."""
        self._fleet.expect(keys)

    def heard_from(self, key: Key) -> None:
        was_complete = self._fleet.is_complete
        self._fleet.heard_from(key)
        if self._fleet.is_complete and not was_complete:
            self._review(self._name, 0)

    def terms(self, record: Record, aim: Change) -> Offer:
        turn = self._fleet.turn(
            record.but(upgrade=_translated(record.part(self._name), aim.target), parked={}), self._template
        )
        return Offer(self._name, _AFTER, aim.target, self._spec.rollout, self.copy.token, turn)

    def forget(self, key: Key) -> None:
        self.heard_from(key)
        self._fleet.note(key, None)
        if self._shares.pop(key, None):
            self._review(self._name, _AT_LEISURE)

    def note(self, seen: Observation) -> None:
        """Take in the observation with which a pass ended."""
        key, record, name = seen.key, seen.record, self._name
        aim = seen.policies.aims.get(name) or Change(name, None, riddance(self.copy))
        is_proof = record.reached.get(name) == aim.target
        if name not in seen.policies.aims and not is_proof:
            self.forget(key)
            return
        has = next((s for s in (record.current.policies if record.current else ()) if s.name == name), None)
        has_arrived = (has and has.digest) == (aim.shape and aim.shape.digest)
        part, standing = _translated(record.part(name), aim.target), standing_of(seen, name)
        is_proposed = any(proposal.rollout == name for proposal, _ in seen.held)
        standing = replace(
            standing,
            package=name,
            wanted="*",
            approved=(),
            running=_AFTER if has_arrived else _BEFORE,
            upgrade=part,
            arrived=_translated(standing.arrived, aim.target),
            blocked=standing.blocked or not is_proposed,
        )
        self.heard_from(key)
        self._fleet.note(key, standing if is_proof or not has_arrived else None)
        if aim.shape:
            self._look_for_targets(seen)
        if name not in seen.policies.aims:  # it is rid of the policy, and counts only as proof of that
            share = None
        else:
            earlier = self._shares.get(key)
            share = _Share(
                matches=seen.policies.copies[name].matches,
                is_updated=has_arrived and part is None,
                is_proof=is_proof and has_arrived,
                misfit=None if has_arrived else self._misfit(seen, aim, earlier.misfit if earlier else None),
                has_own_patches=bool(seen.spec.patches),
                failure=(part.cause or record.history[0].cause) if part and part.failed else None,
            )
        if share != self._shares.pop(key, None):
            self._review(name, _AT_LEISURE)
        if share:
            self._shares[key] = share

    def learn(self, record: Record) -> None:
        """Remember the shape in this record, if it is the latest that is known to work."""
        for shape in record.healthy.policies if record.healthy else ():
            is_later = self.last_good is None or shape.edition > self.last_good.edition
            if shape.name == self._name and is_later and record.reached.get(shape.name) == shape.digest:
                self.last_good = shape

    def plan(self, now: float) -> Progress | None:
        """Grant the places that are free. Returns how things stand, or None until all have been heard from."""
        if not self._fleet.may_plan(self._name, now):
            return None
        shares, was_held = self._shares.values(), (self.is_refused, self.is_halted)
        misfits = {key: share for key, share in sorted(self._shares.items()) if share.misfit}
        idle = [] if self._fitted is None else sorted(set(range(len(self._spec.patches))) - self._fitted)
        self.is_refused = (bool(idle) or self._are_too_many(misfits)) and not any(share.is_proof for share in shares)
        if self.copy.deleted:  # nothing is left to resume, so its halt lasts only as long as the failures do
            self._template["metadata"]["generation"] += 1
        plan = self._fleet.plan(self._name, now).get(self._name, _NOBODY)
        if (self.is_refused, self.is_halted) != was_held:
            for key in self._shares:
                self._wake(key)
        if not self._fleet.is_complete:
            return None
        unfit = min(len(misfits), plan.waiting)
        return Progress(
            matched=sum(share.matches for share in shares),
            updated=sum(share.matches and share.is_updated for share in shares),
            updating=plan.updating,
            waiting=plan.waiting - unfit,
            failed=plan.failed + unfit,
            halted=plan.halted,
            misfit=self._explained(idle, misfits),
            failure=next((f"{key}: {s.failure}" for key, s in sorted(self._shares.items()) if s.failure), None),
        )

    def _are_too_many(self, misfits: dict[Key, _Share]) -> bool:
        """Whether so many Operands fail to render with the policy that it is refused for all.

        A tenant can choose values that a policy does not fit, so one namespace cannot keep it from the others.
        """
        namespaces = [key.namespace for key, share in misfits.items() if not share.has_own_patches]
        if len(namespaces) <= self._spec.rollout.max_failures:
            return False
        fitting = (key for key, share in self._shares.items() if not share.misfit)
        return len(set(namespaces)) > 1 or all(key.namespace == namespaces[0] for key in fitting)

    def _explained(self, idle: list[int], misfits: dict[Key, _Share]) -> str | None:
        problems = []
        for index in idle:
            target = self._spec.patches[index].target
            wanted = " ".join(filter(None, (target.kind, target.name)))
            problems.append(f"spec.patches[{index}].target: no Operand that it matches has a {wanted}")
        for key, share in list(misfits.items())[:1]:
            others = f" and {len(misfits) - 1} more" if len(misfits) > 1 else ""
            problems.append(f"for {key}{others}: {share.misfit}")
        outcome = "it changes no Operand" if self.is_refused else "it applies where it fits"
        return f"{'; '.join(problems)}; {outcome}" if problems else None

    def _look_for_targets(self, seen: Observation) -> None:
        """Note which of the policy's patches find a target in this Operand.

        The policy's values may bring in objects for its patches, so what was rendered with them counts too.
        """
        patches, current = self._spec.patches, seen.record.current
        if current is None or len(self._fitted or ()) == len(patches):
            return
        revisions = [current, *(p.revision for p, _ in seen.held if p.rollout == self._name and p.revision)]
        objects = (obj for revision in revisions for obj in (*revision.objects, *revision.hooks))
        refs = [ref_of(obj) for obj in objects if not annotation(obj, labels.ADDED)]
        found = {i for i, p in enumerate(patches) if any(p.target.matches(r.group, r.kind, r.name) for r in refs)}
        if self._fitted is None or found - self._fitted:
            self._fitted = found | (self._fitted or set())
            self._review(self._name, _AT_LEISURE)

    def _misfit(self, seen: Observation, aim: Change, earlier: str | None) -> str | None:
        """Why this Operand does not render with the change, or None.

        A render that would fail without the change too says nothing about it. With no news, the last stands.
        """
        current = seen.record.current
        for proposal, hold in seen.held:
            if proposal.rollout == self._name and proposal.offer and proposal.inputs in seen.renders:
                assert isinstance(seen.inputs, Inputs) and current
                error = seen.renders[proposal.inputs]
                is_sound = seen.inputs.digest(proposal.offer.digest) == current.inputs
                return str(error) if error and not error.retry and is_sound else None
            is_first_try = aim.shape in seen.policies.has and not seen.record.healthy
            if is_first_try and isinstance(hold.error, PolicyDoesNotFit) and hold.error.policy == self._name:
                return str(hold.error)
        return earlier
