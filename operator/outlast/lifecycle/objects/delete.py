"""Deleting one object of the inventory, if it is ours and not to be kept."""

from outlast.api.objects import BUDGET, Obj, Ref, has_finalizer, is_terminating
from outlast.api.record import Entry
from outlast.kube.client import Propagation
from outlast.kube.errors import ApiError
from outlast.kube.finalizers import drop_finalizer
from outlast.kube.resources import Resource
from outlast.lifecycle.objects.ownership import is_ours
from outlast.lifecycle.site import Site
from outlast.lifecycle.surroundings import is_added
from outlast.manifests.ordering import is_kept


async def locate(site: Site, ref: Ref, entry: Entry, *, trust_view: bool = False) -> tuple[Resource, Obj] | None:
    """The live object, if it is ours. A view may lack one whose labels were stripped, so this reads live by default."""
    resource = entry.reachable and await site.api.discovery.any_version(entry.api_version, ref.kind)
    if not resource:
        return None
    try:
        live = await site.view.get(resource, ref.namespace, ref.name)  # starts the watch that sees it go
        if not trust_view:
            live = await site.api.get(resource, ref.namespace, ref.name)
    except ApiError as error:
        if error.unserved:  # the next try learns whether the kind is really gone
            site.api.discovery.invalidate()
        raise
    return (resource, live) if live and is_ours(site, live) else None


async def delete(
    site: Site,
    ref: Ref,
    entry: Entry,
    propagation: Propagation = "Background",
    *,
    trust_view: bool = False,
) -> bool:
    """True if the object lingers on its way out."""
    found = await locate(site, ref, entry, trust_view=trust_view)
    if found is None:
        return False
    api, (resource, live) = site.api, found
    if has_finalizer(live):  # first, so that after a crash nothing takes this deletion for a mishap to undo
        await drop_finalizer(api, resource, live)
    # A budget that hardening added is marked like its workload, yet must go when it is withdrawn.
    if entry.keep or (is_kept(live) and not (ref.group_kind == BUDGET and is_added(live))):
        return False
    if is_terminating(live):
        return True
    uid = live["metadata"]["uid"]
    return await api.delete(resource, ref.namespace, ref.name, propagation=propagation, uid=uid) is not None
