"""Deleting what a healthy revision no longer has, in the order of a teardown."""

from outlast.api import objects
from outlast.api.objects import Ref
from outlast.api.record import Entry, Revision
from outlast.decisions.operand.facts import Lingering
from outlast.decisions.operand.inventory import leftovers, removal_order
from outlast.lifecycle.objects import jobs
from outlast.lifecycle.objects.delete import delete, delete_all, locate
from outlast.lifecycle.site import Site
from outlast.manifests.ordering import Stage


async def prune(site: Site, revision: Revision) -> tuple[list[Ref], Lingering | None]:
    """Go as far as is possible now. Return the objects that may leave the inventory, and what the rest wait for."""
    doomed = {}
    for ref, entry in leftovers(site.record, revision).items():
        if entry.keep and ref.group_kind in objects.WORKLOADS:  # it only loses its finalizer
            await delete(site, ref, entry, trust_view=True)
        elif not entry.keep and not (revision.restored and await _outlasts_rollback(site, ref, entry)):
            doomed[ref] = entry
    pruned: list[Ref] = []
    for part, batch in removal_order(doomed):
        lingering = await delete_all(site, batch)
        if lingering and part >= Stage.WORKLOAD:
            return [*pruned, *(ref for ref in batch if ref not in lingering)], next(iter(lingering.values()))
        pruned += batch
    return pruned, None


async def _outlasts_rollback(site: Site, ref: Ref, entry: Entry) -> bool:
    if ref.group_kind != objects.JOB:
        return ref.group_kind == objects.CRD
    found = await locate(site, ref, entry, trust_view=True)
    return found is not None and jobs.is_evidence(site, found[1])
