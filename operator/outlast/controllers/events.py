"""Kubernetes Events. They are sent one at a time in the background, and never hold up a pass."""

import asyncio
import logging
from collections import deque
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Any

from outlast.api.conditions import printable
from outlast.api.objects import Obj

log = logging.getLogger(__name__)

_BACKLOG = 2000  # past this the oldest are dropped; the log has them all


@dataclass(frozen=True)
class Event:
    subject: Any  # an object, with only the fields that identify it
    type: str
    reason: str
    message: str


class Events:
    def __init__(self, post: Callable[[Event], Awaitable[None]], busy: Callable[[], bool]) -> None:
        """While `busy()`, Events trickle, since operands need the API server more."""
        self._post = post
        self._busy = busy
        self._waiting: deque[Event] = deque(maxlen=_BACKLOG)
        self._arrived = asyncio.Event()

    def record(self, subject: Obj, reason: str, message: str, *, warning: bool = False) -> None:
        metadata, message = subject["metadata"], printable(message)
        about = f"{metadata['namespace']}/{metadata['name']}"
        log.log(logging.WARNING if warning else logging.INFO, message, extra={"key": about, "reason": reason})
        identity = {key: metadata[key] for key in ("namespace", "name", "uid")}
        involved = {"apiVersion": subject["apiVersion"], "kind": subject["kind"], "metadata": identity}
        self._waiting.append(Event(involved, "Warning" if warning else "Normal", reason, message))
        self._arrived.set()

    async def run(self) -> None:
        while await self._arrived.wait():
            self._arrived.clear()
            while self._waiting:
                if self._busy():
                    await asyncio.sleep(0.2)
                await self._post(self._waiting.popleft())
