"""Checking a record's revisions against the templates that its namespace may use now."""

from typing import Protocol

from outlast.api.record import Record
from outlast.decisions.grants import templates_run, with_revocations
from outlast.decisions.versions import Package, Release


class Grantor(Protocol):
    def package(self, name: str) -> Package: ...

    async def departed(self, content: str) -> Release | None:
        """The last terms of the deleted template with this digest, if they are known."""


async def checked(record: Record, grantor: Grantor) -> Record:
    """Whatever applies a recorded revision, or runs its hooks, starts from the record that this returns."""
    departed = {}
    for revision in templates_run(record):
        if not revision.revoked:
            published = grantor.package(revision.package or record.spec["package"]).of_version(revision.version)
            is_missing = all(release.content != revision.template for release in published)
            if is_missing and (release := await grantor.departed(revision.template)):
                departed[revision.template] = release
    return with_revocations(record, grantor.package, departed)
