"""Writing a status: whole, and only if it changed."""

from outlast.api.objects import Obj, key_of
from outlast.kube.client import Api
from outlast.kube.resources import Resource


async def write_status(api: Api, resource: Resource, obj: Obj, status: Obj) -> Obj:
    """Returns the object as it now is. Fields that are None are left out."""
    status = {field: value for field, value in status.items() if value is not None}
    if status == obj.get("status"):
        return obj
    patch: list[Obj] = [
        {"op": "test", "path": "/metadata/uid", "value": obj["metadata"]["uid"]},
        {"op": "add", "path": "/status", "value": status},
    ]
    return await api.patch(resource, *key_of(obj), patch, subresource="status")
