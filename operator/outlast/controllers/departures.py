"""The last terms of templates that have been deleted, so that deleting one undoes no revocation."""

from collections.abc import Callable, Container
from contextlib import suppress

from outlast.api.objects import Obj
from outlast.decisions.releases import release_of
from outlast.decisions.versions import Release
from outlast.kube.client import Api
from outlast.records import blobs
from outlast.records.archive import Archive, last_terms

_REMEMBERED = 4096


class Departures:
    """The watch tells of a template's terms as it went, and its archived copy keeps them across a restart."""

    def __init__(self, api: Api) -> None:
        self._api = api
        self._releases: dict[str, Release | None] = {}  # by digest
        self._unarchived: dict[str, Obj] = {}  # the summaries whose terms the archive may lack, by digest

    def note(self, old: Obj | None, new: Obj | None) -> None:
        """Take in a change of a template, given as summaries. It writes nothing."""
        if old:
            self._releases[old["digest"]], self._unarchived[old["digest"]] = release_of(old, []), old
        for known in (self._releases, self._unarchived):
            if new:
                known.pop(new["digest"], None)
            if len(known) > _REMEMBERED:
                del known[next(iter(known))]

    async def release(self, content: str) -> Release | None:
        if content not in self._releases:
            self._releases.setdefault(content, await last_terms(self._api, content))
        return self._releases[content]

    async def archive(self, package: str, archive: Archive, published: Callable[[], Container[str]]) -> None:
        """Give the copies of a package's deleted templates the terms that those had last."""
        for content, summary in list(self._unarchived.items()):
            if summary["spec"]["package"] == package:
                if archive.holds(content) and content not in published():
                    with suppress(blobs.Unreadable):
                        await archive.keep(content, summary, None)
                self._unarchived.pop(content, None)
