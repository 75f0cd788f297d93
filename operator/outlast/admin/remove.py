"""Ending an orphan, with no operator."""

import asyncio
import time
from collections.abc import AsyncIterator, Collection
from dataclasses import dataclass

from outlast.admin.census import unless
from outlast.admin.detach import require_orphan
from outlast.admin.published import read_published
from outlast.api import labels
from outlast.decisions.versions import Package, Release
from outlast.kube.client import Api
from outlast.kube.resources import SECRETS
from outlast.lifecycle import grants
from outlast.lifecycle.site import Site
from outlast.lifecycle.teardown import Progress, tear_down
from outlast.records import archive, store

_BETWEEN_LOOKS = 0.5


@dataclass(frozen=True)
class _LiveGrantor:
    api: Api
    packages: dict[str, Package]

    def package(self, name: str) -> Package:
        return self.packages.get(name) or Package(name, ())

    async def departed(self, content: str) -> Release | None:
        return await archive.last_terms(self.api, content)


async def with_todays_grants(site: Site) -> Site:
    """Mark as revoked the revisions whose template the namespace may no longer use, as a pass would for an Operand.

    Where the templates cannot be read, their archived copies serve.
    """
    record, packages = site.record, {}
    for name in {revision.package or record.spec["package"] for revision in record.revisions}:
        if published := await unless(403, unless(404, read_published(site.api, name))):
            packages[name] = published.package
    return site.with_record(await grants.checked(record, _LiveGrantor(site.api, packages)))


async def remove(site: Site, slot: store.Slot) -> AsyncIterator[Progress]:
    """Tear an orphan down, saying again and again how far it has come."""
    since = time.time()
    while True:
        await require_orphan(site.api, site.key)
        progress, record = await tear_down(site, slot, since)
        yield progress
        if progress.waiting is None:
            return
        site = site.with_record(record)
        await asyncio.sleep(_BETWEEN_LOOKS)


async def forget_templates(api: Api, contents: Collection[str]) -> None:
    """Delete those archived templates that no record needs now. An operator would, but there may be none."""
    records = await api.list(SECRETS, labels.STATE_NAMESPACE, labels=store.SELECTOR, metadata_only=True)
    copies = await api.list(SECRETS, labels.STATE_NAMESPACE, labels=archive.SELECTOR, metadata_only=True)
    ours = [copy for copy in copies if copy["metadata"]["name"].partition(".")[2] in contents]
    await archive.tidy(api, ours, {content for record in records for content in store.templates_used(record)})
