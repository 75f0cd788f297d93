"""Handing Kubernetes Events to kopf, which posts them."""

import asyncio
import contextlib
from collections.abc import Callable
from typing import Any

import aiohttp

from outlast.controllers.events import Event
from outlast.kube.lease import NotLeader
from outlast.runtime.lean_kopf import kopf
from outlast.runtime.watches import KopfWatch

_MESSAGE_BYTES = 1024  # the API server refuses more, and kopf counts characters
_DEADLINE = 10.0


class Poster:
    """kopf's queue of Events has no bound and knows nothing of the Lease, so it gets one Event at a time.

    `trace` goes on the session of the run that posts. `fence` raises NotLeader to prevent a write.
    """

    def __init__(self, fence: Callable[[], None]) -> None:
        self._answered = asyncio.Event()

        async def starting(_session: object, _context: object, call: Any) -> None:
            try:
                if call.method == "POST":
                    fence()
            except NotLeader as error:
                self._answered.set()
                raise aiohttp.ClientOSError(str(error)) from error  # kopf drops an Event on this, and carries on

        async def ended(_session: object, _context: object, call: Any) -> None:
            if call.method == "POST":
                self._answered.set()

        self.trace = aiohttp.TraceConfig()
        self.trace.on_request_start.append(starting)
        self.trace.on_request_end.append(ended)
        self.trace.on_request_exception.append(ended)
        self.trace.freeze()

    async def post(self, through: KopfWatch, event: Event) -> None:
        """Return once the Event has been sent, whatever the answer."""
        while (context := through.handler_context) is None:
            await asyncio.sleep(0.5)
        message = event.message.encode()[:_MESSAGE_BYTES].decode(errors="ignore")
        self._answered.clear()
        context.run(
            kopf.event, kopf.Body(event.subject), type=event.type, reason=event.reason, message=message, backoffs=()
        )
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(_DEADLINE):
                await self._answered.wait()
