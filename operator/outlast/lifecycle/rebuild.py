"""Rebuilding a lost record from the objects that carry the Operand's labels."""

import asyncio
import re
import time
from collections import Counter

from outlast.api import labels
from outlast.api.base import SEMVER
from outlast.api.objects import SECRET, Key, Obj, annotation, group_kind
from outlast.api.record import Record, Revision
from outlast.decisions import fields
from outlast.decisions.revisions import enter_inventory
from outlast.kube.client import Api
from outlast.kube.errors import ApiError
from outlast.kube.resources import Resource
from outlast.manifests.ordering import in_apply_order, is_kept
from outlast.rendering.generated import read_back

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


async def rebuild(api: Api, record: Record) -> None:
    """Fill an empty record. Where only kept objects remain, an earlier Operand was deleted, and nothing runs."""
    found = await labelled_objects(api, record.key)
    if not found:
        return
    enter_inventory(record, found, reachable=True)
    # Anyone can put these labels on an object of their own, so what lies in another namespace is not believed.
    trusted = [obj for obj in found if obj["metadata"].get("namespace") in (None, record.namespace)]
    for obj in trusted:
        if group_kind(obj) == SECRET:
            record.generated.update(read_back(obj))
    record.rebuilt = True
    stated = (annotation(obj, labels.VERSION) or "" for obj in trusted if not is_kept(obj))
    if versions := Counter(version for version in stated if re.fullmatch(SEMVER, version)):
        record.current = Revision(
            version=versions.most_common(1)[0][0],
            objects=in_apply_order([_as_applied(obj) for obj in trusted]),
            generated=dict(record.generated),
            sensitive=list(record.generated.values()),
            started=time.time(),
            settled=True,
        )


def _as_applied(live: Obj) -> Obj:
    """The fields that outlast owns or, where a restore from backup has dropped that knowledge, all of them."""
    owned = fields.Owners.of(live).ours
    body = fields.extract(live, owned) if owned else {key: value for key, value in live.items() if key != "status"}
    metadata = {key: value for key, value in live["metadata"].items() if key in ("name", "namespace")}
    for part in ("labels", "annotations", "finalizers"):
        if value := body.get("metadata", {}).get(part):
            metadata[part] = value
    return {**body, "apiVersion": live["apiVersion"], "kind": live["kind"], "metadata": metadata}
