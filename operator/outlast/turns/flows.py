"""What each namespace has cost lately. Every queue serves the cheapest first, and a light one before any heavy one."""

import math
import time
from collections.abc import Hashable

_MEMORY = 5.0  # seconds, in which usage fades to about a third
_HEAVY = math.log(2.0)  # seconds of usage: a burst that long, or 40% of a processor for good
_LIGHT_AGAIN = math.log(1.0)
_FORGOTTEN = math.log(0.001)
_BACKLOG = 16  # a flow with more keys waiting or running is heavy, however cheap it has been so far
_COMPANY = 5.0  # for how long after a light flow's pass its next one is expected
_REMEMBERED = 4


def _epoch() -> float:
    return time.monotonic() / _MEMORY


class Flow:
    """One namespace's account.

    `level` is the logarithm of its usage plus the time, so two flows compare alike at any moment, and nothing has to
    visit them all to let their usage fade.
    """

    __slots__ = (
        "_is_costly",
        "answered",
        "awaits_server",
        "backlog",
        "level",
        "long_job_at",
        "long_jobs",
        "rests_until",
    )

    def __init__(self) -> None:
        self.level = -math.inf
        self.backlog = 0  # keys that wait, run, or have given way
        self.answered = 0  # bytes in its recent answers from the API server, of which each call halves the memory
        self.awaits_server: list[float] = []  # for each large object that the server is working on, a deadline
        self.rests_until = 0.0  # after a step that nothing could interrupt
        self.long_jobs = 0  # in a row, in the sandbox
        self.long_job_at = -math.inf  # when it last had one
        self._is_costly = False

    def charge(self, seconds: float) -> None:
        if seconds > 0:
            epoch = _epoch()
            usage = math.log(math.exp(self.level - epoch) + seconds)
            self.level = usage + epoch
            self._is_costly = usage > (_LIGHT_AGAIN if self._is_costly else _HEAVY)

    @property
    def is_heavy(self) -> bool:
        return self.backlog > _BACKLOG or (self._is_costly and self.level - _epoch() > _LIGHT_AGAIN)


class Flows:
    def __init__(self) -> None:
        self._flows: dict[Hashable, Flow] = {}
        self._tidy_at = 64
        self._expected: dict[Flow, float] = {}  # the last light flows that had a pass, each with its deadline

    def named(self, name: Hashable) -> Flow:
        if (flow := self._flows.get(name)) is None:
            if len(self._flows) >= self._tidy_at:
                least = _FORGOTTEN + _epoch()
                self._flows = {other: f for other, f in self._flows.items() if f.backlog or f.level > least}
                self._tidy_at = 2 * len(self._flows) + 64
            flow = self._flows[name] = Flow()
        return flow

    def heavy(self) -> list[Hashable]:
        """The names of the heavy flows, the costliest first."""
        names = (name for name, flow in self._flows.items() if flow.is_heavy)
        return sorted(names, key=lambda name: -self._flows[name].level)

    def expect(self, flow: Flow) -> None:
        """Note that a light flow is at work."""
        self._expected.pop(flow, None)
        self._expected[flow] = time.monotonic() + _COMPANY
        if len(self._expected) > _REMEMBERED:
            del self._expected[next(iter(self._expected))]

    def must_share(self, flow: Flow) -> bool:
        """Whether this flow is heavy while a light one has lately been at work. Alone, a flow may have everything.

        A call that the API server is already working on cannot be taken back, so room is made ahead of the next pass.
        """
        if not flow.is_heavy:
            return False
        now = time.monotonic()
        return any(now < until and not other.is_heavy for other, until in self._expected.items())
