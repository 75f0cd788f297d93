"""The actions that a decision chooses from. `effects` says what each does to the record and the observation."""

from dataclasses import dataclass, field
from typing import Self

from outlast.api.conditions import Condition
from outlast.api.errors import StepError
from outlast.api.objects import Obj
from outlast.api.record import Published, Revision, Soak, Upgrade
from outlast.decisions.hooks.steps import Step
from outlast.decisions.operand.proposals import Offer, Proposal


@dataclass(frozen=True)
class Rebuild:
    """Search for the objects with the Operand's labels, because the record is lost or older than they are."""


@dataclass(frozen=True)
class Keep:
    """Leave the current revision in place: it was rendered from just what is proposed."""


@dataclass(frozen=True)
class Hold:
    """Make the proposal wait, and consider the next. Whatever is held, the current revision is still repaired."""

    error: StepError | None = None  # it makes Ready False
    pending: Condition | None = None  # UpgradePending, which does not
    until: float | None = None  # when to look again, if no watched change would tell
    keeps_place: bool = False  # it would move if its turn in the rollout came
    alone: bool = False  # the running version does not stand in for it

    @classmethod
    def upgrade(cls, reason: str, message: str, *, until: float | None = None, keeps_place: bool = False) -> Self:
        return cls(None, Condition("UpgradePending", "True", reason, message), until, keeps_place)


@dataclass(frozen=True)
class Render:
    """Make the proposal's revision from its template."""

    offer: Offer


@dataclass(frozen=True)
class DryRun:
    """Ask the API server whether it would take these objects."""

    revision: Revision


@dataclass(frozen=True)
class Amend:
    """Record the proposal's inputs on the current revision, since they give the objects that it has already."""

    proposal: Proposal


@dataclass(frozen=True)
class Begin:
    """Make the proposal the current revision."""

    proposal: Proposal


@dataclass(frozen=True)
class Converge:
    """Apply the current revision's objects in order, and repair those that were applied before."""

    revision: Revision
    look_only: bool = False
    in_order: bool = True  # each phase waits until those before it are healthy


@dataclass(frozen=True)
class RunHooks:
    """Take one step of the run of a chart's hooks."""

    revision: Revision
    step: Step


@dataclass(frozen=True)
class Assess:
    """Find out how healthy the applied objects are."""

    revision: Revision


@dataclass(frozen=True)
class ApprovePlans:
    """Approve OLM's InstallPlans for ClusterServiceVersions that the Operand lists."""

    plans: tuple[Obj, ...]


@dataclass(frozen=True)
class Settle:
    """Record that the current revision has been healthy. From then on only a soak can roll it back."""


@dataclass(frozen=True)
class Watch:
    """Record that the health of a soaking revision has lapsed, or has returned."""

    soak: Soak


@dataclass(frozen=True)
class Arrive:
    """End the soak, which makes the revision a success in its rollout."""


@dataclass(frozen=True)
class Publish:
    """Record the outputs of a revision that has been healthy, for other Operands to take."""

    outputs: dict[str, Published] = field(repr=False)


@dataclass(frozen=True)
class Prune:
    """Delete the objects that this healthy revision no longer has."""

    revision: Revision


@dataclass(frozen=True)
class Unstick:
    """Delete unready pods of a replaced template, on which their StatefulSet would wait for ever."""

    pods: tuple[Obj, ...]


@dataclass(frozen=True)
class LeaveRollout:
    """Give up the place in the fleet's rollout, since only the tenant's own rules are left to wait for."""


@dataclass(frozen=True)
class RollBack:
    """Give up the current revision, and begin the last healthy one again."""

    to: Revision
    cause: str
    upgrade: Upgrade | None  # its part in the rollout, with the blame assigned


@dataclass(frozen=True)
class LeaveBehind:
    """Take objects that cannot go back into the rollback as they are, so that it can finish without them."""

    revision: Revision
    messages: tuple[str, ...]


@dataclass(frozen=True)
class Fail:
    """Record that the current revision has failed with no way back. It stays, and may yet recover."""

    cause: str
    upgrade: Upgrade | None
    timed_out: bool = True  # False while it has time left, in which nothing can change


@dataclass(frozen=True)
class Rest:
    """End the pass."""

    until: float | None = None


# These change only the record and the observation. The others need the cluster or the sandbox.
Bookkeeping = (
    Keep | Hold | Amend | Begin | Settle | Watch | Arrive | LeaveRollout | RollBack | LeaveBehind | Fail | Publish
)
Action = Bookkeeping | Rebuild | Render | DryRun | Converge | RunHooks | Assess | ApprovePlans | Prune | Unstick | Rest
