"""The observation: all that a decision may depend on, as plain and frozen data."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from outlast.api.conditions import Condition
from outlast.api.errors import StepError
from outlast.api.notices import Notice
from outlast.api.objects import Key, Obj, Ref, condition_of, dig, ref_of
from outlast.api.operand import OperandSpec
from outlast.api.record import Record, Revision, Upgrade
from outlast.decisions.drift import Change
from outlast.decisions.health.verdict import Verdict
from outlast.decisions.operand.actions import Hold
from outlast.decisions.operand.proposals import Inputs, Offer, Proposal
from outlast.decisions.operand.states import running_version
from outlast.decisions.policies.view import PolicyView
from outlast.decisions.versions import Choice


@dataclass(frozen=True)
class Deployed:
    """How the current revision's objects stand."""

    wanted: list[Obj] = field(default_factory=list)
    live: dict[Ref, Obj] = field(default_factory=dict)  # those that are applied
    drift: dict[Ref, list[Change]] = field(default_factory=dict)
    errors: list[StepError] = field(default_factory=list)
    waiting: str | None = None  # what is held back
    unreadable: bool = False  # some object could not be looked up
    tended: frozenset[Ref] = frozenset()  # objects that are recreated if they are deleted
    next_repair: float | None = None  # when a repair that someone keeps undoing is made again
    hooks: str | None = None  # why a chart's hooks are not over
    running: dict[Ref, Obj] = field(default_factory=dict)  # the hook that is waited for
    refusing: dict[Ref, tuple[Obj, StepError]] = field(default_factory=dict)  # live objects that a rollback left

    @property
    def complete(self) -> bool:
        return len(self.live) == len(self.wanted) and not self.hooks

    @property
    def shortfall(self) -> str | None:
        """What keeps it from being complete, errors aside."""
        if self.hooks:
            return self.hooks
        missing = next((ref for ref in map(ref_of, self.wanted) if ref not in self.live), None)
        return self.waiting or f"{missing} is not applied yet" if missing else None


@dataclass(frozen=True)
class Lingering:
    """An object that was deleted and has not gone, so that those after it wait."""

    message: str
    since: float


@dataclass(frozen=True)
class Dependencies:
    cycle: StepError | None = None
    unready: StepError | None = None  # names the first that is not Ready


@dataclass(frozen=True)
class Withdrawal:
    """The running version is withdrawn."""

    version: str
    offer: Offer | None = None  # the release to go back to, on the terms of the withdrawn one's rollout
    stays: Condition | None = None  # why there is none


@dataclass(frozen=True)
class RollbackRequest:
    text: str  # the annotation's
    revision: Revision | None = field(repr=False)


@dataclass(frozen=True)
class Observation:
    """A pass starts from what `lifecycle.observe` found, and each action yields a new one with what it learned."""

    operand: Obj = field(repr=False)  # with the status from before this pass
    spec: OperandSpec = field(repr=False)
    record: Record = field(repr=False)
    choice: Choice
    inputs: Inputs | StepError
    now: float
    leading_since: float = 0
    is_stored: bool = True  # False while the record exists only in this pass
    offers: Mapping[str, Offer] = field(default_factory=dict)  # by version: the chosen one, and the running one
    policies: PolicyView = field(default_factory=PolicyView, repr=False)
    dependencies: Dependencies = field(default_factory=Dependencies)
    config: Mapping[str, str] = field(default_factory=dict)  # by Ref.id: digests of the watched configuration in use
    renewals: Mapping[str, str] = field(default_factory=dict, repr=False)  # successors of certificates that are due
    renewed: tuple[Revision, Revision] | None = None  # the current one, and it with a chart's renewal a step on
    misplaced: bool = False  # the current revision took a kind to be namespaced that has turned out not to be
    has_strangers: bool = False  # objects that carry its labels are unknown to the record
    visited: frozenset[str] = frozenset()  # the other namespaces of a render that has met such objects
    withdrawal: Withdrawal | None = None
    request: RollbackRequest | None = None  # one that may be granted

    # What the pass has learned since.
    proposals: tuple[Proposal, ...] = ()  # those still to be considered, best first
    renders: Mapping[str, StepError | None] = field(default_factory=dict)  # by inputs: what a render failed with
    held: tuple[tuple[Proposal, Hold], ...] = ()
    deployed: Deployed | None = None
    verdict: Verdict | None = None
    lingering: Lingering | None = None  # what pruning waits for
    timed_out: bool = False
    done: frozenset[type] = frozenset()  # the actions that a pass takes only once
    notices: tuple[Notice, ...] = ()
    writers: Mapping[str, Sequence[Obj]] = field(default_factory=dict)  # see `recall.changes.Writers`

    @property
    def key(self) -> Key:
        return self.record.key

    @property
    def running(self) -> str | None:
        return running_version(self.record, self.spec)

    def terms_of(self, part: Upgrade | Proposal) -> Offer | None:
        """The pace of the rollout that this belongs to, and the fleet's answer: a policy's, or else a template's."""
        if isinstance(part, Proposal):
            return self.policies.terms.get(part.rollout) if part.change else part.offer
        return self.policies.terms.get(part.policy) if part.policy else self.offers.get(part.version)

    @property
    def shown(self) -> Obj:
        status: Obj = self.operand.get("status") or {}
        return status

    @property
    def was_healthy(self) -> bool:
        return bool(dig(condition_of(self.operand, "Healthy"), "status") == "True")

    @property
    def problem(self) -> str | None:
        """What keeps the current revision from counting as healthy. Ask only once it has been assessed."""
        assert self.deployed and self.verdict
        errors = self.deployed.errors
        return str(errors[0]) if errors else self.verdict.problem() or self.deployed.shortfall

    @property
    def fault(self) -> str | None:
        """The same by the template's rules alone, since a tenant's own say little about a release."""
        assert self.deployed and self.verdict
        errors = self.deployed.errors
        return str(errors[0]) if errors else self.verdict.problem(by_template_alone=True) or self.deployed.shortfall

    @property
    def pending(self) -> Condition | None:
        """Why the upgrade that is nearest to moving waits."""
        return next((hold.pending for _, hold in reversed(self.held) if hold.pending), None)
