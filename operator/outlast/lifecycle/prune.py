"""Deleting what a healthy revision no longer has."""

from outlast.api import objects
from outlast.api.objects import Ref
from outlast.api.record import Revision
from outlast.decisions.operand.inventory import leftovers
from outlast.lifecycle.objects.delete import delete
from outlast.lifecycle.site import Site


async def prune(site: Site, revision: Revision) -> list[Ref]:
    """Returns the objects that may now leave the inventory."""
    pruned = []
    for ref, entry in leftovers(site.record, revision).items():
        if entry.keep and ref.group_kind in objects.WORKLOADS:  # it only loses its finalizer
            await delete(site, ref, entry, trust_view=True)
        elif not entry.keep and not (revision.restored and ref.group_kind == objects.CRD):
            await delete(site, ref, entry)
            pruned.append(ref)
    return pruned
