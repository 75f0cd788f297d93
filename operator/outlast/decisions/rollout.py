"""Which Operands of a fleet may move to a version next."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from outlast.api.objects import Key
from outlast.api.template import Rollout


@dataclass(frozen=True)
class Member:
    key: Key
    wave: int
    state: Literal["waiting", "updating", "updated", "failed"]
    counts: bool  # waiting or updating: it was healthy before. Failed: the release is to blame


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
    halted = rollout is not None and sum(m.state == "failed" and m.counts for m in members) > rollout.max_failures
    if rollout is None:
        admit = waiting
    elif halted:
        admit = []
    else:
        updating = [m for m in members if m.state == "updating"]
        admit = _next(waiting, updating, concurrency(rollout, len(members)), proven=counts["updated"] > 0)
    keys = [member.key for member in admit]
    return Plan(keys, halted, counts["updated"], counts["updating"], counts["waiting"], counts["failed"])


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
