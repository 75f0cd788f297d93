"""Asking whether one of outlast's own kinds is being uninstalled."""

from outlast.api.objects import Obj, is_terminating
from outlast.kube.client import Api
from outlast.kube.resources import CRDS, Resource


async def standing_crd(api: Api, resource: Resource) -> Obj | None:
    """Read the metadata of a kind's CRD live. None if it is gone or is being deleted."""
    crd = await api.get(CRDS, "", f"{resource.plural}.{resource.group}", metadata_only=True)
    return None if crd is None or is_terminating(crd) else crd
