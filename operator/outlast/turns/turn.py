"""One pass's turn, and the points at which the code of a pass lets others go first.

Outside a pass, as in a command, these functions just do their work.
"""

import asyncio
import time
import types
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine, Generator, Hashable
from contextlib import asynccontextmanager, nullcontext
from contextvars import ContextVar
from typing import Any, TypeVar

from outlast.api.limits import KIB, MIB, RENDERED_BYTES
from outlast.turns.allowance import Allowance
from outlast.turns.flows import Flow, Flows
from outlast.turns.pacer import SERVER_PATIENCE, SLICE, Pacer
from outlast.turns.seats import Seats

T = TypeVar("T")

LARGE = 128 * KIB  # of JSON. From here it counts against the room, and is worked on beside the event loop
_PATIENCE = 0.25  # how long a pass keeps its place while it waits for the sandbox
_LARGE_CALL = 64 * KIB  # sent or answered
_CALL_SHARE = 0.1  # of the time that an API call takes, which is mostly waiting, its flow is charged this much


class GiveWay(BaseException):
    """The pass ends here, and the queue runs it again. Like a cancellation, it is no error, and nothing catches it."""


class Shares:
    """All that the flows of one queue share. `wake(key, urgent)` queues a key that had given way."""

    def __init__(self, wake: Callable[[Any, bool], None]) -> None:
        def allowance(urgent: bool, **bounds: int) -> Allowance[Hashable]:
            return Allowance(lambda key: wake(key, urgent), **bounds)

        self.flows = Flows()
        self.pacer = Pacer(self.flows)
        self.seats = Seats()
        # Bytes of JSON that passes hold decoded. Repairs have their own, which no pass holds while it waits for a job.
        self.room = {u: allowance(u, each=RENDERED_BYTES, total=2 * RENDERED_BYTES, sure=MIB) for u in (False, True)}
        # Passes that have given up their place to wait for Helm, and for other jobs.
        self.parking = {for_helm: allowance(False, each=8, total=32, sure=1) for for_helm in (False, True)}
        self.allowances = (*self.room.values(), *self.parking.values())


class Turn:
    """`vacate` gives up the pass's place. `repair` runs inside a wait, and says whether that outdated the pass."""

    def __init__(
        self,
        shares: Shares,
        key: Hashable,
        flow: Flow,
        urgent: bool,
        vacate: Callable[[], None],
        repair: Callable[[], Awaitable[bool]] | None = None,
    ) -> None:
        self.shares, self.key, self.flow, self.urgent = shares, key, flow, urgent
        self.awaits: Allowance[Hashable] | None = None  # what it has given way for
        self.began: float | None = None  # its present step, if it is in one
        self.locks = 0  # that it holds or waits for, and that other flows may need
        self._vacate, self._repair = vacate, repair
        self._is_edited = urgent  # an object has been edited since the pass last looked
        self._has_looked = False
        self._alarm: asyncio.Future[None] | None = None
        self._holding = 0
        if not flow.is_heavy:
            shares.flows.expect(flow)
            shares.pacer.serve(self, flow)

    @property
    def is_paced(self) -> bool:
        return self.flow.is_heavy and not self.locks

    @property
    def must_share(self) -> bool:
        return self.is_paced and self.shares.flows.must_share(self.flow)

    @types.coroutine
    def run(self, work: Coroutine[Any, Any, T]) -> Generator[Any, Any, T]:
        """Await `work`, and charge each of its steps to the flow."""
        _current.set(self)
        error: BaseException | None = None
        while True:
            self.began, used = time.perf_counter(), time.thread_time()
            try:
                awaited = work.send(None) if error is None else work.throw(error)
            except StopIteration as end:
                result: T = end.value
                return result
            finally:
                self.began, error = None, None
                self.shares.pacer.stepped(self.flow, time.thread_time() - used)
            try:
                yield awaited
            except GeneratorExit:
                work.close()
                raise
            except BaseException as thrown:
                error = thrown

    def end(self) -> None:
        self.shares.pacer.served(self)
        for allowance in self.shares.allowances:
            allowance.leave(self.key, keeps_waiting=allowance is self.awaits)

    def edited(self) -> None:
        """One of its objects has been edited or deleted. If the pass waits for the sandbox, it repairs that now."""
        self._is_edited = True
        if self._alarm and not self._alarm.done():
            self._alarm.set_result(None)

    def looks(self) -> None:
        """The pass is about to look at its objects, and so will find every edit until now."""
        self._is_edited, self._has_looked = False, True

    def claim(self, size: int) -> None:
        room, self._holding = self.shares.room[self.urgent], self._holding + size
        if not room.take(self.key, self.flow, self._holding):
            raise self._give_way(room, self._holding)

    async def wait_for_job(self, answer: asyncio.Future[T], is_running: Callable[[], bool], *, for_helm: bool) -> T:
        """Wait for the sandbox so that no repair does: not the Operand's own, nor one that needs this pass's place."""
        loop = asyncio.get_running_loop()
        begun, is_parked = loop.time(), False
        try:
            if self.urgent and self._holding:
                await self._repair_if(self._is_edited)
                raise GiveWay  # the room of repairs must not wait for a job
            while not answer.done():
                await self._repair_if(self._is_edited)
                is_late = loop.time() >= begun + _PATIENCE
                if not is_parked and not answer.done() and (is_late or for_helm or self.urgent):
                    is_parked = await self._park(for_helm, is_running)
                await self._repair_if(is_late and not self._has_looked)  # an edit may be older than this process
                if not self._is_edited:
                    await self._sleep(answer, None if is_late else begun + _PATIENCE)
            return answer.result()
        finally:
            answer.cancel()

    async def _park(self, for_helm: bool, is_running: Callable[[], bool]) -> bool:
        parking = self.shares.parking[for_helm]
        # One that holds room is bounded by that, and must not give it up to wait for this, or it might never have both.
        if not parking.take(
            self.key, self.flow, 1, anyway=is_running() or self.shares.room[False].is_held_by(self.key)
        ):
            await self._repair_if(not self._has_looked)
            raise self._give_way(parking, 1)
        self._vacate()
        return True

    async def _repair_if(self, is_due: bool) -> None:
        if is_due:
            self.looks()
            if self._repair:
                holding, self._holding = self._holding, 0  # the record that it reads is the one that the pass holds
                is_outdated = await self._repair()
                self._holding = holding
                if is_outdated:
                    raise GiveWay

    async def _sleep(self, answer: asyncio.Future[T], until: float | None) -> None:
        loop = asyncio.get_running_loop()
        alarm = self._alarm = loop.create_future()

        def ring(_: object = None) -> None:
            if not alarm.done():
                alarm.set_result(None)

        timer = None if until is None else loop.call_at(until, ring)
        answer.add_done_callback(ring)
        try:
            await alarm
        finally:
            answer.remove_done_callback(ring)
            if timer:
                timer.cancel()

    def _give_way(self, allowance: Allowance[Hashable], amount: int) -> GiveWay:
        self.awaits = allowance
        allowance.wait(self.key, self.flow, amount)
        return GiveWay()


_current: ContextVar[Turn | None] = ContextVar("turn", default=None)
_last_break: ContextVar[float] = ContextVar("last_break", default=0.0)


def current() -> Turn | None:
    """The turn of the pass that is running. A task that a pass has started, such as a watch, is no part of it."""
    turn = _current.get()
    return turn if turn is not None and turn.began is not None else None


def along(work: Coroutine[Any, Any, T], turn: Turn | None = None) -> Coroutine[Any, Any, T]:
    """For a task that works for the running pass, or for the given one: it is paced and charged as the pass is."""

    async def within(turn: Turn) -> T:
        return await turn.run(work)

    turn = turn or current()
    return within(turn) if turn else work


async def checkpoint() -> None:
    """Let others run, if this task has had its slice or must stand still. It is cheap enough for every loop."""
    turn, now = _current.get(), time.perf_counter()
    if turn is None or turn.began is None:
        if now - _last_break.get() > SLICE:
            await asyncio.sleep(0)
            _last_break.set(time.perf_counter())
    elif turn.is_paced:
        if turn.shares.pacer.is_over(turn.flow, now - turn.began):
            await turn.shares.pacer.wait(turn.flow, urgent=turn.urgent)
    elif now - turn.began > SLICE:
        await asyncio.sleep(0)


@asynccontextmanager
async def holding(lock: asyncio.Lock) -> AsyncIterator[None]:
    """Hold a lock that all flows share. A light one may be waiting, so the pass is charged meanwhile, but not paced."""
    turn = current()
    if turn:
        turn.locks += 1
    try:
        async with lock:
            yield
    finally:
        if turn:
            turn.locks -= 1


def claim_room(size: int) -> None:
    """Call it before the pass decodes so many bytes of JSON, which it holds until it ends. Raises GiveWay."""
    if size >= LARGE and (turn := current()):
        turn.claim(size)


async def call(send: Callable[[], Awaitable[T]], size: int) -> T:
    """Make an API call with a body of this size, when it is the flow's turn."""
    if (turn := current()) is None:
        return await send()
    flow, leave = turn.flow, None
    await checkpoint()
    while turn.must_share or (turn.is_paced and max(size, flow.answered) >= _LARGE_CALL):
        leave = await turn.shares.seats.take(flow, max(size, flow.answered), urgent=turn.urgent)
        if not turn.shares.pacer.holds(flow):
            break
        leave()
        await checkpoint()
    begun = time.monotonic()
    try:
        with turn.shares.pacer.server_is_busy(flow) if max(size, flow.answered) >= _LARGE_CALL else nullcontext():
            answer = await send()
        # A small patch to a large object costs the server as much as the object, and only the answer shows that.
        answered = len(answer) if isinstance(answer, bytes) else 0
        flow.answered = max(answered, flow.answered // 2)
        if max(size, answered) >= _LARGE_CALL:
            turn.shares.pacer.called_large(flow, time.monotonic() - begun)
    finally:
        flow.charge((time.monotonic() - begun) * _CALL_SHARE)
        if leave:
            leave()
    await checkpoint()
    return answer


async def echo(arrival: Callable[[], asyncio.Future[None]]) -> None:
    """After a write, keep a heavy flow with large objects still until its watch has brought the result.

    All namespaces share that watch. If it is behind, each further write would put the others' changes later still.
    """
    if (turn := current()) and turn.is_paced and turn.flow.answered >= _LARGE_CALL:
        begun, arrived = time.monotonic(), arrival()
        try:
            with turn.shares.pacer.server_is_busy(turn.flow):
                await asyncio.wait([arrived], timeout=SERVER_PATIENCE)
        finally:
            arrived.cancel()
        turn.shares.pacer.called_large(turn.flow, time.monotonic() - begun)
