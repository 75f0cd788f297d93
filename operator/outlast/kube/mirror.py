"""Reading managed objects: straight from the API server, or from a watched copy of them."""

import time
from collections.abc import Awaitable, Callable

from outlast.api import labels
from outlast.api.objects import Key, Obj, Ref, is_terminating, owner_of, ref_of
from outlast.kube.client import Api
from outlast.kube.errors import ApiError
from outlast.kube.informer import Informer, OnChange
from outlast.kube.resources import Resource
from outlast.kube.shelf import Bounds


class View:
    """Reads live."""

    def __init__(self, api: Api) -> None:
        self.api = api

    async def get(self, resource: Resource, namespace: str, name: str) -> Obj | None:
        return await self.api.get(resource, namespace, name)

    async def through(self, resource: Resource, namespace: str, name: str, write: Awaitable[Obj]) -> Obj:
        return await write

    def last_owner(self, uid: str) -> Key | None:
        """Who owned an object before its labels were stripped, if we saw that happen."""
        return None

    def has_just_gone(self, ref: Ref) -> bool:
        """Whether an object of this name was terminating within the last second, and has now gone."""
        return False


class Mirror(View):
    """Holds only labelled objects, of the kinds that were asked for. So None may also mean "exists, but unlabelled"."""

    def __init__(self, api: Api, on_change: OnChange, exists: Callable[[Key], bool], bounds: Bounds) -> None:
        """`exists` says whether there is an Operand of that name."""
        super().__init__(api)
        self._on_change = on_change
        self._exists = exists
        self._bounds = bounds
        self._informers: dict[Resource, Informer] = {}
        self._departed: dict[str, Key] = {}
        self._gone: dict[Ref, float] = {}  # when each went, oldest first

    def watch(self, resource: Resource) -> Informer:
        if resource not in self._informers:
            informer = Informer(
                self.api, resource, self._changed, labels=labels.OPERAND, keep=lambda obj: obj, bounds=self._bounds
            )
            self._informers[resource] = informer.start()
        return self._informers[resource]

    def informers(self) -> list[Informer]:
        return list(self._informers.values())

    def stop(self) -> None:
        for informer in self._informers.values():
            informer.stop()

    def drop_unserved(self) -> None:
        """Stop watching kinds whose CRD has gone. The next read of one starts afresh."""
        for resource, informer in list(self._informers.items()):
            if isinstance(informer.error, ApiError) and informer.error.unserved:
                self._informers.pop(resource).close()

    async def get(self, resource: Resource, namespace: str, name: str) -> Obj | None:
        informer = self.watch(resource)
        try:
            await informer.synced()
        except ApiError as error:
            if error.code == 403:  # without a watch, nothing would ever be repaired
                raise
            self.drop_unserved()
            return await super().get(resource, namespace, name)
        return await informer.fetch(namespace, name)

    async def through(self, resource: Resource, namespace: str, name: str, write: Awaitable[Obj]) -> Obj:
        return await self.watch(resource).through(Key(namespace, name), write)

    def last_owner(self, uid: str) -> Key | None:
        return self._departed.get(uid)

    def has_just_gone(self, ref: Ref) -> bool:
        return ref in self._gone and time.monotonic() < self._gone[ref] + 1

    def forget(self, owner: Key) -> None:
        """Call it when an Operand has gone: what was ejected does not belong to the next one of that name."""
        self._departed = {uid: key for uid, key in self._departed.items() if key != owner}

    def _changed(self, old: Obj | None, new: Obj | None) -> None:
        if old and not (new and owner_of(new)) and (owner := owner_of(old)) and self._exists(owner):
            self._departed[old["metadata"]["uid"]] = owner
            if len(self._departed) > 1000:
                del self._departed[next(iter(self._departed))]
        if old and not new and is_terminating(old):
            self._gone.pop(ref_of(old), None)
            self._gone[ref_of(old)] = time.monotonic()
            if len(self._gone) > 1000:
                del self._gone[next(iter(self._gone))]
        self._on_change(old, new)
