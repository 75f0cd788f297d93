"""HTTP for registries: bounded in time and size, patient when asked to be, and careful where it is redirected."""

import asyncio
import os
import ssl
import time
import urllib.request
from collections.abc import Mapping
from dataclasses import dataclass
from email.utils import parsedate_to_datetime
from pathlib import Path

import aiohttp
from yarl import URL

from outlast import __version__
from outlast.api import limits
from outlast.api.errors import OutlastError, Unreachable

_REDIRECTS = 10
_ATTEMPTS = 4
_PATIENCE = 10  # seconds; a longer Retry-After is the caller's to wait out
_LONGEST_WAIT = 3600
_BUSY = (429, 502, 503, 504)
_LOOPBACK = ("localhost", "127.0.0.1", "::1")


class Outage(Unreachable):
    """The registry as a whole does not serve us, so asking it for something else is of no use."""

    def __init__(self, message: str, retry_after: float = 0) -> None:
        super().__init__(message)
        self.retry_after = retry_after


class TooLarge(Unreachable):
    """A reply is longer than its limit."""


@dataclass(frozen=True)
class Reply:
    url: URL
    status: int
    headers: Mapping[str, str]
    challenges: list[str]
    next: URL | None
    body: bytes


def same_origin(one: URL, other: URL) -> bool:
    return (one.scheme, one.host, one.port) == (other.scheme, other.host, other.port)


def trusting(ca: bytes) -> ssl.SSLContext:
    """A TLS context that trusts this CA and the system's. Raises ValueError. Reading the system's is slow."""
    context = ssl.create_default_context()
    try:
        context.load_verify_locations(cadata=ca.decode("ascii", "ignore"))  # PEM is ASCII; comments may not be
    except ssl.SSLError:
        raise ValueError("no PEM certificate") from None
    return context


def trusting_file(ca_file: Path | None) -> ssl.SSLContext | None:
    """The same for a file that a user names, if they name one."""
    try:
        return trusting(ca_file.read_bytes()) if ca_file else None
    except ValueError:
        raise OutlastError(f"{ca_file} holds no PEM certificate") from None


class Http:
    def __init__(self, tls: ssl.SSLContext | None, silence: float = limits.REGISTRY_SILENCE_SECONDS) -> None:
        self._session = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(ssl=tls or True),
            timeout=aiohttp.ClientTimeout(total=limits.REGISTRY_REQUEST_SECONDS, connect=silence, sock_read=silence),
            # Digests are of the bytes as stored, and a size limit means nothing after decompression.
            headers={"User-Agent": f"outlast/{__version__}", "Accept-Encoding": "identity"},
            auto_decompress=False,
            cookie_jar=aiohttp.DummyCookieJar(),
        )
        self._not_before = 0.0

    async def close(self) -> None:
        await self._session.close()

    async def send(self, method: str, url: URL, headers: Mapping[str, str], body: bytes | None, limit: int) -> Reply:
        """Follow redirects. Authorization and the body, which may hold a token, go to the first origin only."""
        first = url
        for _ in range(_REDIRECTS):
            allowed = {k: v for k, v in headers.items() if k != "Authorization" or same_origin(url, first)}
            reply = await self._patiently(method, url, allowed, body, limit)
            if reply.status not in (301, 302, 303, 307, 308) or "Location" not in reply.headers:
                return reply
            url = follow(url, reply.headers["Location"])
            if method == "POST" and body and not same_origin(url, first):
                raise Unreachable(f"{_name(first)} redirects a login to {_name(url)}, which is not followed")
        raise Unreachable(f"{_name(first)} redirects more than {_REDIRECTS} times")

    async def _patiently(
        self, method: str, url: URL, headers: Mapping[str, str], body: bytes | None, limit: int
    ) -> Reply:
        for attempt in range(1, _ATTEMPTS + 1):
            # Shared, because Retry-After speaks to the client, not to one of its requests.
            await asyncio.sleep(max(0.0, self._not_before - time.monotonic()))
            reply = await self._once(method, url, headers, body, limit)
            if reply.status not in _BUSY:
                return reply
            wait = _retry_after(reply.headers.get("Retry-After", ""))
            if wait > _PATIENCE or attempt == _ATTEMPTS:
                break
            self._not_before = max(self._not_before, time.monotonic() + (wait or 0.1 * 2**attempt))
        state = "limits the rate of requests" if reply.status == 429 else "is unavailable"
        raise Outage(f"{_name(url)} {state} (HTTP {reply.status})", wait)

    async def _once(self, method: str, url: URL, headers: Mapping[str, str], body: bytes | None, limit: int) -> Reply:
        try:
            async with self._session.request(
                method, url, headers=headers, data=body, allow_redirects=False, proxy=_proxy_for(url)
            ) as response:
                data = bytearray()
                async for chunk in response.content.iter_any():
                    data += chunk
                    if len(data) > limit:
                        raise TooLarge(f"{_name(url)} sent more than the limit of {limit} bytes for {url.path}")
                link = response.links.get("next")
                return Reply(
                    url,
                    response.status,
                    response.headers,
                    response.headers.getall("WWW-Authenticate", []),
                    URL(link["url"]) if link else None,
                    bytes(data),
                )
        except (aiohttp.ClientError, OSError, ValueError) as error:
            raise Outage(f"{_name(url)}: {_cause(error)}") from None


def follow(base: URL, location: str) -> URL:
    """Where a reply points. It is kept as encoded, since storage services sign the exact text."""
    try:
        url = base.join(URL(location, encoded=True)).with_user(None)
    except ValueError:
        raise Unreachable(f"{_name(base)} points to an address that is not a URL") from None
    if url.scheme not in ("https", base.scheme) or not url.host:
        raise Unreachable(f"{_name(base)} points to an address that is not HTTPS, which is not followed")
    return url


def _name(url: URL) -> str:
    """Name a URL for a message, without the query, which may hold a signed grant."""
    return url.host_port_subcomponent or ""


def _cause(error: Exception) -> str:
    """Describe a failed request in our own words.

    aiohttp's messages quote whole URLs and local ports, which would leak grants and change on every try.
    """
    if isinstance(error, aiohttp.ClientConnectorCertificateError):
        problem = getattr(error.certificate_error, "verify_message", "not valid")
        return f"its certificate is not trusted ({problem}); a private CA must be given"
    if isinstance(error, aiohttp.ClientSSLError):
        return "the TLS handshake failed; a registry that speaks plain HTTP needs `insecure`"
    if isinstance(error, TimeoutError):
        return "timed out"
    if isinstance(error, aiohttp.ClientConnectorDNSError):
        return "no such host"
    if isinstance(error, aiohttp.ClientConnectorError):
        return f"cannot connect ({os.strerror(error.errno).lower()})" if error.errno else "cannot connect"
    if isinstance(error, aiohttp.ClientConnectionError | aiohttp.ClientPayloadError):
        return "the connection broke"
    return f"the exchange is not valid HTTP ({type(error).__name__})"


def _retry_after(value: str) -> float:
    try:
        wait = int(value) if value.strip().isdigit() else parsedate_to_datetime(value).timestamp() - time.time()
    except (ValueError, OverflowError):
        return 0
    return min(max(wait, 0), _LONGEST_WAIT)


def _proxy_for(url: URL) -> str | None:
    # Not aiohttp's trust_env, which would also send what ~/.netrc holds.
    if url.host in _LOOPBACK or urllib.request.proxy_bypass(_name(url)):
        return None
    proxy = urllib.request.getproxies().get(url.scheme)
    return f"http://{proxy}" if proxy and "://" not in proxy else proxy
