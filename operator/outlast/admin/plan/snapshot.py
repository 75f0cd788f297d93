"""Reading a whole fleet with one list for each kind, where a command about one Operand reads object by object."""

import asyncio
from collections.abc import Callable, Mapping

from outlast.admin.census import unless
from outlast.api import labels
from outlast.api.objects import Key, Obj, Ref, key_of
from outlast.kube.client import Api
from outlast.kube.mirror import View
from outlast.kube.resources import AUTOSCALERS, BUDGETS, Resource
from outlast.lifecycle.surroundings import Surroundings, is_added, scale_target


class Listings:
    """Each kind is listed when it is first asked for. The answer is None for a caller who may not list it."""

    def __init__(self, api: Api, selector: str = "", keep: Callable[[Obj], bool] = lambda _: True) -> None:
        self._api, self._selector, self._keep = api, selector, keep
        self._found: dict[Resource, dict[str, dict[str, Obj]] | None] = {}
        self._locks: dict[Resource, asyncio.Lock] = {}

    async def within(self, resource: Resource, namespace: str) -> dict[str, Obj] | None:
        if resource not in self._found:
            async with self._locks.setdefault(resource, asyncio.Lock()):
                if resource not in self._found:
                    self._found[resource] = await unless(403, self._list(resource))
        found = self._found[resource]
        return None if found is None else found.get(namespace, {})

    async def _list(self, resource: Resource) -> dict[str, dict[str, Obj]]:
        found: dict[str, dict[str, Obj]] = {}
        async for page, _ in self._api.pages(resource, labels=self._selector):
            for obj in filter(self._keep, page):
                key = key_of(obj)
                found.setdefault(key.namespace, {})[key.name] = obj
        return found


class ListedView(View):
    """Holds only the objects of the given Operands. So None may also mean "exists, but is none of theirs"."""

    def __init__(self, api: Api, is_wanted: Callable[[Obj], bool]) -> None:
        super().__init__(api)
        self._listings = Listings(api, labels.OPERAND, is_wanted)

    async def get(self, resource: Resource, namespace: str, name: str) -> Obj | None:
        listed = await self._listings.within(resource, namespace)
        return await super().get(resource, namespace, name) if listed is None else listed.get(name)


class ListedSurroundings(Surroundings):
    def __init__(self, api: Api, operands: Mapping[Key, Obj]) -> None:
        super().__init__(api, operands)
        self._listings = Listings(api, keep=lambda obj: not is_added(obj))

    async def is_autoscaled(self, ref: Ref) -> bool:
        listed = await self._listings.within(AUTOSCALERS, ref.namespace)
        return await super().is_autoscaled(ref) if listed is None else ref in map(scale_target, listed.values())

    async def budgets(self, namespace: str) -> list[Obj]:
        listed = await self._listings.within(BUDGETS, namespace)
        return await super().budgets(namespace) if listed is None else list(listed.values())
