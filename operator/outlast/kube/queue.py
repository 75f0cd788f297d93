"""A work queue: a key waits once however often it is added, and never runs twice at a time."""

import asyncio
import logging
import random
from collections import Counter
from collections.abc import Awaitable, Callable, Hashable
from functools import partial
from typing import Generic, TypeVar

from outlast.api.errors import OutlastError
from outlast.turns.flows import Flow
from outlast.turns.line import Line
from outlast.turns.turn import GiveWay, Shares, Turn

log = logging.getLogger(__name__)

K = TypeVar("K", bound=Hashable)
_FIRST_RETRY = 0.1
_LONGEST_RETRY = 60.0
_PATIENCE = 1.0  # a pass that takes longer goes on, but gives up its place
_MOST_AT_ONCE = 128  # in a lane, or a slow API server would be met with ever more passes
_MOST_OF_A_FLOW = 40
_RESERVE_OF_A_FLOW = 2
_ENTRY = 0.001  # seconds that a pass is charged as it starts, so that a burst of them is shared too


class Retry(OutlastError):
    """The pass has reported its failure, and wants another try with backoff, at the latest after `within` seconds."""

    def __init__(self, within: float | None = None) -> None:
        self.within = within


class _Lane(Generic[K]):
    """Waiting keys, and places for their passes. Light flows find some even when heavy ones have taken `width`."""

    def __init__(self, width: int, *, is_shared: bool) -> None:
        self.line: Line[K] = Line()
        self.placed: Counter[bool] = Counter()  # by whether the flow was light
        self.running: Counter[Flow] = Counter()  # with or without a place
        self.total = 0
        self._width, self._is_shared = width, is_shared

    def next(self) -> K | None:
        if not self.line:
            return None
        if self.placed.total() < self._width and self.total < _MOST_AT_ONCE:
            return self.line.pop(lambda flow: not self._is_shared or self.running[flow] < _MOST_OF_A_FLOW)
        if self._is_shared and self.placed[True] < self._width // 2 and self.total < 2 * _MOST_AT_ONCE:
            return self.line.pop(lambda flow: self.running[flow] < _RESERVE_OF_A_FLOW, only_light=True)
        return None


class WorkQueue(Generic[K]):
    """Runs `work` for each key that is added, never twice at once for one key.

    `work(key)` returns the seconds until it wants to run again, or None. If it raises, it is retried with backoff.

    Urgent keys have places of their own, so a repair does not wait behind a backlog. With `group`, which names a key's
    flow, each pass runs as a `Turn`. If its key turns urgent while it waits for the sandbox, it calls `repair(key)`.
    """

    def __init__(
        self,
        work: Callable[[K], Awaitable[float | None]],
        *,
        width: int = 16,
        group: Callable[[K], Hashable] | None = None,
        repair: Callable[[K], Awaitable[bool]] | None = None,
    ) -> None:
        self.shares = Shares(lambda key, urgent: self.add(key, urgent=urgent))
        self._work, self._group, self._repair = work, group, repair
        self._urgent: _Lane[K] = _Lane(max(width // 2, 1), is_shared=group is not None)
        self._normal: _Lane[K] = _Lane(width, is_shared=group is not None)
        self._backlog: dict[K, Flow] = {}  # the keys that wait, run, or have given way
        self._running: dict[K, asyncio.Task[None]] = {}
        self._turns: dict[K, Turn] = {}
        self._again: dict[K, bool] = {}
        self._timers: dict[K, asyncio.TimerHandle] = {}
        self._failures: dict[K, int] = {}
        self._open = False

    def __len__(self) -> int:
        return len(self._backlog) - len(self._running)

    def add(self, key: K, *, urgent: bool = False) -> None:
        if key in self._running:
            self._again[key] = urgent or self._again.get(key, False)
            if urgent and (turn := self._turns.get(key)):
                turn.edited()
            return
        if (flow := self._backlog.get(key)) is None:
            flow = self._backlog[key] = self.shares.flows.named(self._group and self._group(key))
            flow.backlog += 1
        if urgent:
            self._normal.line.discard(key)
            self._urgent.line.push(flow, key)
        elif key not in self._urgent.line:
            self._normal.line.push(flow, key)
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
            while self._open and (key := lane.next()) is not None:
                self._start(lane, key)

    def _start(self, lane: _Lane[K], key: K) -> None:
        flow = self._backlog[key]
        flow.charge(_ENTRY)
        place = [not flow.is_heavy]
        lane.placed[place[0]] += 1
        lane.running[flow] += 1
        lane.total += 1

        def vacate() -> None:
            if place:
                lane.placed[place.pop()] -= 1
            self._dispatch()

        if self._group:
            repair = self._repair and partial(self._repair, key)
            self._turns[key] = Turn(self.shares, key, flow, lane is self._urgent, vacate, repair)
        self._running[key] = asyncio.create_task(self._occupy(lane, key, vacate))

    async def _occupy(self, lane: _Lane[K], key: K, vacate: Callable[[], None]) -> None:
        flow, turn = self._backlog[key], self._turns.get(key)
        if timer := self._timers.pop(key, None):
            timer.cancel()
        patience = asyncio.get_running_loop().call_later(_PATIENCE, vacate)
        try:
            attempt = self._attempt(key)
            if (delay := await (turn.run(attempt) if turn else attempt)) is not None:
                self.add_after(key, max(delay, 0))
        except GiveWay:
            if turn and turn.awaits is None:
                self._again.setdefault(key, False)
        finally:
            patience.cancel()
            if turn:
                self._turns.pop(key).end()
            del self._running[key]
            lane.total -= 1
            lane.running[flow] -= 1
            if not lane.running[flow]:
                del lane.running[flow]
            if key in self._again:
                (self._urgent if self._again.pop(key) else self._normal).line.push(flow, key)
            elif turn is None or turn.awaits is None:
                self._backlog.pop(key).backlog -= 1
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
