"""Finding the objects that carry an Operand's labels, for a record that is lost or out of date."""

import asyncio
import time
from collections.abc import Collection

import orjson

from outlast.api import labels, limits
from outlast.api.objects import JOB, Obj, annotation, group_kind, owner_of
from outlast.api.record import Record
from outlast.decisions.operand.rebuilding import believer, known_namespaces, rebuilt, with_found
from outlast.kube.client import Api
from outlast.kube.errors import ApiError
from outlast.kube.resources import Resource
from outlast.lifecycle.site import Site
from outlast.turns.bulk import weight
from outlast.turns.turn import LARGE, along, claim_room

_AT_ONCE = 8


async def _applied_objects(api: Api, record: Record, operand: Obj | None, visited: Collection[str] = ()) -> list[Obj]:
    """Every object of every kind that outlast applied for this Operand. It costs a request for each kind."""
    survey, places = await api.discovery.survey(), asyncio.Semaphore(_AT_ONCE)

    selector, is_believed = labels.owner_selector(*record.key), believer(record, operand, visited)
    # A tenant can bring this about with a forged finalizer, so it must not cost a walk of the whole cluster.
    is_local = operand is not None and known_namespaces(record, operand, visited) == {"", record.namespace}
    namespace = record.namespace if is_local else ""

    held = claimed = 0

    def is_taken(obj: Obj) -> bool:
        """A tenant can create any amount that is believed, so it is bounded, and takes room like a large record."""
        nonlocal held, claimed
        if not is_believed(obj):
            return False
        if (held := held + weight(orjson.dumps(obj))) > limits.REBUILT_BYTES:
            most = limits.REBUILT_BYTES // limits.MIB
            raise ApiError(413, f"the objects with the labels of Operand {record.key} take more than {most} MiB")
        if held - claimed >= LARGE:
            more, claimed = held - claimed, held
            claim_room(more)
        return True

    async def of_kind(resource: Resource) -> list[Obj]:
        try:
            async with places:
                return await api.list(resource, namespace, labels=selector, keep=is_taken, most=limits.REBUILT_BYTES)
        except ApiError as error:
            if error.code in (403, 404, 405):  # a kind that we cannot list, we cannot have applied
                return []
            raise

    kinds = [survey.preferred[kind] for kind in survey.listable if kind[1] != "Event"]
    lists = [asyncio.create_task(along(of_kind(kind))) for kind in kinds]
    try:
        found = [obj for listed in await asyncio.gather(*lists) for obj in listed]
    finally:  # none may claim room for a pass that has ended
        for task in lists:
            task.cancel()
    return list({obj["metadata"]["uid"]: obj for obj in found}.values())


async def rebuild(api: Api, record: Record, operand: Obj | None, visited: Collection[str] = ()) -> Record:
    """A record that describes what runs, in place of one that is empty or out of date.

    `visited` are further namespaces, which the Operand's template renders into.
    """
    shown = (operand or {}).get("status") or {}
    return rebuilt(record, await _applied_objects(api, record, operand, visited), shown, time.time())


async def completed(api: Api, record: Record, operand: Obj) -> Record:
    """A record that may be older than what runs, with the objects that it lacks in its inventory."""
    return with_found(record, await _applied_objects(api, record, operand))


async def has_strangers(site: Site, objects: list[Obj]) -> bool:
    """Whether any of these is live with the Operand's labels, and with a manifest that the record does not know."""
    known = {_stamp(obj) for revision in site.record.revisions for obj in revision.objects}
    for obj in objects:
        try:
            live = await site.find(obj)
        except ApiError as error:
            if error.transient:
                raise
            continue
        if live is None or owner_of(live) != site.key:
            continue
        if _stamp(live) not in known and annotation(live, labels.DIGEST) not in site.record.jobs:
            return True
    return False


def _stamp(obj: Obj) -> tuple[str | None, str | None]:
    """What tells one manifest from another. A finished Job keeps the version that it ran under, so that is left out."""
    return annotation(obj, labels.DIGEST), None if group_kind(obj) == JOB else annotation(obj, labels.VERSION)
