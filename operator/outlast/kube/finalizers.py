"""Putting outlast's finalizer on an object, and taking it off."""

from outlast.api.labels import FINALIZER
from outlast.api.objects import Obj, has_finalizer, key_of
from outlast.kube.client import Api
from outlast.kube.errors import ApiError
from outlast.kube.resources import Resource

_TRIES = 5


async def add_finalizer(api: Api, resource: Resource, obj: Obj) -> Obj:
    """Conflicts if the object has changed since it was read."""
    finalizers = [*obj["metadata"].get("finalizers", ()), FINALIZER]
    metadata = {"finalizers": finalizers, "resourceVersion": obj["metadata"]["resourceVersion"]}
    return await api.patch(resource, *key_of(obj), {"metadata": metadata})


async def drop_finalizer(api: Api, resource: Resource, obj: Obj) -> None:
    """Leaves others' finalizers alone, and a later object of the same name too."""
    uid = obj["metadata"]["uid"]
    live: Obj | None = obj
    for attempt in range(1, _TRIES + 1):
        if live is None or live["metadata"]["uid"] != uid or not has_finalizer(live):
            return
        place = f"/metadata/finalizers/{live['metadata']['finalizers'].index(FINALIZER)}"
        patch = [
            {"op": "test", "path": "/metadata/uid", "value": uid},
            {"op": "test", "path": place, "value": FINALIZER},
            {"op": "remove", "path": place},
        ]
        try:
            await api.patch(resource, *key_of(obj), patch)
            return
        except ApiError as error:
            if error.absent:
                return
            if error.code not in (409, 422) or attempt == _TRIES:  # 422 is a failed test
                raise
        live = await api.get(resource, *key_of(obj))
