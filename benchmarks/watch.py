"""Seeing changes as they happen, so that no time includes a polling interval."""

import asyncio
import time
from collections.abc import AsyncIterator, Callable, Iterable
from contextlib import asynccontextmanager

import orjson

from benchmarks.bare import Bare, Key, key_of
from testkit.clusters.client import Object

Test = Callable[[Object], object]

_STUCK_SECONDS = 90


class Watch:
    def __init__(self, check: Callable[[], object]) -> None:
        self.objects: dict[Key, Object] = {}
        self.listeners: list[Callable[[Key], None]] = []
        self._check = check

    async def until(self, test: Test, keys: Iterable[Key]) -> float:
        """The moment, by perf_counter, at which the last of these objects has been seen to pass."""
        left = {key for key in keys if not self._passes(test, key)}
        if not left:
            return time.perf_counter()
        done = asyncio.get_running_loop().create_future()

        def listen(key: Key) -> None:
            if key in left and self._passes(test, key):
                left.remove(key)
                if not left:
                    done.set_result(time.perf_counter())

        self.listeners.append(listen)
        try:
            count, moved = len(left), time.monotonic()
            while not (await asyncio.wait([done], timeout=1))[0]:
                self._check()
                if len(left) < count:
                    count, moved = len(left), time.monotonic()
                elif time.monotonic() - moved > _STUCK_SECONDS:
                    status = self.objects.get(min(left), {}).get("status")
                    raise TimeoutError(f"{count} are stuck for {_STUCK_SECONDS} s, such as {min(left)}: {status}")
            return done.result()
        finally:
            self.listeners.remove(listen)

    async def delay(self, written: Object, test: Test) -> float:
        """Seconds from now, when a write has just been answered, until a later state of its object passes."""
        started, version = time.perf_counter(), int(written["metadata"]["resourceVersion"])

        def later(obj: Object) -> object:
            return int(obj["metadata"]["resourceVersion"]) > version and test(obj)

        return await self.until(later, [key_of(written)]) - started

    def count(self, test: Test) -> int:
        return sum(bool(test(obj)) for obj in self.objects.values())

    def _passes(self, test: Test, key: Key) -> bool:
        return key in self.objects and bool(test(self.objects[key]))

    async def _follow(self, bare: Bare, kind: str, selectors: dict[str, str], version: str, unread: bytes) -> None:
        while True:
            query = {"watch": "true", "resourceVersion": version, "timeoutSeconds": "240", **selectors}
            async with bare.session.get(bare.cluster.path(kind), params=query, raise_for_status=True) as response:
                async for line in response.content:
                    if unread and unread in line:
                        continue
                    event = orjson.loads(line)
                    if event["type"] == "ERROR":
                        raise RuntimeError(f"the watch on {kind} failed: {event['object']}")
                    obj = event["object"]
                    version, key = obj["metadata"]["resourceVersion"], key_of(obj)
                    obj["metadata"].pop("managedFields", None)
                    self.objects[key] = obj
                    if event["type"] == "DELETED":
                        del self.objects[key]
                    for listen in self.listeners:
                        listen(key)


@asynccontextmanager
async def watching(
    bare: Bare, kind: str, labels: str, fields: str, check: Callable[[], object], unread: bytes = b""
) -> AsyncIterator[Watch]:
    """`check` is called now and then during a wait, and raises if waiting has become pointless.

    With `unread`, only the first list goes by `fields`. The watch gets every event, and skips those with these bytes.
    """

    def check_all() -> None:
        check()
        if following.done():
            following.result()

    watch = Watch(check_all)
    items, version = await bare.list(kind, labels, fields)
    watch.objects = {key_of(item): item for item in items}
    selectors = {"labelSelector": labels, "fieldSelector": "" if unread else fields}
    following = asyncio.create_task(watch._follow(bare, kind, selectors, version, unread))
    try:
        yield watch
    finally:
        following.cancel()
        await asyncio.wait([following])
