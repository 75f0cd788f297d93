"""Deleting what a healthy revision no longer has."""

from outlast.api import objects
from outlast.api.objects import Ref, ref_of
from outlast.api.record import Entry, Record, Revision
from outlast.lifecycle.installation import Installation, Notice
from outlast.lifecycle.objects.delete import delete
from outlast.manifests.ordering import stage


def leftovers(record: Record, revision: Revision) -> dict[Ref, Entry]:
    """In the order of deletion. Kept objects are among them, and stay in the inventory."""
    rendered = {ref_of(obj) for obj in revision.objects}
    stale = [(ref, entry) for ref, entry in record.entries().items() if ref not in rendered]
    return dict(sorted(stale, key=lambda item: (stage(item[0].group_kind), item[1].phase), reverse=True))


async def prune(installation: Installation, revision: Revision) -> None:
    before = len(installation.record.inventory)
    for ref, entry in leftovers(installation.record, revision).items():
        if entry.keep and ref.group_kind in objects.WORKLOADS:  # it only loses its finalizer
            await delete(installation, ref, entry, trust_view=True)
        elif not entry.keep and not (revision.restored and ref.group_kind == objects.CRD):
            await delete(installation, ref, entry)
            del installation.record.inventory[ref.id]
            installation.notices.append(Notice("Pruned", f"{ref} has left the template"))
    if len(installation.record.inventory) != before:
        await installation.save()
