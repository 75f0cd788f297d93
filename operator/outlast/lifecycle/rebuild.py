"""Finding the objects that carry an Operand's labels, for a record that is lost or out of date."""

import asyncio
import time

from outlast.api import labels
from outlast.api.objects import JOB, Key, Obj, annotation, group_kind, owner_of
from outlast.api.record import Record
from outlast.decisions.operand.rebuilding import rebuilt
from outlast.kube.client import Api
from outlast.kube.errors import ApiError
from outlast.kube.resources import Resource
from outlast.lifecycle.site import Site

_AT_ONCE = 8


async def labelled_objects(api: Api, key: Key) -> list[Obj]:
    """Every object of every kind that outlast applied for this Operand. It costs a request for each kind."""
    survey, places = await api.discovery.survey(), asyncio.Semaphore(_AT_ONCE)

    async def of_kind(resource: Resource) -> list[Obj]:
        try:
            async with places:
                return await api.list(resource, labels=labels.owner_selector(*key))
        except ApiError as error:
            if error.code in (403, 404, 405):  # a kind that we cannot list, we cannot have applied
                return []
            raise

    kinds = [survey.preferred[kind] for kind in survey.listable if kind[1] != "Event"]
    found = [obj for listed in await asyncio.gather(*map(of_kind, kinds)) for obj in listed]
    return list({obj["metadata"]["uid"]: obj for obj in found if _was_applied(obj)}.values())


def _was_applied(obj: Obj) -> bool:
    """Controllers copy labels and annotations to what they make: Endpoints, ReplicaSets, ControllerRevisions."""
    made = any(owner.get("controller") for owner in obj["metadata"].get("ownerReferences", ()))
    return not made and annotation(obj, labels.DIGEST) is not None


async def rebuild(api: Api, record: Record, operand: Obj | None) -> Record:
    """A record that describes what runs, in place of one that is empty or out of date."""
    shown = (operand or {}).get("status") or {}
    return rebuilt(record, await labelled_objects(api, record.key), shown, time.time())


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
