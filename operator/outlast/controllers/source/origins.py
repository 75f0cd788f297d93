"""The two kinds of place that a TemplateSource follows, an OCI repository and a chart repository, behind one face."""

import asyncio
from collections.abc import AsyncIterator, Collection
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from typing import Protocol

from outlast.api.errors import AuthenticationFailed, VerificationFailed
from outlast.api.objects import Obj
from outlast.api.source import SourceSpec
from outlast.api.template import TemplateSpec
from outlast.authoring.charts.packing import PackedChart
from outlast.kube.client import Api
from outlast.kube.resources import SECRETS
from outlast.registry import artifact, content
from outlast.registry.charts import oci
from outlast.registry.charts.index import Entry
from outlast.registry.charts.repository import Access, ChartRepository, Index, open_repository, parse_url
from outlast.registry.client import Client, connect
from outlast.registry.cosign import Verifier
from outlast.registry.pull_secret import read_repository_secret, read_secret
from outlast.registry.repository import Repository, version_of


@dataclass
class Seen:
    """What an origin remembers between passes, so that a poll downloads nothing again."""

    index: Index | None = None
    is_chart: dict[tuple[str, str], bool] = field(default_factory=dict)  # by loosely spelled tag and digest


class Origin(Protocol):
    async def versions(self) -> Collection[str]:
        """All that it lists, as strict SemVer. It is called before the other methods."""

    async def resolve(self, version: str, held: str | None) -> str | None:
        """The digest of a version now, or None if it is not there after all. `held` is the one that is published."""

    async def verify(self, verifier: Verifier, digest: str) -> str:
        """The fingerprint of a key that signed it."""

    async def pull(self, version: str, digest: str) -> TemplateSpec | PackedChart:
        """Raises BadContent, among others."""

    def lacks(self, wanted: str) -> str:
        """Say that no version is in this range."""

    def moved(self, held: str, digest: str) -> str:
        """Say that a release has another digest than it was published from, and what to do."""


@asynccontextmanager
async def open_origin(api: Api, spec: SourceSpec, seen: Seen) -> AsyncIterator[Origin]:
    if spec.is_chart_repository:
        url, secret = parse_url(spec.url), await _secret(api, spec)
        access = await asyncio.to_thread(read_repository_secret, secret, url) if secret else Access()
        async with open_repository(url, access, plain_oci=spec.insecure) as charts:
            yield _Indexed(charts, spec.chart_name or spec.package, seen)
    else:
        repository, secret = Repository.parse(spec.url, insecure=spec.insecure), await _secret(api, spec)
        credentials, tls = await asyncio.to_thread(read_secret, secret, repository) if secret else (None, None)
        async with connect(repository, credentials, tls) as client:
            yield _Tagged(client, seen)


async def _secret(api: Api, spec: SourceSpec) -> Obj | None:
    if (ref := spec.secret_ref) is None:
        return None
    if (secret := await api.get(SECRETS, ref.namespace, ref.name)) is None:
        raise AuthenticationFailed(f"spec.secretRef: Secret {ref.namespace}/{ref.name} does not exist")
    return secret


class _Tagged:
    """An OCI repository of templates or of charts."""

    def __init__(self, client: Client, seen: Seen) -> None:
        self._client = client
        self._seen = seen
        self._tags: dict[str, str] = {}

    async def versions(self) -> Collection[str]:
        self._tags = await asyncio.to_thread(oci.versions_of, await self._client.tags())
        return self._tags

    async def resolve(self, version: str, held: str | None) -> str | None:
        tag = self._tags[version]
        digest = await self._client.resolve(tag)
        if digest is None or digest == held or version_of(tag):
            return digest
        if (tag, digest) not in self._seen.is_chart:
            self._seen.is_chart[tag, digest] = await oci.is_chart_of(self._client, digest, version)
        return digest if self._seen.is_chart[tag, digest] else None

    async def verify(self, verifier: Verifier, digest: str) -> str:
        return await verifier.verify(self._client, digest)

    async def pull(self, version: str, digest: str) -> TemplateSpec | PackedChart:
        return await artifact.pull_either(self._client, digest)

    def lacks(self, wanted: str) -> str:
        return f'{self._client.repository} has no tag that is a version in the range "{wanted}"'

    def moved(self, held: str, digest: str) -> str:
        return f"its tag has moved from {held} to {digest}; move it back, or push the change as a new version"


class _Indexed:
    """One chart of a chart repository."""

    def __init__(self, repository: ChartRepository, chart: str, seen: Seen) -> None:
        self._repository = repository
        self._chart = chart
        self._seen = seen
        self._entries: dict[str, Entry] = {}

    async def versions(self) -> Collection[str]:
        self._seen.index = await self._repository.index(self._chart, self._seen.index)
        self._entries = self._repository.entries(self._seen.index, self._chart)
        return self._entries

    async def resolve(self, version: str, held: str | None) -> str | None:
        """An index need not state digests. A version is then fetched once, and a later change goes unseen."""
        return self._entries[version].digest or held or content.digest_of(self._entries[version].url.encode())

    async def verify(self, verifier: Verifier, digest: str) -> str:
        raise VerificationFailed("a chart repository holds no cosign signatures")

    async def pull(self, version: str, digest: str) -> TemplateSpec | PackedChart:
        return await self._repository.chart(self._entries[version])

    def lacks(self, wanted: str) -> str:
        return f'{self._repository} has no version of {self._chart} in the range "{wanted}"'

    def moved(self, held: str, digest: str) -> str:
        return (
            f"its digest in index.yaml has changed from {held} to {digest}, and its files differ; "
            "release the change as a new version, or delete its OperandTemplate to take it"
        )
