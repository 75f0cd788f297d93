"""Which Operands of a fleet may move to a version next."""

from collections import Counter
from collections.abc import Container, Mapping, Sequence
from dataclasses import dataclass
from enum import Enum, auto
from typing import Literal

from outlast.api.objects import Key
from outlast.api.operand import DEFAULT_TIMEOUT, OperandSpec
from outlast.api.record import Record
from outlast.api.template import Rollout
from outlast.api.times import seconds

_NEW_LEADER_GRACE = 60.0  # a revision cannot be blamed for the time that nobody was applying it
_MOST_WASTED = 2  # places, after which a namespace goes last and holds up no wave


class Turn(Enum):
    """The answer to an Operand that asks to move."""

    GO = auto()
    WAIT = auto()
    HALTED = auto()


@dataclass(frozen=True)
class Member:
    key: Key
    wave: int
    state: Literal["waiting", "updating", "updated", "failed", "failing"]  # failing: it was updated, and is unwell now
    counts: bool  # waiting or updating: it was healthy before. Failed or failing: the release is to blame
    suspect: bool = False  # it failed or is overdue, and that may be the release's fault or its tenant's
    lapsed: bool = False  # it has been updating for so long that it holds no place any more
    forgiven: bool = False  # the release was blamed for its failure, and the rollout has been resumed since


@dataclass(frozen=True)
class Plan:
    """The counts describe the members as they were given, before anyone is admitted."""

    admit: list[Key]
    halted: bool
    updated: int
    updating: int
    waiting: int
    failed: int


@dataclass
class Usage:
    """What one namespace has done with its places in a rollout."""

    seconds: float = 0  # for how long it has held them, summed
    wasted: int = 0  # how many ended in neither a success nor a failure of the release
    forgiven: bool = False  # it has failed, and the publisher has resumed the rollout since


def plan(
    rollout: Rollout | None,
    members: Sequence[Member],
    usage: Mapping[str, Usage] | None = None,
    blocked: Sequence[Member] = (),
) -> Plan:
    """Choose the members that may move now, and say whether the rollout halts.

    `usage` is by namespace. `blocked` are further members, which would not move now if they were let.
    """
    counts, usage = Counter(member.state for member in members), usage or {}
    admit, halted = [m for m in members if m.state == "waiting"], False
    if rollout:
        # Trouble in one namespace alone may be its tenant's doing, so it holds back only that namespace.
        ailing = [m for m in members if m.counts and m.state in ("failed", "failing")]
        unwell = {m.key.namespace for m in ailing} if len(ailing) > rollout.max_failures else set()
        proven = any(m.state == "updated" and m.key.namespace not in unwell for m in members)
        failed = [m for m in members if m.state == "failed"]
        halted = _are_too_many_blamed(rollout, failed, [*members, *blocked], usage) or (
            not proven and _are_many_suspect(rollout, failed)
        )
        # This is no halt: the rollout goes on by itself if they recover.
        is_paused = len(unwell) > 1 or (not proven and _are_many_suspect(rollout, members))
        waiting = [] if halted or is_paused else [m for m in admit if m.key.namespace not in unwell]
        admit = _next(rollout, waiting, members, usage, proven=proven) if waiting else []
    keys = [member.key for member in admit]
    return Plan(
        keys, halted, counts["updated"], counts["updating"], counts["waiting"], counts["failed"] + counts["failing"]
    )


def _are_too_many_blamed(
    rollout: Rollout, failed: Sequence[Member], everyone: Sequence[Member], usage: Mapping[str, Usage]
) -> bool:
    """Whether the failures that are blamed on the release halt its rollout.

    One namespace cannot use up the tolerance of a release that works in another, while others have yet to move.

    `maxFailures: 0` asks for a halt at the first failure, whoever's it is. The same namespace gets no second.
    """
    blamed = [m.key.namespace for m in failed if m.counts]
    if len(blamed) <= rollout.max_failures:
        return False
    if len(set(blamed)) > 1 or not (rollout.max_failures or usage.get(blamed[0], Usage()).forgiven):
        return True
    elsewhere = {m.state for m in everyone if m.key.namespace != blamed[0]}
    return "updated" not in elsewhere or elsewhere.isdisjoint(("waiting", "updating"))


def _are_many_suspect(rollout: Rollout, members: Sequence[Member]) -> bool:
    """Whether so many have failed or are overdue that the release may be at fault.

    Namespaces are counted, so that one tenant cannot stop a release with any number of Operands.
    """
    return len({m.key.namespace for m in members if m.suspect or (m.state == "failed" and m.counts)}) > max(
        rollout.max_failures, 1
    )


def patience(rollout: Rollout | None) -> float:
    """How many seconds a rollout waits for one Operand."""
    return seconds(rollout.timeout if rollout and rollout.timeout else DEFAULT_TIMEOUT)


def wait_for_nodes(record: Record, spec: OperandSpec) -> float:
    """For how many seconds a pod may wait for a node or a volume before it is plainly unhealthy.

    In a rollout that counts against the release, so a tenant's short timeout does not bring it forward.
    """
    is_in_rollout = record.upgrade is not None and not record.upgrade.failed
    return max(seconds(spec.timeout), seconds(DEFAULT_TIMEOUT) if is_in_rollout else 0)


def soak_of(rollout: Rollout | None) -> float:
    """For how many seconds an Operand must stay healthy."""
    return seconds(rollout.soak) if rollout and rollout.soak else 0


def deadline(started: float, allowed: float, leading_since: float) -> float:
    return max(started + allowed, leading_since + min(allowed, _NEW_LEADER_GRACE))


def concurrency(rollout: Rollout, fleet: int) -> int:
    limit = rollout.max_concurrent
    return limit if isinstance(limit, int) else max(1, fleet * int(limit.removesuffix("%")) // 100)


def _next(
    rollout: Rollout, waiting: list[Member], members: Sequence[Member], usage: Mapping[str, Usage], *, proven: bool
) -> list[Member]:
    updating = [m for m in members if m.state == "updating" and not m.lapsed]
    limit = concurrency(rollout, len(members))
    # One that was unhealthy before may never finish, so it takes only a spare place and holds none against the others.
    places = (limit if proven else 1) - sum(m.counts for m in updating)
    if places <= 0 and len(updating) >= limit:
        return []
    wasteful = {namespace for namespace, used in usage.items() if used.wasted >= _MOST_WASTED}
    healthy = [m for m in (*waiting, *updating) if m.counts]
    wave = min((m.wave for m in [m for m in healthy if m.key.namespace not in wasteful] or healthy), default=None)
    due = [m for m in waiting if m.counts and wave is not None and m.wave <= wave]
    due = _within_own_share(rollout, _in_turn(due, members, usage, wasteful), updating, members)
    admit = due[: max(places, 0)]
    spare = limit - len(updating) - len(admit)
    unhealthy = [m for m in waiting if not m.counts and (wave is None or m.wave < wave or (proven and m.wave == wave))]
    return admit + (_in_turn(unhealthy, members, usage, wasteful)[:spare] if spare > 0 and unhealthy else [])


def _in_turn(
    waiting: list[Member], members: Sequence[Member], usage: Mapping[str, Usage], wasteful: Container[str]
) -> list[Member]:
    """Within a wave, first the namespace that holds the fewest places, has failed least, and has held them shortest."""
    held = Counter(m.key.namespace for m in members if m.state == "updating" and not m.lapsed)
    failed = Counter(m.key.namespace for m in members if m.state == "failed" and m.counts)
    ranks, unused = {}, Usage()
    for member in sorted(waiting, key=lambda m: (m.wave, m.key)):
        namespace = member.key.namespace
        used = usage.get(namespace, unused)
        setbacks = failed[namespace] + used.wasted + used.forgiven
        ranks[member.key] = namespace in wasteful, member.wave, held[namespace], setbacks, used.seconds, member.key
        held[namespace] += 1
    return sorted(waiting, key=lambda m: ranks[m.key])


def _within_own_share(
    rollout: Rollout, due: list[Member], updating: list[Member], members: Sequence[Member]
) -> list[Member]:
    """Hold the other namespaces to their share of the places.

    A namespace with most of the fleet counts, for the pace of the others, as no larger than they are together.
    """
    ((largest, size),) = Counter(m.key.namespace for m in members).most_common(1)
    room = concurrency(rollout, min(len(members), 2 * (len(members) - size)))
    room -= sum(m.counts and m.key.namespace != largest for m in updating)
    others = {m.key for m in [m for m in due if m.key.namespace != largest][: max(room, 0)]}
    return [m for m in due if m.key.namespace == largest or m.key in others]
