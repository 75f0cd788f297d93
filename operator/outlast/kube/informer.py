"""A cache of one kind that a watch keeps current."""

import asyncio
import logging
import random
import re
from collections.abc import Awaitable, Callable, Iterator
from contextlib import aclosing, suppress
from functools import partial
from typing import Any, Self

from outlast.api.errors import OutlastError
from outlast.api.objects import Key, Obj, key_of, label
from outlast.kube.client import Api
from outlast.kube.errors import ApiError
from outlast.kube.resources import Resource
from outlast.kube.shelf import Bounds, Shelf
from outlast.turns.turn import checkpoint, claim_room, echo

log = logging.getLogger(__name__)

OnChange = Callable[[Obj | None, Obj | None], None]
_LONGEST_PAUSE = 5.0
_LONGEST_WAIT = 30  # that a server may ask for
_CATCHING_UP = 2.0  # a watch that has not reached a position by then gives way to a list
_HELD_EVENTS = 4  # of one object during our write of it. Further ones replace the last, as a list would skip them


def without_managed_fields(obj: Obj) -> Obj:
    obj["metadata"].pop("managedFields", None)
    return obj


def is_later(version: str, than: str) -> bool:
    """Compare resource versions. Whatever etcd stores has numeric ones; an aggregated API's may be opaque."""
    return int(version) > int(than) if version.isdigit() and than.isdigit() else version != than


class Informer:
    """Every read gives a private copy. Under `bounds` that may be a stub, except from `fetch`.

    `on_change(old, new)` hears of each change, with None for no object, except a change written by `through`.
    `index(key, new)` hears of those too. `new` is a stub only if it is the same as `old`.
    `keep` may trim an object, or return None to leave it out.
    """

    def __init__(
        self,
        api: Api,
        resource: Resource,
        on_change: OnChange | None = None,
        *,
        namespace: str = "",
        labels: str = "",
        fields: str = "",
        metadata_only: bool = False,
        keep: Callable[[Obj], Obj | None] = without_managed_fields,
        bounds: Bounds | None = None,
        index: Callable[[Key, Obj | None], None] | None = None,
    ) -> None:
        self.resource = resource
        self.error: OutlastError | None = None  # why the cache is not current
        self._api = api
        self._on_change = on_change
        self._namespace = namespace
        self._query: dict[str, Any] = {"labels": labels, "fields": fields, "metadata_only": metadata_only}
        self._keep = keep
        self._index = index
        self._shelf = Shelf(bounds)
        self._held: dict[Key, list[tuple[str, Obj]]] = {}
        self._unechoed: dict[Key, list[str]] = {}  # the versions of our own writes that the watch has yet to reach
        self._awaited: dict[Key, asyncio.Future[None]] = {}  # done once it has reached them all
        self._tried = asyncio.Event()
        self._listed = asyncio.Event()
        self._since = ""  # the version that the watch has reached; "" while a list is needed
        self._changed_at = ""  # the same, but for bookmarks, which another process's watch need not get
        self._doubted: set[Key] = set()  # changed by us under a version that we have yet to learn
        self._is_list_due = False
        self._task: asyncio.Task[None] | None = None

    @property
    def subject(self) -> str:
        """What it watches. Informers with the same subject hear of the same changes, in the same order."""
        return f"{self.resource.path(self._namespace)}?{self._query['labels']}&{self._query['fields']}"

    @property
    def position(self) -> str:
        """The version of the last change that it knows of, our own included. "" if it cannot tell."""
        versions = [self._changed_at, *(version for own in self._unechoed.values() for version in own)]
        is_known = self._since and self._listed.is_set() and not self._doubted and all(map(str.isdigit, versions))
        return max(versions, key=int) if is_known else ""

    def start(self, position: str = "") -> Self:
        if self._task is None or self._task.done():
            self._task = asyncio.create_task(self._run(position), name=f"watch {self.resource.plural}")
        return self

    def catch_up(self, position: str) -> None:
        """Have `synced` and `listed` wait until it knows all that another informer knew at that `position`.

        With "" it lists again, and so learns of every change made before this call.
        """
        if self._task is None or (self._listed.is_set() and self._has_reached(position)):
            return
        self._task.cancel()
        self._task = None
        self._tried.clear()
        self._listed.clear()
        self.start(position)

    def list_again(self) -> None:
        """List when the present watch ends, for the sake of objects that `keep` has left out and would now take."""
        self._is_list_due = True

    def stop(self) -> None:
        if self._task:
            self._task.cancel()
        if not self._tried.is_set():
            self._fail(ApiError(0, f"the watch of {self.resource.plural} was stopped before its first list"))

    async def __aenter__(self) -> Self:
        return self.start()

    async def __aexit__(self, *_: object) -> None:
        self.stop()
        if self._task:
            await asyncio.wait([self._task])

    async def synced(self) -> None:
        """Wait for the first try to list, and raise if the cache is not current."""
        await self._tried.wait()
        if self.error:
            raise self.error.with_traceback(None)

    async def listed(self) -> None:
        """Wait, through any errors, until there has been a complete list."""
        await self._listed.wait()

    @property
    def has_listed(self) -> bool:
        return self._listed.is_set()

    def get(self, namespace: str, name: str) -> Obj | None:
        entry = self._shelf.entries.get(Key(namespace, name))
        return self._shelf.open(entry) if entry else None

    async def fetch(self, namespace: str, name: str) -> Obj | None:
        """The whole object. If the cache has less it is read live, and so may be newer, or no longer be selected."""
        key = Key(namespace, name)
        if entry := self._shelf.entries.get(key):
            entry.was_asked_for = True
            if not entry.is_stub:
                return self._shelf.open(entry)
            claim_room(entry.stands_for)
        elif namespace not in self._shelf.gaps:
            return None
        before = self.version(key)
        live = await self._api.get(self.resource, namespace, name)
        whole = live and self._keep(live)
        if not (live and whole and self._may_select(live)):  # no event would ever remove its entry
            return whole
        if self.version(key) == before and before in (None, live["metadata"]["resourceVersion"]):
            # One that had no entry gets a stub under the oldest version, so that any event about it is believed.
            self._shelf.put(key, before or "0", whole, asked=True, as_stub=before is None)
        return whole

    def _may_select(self, obj: Obj) -> bool:
        """It reads only the selectors `key` and `key=value`."""
        if (simple := re.fullmatch(r"([\w./-]+)(?:=([\w.-]+))?", self._query["labels"])) is None:
            return True
        value = label(obj, simple[1])
        return value is not None and simple[2] in (None, value)

    def version(self, key: Key) -> str | None:
        entry = self._shelf.entries.get(key)
        return entry.version if entry else None

    def keys(self) -> list[Key]:
        return list(self._shelf.entries)

    def __iter__(self) -> Iterator[Obj]:
        return iter(self._shelf)

    def __len__(self) -> int:
        return len(self._shelf.entries)

    def discard(self, key: Key) -> None:
        """Forget an object that we have just deleted, ahead of the watch."""
        if key in self._shelf.entries:
            self._doubted.add(key)
        self._shelf.remove(key)
        if self._index:
            self._index(key, None)

    def close(self) -> None:
        """Stop for good, and leave its share of the allowance to other informers."""
        self.stop()
        self._shelf.release()

    async def through(self, key: Key, write: Awaitable[Obj]) -> Obj:
        """Cache the result of our own write at once, so that no pass reads older state and its echo wakes none."""
        if key in self._held:
            return await write
        written = await self._cached(key, write)
        if key in self._unechoed:
            await echo(partial(self._echo_of, key))
        return written

    def _echo_of(self, key: Key) -> asyncio.Future[None]:
        arrived = self._awaited[key] = asyncio.get_running_loop().create_future()
        arrived.add_done_callback(lambda _: self._awaited.get(key) is arrived and self._awaited.pop(key))
        return arrived

    async def _cached(self, key: Key, write: Awaitable[Obj]) -> Obj:
        held = self._held[key] = []
        is_answered = False
        try:
            written = await write
            is_answered = True
            if (version := written["metadata"]["resourceVersion"]) != self.version(key):
                self._unechoed.setdefault(key, []).append(version)
            self._take("MODIFIED", {**written, "metadata": dict(written["metadata"])}, announce=False)
            return written
        except ApiError as error:
            is_answered = 400 <= error.code < 500
            raise
        finally:
            del self._held[key]
            for type, obj in held:
                self._receive(type, obj)
            if not is_answered:
                self._doubted.add(key)

    async def _run(self, position: str) -> None:
        pause = 0.1
        while True:
            if self._is_list_due:
                self._since, self._is_list_due = "", False
            try:
                if not (self._since and self._listed.is_set()):
                    await self._reach(position)
                    position = ""
                before = self._since
                try:
                    await self._watch()
                finally:
                    pause = pause if self._since == before else 0.1
            except OutlastError as error:
                code = error.code if isinstance(error, ApiError) else None
                pause = min(pause * 2, _LONGEST_PAUSE)
                if isinstance(error, ApiError) and code == 429 and self._since:
                    # The server is overloaded, and a list costs it the most. The watch can go on from where it was.
                    await asyncio.sleep(min(error.details.get("retryAfterSeconds", 0), _LONGEST_WAIT))
                else:
                    self._since = ""  # only a list tells what was missed, deletions above all
                    if code != 410:
                        if str(error) != str(self.error):
                            log.warning("cannot watch %s: %s", self.resource.plural, error)
                        self._fail(error)
            except Exception as error:
                log.exception("the watch of %s failed", self.resource.plural)
                self._fail(ApiError(0, f"the watch of {self.resource.plural} failed with {error.__class__.__name__}"))
                self._since, pause = "", _LONGEST_PAUSE
            await asyncio.sleep(pause * random.uniform(0.1, 1))

    async def _reach(self, position: str) -> None:
        """Make the cache current: by watching up to `position` if there is one and it soon comes, else by a list."""
        if self._since and position:
            with suppress(TimeoutError):
                async with asyncio.timeout(_CATCHING_UP):
                    await self._watch(until=position)
        if not self._has_reached(position):
            self._since = ""
            self._doubted.clear()
            self._since = self._changed_at = await self._list()
        self.error = None
        self._tried.set()
        self._listed.set()

    async def _watch(self, until: str = "") -> None:
        async with aclosing(self._api.watch(self.resource, self._namespace, since=self._since, **self._query)) as seen:
            async for type, obj in seen:
                self._since = obj["metadata"]["resourceVersion"]
                if type != "BOOKMARK":
                    self._changed_at = self._since
                    self._doubted.discard(key_of(obj))
                    self._receive(type, obj)
                if until and self._has_reached(until):
                    return

    def _has_reached(self, position: str) -> bool:
        return bool(position and self._since) and not is_later(position, self._since)

    def _fail(self, error: OutlastError) -> None:
        self.error = error
        self._tried.set()

    async def _list(self) -> str:
        gone, since = {key: entry.version for key, entry in self._shelf.entries.items()}, ""
        async for items, version in self._api.pages(self.resource, self._namespace, **self._query):
            since = version
            for obj in items:
                self._rewind(key_of(obj), gone.pop(key_of(obj), ""), obj["metadata"]["resourceVersion"])
                self._receive("MODIFIED", obj)
                await checkpoint()
        for key, before in gone.items():
            self._rewind(key, before, since)
            self._receive("DELETED", {"metadata": {**key._asdict(), "resourceVersion": since}})
        return since

    def _rewind(self, key: Key, before: str, listed: str) -> None:
        """Forget a cached version that is ahead of the list's, so that the list is believed.

        That happens after etcd is restored from a backup.
        """
        if self.version(key) == before and is_later(before, listed):
            self._shelf.entries[key].version = "0"

    def _receive(self, type: str, obj: Obj) -> None:
        key, version = key_of(obj), obj["metadata"]["resourceVersion"]
        if (held := self._held.get(key)) is not None:
            held[_HELD_EVENTS:] = [(type, obj)]
            return
        own = self._unechoed.pop(key, [])
        if ahead := [each for each in own if is_later(each, version)]:
            self._unechoed[key] = ahead
        elif (arrived := self._awaited.get(key)) and not arrived.done():
            arrived.set_result(None)
        self._take(type, obj)
        # Another's change, such as a deletion, that came just before our write lives on in it, and must be told.
        if ahead and version not in own and self._on_change and (current := self.get(*key)):
            self._on_change(current, self.get(*key))

    def _take(self, type: str, obj: Obj, *, announce: bool = True) -> None:
        key, version = key_of(obj), obj["metadata"]["resourceVersion"]
        known = self._shelf.entries.get(key)
        # Dropping an object's last finalizer deletes it under the version that the write returned.
        if known and not (is_later(version, known.version) or (type == "DELETED" and version == known.version)):
            return
        new = None if type == "DELETED" else self._keep(obj)
        if new is None or not self._shelf.put(key, version, new, asked=not announce):
            new = None
            self._shelf.remove(key)
        if self._index:
            self._index(key, new)
        if announce and self._on_change:
            unheld = obj if type == "DELETED" and key.namespace in self._shelf.gaps and "kind" in obj else None
            if (old := self._shelf.open(known) if known else unheld) or new:
                try:
                    self._on_change(old, new)
                except Exception:  # one odd object must not end a watch that all namespaces share
                    log.exception("cannot take note of %s %s", self.resource.kind, key)
