"""The OCI distribution API, for one repository. Whatever it returns by digest has been checked against that digest.

No kept Python client does this job. `oras` blocks the thread, and neither it nor `docker-registry-client-async` knows
the referrers API or Retry-After.
"""

import asyncio
import ssl
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager

from yarl import URL

from outlast.api import limits
from outlast.api.errors import NotFound, StepError, Unreachable
from outlast.api.objects import Obj
from outlast.registry import content
from outlast.registry.auth import Session
from outlast.registry.content import Altered, BadContent, Descriptor
from outlast.registry.credentials import Credentials
from outlast.registry.http import Http, Reply, follow
from outlast.registry.repository import Repository

# Docker's types too, or a registry would hide an ordinary image behind a 404 and we could not say what it is.
_ACCEPT = {
    "Accept": f"{content.MANIFEST}, {content.INDEX}, application/vnd.docker.distribution.manifest.v2+json, "
    "application/vnd.docker.distribution.manifest.list.v2+json"
}
_PAGES = 1000
_REFERRER_PAGES = 16
_NO_SUCH_API = (400, 401, 403, 404, 405, 406, 501)  # the spec says 404; registries older than it differ


@asynccontextmanager
async def connect(
    repository: Repository,
    credentials: Credentials | None = None,
    tls: ssl.SSLContext | None = None,
    *,
    push: bool = False,
    silence: float = limits.REGISTRY_SILENCE_SECONDS,
) -> AsyncIterator["Client"]:
    http = Http(tls, silence)
    try:
        yield Client(repository, Session(http, repository, credentials, "pull,push" if push else "pull"))
    finally:
        await http.close()


class Client:
    def __init__(self, repository: Repository, session: Session) -> None:
        self.repository = repository
        self._session = session
        self._listed: set[str] | None = None

    async def tags(self) -> set[str]:
        # With no `n`, the registry picks the page size, and must then link to the rest.
        tags: set[str] = set()
        url = self._url("tags/list")
        for _ in range(_PAGES):
            reply = self._expect(await self._send("GET", url), "the tags")
            try:
                page = content.document(reply.body, "the list of tags").get("tags") or []
            except BadContent:
                page = None
            if not isinstance(page, list):
                raise Unreachable(f"{self.repository.host} did not answer with a list of tags; is it an OCI registry?")
            known = len(tags)
            tags.update(tag for tag in page if isinstance(tag, str) and len(tag) <= 128)
            if len(tags) > limits.REGISTRY_TAGS:
                raise Unreachable(f"{self.repository} has more than the limit of {limits.REGISTRY_TAGS} tags")
            if reply.next is None:
                self._listed = tags
                return tags
            if page and len(tags) == known:
                break
            url = follow(url, str(reply.next))
        raise Unreachable(f"the pages of the tags of {self.repository} do not end")

    async def resolve(self, tag: str) -> str | None:
        """The digest that a tag names now. HEAD, because registries count a GET as a pull."""
        url = self._url(f"manifests/{tag}")
        reply = await self._send("HEAD", url, _ACCEPT)
        if reply.status == 200 and content.is_digest(digest := reply.headers.get("Docker-Content-Digest", "")):
            return digest
        if reply.status == 403 and await self._is_unlisted(tag):
            return None
        if reply.status != 404:
            reply = await self._send("GET", url, _ACCEPT)
        return None if reply.status == 404 else content.digest_of(self._expect(reply, f"the tag {tag}").body)

    async def _is_unlisted(self, tag: str) -> bool:
        """Tell a missing tag from a forbidden one, on registries that answer 403 for both."""
        try:
            return not content.is_digest(tag) and tag not in (self._listed or await self.tags())
        except NotFound:
            return True

    async def manifest(self, reference: str) -> Obj:
        what = f"the manifest {content.short(reference)}"
        reply = self._expect(await self._send("GET", self._url(f"manifests/{reference}"), _ACCEPT), what)
        if content.is_digest(reference) and content.digest_of(reply.body) != reference:
            raise Altered(f"{what} was altered: it does not match its digest")
        return content.document(reply.body, what)

    async def blob(self, descriptor: Descriptor, limit: int) -> bytes:
        what = f"the blob {content.short(descriptor.digest)}"
        if descriptor.size > limit:
            raise BadContent(f"{what} has {descriptor.size} bytes, past the limit of {limit}")
        data = self._expect(await self._send("GET", self._url(f"blobs/{descriptor.digest}"), limit=limit), what).body
        if len(data) != descriptor.size or await asyncio.to_thread(content.digest_of, data) != descriptor.digest:
            raise Altered(f"{what} was altered: it does not match its digest")
        return data

    async def referrers(self, digest: str) -> list[Descriptor]:
        """The manifests whose subject is this one, by the referrers API. None are found where there is no such API."""
        found: list[Descriptor] = []
        url: URL | None = self._url(f"referrers/{digest}")
        for _ in range(_REFERRER_PAGES):
            if url is None:
                break
            reply = await self._send("GET", url, {"Accept": content.INDEX})
            if reply.status in (401, 403):
                await self.resolve(digest)  # raises if it is we who are refused, and not just this path
            if reply.status in _NO_SUCH_API:
                break
            try:
                index = content.document(self._expect(reply, "the referrers").body, "the list of referrers")
            except BadContent:  # the page that a registry's web interface serves for every unknown path
                break
            found += content.descriptors(index, "manifests")
            url = reply.next and follow(url, str(reply.next))
        return found

    async def put_blob(self, data: bytes) -> None:
        digest = content.digest_of(data)
        if (await self._send("HEAD", self._url(f"blobs/{digest}"))).status == 200:
            return
        started = self._expect(await self._send("POST", self._url("blobs/uploads/"), body=b""), "an upload")
        location = started.headers.get("Location", "")
        url = follow(started.url, f"{location}{'&' if '?' in location else '?'}digest={digest}")
        self._expect(await self._send("PUT", url, {"Content-Type": "application/octet-stream"}, data), "an upload")

    async def put_manifest(self, tag: str, manifest: bytes) -> None:
        reply = await self._send("PUT", self._url(f"manifests/{tag}"), {"Content-Type": content.MANIFEST}, manifest)
        self._expect(reply, f"the tag {tag}")

    def _url(self, path: str) -> URL:
        return URL(f"{self.repository.api}/{path}")

    async def _send(
        self,
        method: str,
        url: URL,
        headers: Mapping[str, str] | None = None,
        body: bytes | None = None,
        limit: int = limits.REGISTRY_DOCUMENT_BYTES,
    ) -> Reply:
        return await self._session.send(method, url, headers or {}, body, limit)

    def _expect(self, reply: Reply, what: str) -> Reply:
        if not 200 <= reply.status < 300:
            raise self._failure(reply, what)
        return reply

    def _failure(self, reply: Reply, what: str) -> StepError:
        try:
            errors = content.entries(content.document(reply.body, "the error"), "errors")
        except BadContent:
            errors = []
        said = "".join(f", {error.get('code')}: {error.get('message')}" for error in errors[:1])
        detail = f" (HTTP {reply.status}{self._session.redact(said)[:200]})"
        if reply.status in (401, 403):
            return self._session.refusal(detail)
        if reply.status == 404:
            return NotFound(f"{self.repository}: cannot find {what}{detail}")
        if reply.status == 400 and reply.url.scheme == "http" and b"HTTPS" in reply.body:
            return Unreachable(f"{self.repository.host} speaks HTTPS, but `insecure` asks for plain HTTP")
        return Unreachable(f"{self.repository}: the request for {what} failed{detail}")
