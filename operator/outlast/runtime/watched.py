"""The caches that a process fills while it stands by, and keeps when it takes over."""

import asyncio
from collections.abc import Callable
from contextlib import suppress

import orjson

from outlast.api.objects import Key, Obj
from outlast.controllers.caches import Caches, Wake
from outlast.controllers.catalog import Catalog
from outlast.kube.client import Api
from outlast.kube.informer import Informer, OnChange
from outlast.kube.resources import API_SERVICES, CRDS, SOURCES
from outlast.runtime.posting import Poster
from outlast.runtime.watches import KopfApi, KopfWatch

# The catalog's kinds whose changes kopf delivers. "The process" in docs/architecture.md says why the others are not.
DELIVERED_BY_KOPF = (SOURCES,)


class Watched:
    """Nothing here writes. Whoever uses the caches sets the four callbacks, which until then drop what they hear."""

    def __init__(self, api: Api, fence: Callable[[], None], signalled: asyncio.Event) -> None:
        """`fence` raises to prevent a write through `self.api`. SIGTERM and SIGINT are to set `signalled`."""
        self.on_operand: Wake = _drop
        self.on_package: Callable[[str], None] = _drop
        self.on_source: Callable[[str], None] = _drop
        self.on_crd: OnChange = _drop

        self.api = api = api.fenced(fence)
        self.caches = Caches(api, self._wake)
        delivering, changed = KopfApi(api.transport, fence, DELIVERED_BY_KOPF, signalled), self.caches.kinds_changed
        self.catalog = Catalog(delivering, lambda name: self.on_package(name), lambda name: self.on_source(name))
        self.poster = Poster(fence)
        self.api_services = KopfWatch(api, API_SERVICES, signalled, lambda *_: changed(), changed, [self.poster.trace])
        self._crds = Informer(api, CRDS, self._crd_changed, metadata_only=True, keep=_identity)
        self._kopf_watches = [self.api_services, *delivering.watches]
        self._tasks: list[asyncio.Task[None]] = []

    def positions(self) -> str:
        """How far each cache has come, for the next leader."""
        return orjson.dumps({informer.subject: informer.position for informer in self._informers()}).decode()

    def catch_up(self, positions: str) -> None:
        """Have `synced` wait for all that the last leader knew. A cache whose position it did not leave lists again."""
        known: Obj = {}
        with suppress(ValueError, TypeError):
            known = dict(orjson.loads(positions))
        for informer in self._informers():
            informer.catch_up(str(known.get(informer.subject, "")))
        self.api.discovery.invalidate()

    async def synced(self) -> None:
        """Start the caches unless they run, and return when they are complete.

        It waits for no kind of the mirror but the workloads. A read of another waits by itself.
        """
        self._tasks = self._tasks or [asyncio.create_task(watch.run()) for watch in self._kopf_watches]
        self._crds.start()
        await asyncio.gather(self.caches.start(), self.catalog.start())

    async def close(self) -> None:
        for watcher in (self.caches, self.catalog, self._crds):
            watcher.stop()
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)

    def _informers(self) -> list[Informer]:
        return [*self.caches.informers(), self.catalog.template_cache, self.catalog.source_cache, self._crds]

    def _wake(self, key: Key, *, urgent: bool = False) -> None:
        self.on_operand(key, urgent=urgent)

    def _crd_changed(self, old: Obj | None, new: Obj | None) -> None:
        self.caches.kinds_changed()
        self.on_crd(old, new)


def _drop(*_: object, **__: object) -> None:
    pass


def _identity(obj: Obj) -> Obj:
    return {"metadata": {"name": obj["metadata"]["name"]}}
