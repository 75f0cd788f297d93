"""Bare calls to the API server: what every time is compared with. It shares no code with the operator's client."""

import asyncio
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable
from contextlib import asynccontextmanager
from typing import NamedTuple, TypeVar

import aiohttp
import orjson

from testkit.clusters.client import PATCH_TYPES, ApiError, Object
from testkit.clusters.cluster import Cluster

T = TypeVar("T")

CONNECTIONS = 16


class Key(NamedTuple):
    namespace: str
    name: str


def key_of(obj: Object) -> Key:
    return Key(obj["metadata"].get("namespace", ""), obj["metadata"]["name"])


class Call(NamedTuple):
    """A request, encoded before the clock starts."""

    method: str
    path: str
    body: bytes | None = None
    type: str = "application/json"


class Bare:
    def __init__(self, cluster: Cluster, session: aiohttp.ClientSession) -> None:
        self.cluster = cluster
        self.session = session

    def path(self, kind: str, key: Key, subresource: str = "") -> str:
        return self.cluster.path(kind, key.name, key.namespace, subresource)

    def applying(self, obj: Object) -> Call:
        path = f"{self.path(obj['kind'], key_of(obj))}?fieldManager=bench&force=true"
        return Call("PATCH", path, orjson.dumps(obj), "application/apply-patch+yaml")

    def creating(self, obj: Object) -> Call:
        return Call("POST", self.cluster.path(obj["kind"], None, key_of(obj).namespace), orjson.dumps(obj))

    def patching(
        self, kind: str, key: Key, patch: Object | list[Object], subresource: str = "", manager: str = "bench"
    ) -> Call:
        path = f"{self.path(kind, key, subresource)}?fieldManager={manager}"
        return Call("PATCH", path, orjson.dumps(patch), PATCH_TYPES["merge" if isinstance(patch, dict) else "json"])

    async def send(self, call: Call) -> bytes:
        headers = {"Content-Type": call.type}
        async with self.session.request(call.method, call.path, data=call.body, headers=headers) as response:
            body = await response.read()
        if response.status >= 300:
            raise ApiError(response.status, f"{call.method} {call.path}: {body[:500].decode()}")
        return body

    async def answer(self, call: Call) -> Object:
        return orjson.loads(await self.send(call))

    async def timed(self, *calls: Call) -> float:
        """Make the calls one after another, and return the seconds that they took."""
        started = time.perf_counter()
        for call in calls:
            await self.send(call)
        return time.perf_counter() - started

    async def flood(self, calls: Iterable[Call]) -> float:
        """Make the calls over 16 connections at once, and return the seconds that they took."""
        return await _spread(self.send, list(calls))

    async def flood_in_order(self, sequences: Iterable[list[Call]]) -> float:
        """Like `flood`, but the calls within each sequence are made one after another."""
        return await _spread(lambda calls: self.timed(*calls), list(sequences))

    async def list(self, kind: str, labels: str = "", fields: str = "") -> tuple[list[Object], str]:
        """List a kind in pages of 500, as kubectl does. Returns the items and the list's resourceVersion."""
        items, query = [], {"limit": "500", "labelSelector": labels, "fieldSelector": fields}
        while True:
            async with self.session.get(self.cluster.path(kind), params=query, raise_for_status=True) as response:
                page = orjson.loads(await response.read())
            items += page["items"]
            if not page["metadata"].get("continue"):
                return items, page["metadata"]["resourceVersion"]
            query["continue"] = page["metadata"]["continue"]


async def _spread(send: Callable[[T], Awaitable[object]], work: list[T]) -> float:
    left = iter(work)

    async def connection() -> None:
        for item in left:
            await send(item)

    started = time.perf_counter()
    async with asyncio.TaskGroup() as group:
        for _ in range(CONNECTIONS):
            group.create_task(connection())
    return time.perf_counter() - started


@asynccontextmanager
async def connect(cluster: Cluster, token: str | None = None) -> AsyncIterator[Bare]:
    """Open a client that acts as the administrator or, given a token, as that token's account."""
    async with aiohttp.ClientSession(
        cluster.server,
        connector=aiohttp.TCPConnector(ssl=cluster.ssl_context(), limit=0, keepalive_timeout=80),
        headers={"Authorization": f"Bearer {token}"} if token else cluster.headers,
        skip_auto_headers=("Accept-Encoding",),
        timeout=aiohttp.ClientTimeout(total=None, sock_read=300),
        read_bufsize=1 << 20,
    ) as session:
        yield Bare(cluster, session)
