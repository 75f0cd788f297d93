"""Sharing the API server: the few seats that heavy flows have between them while a light one is about."""

import asyncio
from collections.abc import Callable

from outlast.api.limits import KIB
from outlast.turns.flows import Flow
from outlast.turns.line import Line

_SEATS = 2
_BYTES_A_SEAT = 64 * KIB
# For each _BYTES_A_SEAT, up to so many times. A call that takes longer waits for a webhook, and gives its seats up.
_PATIENCE, _MOST_PATIENCE = 0.1, 10


class Seats:
    def __init__(self) -> None:
        self._taken = 0
        self._line: Line[tuple[asyncio.Future[None], int]] = Line()

    def __len__(self) -> int:
        return len(self._line)

    async def take(self, flow: Flow, size: int, *, urgent: bool) -> Callable[[], None]:
        """Wait until a call of this size may be made. Returns what gives its seats back."""
        loop, width = asyncio.get_running_loop(), min(1 + size // _BYTES_A_SEAT, _SEATS)
        seated: asyncio.Future[None] = loop.create_future()
        self._line.push(flow, (seated, width), first=urgent)
        self._free(0)
        try:
            await seated
        except asyncio.CancelledError:
            self._line.discard((seated, width))
            self._free(0 if seated.cancelled() else width)
            raise
        held = [width]

        def leave() -> None:
            patience.cancel()
            self._free(held.pop() if held else 0)

        patience = loop.call_later(_PATIENCE * min(1 + size // _BYTES_A_SEAT, _MOST_PATIENCE), leave)
        return leave

    def _free(self, width: int) -> None:
        """A wide call needs only one free seat, or narrow ones would starve it. None follows until it is over."""
        self._taken -= width
        while self._taken < _SEATS and (call := self._line.pop()):
            if not call[0].done():
                self._taken += call[1]
                call[0].set_result(None)
