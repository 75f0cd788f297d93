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

_BACKLOG = 2000  # past this the busiest namespace loses its oldest; the log has them all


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
        self._waiting: dict[str, deque[Event]] = {}  # by namespace, which take turns
        self._count = 0
        self._arrived = asyncio.Event()

    def record(self, subject: Obj, reason: str, message: str, *, warning: bool = False) -> None:
        metadata, message = subject["metadata"], printable(message)
        about = f"{metadata['namespace']}/{metadata['name']}"
        log.log(logging.WARNING if warning else logging.INFO, message, extra={"key": about, "reason": reason})
        identity = {key: metadata[key] for key in ("namespace", "name", "uid")}
        involved = {"apiVersion": subject["apiVersion"], "kind": subject["kind"], "metadata": identity}
        if self._count >= _BACKLOG:
            self._take(max(self._waiting, key=lambda namespace: len(self._waiting[namespace])))
        event = Event(involved, "Warning" if warning else "Normal", reason, message)
        self._waiting.setdefault(metadata["namespace"], deque()).append(event)
        self._count += 1
        self._arrived.set()

    async def run(self) -> None:
        while await self._arrived.wait():
            self._arrived.clear()
            while self._waiting:
                if self._busy():
                    await asyncio.sleep(0.2)
                await self._post(self._take(next(iter(self._waiting))))

    def _take(self, namespace: str) -> Event:
        """Remove a namespace's oldest Event, and send the namespace to the back of the line."""
        events = self._waiting.pop(namespace)
        event, self._count = events.popleft(), self._count - 1
        if events:
            self._waiting[namespace] = events
        return event
