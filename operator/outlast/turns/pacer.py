"""Sharing the event loop: heavy flows get a slice of each round, and stand still while a light one is served."""

import asyncio
import time
from collections.abc import Iterator
from contextlib import contextmanager

from outlast.turns.flows import Flow, Flows
from outlast.turns.line import Line

SLICE = 0.002
_PER_ROUND = 2  # steps of heavy flows that are let go on
_RIGHT_OF_WAY = 0.15  # of a light flow's pass; one that takes longer is waiting for something else
# Light flows may hold heavy ones for this share of the time, and may save up this many seconds of it.
_HOLDING_SHARE, _HOLDING_BURST = 2 / 3, 2.0
_LOOK_AGAIN = 0.005
# A step that nothing could interrupt, such as decoding megabytes, keeps out whoever arrives meanwhile. What it takes
# beyond _LONG_STEP counts so many times over, and a flow that must share rests for that long.
_LONG_STEP, _PENALTY, _LONGEST_REST = 0.01, 10, 2.0
# A large object goes on costing the server after the call, and holds up all that follows it in the watches of its kind.
# So a heavy flow rests for so many times the length of such a call. It does so even when it seems to be alone, since a
# light flow's new Operand may be the very thing that is held up.
_AFTER_LARGE_CALL, _AFTER_LARGE_CALL_ALONE = 5, 1
SERVER_PATIENCE = 5.0  # a server that takes longer over one object waits for a webhook, or its watch has stalled


class Pacer:
    def __init__(self, flows: Flows) -> None:
        self._flows = flows
        self._line: Line[asyncio.Future[None]] = Line()
        self._spent = 0.0  # by heavy flows, in this round of the loop
        self._is_shared = False  # light flows are about, so rounds are half as long
        self._next: asyncio.Handle | None = None
        self._served: dict[object, tuple[Flow, float]] = {}  # the passes with the right of way, and until when
        self._credit, self._credited = _HOLDING_BURST, time.monotonic()

    def __len__(self) -> int:
        return len(self._line)

    def serve(self, turn: object, flow: Flow) -> None:
        """Give a light flow's pass the right of way, until `served`."""
        now = time.monotonic()
        self._credit = min(self._credit + (now - self._credited) * _HOLDING_SHARE, _HOLDING_BURST)
        window = min(self._credit, _RIGHT_OF_WAY)
        self._credit, self._credited = self._credit - window, now
        self._served[turn] = flow, now + window

    def served(self, turn: object) -> None:
        if entry := self._served.pop(turn, None):
            self._credit += max(entry[1] - time.monotonic(), 0)

    def stepped(self, flow: Flow, seconds: float) -> None:
        """Account for a step, in seconds of processor time."""
        penalty = max(seconds - _LONG_STEP, 0) * _PENALTY
        flow.charge(seconds + penalty)
        if flow.is_heavy:
            self._is_shared = self._flows.must_share(flow)
            if penalty and self._is_shared:
                _rest(flow, penalty)
            self._spent += seconds
            self._end_round_soon()

    def called_large(self, flow: Flow, seconds: float) -> None:
        """Account for an API call that sent or got a large object. Its time was the server's work, not waiting."""
        flow.charge(seconds)
        if flow.is_heavy:
            _rest(flow, seconds * (_AFTER_LARGE_CALL if self._flows.must_share(flow) else _AFTER_LARGE_CALL_ALONE))

    @contextmanager
    def server_is_busy(self, flow: Flow) -> Iterator[None]:
        """Keep a heavy flow still while the server works on a large object of its own, so that they do not pile up."""
        flow.awaits_server.append(deadline := time.monotonic() + SERVER_PATIENCE)
        try:
            yield
        finally:
            flow.awaits_server.remove(deadline)

    def holds(self, flow: Flow) -> bool:
        """Whether a heavy flow is to stand still."""
        return time.monotonic() < max([flow.rests_until, *flow.awaits_server]) or self.is_serving()

    def is_serving(self) -> bool:
        """Whether a light flow's pass has the right of way. Any thread may ask."""
        if not self._served:
            return False
        now = time.monotonic()
        return any(now < until and not light.is_heavy for light, until in list(self._served.values()))

    def is_over(self, flow: Flow, running: float) -> bool:
        """Whether a heavy flow's step that has run for so long must stop here."""
        return self._spent + running > SLICE / (1 + self._is_shared) or self.holds(flow)

    async def wait(self, flow: Flow, *, urgent: bool) -> None:
        turn: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        self._line.push(flow, turn, first=urgent)
        self._end_round_soon()
        try:
            await turn
        finally:
            self._line.discard(turn)

    def _end_round_soon(self) -> None:
        if isinstance(self._next, asyncio.TimerHandle):
            self._next.cancel()
        elif self._next:
            return
        self._next = asyncio.get_running_loop().call_soon(self._end_round)

    def _end_round(self) -> None:
        """Each step that this lets go on brings about the next round."""
        self._spent, self._next = 0.0, None
        for _ in range(_PER_ROUND // (1 + self._is_shared)):
            if self._line and (turn := self._line.pop(self._may_go_on)) and not turn.done():
                turn.set_result(None)
        if self._line:
            self._next = asyncio.get_running_loop().call_later(_LOOK_AGAIN, self._end_round)

    def _may_go_on(self, flow: Flow) -> bool:
        return not (flow.is_heavy and self.holds(flow))


def _rest(flow: Flow, seconds: float) -> None:
    now = time.monotonic()
    flow.rests_until = min(max(flow.rests_until, now) + seconds, now + _LONGEST_REST)
