"""A work queue: a key waits once however often it is added, and never runs twice at a time."""

import asyncio
import logging
import random
from collections.abc import Awaitable, Callable, Hashable
from contextvars import ContextVar
from typing import Generic, TypeVar

from outlast.api.errors import OutlastError

log = logging.getLogger(__name__)

K = TypeVar("K", bound=Hashable)
_FIRST_RETRY = 0.1
_LONGEST_RETRY = 60.0
_PATIENCE = 1.0  # a pass that takes longer goes on, but gives up its place
_MOST_AT_ONCE = 128  # or a slow API server would be met with ever more passes


_step_aside: ContextVar[Callable[[], None]] = ContextVar("step_aside", default=lambda: None)


def step_aside() -> None:
    """Give up the running pass's place now, because it is about to wait for something that has a queue of its own."""
    _step_aside.get()()


class Retry(OutlastError):
    """The pass has reported its failure, and wants another try with backoff, at the latest after `within` seconds."""

    def __init__(self, within: float | None = None) -> None:
        self.within = within


class _Lane(Generic[K]):
    """Waiting keys, taken in turn from each group so that a flood in one starves no other."""

    def __init__(self, width: int, group: Callable[[K], Hashable]) -> None:
        self.free = width
        self._group = group
        self._groups: dict[Hashable, dict[K, None]] = {}

    def __len__(self) -> int:
        return sum(map(len, self._groups.values()))

    def __bool__(self) -> bool:
        return bool(self._groups)

    def __contains__(self, key: K) -> bool:
        return key in self._groups.get(self._group(key), ())

    def push(self, key: K) -> None:
        self._groups.setdefault(self._group(key), {})[key] = None

    def discard(self, key: K) -> None:
        if key in self:
            keys = self._groups[self._group(key)]
            del keys[key]
            if not keys:
                del self._groups[self._group(key)]

    def pop(self) -> K:
        group = next(iter(self._groups))
        self._groups[group] = self._groups.pop(group)
        key = next(iter(self._groups[group]))
        self.discard(key)
        return key


class WorkQueue(Generic[K]):
    """Runs `work` for each key that is added, never twice at once for one key.

    `work(key)` returns the seconds until it wants to run again, or None. If it raises, it is retried with backoff.

    Urgent keys have places of their own, so a repair does not wait behind a backlog.
    """

    def __init__(
        self,
        work: Callable[[K], Awaitable[float | None]],
        *,
        width: int = 16,
        group: Callable[[K], Hashable] = lambda _: None,
    ) -> None:
        self._work = work
        self._urgent = _Lane(max(width // 2, 1), group)
        self._normal = _Lane(width, group)
        self._running: dict[K, asyncio.Task[None]] = {}
        self._aside: set[K] = set()
        self._again: dict[K, bool] = {}
        self._timers: dict[K, asyncio.TimerHandle] = {}
        self._failures: dict[K, int] = {}
        self._open = False

    def __len__(self) -> int:
        return len(self._urgent) + len(self._normal)

    def add(self, key: K, *, urgent: bool = False) -> None:
        if key in self._running:
            self._again[key] = urgent or self._again.get(key, False)
            return
        if urgent:
            self._normal.discard(key)
            self._urgent.push(key)
        elif key not in self._urgent:
            self._normal.push(key)
        self._dispatch()

    def add_after(self, key: K, delay: float) -> None:
        """The earliest of a key's timers wins, and its next pass clears it."""
        loop = asyncio.get_running_loop()
        if timer := self._timers.get(key):
            if timer.when() <= loop.time() + delay:
                return
            timer.cancel()
        self._timers[key] = loop.call_later(delay, self._ring, key)

    async def run(self) -> None:
        """Work until cancelled. Keys that were added earlier have waited for this."""
        self._open = True
        self._dispatch()
        try:
            await asyncio.Future()
        finally:
            self._open = False
            tasks = list(self._running.values())
            for task in tasks:
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)
            for timer in self._timers.values():
                timer.cancel()

    def _ring(self, key: K) -> None:
        del self._timers[key]
        self.add(key)

    def _dispatch(self) -> None:
        for lane in (self._urgent, self._normal):
            while self._open and lane.free and lane:
                key = lane.pop()
                lane.free -= 1
                self._running[key] = asyncio.create_task(self._occupy(lane, key))

    async def _occupy(self, lane: _Lane[K], key: K) -> None:
        vacated = False

        def vacate() -> None:
            nonlocal vacated
            if not vacated:
                vacated = True
                lane.free += 1
            self._dispatch()

        def overstay() -> None:
            if len(self._running) - len(self._aside) < _MOST_AT_ONCE:
                vacate()

        def stand_aside() -> None:
            self._aside.add(key)
            vacate()

        _step_aside.set(stand_aside)
        if timer := self._timers.pop(key, None):
            timer.cancel()
        patience = asyncio.get_running_loop().call_later(_PATIENCE, overstay)
        try:
            if (delay := await self._attempt(key)) is not None:
                self.add_after(key, max(delay, 0))
        finally:
            patience.cancel()
            del self._running[key]
            self._aside.discard(key)
            if key in self._again:
                (self._urgent if self._again.pop(key) else self._normal).push(key)
            vacate()

    async def _attempt(self, key: K) -> float | None:
        within = None
        try:
            delay = await self._work(key)
        except Retry as retry:
            within = retry.within
        except OutlastError as error:
            log.warning("will try again: %s", error, extra={"key": str(key)})
        except Exception:  # a bug that one resource meets must not stop the others
            log.exception("the pass failed", extra={"key": str(key)})
        else:
            self._failures.pop(key, None)
            return delay
        failures = self._failures[key] = min(self._failures.get(key, 0) + 1, 20)
        backoff = min(_FIRST_RETRY * 2.0 ** (failures - 1), _LONGEST_RETRY) * random.uniform(0.8, 1)
        return backoff if within is None else min(backoff, within)
