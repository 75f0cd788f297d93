"""Gathering what a withdrawal, a requested rollback and the history need to know."""

from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING

from outlast.api.limits import FIELD_MANAGERS
from outlast.api.objects import SECRET, Obj, Ref
from outlast.api.record import Revision
from outlast.decisions.operand.facts import Observation
from outlast.decisions.recall import changes, requests
from outlast.decisions.recall.withdrawal import with_withdrawal
from outlast.kube.errors import ApiError
from outlast.kube.resources import OPERANDS
from outlast.lifecycle.site import Site
from outlast.lifecycle.surroundings import CONFIG
from outlast.records import past

if TYPE_CHECKING:
    from outlast.lifecycle.observe import World

_SOURCES_ASKED = 4


async def with_recalls(site: Site, seen: Observation, world: "World") -> Observation:
    package, offer_of = world.package(seen.spec.package), partial(world.offer, seen.record, seen.spec.package)
    if (number := requests.wanted(seen)) is not None:
        found = await past.revision(site.api, seen.record, number)
        taken = sorted(requests.secrets_taken(found)) if found else []
        closed = [name for name in taken if not await site.around.config(Ref(*SECRET, site.key.namespace, name))]
        seen = requests.with_request(seen, found, package, offer_of, closed)
    return with_withdrawal(seen, package, offer_of)


async def writers(site: Site, revision: Revision, operand: Obj) -> changes.Writers:
    """Who has written the Operand and the configuration that changed. It is read live, unless `operand` says."""
    known = operand["metadata"].get("managedFields")
    found: dict[str, list[Obj]] = {"": known[-FIELD_MANAGERS:]} if known else {}
    wanted = {} if known else {"": (OPERANDS, site.key.name)}
    for source in sorted(changes.sources_changed(site.record.current, revision))[:_SOURCES_ASKED]:
        kind, _, name = source.partition(" ")
        if kind in CONFIG:
            wanted[source] = CONFIG[kind], name
    for source, (resource, name) in wanted.items():
        with suppress(ApiError):  # a revision does not wait for its author's name
            live = await site.api.get(resource, site.key.namespace, name, metadata_only=True)
            found[source] = live["metadata"].get("managedFields", [])[-FIELD_MANAGERS:] if live else []
    return found
