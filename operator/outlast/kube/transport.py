"""HTTP to the API server: credentials, deadlines, and the retries that are always safe."""

import asyncio
import re
import time
from collections import Counter
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import asynccontextmanager
from typing import Any
from urllib.parse import urlencode

import aiohttp
import orjson
from yarl import URL

from outlast import __version__
from outlast.api.objects import Obj
from outlast.kube import credentials
from outlast.kube.errors import ApiError

JSON = "application/json"
_DEADLINE = 40.0  # above the 30 s that an admission webhook may take
_THROTTLED_TRIES = 6
# The server reads an apply as YAML, where these characters, valid in JSON, are refused or count as line breaks.
_NOT_YAML = re.compile("[\x7f-\x9f\u2028\u2029\ufeff\ufffe\uffff]")


class Transport:
    def __init__(self, kubeconfig: str | None, context: str | None, first: credentials.Credentials) -> None:
        self._source = kubeconfig, context
        self._loaded = time.monotonic()
        self.credentials = first
        self.requests: Counter[tuple[str, int]] = Counter()
        # Callers bound their own concurrency; a limit here would let a backlog starve the Lease.
        self._session = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0, keepalive_timeout=60),
            headers={"User-Agent": f"outlast/{__version__}"},
            skip_auto_headers=("Accept-Encoding",),
            cookie_jar=aiohttp.DummyCookieJar(),
        )

    async def close(self) -> None:
        await self._session.close()

    async def refresh(self) -> None:
        if time.monotonic() - self._loaded > 1:
            self._loaded = time.monotonic()
            self.credentials = await credentials.load(*self._source)

    @asynccontextmanager
    async def exchange(
        self,
        method: str,
        path: str,
        params: Mapping[str, str],
        body: Any = None,
        headers: Mapping[str, str] | None = None,
        deadline: float = _DEADLINE,
        fence: Callable[[], None] | None = None,
    ) -> AsyncIterator[aiohttp.ClientResponse]:
        """A successful response. `fence` runs before each try, and raises to prevent it."""
        data = None if body is None else _encode(body)
        target = f"{path}?{urlencode(params)}" if params else path
        try:
            for attempt in range(1, _THROTTLED_TRIES + 1):
                if fence:
                    fence()
                async with await self._send(method, target, data, headers or {}, deadline) as response:
                    self.requests[method, response.status] += 1
                    if response.status < 300:
                        yield response
                        return
                    error = _refusal(response.status, await response.read())
                if error.code == 401 and attempt == 1:
                    await self.refresh()
                elif error.code == 429 and attempt < _THROTTLED_TRIES:
                    wait = response.headers.get("Retry-After", "")
                    await asyncio.sleep(min(int(wait), 30) if wait.isdigit() else 1)
                else:
                    raise error
        except (aiohttp.ClientError, TimeoutError, orjson.JSONDecodeError) as cause:
            self.requests[method, 0] += 1
            why = str(cause) or "no answer in time"
            raise ApiError(0, f"cannot reach the API server at {self.credentials.server}: {why}") from cause

    async def _send(
        self, method: str, target: str, data: bytes | None, headers: Mapping[str, str], deadline: float
    ) -> aiohttp.ClientResponse:
        known = self.credentials
        authorization = {"Authorization": known.authorization} if known.authorization else {}
        return await self._session.request(
            method,
            URL(known.server + target, encoded=True),
            data=data,
            headers={"Accept": JSON, "Content-Type": JSON, **authorization, **headers},
            ssl=known.tls,
            proxy=known.proxy,
            server_hostname=known.tls_server_name,
            timeout=aiohttp.ClientTimeout(total=deadline, connect=10),
            allow_redirects=False,
        )


def _encode(body: Any) -> bytes:
    data = orjson.dumps(body)
    if data.isascii() and b"\x7f" not in data:
        return data
    return _NOT_YAML.sub(lambda found: f"\\u{ord(found[0]):04x}", data.decode()).encode()


def _refusal(code: int, body: bytes) -> ApiError:
    try:
        status: Obj = orjson.loads(body)
        return ApiError(code, status["message"], status)
    except (orjson.JSONDecodeError, KeyError, TypeError):  # a proxy's answer, or a path that is not served
        return ApiError(code, f"the API server answered {code}: {body[:200].decode(errors='replace').strip()}")
