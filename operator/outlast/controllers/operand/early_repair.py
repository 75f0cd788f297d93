"""Repairs by a new leader whose caches have yet to catch up. Whatever they act on is read from the API server."""

from collections.abc import Awaitable
from contextlib import suppress
from functools import partial

from outlast.api.errors import OutlastError
from outlast.api.objects import Key, Obj
from outlast.controllers.operand.reporting import tell
from outlast.controllers.operand.services import Services
from outlast.decisions.adoption.leave import why_not_heir
from outlast.decisions.operand.effects import SERVER_WARNING
from outlast.decisions.operand.resting import revision_at_rest
from outlast.kube.mirror import Mirror, View
from outlast.kube.resources import OPERANDS, Resource
from outlast.lifecycle.apply import apply, closed_gate
from outlast.lifecycle.site import Site
from outlast.lifecycle.surroundings import Surroundings
from outlast.turns.turn import claim_room


class _LiveView(View):
    """Reads live, and tells the mirror what it writes, so that the next pass does not repeat the repair."""

    def __init__(self, mirror: Mirror) -> None:
        super().__init__(mirror.api)
        self._mirror = mirror

    async def through(self, resource: Resource, namespace: str, name: str, write: Awaitable[Obj]) -> Obj:
        return await self._mirror.through(resource, namespace, name, write)


async def repair_early(services: Services, key: Key) -> None:
    """Put back those objects of an Operand at rest that grant nothing.

    It writes neither the record nor the status. All else, and any failure, is left to the pass that soon follows.
    """
    if not key.name:  # it stands for a namespace's forged labels, and its path is that of all the Operands there
        return
    caches = services.caches
    claim_room(caches.roster.bulk(key))
    with suppress(OutlastError):
        operand, slot = await caches.api.get(OPERANDS, *key), await caches.store.slot(key, live=True)
        record = None if slot.was_put_back else await slot.load()
        if operand and record and not why_not_heir(record, operand) and (revision := revision_at_rest(operand, record)):
            revision = revision.but(revoked=True)  # only the catalog knows that it is not
            view, around = _LiveView(caches.mirror), Surroundings(caches.api)
            site = Site(record.but(current=revision, previous=None), record.operand_spec, view, around)
            applied = await apply(site, revision, closed_gate, partial(services.fights.may_repair, key))
            await tell(services, operand, record, (each for each in applied.notices if each.reason != SERVER_WARNING))
