"""Kubernetes Events. They are sent one at a time in the background, and never hold up a pass."""

import asyncio
import logging
import time
from collections import deque
from collections.abc import Callable

from outlast.api.conditions import printable
from outlast.api.errors import OutlastError
from outlast.api.objects import Obj
from outlast.api.times import timestamp
from outlast.kube.client import Api
from outlast.kube.resources import EVENTS

log = logging.getLogger(__name__)

_BACKLOG = 2000  # past this the oldest are dropped; the log has them all


class Events:
    def __init__(self, api: Api, busy: Callable[[], bool]) -> None:
        """While `busy()`, Events trickle, since operands need the API server more."""
        self._api = api
        self._busy = busy
        self._waiting: deque[Obj] = deque(maxlen=_BACKLOG)
        self._arrived = asyncio.Event()

    def record(self, subject: Obj, reason: str, message: str, *, warning: bool = False) -> None:
        metadata, message, now = subject["metadata"], printable(message), timestamp(time.time())
        about = f"{metadata['namespace']}/{metadata['name']}"
        log.log(logging.WARNING if warning else logging.INFO, message, extra={"key": about, "reason": reason})
        involved = {key: metadata[key] for key in ("namespace", "name", "uid")}
        self._waiting.append(
            {
                "apiVersion": "v1",
                "kind": "Event",
                "metadata": {"namespace": metadata["namespace"], "name": f"{metadata['name']}.{time.time_ns():x}"},
                "involvedObject": {"apiVersion": subject["apiVersion"], "kind": subject["kind"], **involved},
                "type": "Warning" if warning else "Normal",
                "reason": reason,
                "message": message,
                "source": {"component": "outlast"},
                "reportingComponent": "outlast",
                "firstTimestamp": now,
                "lastTimestamp": now,
                "count": 1,
            }
        )
        self._arrived.set()

    async def run(self) -> None:
        while await self._arrived.wait():
            self._arrived.clear()
            while self._waiting:
                if self._busy():
                    await asyncio.sleep(0.2)
                try:
                    await self._api.create(EVENTS, self._waiting.popleft())
                except OutlastError as error:  # in a terminating namespace, for one
                    log.debug("an Event was not recorded: %s", error)
