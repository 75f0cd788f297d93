"""A proposal is a revision that might begin, with its cause. It begins only if it passes every gate."""

from dataclasses import dataclass, field, replace

from outlast.api.errors import StepError
from outlast.api.objects import Obj, digest
from outlast.api.record import Revision, Shape
from outlast.api.template import Rollout
from outlast.decisions.rollout import Turn
from outlast.rendering.request import SourcedValue


@dataclass(frozen=True)
class Cause:
    """Why a revision is proposed. Gates read its traits, so a new cause needs no edit to them."""

    name: str
    paced: bool = False  # it takes its turn in the fleet's rollout
    windowed: bool = False  # it waits for maintenance windows, and for the end of a freeze
    urgent: bool = False  # waiting would do harm, so it waits for no other Operand
    rehearsed: bool = True  # it is dry-run first


EDIT = Cause("the Operand changed")  # a first install and a move to a lower version too
UPGRADE = Cause("there is a newer version", paced=True, windowed=True)
POLICY = Cause("a policy changed", paced=True, windowed=True)
CONFIGURATION = Cause("watched configuration changed")
CERTIFICATE = Cause("a certificate is renewed", urgent=True)
# A refusal of one object must not keep the others from going back.
ROLLBACK = Cause("a revision failed", urgent=True, rehearsed=False)
REQUEST = Cause("a rollback was asked for", urgent=True, rehearsed=False)
WITHDRAWAL = Cause("its version is withdrawn", paced=True, urgent=True)


@dataclass(frozen=True)
class Offer:
    """An OperandTemplate, as far as deciding needs it."""

    name: str
    version: str
    digest: str  # of its content
    rollout: Rollout | None = None
    token: str = ""  # its requested-at; a new one forgives failures
    turn: Turn = Turn.GO  # the fleet's answer, should this Operand ask to move to it
    template: Obj = field(default_factory=dict, repr=False, compare=False)  # only for those who act


@dataclass(frozen=True)
class Change:
    """Where one OperandPolicy would have an Operand be."""

    name: str
    shape: Shape | None  # None to be rid of it
    target: str  # what the parts in its rollout go by

    def __str__(self) -> str:
        return f"{'the change to' if self.shape else 'the removal of'} OperandPolicy {self.name}"


@dataclass(frozen=True)
class Inputs:
    """Everything outside the template that a render depends on."""

    rendered_from: Obj = field(repr=False)  # fields of the spec
    tried_under: Obj  # fields that render nothing, but may be why a revision failed
    sourced: tuple[SourcedValue, ...] = ()
    rotations: dict[str, str] = field(default_factory=dict)
    approves_csvs: bool = False
    requested_at: str | None = None
    policies: tuple[Shape, ...] = ()  # in the order of their names

    def digest(self, template: str) -> str:
        """Records hold it, so it must never change for the same inputs: every Operand would be rendered anew."""
        own = self.rendered_from | self.tried_under
        shapes = [(shape.name, shape.digest) for shape in self.policies]
        return digest([template, own, self.approves_csvs, self._values, self.rotations, self.requested_at, *shapes])

    def after(self, change: Change) -> "Inputs":
        shapes = {shape.name: shape for shape in self.policies} | {change.name: change.shape}
        return replace(self, policies=tuple(shape for _, shape in sorted(shapes.items()) if shape))

    @property
    def tenant(self) -> str:
        return digest([self.rendered_from, self._values, self.rotations])

    @property
    def _values(self) -> list[tuple[str, str]]:
        return [(value.path, value.text) for value in self.sourced]


@dataclass(frozen=True)
class Proposal:
    cause: Cause
    version: str
    offer: Offer | None = None  # None if it is made from a recorded revision, with no template
    inputs: str = ""  # the digest of what it is rendered from
    stand_in: bool = False  # the running version with today's values, for while an upgrade waits
    revision: Revision | None = None  # None until it is rendered
    is_rehearsed: bool = False
    refusal: StepError | None = None  # what the dry run met
    change: Change | None = None  # to a policy

    @property
    def rollout(self) -> str:
        """The name of the policy in whose rollout it takes its turn; "" for that of a version."""
        return self.change.name if self.change else ""
