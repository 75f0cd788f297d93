"""All policies that a leader knows, each with its rollout. Nothing here does I/O, and the time is passed in."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace

from outlast.api.objects import Key, Obj
from outlast.api.record import PolicyCopy, Record, Shape
from outlast.decisions.operand.facts import Observation
from outlast.decisions.operand.proposals import Offer
from outlast.decisions.operand.states import state_of
from outlast.decisions.policies.policy import Policy
from outlast.decisions.policies.rollout import PolicyRollout, Progress
from outlast.decisions.policies.view import Policies, PolicyView, view_of
from outlast.decisions.rollout import Turn

# `kubectl delete -f` may reach the policies before their CRD, and that is an uninstall too.
PAUSE = 5.0


class PolicyBook:
    def __init__(
        self,
        operands: Callable[[], Iterable[Key]],
        wake: Callable[[Key], None],
        review: Callable[[str, float], None],
        now: float,
    ) -> None:
        """`review(name, delay)` asks for a call of `plan`, and for a look at the cluster if the policy is in doubt."""
        self.present: dict[str, Policy] = {}
        self._operands, self._wake, self._review = operands, wake, review
        self._leading_since = now
        self._rollouts: dict[str, PolicyRollout] = {}
        self._opened: dict[str, int] = {}  # for each rollout: passes that began earlier knew nothing of it
        self._edition = 0
        self._missing: dict[str, float] = {}  # since when
        self._crd_created: dict[str, float] = {}  # for each that is known to be gone: when the CRD was made

    def put(self, obj: Obj) -> None:
        policy = Policy.of(obj)
        known, name = self.present.get(policy.name), policy.name
        if known is None or known.copy != policy.copy:
            self.present[name] = policy
            self._missing.pop(name, None)
            self._crd_created.pop(name, None)
            usable = policy.copy.but(spec={}) if policy.problem else policy.copy
            self._open(name, usable, None if policy.problem else policy.shape, obj.get("status") or {})

    def remove(self, name: str) -> None:
        """Note that a policy has gone from the cluster.

        Its Operands keep it, windows and all, until `confirm` says that it was deleted on purpose.
        """
        self.present.pop(name, None)
        self._rollouts.pop(name, None)
        self._wake_all()

    def halted(self) -> list[str]:
        """The policies whose rollout has halted, deleted ones too."""
        return [name for name, rollout in self._rollouts.items() if rollout.is_halted]

    def doubted_for(self, name: str, now: float) -> float | None:
        """For a policy that Operands have and the cluster lacks: the seconds until it is time to ask why."""
        return max(self._missing[name] + PAUSE - now, 0) if name in self._missing else None

    def confirm(self, name: str, crd_created: float) -> None:
        """Note that a policy is gone while its CRD exists.

        If the CRD is younger than the policy, the two had gone together, as in an uninstall.
        """
        if self._missing.pop(name, None) is not None:
            self._crd_created[name] = crd_created
            self._wake_all()

    def view(self, record: Record, shown: Obj, namespace_labels: Mapping[str, str], now: float) -> PolicyView:
        for name, copy in record.policies.items():
            if not (copy.deleted or name in self.present or name in self._crd_created or name in self._missing):
                self._missing[name] = now
                self._review(name, PAUSE)
        withheld = {
            name: rollout.last_good
            for name, rollout in self._rollouts.items()
            if name in self.present and (self.present[name].problem or rollout.is_refused or rollout.is_halted)
        }
        view = view_of(record, shown, Policies(self.present, self._was_deleted, withheld), namespace_labels)
        terms = {
            name: self._rollouts[name].terms(record, aim)
            if name in self._rollouts
            else Offer(name, "", aim.target, turn=Turn.WAIT)
            for name, aim in view.aims.items()
        }
        refused = frozenset(name for name, rollout in self._rollouts.items() if rollout.is_refused)
        return replace(view, terms=terms, refused=refused, taken_at=(self._edition, _mark(record)))

    def note(self, seen: Observation) -> None:
        """Take in the observation with which a pass ended."""
        edition, mark = seen.policies.taken_at
        for name, copy in seen.policies.copies.items():
            if copy.deleted and name not in self._rollouts:
                self._open(name, copy, None, {})
        for name, rollout in self._rollouts.items():
            rollout.learn(seen.record)
            if edition >= self._opened[name]:
                rollout.note(seen)
        if seen.policies.copies and mark != _mark(seen.record):  # what had to wait for this revision may now go on
            self._wake(seen.key)

    def heard_from(self, key: Key) -> None:
        """Count an Operand whose pass has failed as heard from, so that it does not hold up the others."""
        for rollout in self._rollouts.values():
            rollout.heard_from(key)

    def forget(self, key: Key) -> None:
        for rollout in self._rollouts.values():
            rollout.forget(key)

    def plan(self, name: str, now: float) -> Progress | None:
        """Grant the places that are free. Returns how things stand, or None while that is not known."""
        rollout = self._rollouts.get(name)
        if rollout and rollout.is_over:
            del self._rollouts[name]
            return None
        return rollout.plan(now) if rollout else None

    def _open(self, name: str, copy: PolicyCopy, shape: Shape | None, status: Obj) -> None:
        earlier = self._rollouts.get(name)
        rollout = PolicyRollout(name, copy, shape, status, self._wake, self._review, self._leading_since)
        if earlier and earlier.copy.created == copy.created:
            rollout.succeed(earlier)
        self._edition += 1
        self._rollouts[name], self._opened[name] = rollout, self._edition
        rollout.expect(self._operands())
        self._wake_all()
        self._review(name, 0)

    def _was_deleted(self, name: str, copy: PolicyCopy) -> bool:
        return name in self._crd_created and self._crd_created[name] <= copy.created

    def _wake_all(self) -> None:
        for key in self._operands():
            self._wake(key)


def _mark(record: Record) -> object:
    return record.current and (record.current.number, record.current.inputs, state_of(record))
