"""Which Operands of a fleet may move to a version next."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum, auto
from typing import Literal

from outlast.api.objects import Key
from outlast.api.operand import DEFAULT_TIMEOUT
from outlast.api.template import Rollout
from outlast.api.times import seconds

_NEW_LEADER_GRACE = 60.0  # a revision cannot be blamed for the time that nobody was applying it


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


@dataclass(frozen=True)
class Plan:
    """The counts describe the members as they were given, before anyone is admitted."""

    admit: list[Key]
    halted: bool
    updated: int
    updating: int
    waiting: int
    failed: int


def plan(rollout: Rollout | None, members: Sequence[Member]) -> Plan:
    counts = Counter(member.state for member in members)
    waiting = sorted((m for m in members if m.state == "waiting"), key=lambda m: (m.wave, m.key))
    failed, proven = [m for m in members if m.state == "failed"], counts["updated"] > 0
    halted = rollout is not None and (
        sum(m.counts for m in failed) > rollout.max_failures or (not proven and _are_many_suspect(rollout, failed))
    )
    # This is no halt: the rollout goes on by itself if they recover.
    ailing = sum(m.counts for m in members if m.state in ("failed", "failing"))
    if rollout is None:
        admit = waiting
    elif ailing > rollout.max_failures or halted or (not proven and _are_many_suspect(rollout, members)):
        admit = []
    else:
        updating = [m for m in members if m.state == "updating" and not m.lapsed]
        admit = _next(waiting, updating, concurrency(rollout, len(members)), proven=proven)
    keys = [member.key for member in admit]
    unwell = counts["failed"] + counts["failing"]
    return Plan(keys, halted, counts["updated"], counts["updating"], counts["waiting"], unwell)


def _are_many_suspect(rollout: Rollout, members: Sequence[Member]) -> bool:
    """Namespaces are counted, so that one tenant cannot stop a release with any number of Operands."""
    return len({m.key.namespace for m in members if m.suspect or (m.state == "failed" and m.counts)}) > max(
        rollout.max_failures, 1
    )


def patience(rollout: Rollout | None) -> float:
    """How many seconds a rollout waits for one Operand."""
    return seconds(rollout.timeout if rollout and rollout.timeout else DEFAULT_TIMEOUT)


def soak_of(rollout: Rollout | None) -> float:
    """For how many seconds an Operand must stay healthy."""
    return seconds(rollout.soak) if rollout and rollout.soak else 0


def deadline(started: float, allowed: float, leading_since: float) -> float:
    return max(started + allowed, leading_since + min(allowed, _NEW_LEADER_GRACE))


def concurrency(rollout: Rollout, fleet: int) -> int:
    limit = rollout.max_concurrent
    return limit if isinstance(limit, int) else max(1, fleet * int(limit.removesuffix("%")) // 100)


def _next(waiting: list[Member], updating: list[Member], limit: int, *, proven: bool) -> list[Member]:
    wave = min((m.wave for m in (*waiting, *updating) if m.counts), default=None)
    # One that was unhealthy before may never finish, so it takes only a spare place and holds none against the others.
    places = (limit if proven else 1) - sum(m.counts for m in updating)
    admit = [m for m in waiting if m.counts and m.wave == wave][: max(places, 0)]
    spare = limit - len(updating) - len(admit)
    unhealthy = [m for m in waiting if not m.counts and (wave is None or m.wave < wave or (proven and m.wave == wave))]
    return admit + unhealthy[: max(spare, 0)]
