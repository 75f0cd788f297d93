"""A chart repository: a web server with an index.yaml, and the archives that it lists."""

import asyncio
import gzip
import io
import ssl
import string
import zlib
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import asynccontextmanager
from dataclasses import dataclass
from urllib.parse import quote

from yarl import URL

from outlast.api import limits
from outlast.api.errors import AuthenticationFailed, NotFound, Unreachable
from outlast.api.spelling import did_you_mean
from outlast.authoring.charts.packing import PackedChart
from outlast.registry import content
from outlast.registry.charts import oci
from outlast.registry.charts.index import Entry, Listing, read_index
from outlast.registry.client import connect
from outlast.registry.content import Altered, BadContent
from outlast.registry.credentials import Credentials
from outlast.registry.http import Http, Outage, Reply, TooLarge, follow, same_origin
from outlast.registry.repository import Repository

_INDEX = "index.yaml"
_VALIDATORS = {"ETag": "If-None-Match", "Last-Modified": "If-Modified-Since"}


@dataclass(frozen=True)
class Access:
    """How to get into a repository. `registry_login` is for an index that lists its charts as oci:// URLs."""

    credentials: Credentials | None = None
    tls: ssl.SSLContext | None = None
    registry_login: Callable[[Repository], Credentials | None] = lambda repository: None


@dataclass(frozen=True)
class Index:
    """One chart's part of an index, with what lets the next poll skip an index that has not changed."""

    listing: Listing
    digest: str
    conditions: Mapping[str, str]


def parse_url(text: str) -> URL:
    try:
        url = URL(text)
    except ValueError:
        url = URL()
    if url.scheme not in ("https", "http") or not url.host:
        # It is not quoted, because people do put passwords in URLs.
        raise NotFound("the URL must name a chart repository, such as https://charts.example.org")
    return url


@asynccontextmanager
async def open_repository(url: URL, access: Access, *, plain_oci: bool = False) -> AsyncIterator["ChartRepository"]:
    """With `plain_oci`, a registry that the index points to is reached over plain HTTP."""
    http = Http(access.tls)
    try:
        yield ChartRepository(http, url, access, plain_oci)
    finally:
        await http.close()


class ChartRepository:
    """Credentials go only to the repository's own scheme, host and port, wherever its index points."""

    def __init__(self, http: Http, url: URL, access: Access, plain_oci: bool) -> None:
        self._plain_oci = plain_oci
        self._http = http
        self._access = access
        has_login = url.user or url.password  # a token may come with no user name
        self._credentials = Credentials(url.user or "", url.password or "") if has_login else access.credentials
        folder = url.raw_path.removesuffix(f"/{_INDEX}").rstrip("/")
        self._base = url.with_user(None).with_path(f"{folder}/", encoded=True)

    def __str__(self) -> str:
        return str(self._base).rstrip("/")

    async def index(self, chart: str, known: Index | None = None) -> Index:
        """What the repository lists for a chart. `known` is the last answer for the same chart."""
        headers = {"Accept-Encoding": "gzip", **(known.conditions if known else {})}
        reply = await self._get(self._base / _INDEX, headers, limits.INDEX_BYTES)
        if known and reply.status == 304:
            return known
        self._expect(reply, f"its {_INDEX}")
        digest = await asyncio.to_thread(content.digest_of, reply.body)
        if known and known.digest == digest:
            listing = known.listing
        else:
            listing = await asyncio.to_thread(self._read, reply, chart)
        # Last-Modified counts in seconds, and would hide a second change within the second that we saw.
        settled = reply.headers.get("Last-Modified") != reply.headers.get("Date")
        usable = [name for name in _VALIDATORS if name in reply.headers and (settled or name == "ETag")]
        return Index(listing, digest, {_VALIDATORS[name]: reply.headers[name] for name in usable})

    def entries(self, index: Index, chart: str) -> dict[str, Entry]:
        """The chart's entries by version. Raises NotFound if it has none."""
        if chart not in index.listing.charts:
            raise NotFound(f"{self} has no chart named {chart}{did_you_mean(chart, index.listing.charts)}")
        if not index.listing.entries:
            raise NotFound(f"{self} lists no version of {chart} that is a SemVer version and has a URL")
        return index.listing.entries

    async def chart(self, entry: Entry) -> PackedChart:
        """Download a chart, and check it against the digest in the index. Raises BadContent, among others."""
        if entry.url.startswith("oci://"):
            return await self._from_registry(entry)
        url = follow(self._base, quote(entry.url, safe=string.punctuation))
        try:
            reply = await self._get(url, {}, limits.CHART_BYTES)
        except TooLarge:
            raise BadContent(f"the chart is larger than the limit of {limits.CHART_BYTES // limits.MIB} MiB") from None
        except Outage as error:
            if same_origin(url, self._base):
                raise
            raise Unreachable(str(error)) from None  # the other versions may be elsewhere
        self._expect(reply, url.name[:100] if same_origin(url, self._base) else str(url.with_query(None))[:200])
        if entry.digest not in (None, await asyncio.to_thread(content.digest_of, reply.body)):
            raise Altered(f"{url.name[:100]} does not match its digest in {_INDEX}")
        return await oci.repacked_in_turn(reply.body)

    async def _from_registry(self, entry: Entry) -> PackedChart:
        url, tag = oci.split_reference(entry.url)
        repository = Repository.parse(url, insecure=self._plain_oci)
        async with connect(repository, self._access.registry_login(repository), self._access.tls) as client:
            digest = await client.resolve(tag) if tag else None
            if digest is None:
                raise NotFound(f"{_INDEX} points to a tag that {repository} does not have")
            layer = oci.layer_of(await client.manifest(digest))
            if entry.digest not in (None, layer.digest, digest):
                raise Altered(f"{repository}:{tag} does not match its digest in {_INDEX}")
            return await oci.pull_layer(client, layer)

    def _read(self, reply: Reply, chart: str) -> Listing:
        try:
            return read_index(_decoded(reply), chart)
        except BadContent as error:
            raise Unreachable(f"{self}/{_INDEX} is not the index of a chart repository: {error}") from None

    async def _get(self, url: URL, headers: Mapping[str, str], limit: int) -> Reply:
        login = self._credentials if same_origin(url, self._base) else None
        authorization = {"Authorization": f"Basic {login.basic}"} if login else {}
        return await self._http.send("GET", url, {**headers, **authorization}, None, limit)

    def _expect(self, reply: Reply, what: str) -> None:
        if reply.status == 200:
            return
        if reply.status in (401, 403) and same_origin(reply.url, self._base):
            problem = "refused the credentials" if self._credentials else "needs credentials, and none are given"
            raise AuthenticationFailed(f"{self} {problem} (HTTP {reply.status} for {what})")
        if reply.status in (404, 410):
            raise NotFound(f"{self}: cannot find {what} (HTTP {reply.status})")
        raise Unreachable(f"{self}: the request for {what} failed (HTTP {reply.status})")


def _decoded(reply: Reply) -> bytes:
    if reply.headers.get("Content-Encoding", "").lower() != "gzip":
        return reply.body
    try:
        with gzip.GzipFile(fileobj=io.BytesIO(reply.body)) as stream:
            data = stream.read(limits.INDEX_BYTES + 1)
    except (OSError, EOFError, zlib.error):
        raise BadContent("it is said to be gzipped, and is not") from None
    if len(data) > limits.INDEX_BYTES:
        raise BadContent(f"it is larger than the limit of {limits.INDEX_BYTES // limits.MIB} MiB")
    return data
