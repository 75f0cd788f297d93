"""Deleting one object of the inventory, if it is ours and not to be kept."""

import time
from collections.abc import Mapping

from outlast.api import labels
from outlast.api.objects import BUDGET, WITH_PODS, Obj, Ref, has_finalizer, is_terminating
from outlast.api.record import Entry
from outlast.api.times import epoch_of
from outlast.decisions.operand.facts import Lingering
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
) -> Obj | None:
    """Return the object if it lingers on its way out."""
    found = await locate(site, ref, entry, trust_view=trust_view)
    if found is None:
        return None
    api, (resource, live) = site.api, found
    if has_finalizer(live):  # first, so that after a crash nothing takes this deletion for a mishap to undo
        await drop_finalizer(api, resource, live)
    # A budget that hardening added is marked like its workload, yet must go when it is withdrawn.
    if entry.keep or (is_kept(live) and not (ref.group_kind == BUDGET and is_added(live))):
        return None
    if is_terminating(live):
        return live
    uid = live["metadata"]["uid"]
    return await api.delete(resource, ref.namespace, ref.name, propagation=propagation, uid=uid)


async def delete_all(site: Site, entries: Mapping[Ref, Entry]) -> dict[Ref, Lingering]:
    """Delete a batch of objects, and return those that have not gone yet."""
    lingering = {}
    for ref, entry in entries.items():
        # In the foreground a workload outlives its pods, so its going says that they are gone.
        if live := await delete(site, ref, entry, "Foreground" if ref.group_kind in WITH_PODS else "Background"):
            metadata = live["metadata"]
            holders = [f for f in metadata.get("finalizers", ()) if f not in ("foregroundDeletion", labels.FINALIZER)]
            why = f", which the finalizer {holders[0]} holds up" if holders else ""
            since = min(epoch_of(metadata["deletionTimestamp"]), time.time())
            lingering[ref] = Lingering(f"waiting for {ref} to go{why}", since)
    return lingering
