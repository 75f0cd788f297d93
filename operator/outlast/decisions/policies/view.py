"""The policies as they concern one Operand: those that it renders with, and the changes that it has yet to take."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from outlast.api.objects import Obj
from outlast.api.record import PolicyCopy, Record, Shape
from outlast.decisions.operand.proposals import Change, Offer
from outlast.decisions.policies.policy import Policy


@dataclass(frozen=True)
class Policies:
    """What is known of the cluster's policies."""

    present: Mapping[str, Policy] = field(default_factory=dict)
    # Whether one that is missing was deleted on purpose. An uninstall takes policies away too.
    was_deleted: Callable[[str, PolicyCopy], bool] = lambda _name, _copy: False
    # Those that are broken, refused or halted, each with the shape that a first install gets in its place.
    withheld: Mapping[str, Shape | None] = field(default_factory=dict)


@dataclass(frozen=True)
class PolicyView:
    copies: dict[str, PolicyCopy] = field(default_factory=dict)  # for the record
    has: tuple[Shape, ...] = ()  # what it renders with, in the order of names
    aims: Mapping[str, Change] = field(default_factory=dict)  # by name: where each policy would have it be
    terms: Mapping[str, Offer] = field(default_factory=dict)  # by name: the pace of each, and the fleet's answer
    refused: frozenset[str] = frozenset()  # those that do not fit the fleet, and so may change no Operand
    keeps_hours: bool = True  # False for a look ahead, which waits for no window
    taken_at: tuple[int, object] = (0, None)  # how the policies and the record stood then

    @property
    def changes(self) -> list[Change]:
        has = {shape.name: shape.digest for shape in self.has}
        return [aim for name, aim in self.aims.items() if has.get(name) != (aim.shape.digest if aim.shape else None)]


def view_of(record: Record, shown: Obj, policies: Policies, namespace_labels: Mapping[str, str]) -> PolicyView:
    """Work out which policies concern an Operand, and where each would have it be.

    `shown` is the Operand's status. A policy that is broken, or missing for no known reason, changes nothing.
    """
    in_use = {shape.name for revision in record.revisions for shape in revision.policies}
    copies: dict[str, PolicyCopy] = {}
    aims: dict[str, Change] = {}
    broken = []
    for name in sorted({*policies.present, *record.policies}):
        policy, copy = policies.present.get(name), record.policies.get(name)
        matches = policy is not None and policy.matches(record.spec["package"], record.namespace, namespace_labels)
        if policy and not policy.problem:
            if matches or name in in_use:
                copies[name] = policy.copy if matches else policy.copy.but(matches=False)
                shape = policy.shape if matches else None
                aims[name] = Change(name, shape, shape.digest if shape else riddance(policy.copy))
        elif copy and policy is None and (copy.deleted or policies.was_deleted(name, copy)):
            if name in in_use:
                copies[name] = copy.but(matches=False, deleted=True)
                aims[name] = Change(name, None, riddance(copies[name]))
        elif copy:
            copies[name] = copy
        elif matches:
            broken.append(name)
    has = _has(record, shown, aims, {n: s for n, s in policies.withheld.items() if n in broken or _wants(copies, n)})
    return PolicyView(copies, has, aims)


def riddance(copy: PolicyCopy) -> str:
    """The target of a move that takes a policy's shape away. Earlier such moves prove nothing about this one."""
    return f"none {copy.created:.0f} {'deleted' if copy.deleted else copy.generation}"


def _wants(copies: Mapping[str, PolicyCopy], name: str) -> bool:
    return name in copies and copies[name].matches


def _has(
    record: Record, shown: Obj, aims: Mapping[str, Change], withheld: Mapping[str, Shape | None]
) -> tuple[Shape, ...]:
    """The shapes that the Operand renders with: its recorded ones or, if it has never been healthy, today's.

    Such an Operand has nothing to lose, and may need a new policy to start at all.
    """
    current = record.current
    if current and current.is_rendered and record.healthy:
        return tuple(current.policies)
    shapes: dict[str, Shape | None] = {shape.name: shape for shape in (current.policies if current else ())}
    offered = {name: aim.shape for name, aim in aims.items()}
    offered |= {name: shape or shapes.get(name) for name, shape in withheld.items()}
    if current and not current.is_rendered and shown.get("history"):  # the record was lost; the status remembers
        offered = {name: shape for name, shape in offered.items() if name in shown.get("policies", ())}
    return tuple(shape for _, shape in sorted((shapes | offered).items()) if shape)
