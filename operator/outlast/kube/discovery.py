"""Which kinds the cluster serves."""

import asyncio
from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial

import orjson

from outlast.api.objects import GroupKind, Obj, group_of
from outlast.kube.errors import ApiError, UnknownKind
from outlast.kube.resources import Resource
from outlast.kube.transport import JSON, Transport
from outlast.turns.turn import call

_AGGREGATED = f"{JSON};g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList"


@dataclass(frozen=True)
class Survey:
    version: str
    resources: Mapping[tuple[str, str], Resource]  # by apiVersion and kind
    preferred: Mapping[GroupKind, Resource]
    listable: frozenset[GroupKind]
    failed: frozenset[str]  # API versions whose server does not answer; their kinds are as last seen
    apis: frozenset[str]  # "apps/v1" and "apps/v1/Deployment"
    scopes: Mapping[GroupKind, bool]  # True for a namespaced kind
    with_status: frozenset[GroupKind] = frozenset()  # the kinds that have a status subresource


class Discovery:
    def __init__(self, transport: Transport) -> None:
        self._transport = transport
        self._survey: Survey | None = None
        # Surveys are numbered as they begin: the last that has, the one that is held, and the first that will do.
        self._begun, self._held, self._needed = 0, 0, 1
        self._lock = asyncio.Lock()

    def invalidate(self) -> None:
        self._needed = self._begun + 1

    async def survey(self) -> Survey:
        return await self._since(self._needed)

    async def _since(self, number: int) -> Survey:
        if self._held < number:
            async with self._lock:
                if self._held < number:
                    self._begun += 1
                    self._survey, self._held = await self._ask(), self._begun
        assert self._survey
        return self._survey

    async def resource(self, api_version: str, kind: str) -> Resource:
        """Find the resource that serves a kind.

        Raises UnknownKind only on the server's word that there is no such kind.
        """
        is_current = self._begun >= self._needed
        if self._survey and is_current and (known := self._survey.resources.get((api_version, kind))):
            return known
        survey = await self.survey()
        if (api_version, kind) not in survey.resources:  # only those who miss a kind wait for the next survey
            survey = await call(partial(self._since, self._begun + 1), 0)
        if found := survey.resources.get((api_version, kind)):
            return found
        if api_version in survey.failed:
            raise ApiError(503, f"the server of {api_version} does not answer; see `kubectl get apiservices`")
        raise UnknownKind(api_version, kind)

    async def resource_of(self, obj: Obj) -> Resource:
        return await self.resource(obj["apiVersion"], obj["kind"])

    async def any_version(self, api_version: str, kind: str) -> Resource | None:
        """Find a resource for the kind in any served version, which will do to read or delete. None if the kind is
        gone.
        """
        try:
            return await self.resource(api_version, kind)
        except UnknownKind:
            if other := (await self.survey()).preferred.get((group_of(api_version), kind)):
                return other
        # A server that has just started leaves whole groups out of its summary, so ask the group itself.
        try:
            path = f"/apis/{api_version}" if group_of(api_version) else f"/api/{api_version}"
            async with self._transport.exchange("GET", path, {}) as response:
                served = orjson.loads(await response.read()).get("resources") or ()
        except ApiError as error:
            if error.code == 404:
                return None
            raise
        if any(entry["kind"] == kind and "/" not in entry["name"] for entry in served):
            raise ApiError(503, f"the cluster serves {kind} in {api_version}, but its discovery does not say so yet")
        return None

    async def _ask(self) -> Survey:
        version, core, named = await asyncio.gather(self._get("/version"), self._get("/api"), self._get("/apis"))
        found: list[Resource] = []
        listable: set[GroupKind] = set()
        with_status: set[GroupKind] = set()
        failed: set[str] = set()
        for group in (*core["items"], *named["items"]):
            name = group.get("metadata", {}).get("name", "")
            for served in group.get("versions") or ():  # the preferred one is first
                if served.get("freshness") == "Stale":
                    failed.add(f"{name}/{served['version']}")
                for entry in served.get("resources") or ():
                    if kind := (entry.get("responseKind") or {}).get("kind"):
                        namespaced = entry["scope"] == "Namespaced"
                        found.append(Resource(name, served["version"], entry["resource"], kind, namespaced))
                        if {"list", "delete"} <= set(entry.get("verbs") or ()):
                            listable.add((name, kind))
                        if any(sub.get("subresource") == "status" for sub in entry.get("subresources") or ()):
                            with_status.add((name, kind))
        if self._survey:
            found += (resource for resource in self._survey.resources.values() if resource.api_version in failed)
        preferred = {resource.group_kind: resource for resource in reversed(found)}
        apis = {form for r in found for form in (r.api_version, f"{r.api_version}/{r.kind}")}
        return Survey(
            version=version["gitVersion"],
            resources={(resource.api_version, resource.kind): resource for resource in found},
            preferred=preferred,
            listable=frozenset(listable),
            failed=frozenset(failed),
            apis=frozenset(apis | failed),
            scopes={kind: resource.namespaced for kind, resource in preferred.items()},
            with_status=frozenset(with_status),
        )

    async def _get(self, path: str) -> Obj:
        async with self._transport.exchange("GET", path, {}, headers={"Accept": f"{_AGGREGATED},{JSON}"}) as response:
            answer: Obj = orjson.loads(await response.read())
        if path != "/version" and "items" not in answer:
            raise ApiError(400, "outlast needs Kubernetes 1.30 or later, with aggregated discovery")
        return answer
