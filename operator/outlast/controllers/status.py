"""Writing a status: whole, and only if it changed."""

from outlast.api.objects import Obj, condition_of, key_of
from outlast.kube.client import Api
from outlast.kube.errors import ApiError
from outlast.kube.resources import Resource


async def write_status(api: Api, resource: Resource, obj: Obj, status: Obj) -> Obj:
    """Write a status that was worked out from `obj`, and return the object as it now is.

    `obj` may come from a cache that lacks our last write, as when its answer was lost. The conditions then take their
    transition times from the live object, or those would move although nothing has changed.
    """
    pin = {"op": "replace", "path": "/metadata/resourceVersion", "value": obj["metadata"]["resourceVersion"]}
    try:
        return await put_status(api, resource, obj, status, pin)
    except ApiError as error:
        live = await api.get(resource, *key_of(obj)) if error.conflict else None
        if live is None or live["metadata"]["uid"] != obj["metadata"]["uid"]:
            raise
    conditions = [_dated_by(live, condition) for condition in status.get("conditions") or ()]
    return await put_status(api, resource, live, status | {"conditions": conditions or None})


async def put_status(api: Api, resource: Resource, obj: Obj, status: Obj, *preconditions: Obj) -> Obj:
    """The same for a caller who knows that `obj` has the latest status. Fields that are None are left out."""
    status = {field: value for field, value in status.items() if value is not None}
    if status == obj.get("status"):
        return obj
    patch: list[Obj] = [
        {"op": "test", "path": "/metadata/uid", "value": obj["metadata"]["uid"]},
        *preconditions,
        {"op": "add", "path": "/status", "value": status},
    ]
    return await api.patch(resource, *key_of(obj), patch, subresource="status")


def _dated_by(live: Obj, condition: Obj) -> Obj:
    stored = condition_of(live, condition["type"])
    is_held = stored and stored["status"] == condition["status"]
    return condition | {"lastTransitionTime": stored["lastTransitionTime"]} if stored and is_held else condition
