"""The API's verbs, on plain JSON: the generated client's typed calls cost three times as much."""

import copy
import random
from collections.abc import AsyncGenerator, AsyncIterator, Callable, Mapping
from contextlib import asynccontextmanager
from typing import Any, Literal

import orjson

from outlast.api.labels import MANAGER
from outlast.api.limits import LISTED_BYTES, MIB
from outlast.api.objects import Obj
from outlast.kube import streams
from outlast.kube.access.credentials import Login
from outlast.kube.access.target import Choice, choose
from outlast.kube.decoding import decode
from outlast.kube.discovery import Discovery
from outlast.kube.errors import ApiError
from outlast.kube.resources import Resource
from outlast.kube.transport import JSON, Transport, encode
from outlast.turns.turn import call, current

Propagation = Literal["Background", "Foreground", "Orphan"]
Objects = list[Obj]
_WRITE = {"fieldManager": MANAGER}
_PAGE = 250


def _metadata_as(kind: str) -> dict[str, str]:
    return {"Accept": f"{JSON};as={kind};g=meta.k8s.io;v=v1,{JSON}"}


def _selectors(labels: str, fields: str) -> dict[str, str]:
    return {name: value for name, value in (("labelSelector", labels), ("fieldSelector", fields)) if value}


class Api:
    """Every call raises ApiError. The namespace of a cluster-scoped object, or of a list of all, is ""."""

    def __init__(self, transport: Transport, fence: Callable[[], None] | None = None) -> None:
        self.transport = transport
        self.discovery = Discovery(transport)
        self._fence = fence
        self._on_warning: Callable[[str], None] | None = None

    @property
    def namespace(self) -> str:
        """The default namespace of the kubeconfig's context, or the pod's own."""
        return self.transport.target.namespace

    def fenced(self, fence: Callable[[], None]) -> "Api":
        """The same connection, calling `fence` before every write."""
        return Api(self.transport, fence)

    def reporting_warnings(self, on_warning: Callable[[str], None]) -> "Api":
        """The same connection, passing each warning that the server sends with an answer to `on_warning`.

        Refusals and dry runs have warnings too. It shares the fence and discovery, so one for each call is cheap.
        """
        api = copy.copy(self)
        api._on_warning = on_warning
        return api

    async def request(
        self,
        method: str,
        path: str,
        params: Mapping[str, str] | None = None,
        body: Any = None,
        headers: Mapping[str, str] | None = None,
    ) -> Obj:
        fence = None if method == "GET" else self._fence
        data = None if body is None else encode(body)

        async def send() -> bytes:
            async with self.transport.exchange(
                method, path, params or {}, data, headers, fence=fence, on_warning=self._on_warning
            ) as response:
                return await response.read()

        return await decode(await call(send, len(data or b"")))

    async def get(self, resource: Resource, namespace: str, name: str, *, metadata_only: bool = False) -> Obj | None:
        """None only when the server says that the object does not exist."""
        headers = _metadata_as("PartialObjectMetadata") if metadata_only else None
        try:
            return await self.request("GET", resource.path(namespace, name), headers=headers)
        except ApiError as error:
            if error.absent:
                return None
            raise

    async def pages(
        self,
        resource: Resource,
        namespace: str = "",
        *,
        labels: str = "",
        fields: str = "",
        metadata_only: bool = False,
        size: int = _PAGE,
    ) -> AsyncIterator[tuple[Objects, str]]:
        """One consistent list, a page at a time, each with the list's resourceVersion."""
        params, pager = _selectors(labels, fields), streams.Pager(size)
        headers = _metadata_as("PartialObjectMetadataList") if metadata_only else None

        async def send() -> bytes | None:
            path = resource.path(namespace)
            async with self.transport.exchange(
                "GET", path, params, None, headers, on_warning=self._on_warning
            ) as response:
                return await pager.read(response.content.iter_any())

        async def next_page() -> tuple[Objects, Obj]:
            body = None
            while body is None:
                params["limit"] = str(pager.size)
                body = await call(send, 0)
            page = await decode(body)
            items = page.get("items") or []
            for item in items:
                item.update(apiVersion=resource.api_version, kind=resource.kind)
            return items, page["metadata"]

        while True:
            items, metadata = await next_page()
            yield items, metadata.get("resourceVersion", "")
            if not metadata.get("continue"):
                return
            params["continue"] = metadata["continue"]

    async def list(
        self,
        resource: Resource,
        namespace: str = "",
        *,
        labels: str = "",
        fields: str = "",
        metadata_only: bool = False,
        keep: Callable[[Obj], object] | None = None,
        most: int | None = None,
    ) -> Objects:
        """The objects for which `keep` is true. If those take more than `most` bytes as JSON, it fails with 413.

        A pass always has such a limit, since a tenant decides how much there is to find.
        """
        found, size, most = [], 0, most or (LISTED_BYTES if current() else None)
        async for items, _ in self.pages(
            resource, namespace, labels=labels, fields=fields, metadata_only=metadata_only
        ):
            found += (kept := list(filter(keep, items)))
            items.clear()  # or each pass that waits for its next page would hold the last
            if most is not None and (size := size + len(orjson.dumps(kept))) > most:
                raise ApiError(413, f"the {resource.plural} that were looked for take more than {most // MIB} MiB")
        return found

    async def finds(self, resource: Resource, namespace: str, test: Callable[[Obj], object], *, labels: str) -> bool:
        """Whether the metadata of any object passes the test. It keeps nothing, and stops at the first."""
        async for items, _ in self.pages(resource, namespace, labels=labels, metadata_only=True):
            if any(map(test, items)):
                return True
        return False

    async def watch(
        self,
        resource: Resource,
        namespace: str = "",
        *,
        since: str,
        labels: str = "",
        fields: str = "",
        metadata_only: bool = False,
    ) -> AsyncGenerator[tuple[str, Obj], None]:
        """Events for about half a minute. Watches are that short so that a stalled one is soon noticed."""
        seconds = random.randint(20, 30)
        params = {
            "watch": "true",
            "resourceVersion": since,
            "allowWatchBookmarks": "true",
            "timeoutSeconds": str(seconds),
            **_selectors(labels, fields),
        }
        headers = _metadata_as("PartialObjectMetadata") if metadata_only else None
        async with self.transport.exchange(
            "GET", resource.path(namespace), params, None, headers, seconds + 5
        ) as reply:
            async for line in streams.lines(reply.content.iter_any()):
                event = await decode(line)
                obj = event["object"]
                if event["type"] == "ERROR":
                    raise ApiError(obj.get("code", 500), obj.get("message", "the watch failed"), obj)
                obj.update(apiVersion=resource.api_version, kind=resource.kind)
                yield event["type"], obj

    async def create(self, resource: Resource, obj: Obj) -> Obj:
        return await self.request("POST", resource.path(obj["metadata"].get("namespace", "")), _WRITE, obj)

    async def replace(self, resource: Resource, obj: Obj) -> Obj:
        return await self.request("PUT", _path_of(resource, obj), _WRITE, obj)

    async def apply(self, resource: Resource, obj: Obj, *, dry_run: bool = False, manager: str = MANAGER) -> Obj:
        """Server-side apply, taking fields from other managers. metadata.uid and resourceVersion are preconditions."""
        params = {"fieldManager": manager, "force": "true", **({"dryRun": "All"} if dry_run else {})}
        headers = {"Content-Type": "application/apply-patch+yaml"}
        return await self.request("PATCH", _path_of(resource, obj), params, obj, headers)

    async def patch(
        self,
        resource: Resource,
        namespace: str,
        name: str,
        patch: Obj | Objects,
        *,
        subresource: str = "",
        manager: str = MANAGER,
    ) -> Obj:
        """A merge patch from a dict, a JSON Patch from a list."""
        path = resource.path(namespace, name) + (f"/{subresource}" if subresource else "")
        form = "merge" if isinstance(patch, dict) else "json"
        headers = {"Content-Type": f"application/{form}-patch+json"}
        return await self.request("PATCH", path, {"fieldManager": manager}, patch, headers)

    async def delete(
        self, resource: Resource, namespace: str, name: str, *, propagation: Propagation, uid: str | None = None
    ) -> Obj | None:
        """The object if it lingers, else None. With `uid`, another object of the same name is left alone."""
        options = {"propagationPolicy": propagation, **({"preconditions": {"uid": uid}} if uid else {})}
        try:
            answer = await self.request("DELETE", resource.path(namespace, name), body=options)
        except ApiError as error:
            if error.absent or (error.conflict and "UID" in str(error)):
                return None
            raise
        return answer if "deletionTimestamp" in answer.get("metadata", {}) else None


def _path_of(resource: Resource, obj: Obj) -> str:
    return resource.path(obj["metadata"].get("namespace", ""), obj["metadata"]["name"])


@asynccontextmanager
async def connect(login: Login | str) -> AsyncIterator[Api]:
    """Connect with a login, or with the current context of the kubeconfig at this path."""
    if isinstance(login, str):
        login = Login(choose(Choice(login)))
    await login.credential()
    transport = Transport(login)
    try:
        yield Api(transport)
    finally:
        await transport.close()
