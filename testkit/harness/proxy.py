"""A proxy on loopback between the operator and a test cluster's API server, which fails as it is told to."""

import asyncio
import contextlib
import json
import re
import threading
from collections.abc import Callable, Coroutine, Mapping
from dataclasses import dataclass, field
from enum import Enum, auto
from http import HTTPStatus
from typing import Any, Self, TypeVar

import aiohttp
from aiohttp import web
from yarl import URL

from testkit.clusters.client import Client, Object

T = TypeVar("T")
_PATH = re.compile(r"/(?:api|apis/[^/]+)/[^/]+(?:/namespaces/([^/]+))?/([^/]+)(?:/([^/]+))?(?:/([^/]+))?")


@dataclass(frozen=True)
class Call:
    method: str
    path: str
    query: Mapping[str, str] = field(repr=False)
    token: str = field(repr=False)
    accept: str = field(repr=False)
    body: bytes = field(repr=False)
    namespace: str = field(repr=False, default="")
    resource: str = field(repr=False, default="")
    name: str = field(repr=False, default="")
    subresource: str = field(repr=False, default="")

    @property
    def is_write(self) -> bool:
        return self.method != "GET" and "dryRun" not in self.query

    @property
    def is_watch(self) -> bool:
        return "watch" in self.query


@dataclass(frozen=True)
class Refuse:
    """Answer in the API server's place."""

    code: int
    message: str = "injected by the proxy"
    retry_after: int | None = None
    delay: float = 0  # seconds until the answer


@dataclass(frozen=True)
class Rewrite:
    """Change the API server's answer, in place."""

    change: Callable[[Object], None]


class Lose(Enum):
    REQUEST = auto()  # the server never hears of it, and the caller waits
    REPLY = auto()  # the server acts, and the caller waits
    CONNECTION = auto()  # the server acts, and the caller's connection breaks


Fault = Refuse | Rewrite | Lose


@dataclass(eq=False)
class _Watch:
    call: Call
    stalled: bool
    end: asyncio.Future[Object | None]  # with a last event


class Proxy:
    """Use it as a context manager, and start the operator with `server=proxy.url`.

    `rule` is asked about each call, on the proxy's own thread. `faults` lists what it answered.
    """

    def __init__(self, cluster: Client, *, as_admin: bool = False) -> None:
        """`as_admin` adds the cluster's own credentials, for kubectl, which sends none over plain HTTP."""
        self._credentials = cluster.headers if as_admin else {}
        self.rule: Callable[[Call], Fault | None] = lambda _: None
        self.faults: list[tuple[Call, Fault]] = []
        self.url = ""
        self._cluster = cluster
        self._watches: set[_Watch] = set()
        self._stalls: Callable[[Call], bool] = lambda _: False
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)

    def __enter__(self) -> Self:
        self._thread.start()
        self._run(self._open())
        return self

    def __exit__(self, *_: object) -> None:
        self._run(self._close())
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    def heal(self) -> None:
        """Later calls go through. A watch that has stalled stays silent."""
        self.rule, self._stalls = lambda _: None, lambda _: False

    def stall_watches(self, which: Callable[[Call], bool] = lambda _: True) -> int:
        """Open watches and, until `heal`, later ones stay connected and say nothing more. Returns how many are open."""

        async def stall() -> int:
            self._stalls = which
            for watch in self._watches:
                watch.stalled |= which(watch.call)
            return sum(watch.stalled for watch in self._watches)

        return self._run(stall())

    def end_watches(
        self, *, expired: bool = False, error: int | None = None, which: Callable[[Call], bool] = lambda _: True
    ) -> None:
        """End open watches, with `error` as the code of a last event if it is given.

        `expired` ends them with 410 Gone, so that what they missed cannot be had but by a list.
        """
        last = {"type": "ERROR", "object": _status(410, "too old resource version")} if expired else None
        if error:
            last = {"type": "ERROR", "object": _status(error, "injected by the proxy")}

        async def end() -> None:
            for watch in self._watches:
                if which(watch.call) and not watch.end.done():
                    watch.end.set_result(last)

        self._run(end())

    def _run(self, work: Coroutine[Any, Any, T]) -> T:
        return asyncio.run_coroutine_threadsafe(work, self._loop).result(30)

    async def _open(self) -> None:
        connector = aiohttp.TCPConnector(limit=0, ssl=self._cluster.ssl_context())
        self._session = aiohttp.ClientSession(
            connector=connector, timeout=aiohttp.ClientTimeout(), skip_auto_headers=["Accept-Encoding"]
        )
        server = web.Server(self._handle, access_log=None, handler_cancellation=True)
        self._runner = web.ServerRunner(server, shutdown_timeout=0.1)
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", 0).start()
        self.url = f"http://127.0.0.1:{self._runner.addresses[0][1]}"

    async def _close(self) -> None:
        await self._runner.cleanup()
        await self._session.close()

    async def _handle(self, request: web.BaseRequest) -> web.StreamResponse:
        address = _PATH.fullmatch(request.path)
        token = request.headers.get("Authorization", "").removeprefix("Bearer ")
        accept, body = request.headers.get("Accept", ""), await request.content.read()
        call = Call(
            request.method, request.path, request.query, token, accept, body, *(address.groups("") if address else ())
        )
        if fault := self.rule(call):
            self.faults.append((call, fault))
        if isinstance(fault, Refuse):
            await asyncio.sleep(fault.delay)
            wait = {} if fault.retry_after is None else {"Retry-After": str(fault.retry_after)}
            return web.json_response(_status(fault.code, fault.message), status=fault.code, headers=wait)
        if fault is not Lose.REQUEST:
            with contextlib.suppress(aiohttp.ClientError, ConnectionError):
                if answer := await self._forward(request, call, fault):
                    return answer
        if fault in (Lose.REQUEST, Lose.REPLY):
            await asyncio.Future()
        if request.transport:
            request.transport.abort()
        return web.Response()

    async def _forward(self, request: web.BaseRequest, call: Call, fault: Fault | None) -> web.StreamResponse | None:
        passed = ("Accept", "Authorization", "Content-Type", "User-Agent")
        headers = {name: request.headers[name] for name in passed if name in request.headers} | self._credentials
        url = URL(self._cluster.server + request.raw_path, encoded=True)
        async with self._session.request(call.method, url, data=call.body or None, headers=headers) as reply:
            if call.is_watch and reply.ok and fault is None:
                return await self._stream(request, call, reply)
            if isinstance(fault, Lose):
                return None
            body = await reply.read()
        if isinstance(fault, Rewrite) and reply.ok:
            fault.change(answer := json.loads(body))
            body = json.dumps(answer).encode()
        headers = {name: reply.headers[name] for name in ("Content-Type", "Retry-After") if name in reply.headers}
        return web.Response(body=body, status=reply.status, headers=headers)

    async def _stream(self, request: web.BaseRequest, call: Call, reply: aiohttp.ClientResponse) -> web.StreamResponse:
        response = web.StreamResponse(headers={"Content-Type": "application/json"})
        await response.prepare(request)
        watch = _Watch(call, self._stalls(call), self._loop.create_future())

        async def relay() -> None:
            rest = b""
            with contextlib.suppress(aiohttp.ClientError, ConnectionError):
                async for chunk in reply.content.iter_any():
                    events, newline, rest = (rest + chunk).rpartition(b"\n")
                    if newline and not watch.stalled:
                        await response.write(events + newline)
            if not watch.stalled and not watch.end.done():
                watch.end.set_result(None)

        self._watches.add(watch)
        relaying = asyncio.create_task(relay())
        try:
            last = await watch.end
        finally:
            relaying.cancel()
            self._watches.discard(watch)
        if last:
            await response.write(json.dumps(last).encode() + b"\n")
        return response


def _status(code: int, message: str) -> Object:
    reason = HTTPStatus(code).phrase.replace(" ", "")
    return {
        "apiVersion": "v1",
        "kind": "Status",
        "status": "Failure",
        "code": code,
        "reason": reason,
        "message": message,
    }
