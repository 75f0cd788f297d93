"""What the quiet namespaces see: how long a repair and an install take, and whether the Lease is kept."""

import asyncio
import random
import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field

from benchmarks.bare import Key
from benchmarks.watch import Watch

Timed = Callable[[Key], Awaitable[float]]
_LONGEST = 40  # seconds; if the samples take longer, the first few have made the point


@dataclass
class Times:
    repairs: list[float] = field(default_factory=list)
    installs: list[float] = field(default_factory=list)


async def sample(repair: Timed, install: Timed, running: list[Key], new: list[Key], pause: float) -> Times:
    """Repair each of `running` and install each of `new`, by turns, `pause` seconds apart on average."""
    times, chance, end = Times(), random.Random(0), time.monotonic() + _LONGEST
    for old, fresh in zip(running, new, strict=True):
        await asyncio.sleep(chance.uniform(0.5, 1.5) * pause)
        times.repairs.append(await repair(old))
        await asyncio.sleep(chance.uniform(0.5, 1.5) * pause)
        times.installs.append(await install(fresh))
        if time.monotonic() > end:
            break
    return times


class Renewals:
    """Watches the operator's Lease, to tell how often it was lost and the longest time between renewals."""

    def __init__(self, leases: Watch, lease: Key) -> None:
        self._leases, self._lease = leases, lease
        self._moments = [time.monotonic()]
        self._terms = {self._term()}
        leases.listeners.append(self._note)

    @property
    def losses(self) -> int:
        return len(self._terms) - 1

    @property
    def longest_gap(self) -> float:
        return max(b - a for a, b in zip(self._moments, [*self._moments[1:], time.monotonic()], strict=True))

    def _note(self, key: Key) -> None:
        if key == self._lease:
            self._moments.append(time.monotonic())
            self._terms.add(self._term())

    def _term(self) -> tuple[str, str]:
        spec = self._leases.objects[self._lease]["spec"]
        return spec.get("holderIdentity"), spec.get("acquireTime")
