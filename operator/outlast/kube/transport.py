"""HTTP to the API server: credentials, deadlines, and the retries that are always safe."""

import asyncio
import math
import re
import ssl
from collections import Counter
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import asynccontextmanager
from dataclasses import replace
from typing import Any
from urllib.parse import urlencode

import aiohttp
import orjson
from yarl import URL

from outlast import __version__
from outlast.api.objects import Obj
from outlast.kube.access.credentials import Login
from outlast.kube.access.proxies import SOCKS
from outlast.kube.access.target import Credential
from outlast.kube.errors import ApiError

JSON = "application/json"
_DEADLINE = 40.0  # above the 30 s that an admission webhook may take
_THROTTLED_TRIES = 6
# The server reads an apply as YAML, where these characters, valid in JSON, are refused or count as line breaks.
_NOT_YAML = re.compile("[\x7f-\x9f\u2028\u2029\ufeff\ufffe\uffff]")

_WARNING = re.compile(r'(?:^|,) *299 \S+ "((?:[^"\\]|\\.)*)"')


class Transport:
    def __init__(self, login: Login) -> None:
        self._login = login
        self.target = login.target
        self.requests: Counter[tuple[str, int]] = Counter()
        self._session = self._new_session()

    async def opener(self) -> Callable[[], "Transport"]:
        """What opens a connection like this one in another thread's event loop. Its credential is not renewed."""
        credential = replace(await self._login.credential(), expires=math.inf)
        return lambda: Transport(Login(self.target, credential))

    async def close(self) -> None:
        await self._session.close()

    async def separate_session(self, *, renew: bool) -> aiohttp.ClientSession:
        """A session for another client of `target.server`, which connects as this one does. Renew after a 401."""
        held = await self._login.credential()
        credential = await self._login.credential(held) if renew else held

        # Not the session's default headers, because aiohttp also sends those to a proxy, in the clear.
        async def sign(request: aiohttp.ClientRequest, send: aiohttp.ClientHandlerType) -> aiohttp.ClientResponse:
            request.headers.extend(credential.headers)
            return await send(request)

        return self._new_session(credential.tls, sign)

    def _new_session(
        self, tls: ssl.SSLContext | bool = True, *middlewares: aiohttp.ClientMiddlewareType
    ) -> aiohttp.ClientSession:
        # Callers bound their own concurrency; a limit here would let a backlog starve the Lease.
        options: Obj = {"limit": 0, "keepalive_timeout": 60, "ssl": tls}
        proxy = self.target.proxy
        if proxy and proxy.scheme in SOCKS:
            from outlast.kube.access import socks

            connector, proxy = socks.connector(proxy, **options), None
        else:
            connector = aiohttp.TCPConnector(**options)
        return aiohttp.ClientSession(
            connector=connector,
            proxy=proxy,
            middlewares=middlewares,
            headers={"User-Agent": f"outlast/{__version__}"},
            skip_auto_headers=("Accept-Encoding",),
            cookie_jar=aiohttp.DummyCookieJar(),
        )

    @asynccontextmanager
    async def exchange(
        self,
        method: str,
        path: str,
        params: Mapping[str, str],
        data: bytes | None = None,
        headers: Mapping[str, str] | None = None,
        deadline: float = _DEADLINE,
        fence: Callable[[], None] | None = None,
        on_warning: Callable[[str], None] | None = None,
    ) -> AsyncIterator[aiohttp.ClientResponse]:
        """A successful response. `fence` runs before each try, and raises to prevent it."""
        target = f"{path}?{urlencode(params)}" if params else path
        refused = None
        try:
            for attempt in range(1, _THROTTLED_TRIES + 1):
                credential = await self._login.credential(refused)
                if fence:
                    fence()
                async with await self._send(credential, method, target, data, headers or {}, deadline) as response:
                    self.requests[method, response.status] += 1
                    if on_warning:
                        for text in _warnings(response):
                            on_warning(text)
                    if response.status < 300:
                        yield response
                        return
                    error = _refusal(response.status, await response.read())
                if error.code == 401 and refused is None and attempt < _THROTTLED_TRIES:
                    refused = credential
                elif error.code == 429 and attempt < _THROTTLED_TRIES:
                    wait = response.headers.get("Retry-After", "")
                    await asyncio.sleep(min(int(wait), 30) if wait.isdigit() else 1)
                else:
                    raise error
        except (aiohttp.ClientError, TimeoutError, orjson.JSONDecodeError) as cause:
            self.requests[method, 0] += 1
            why = str(cause) or "no answer in time"
            if isinstance(cause, aiohttp.ClientHttpProxyError):  # its text may hold the proxy's password
                why = f"the proxy answered {cause.status} {cause.message}"
            raise ApiError(0, f"cannot reach the API server at {self.target.server}: {why}") from cause

    async def _send(
        self,
        credential: Credential,
        method: str,
        target: str,
        data: bytes | None,
        headers: Mapping[str, str],
        deadline: float,
    ) -> aiohttp.ClientResponse:
        return await self._session.request(
            method,
            URL(self.target.server + target, encoded=True),
            data=data,
            headers=[*{"Accept": JSON, "Content-Type": JSON, **headers}.items(), *credential.headers],
            ssl=credential.tls,
            timeout=aiohttp.ClientTimeout(total=deadline, connect=10),
            allow_redirects=False,
        )


def encode(body: Any) -> bytes:
    data = orjson.dumps(body)
    if data.isascii() and b"\x7f" not in data:
        return data
    return _NOT_YAML.sub(lambda found: f"\\u{ord(found[0]):04x}", data.decode()).encode()


def _warnings(response: aiohttp.ClientResponse) -> list[str]:
    """The text of each Warning header. Like kubectl, it takes only code 299; other codes are those of caches."""
    quoted = _WARNING.findall(",".join(response.headers.getall("Warning", ())))
    return ["".join(filter(str.isprintable, re.sub(r"\\(.)", r"\1", text))) for text in quoted if text]


def _refusal(code: int, body: bytes) -> ApiError:
    try:
        status: Obj = orjson.loads(body)
        return ApiError(code, status["message"], status)
    except (orjson.JSONDecodeError, KeyError, TypeError):  # a proxy's answer, or a path that is not served
        return ApiError(code, f"the API server answered {code}: {body[:200].decode(errors='replace').strip()}")
