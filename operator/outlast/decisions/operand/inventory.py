"""The record's list of every object that may exist because of the Operand."""

from collections.abc import Iterable, Mapping
from itertools import groupby

from outlast.api.objects import JOB, POD, WITH_PODS, Obj, Ref, owner_of, ref_of
from outlast.api.record import Entry, Record, Revision
from outlast.manifests.ordering import Stage, is_kept, phase, stage


def entered(record: Record, objects: list[Obj], *, reachable: bool = False) -> Record:
    """The record with these objects in its inventory. An object is entered before it is applied."""
    inventory = dict(record.inventory)
    for obj in objects:
        old = inventory.get(id := ref_of(obj).id)
        is_reachable = reachable or (old is not None and old.reachable)
        inventory[id] = (old or Entry(api_version="", pending=True)).but(
            api_version=obj["apiVersion"], keep=is_kept(obj), phase=phase(obj), reachable=is_reachable, hook=False
        )
    return record.but(inventory=inventory)


def confirmed(record: Record, live: Iterable[Obj]) -> Record:
    """The record with the UIDs of these live objects, which were found to be the Operand's. A shared CRD is not."""
    found = {ref_of(obj).id: obj["metadata"].get("uid") for obj in live if owner_of(obj) == record.key}
    uids = {id: uid for id, uid in found.items() if uid and id in record.inventory}
    entries = {id: record.inventory[id].but(pending=False, foreign="") for id in uids}
    return record.but(inventory=record.inventory | entries, uids=record.uids | uids) if uids else record


def with_foreign(record: Record, ref: Ref, uid: str) -> Record:
    """The record with a note that this UID is someone else's, so that no label makes it ours. "" withdraws the note."""
    entry = record.inventory.get(ref.id)
    if entry is None or entry.foreign == uid or (uid and not entry.pending):
        return record
    return record.but(inventory=record.inventory | {ref.id: entry.but(foreign=uid)})


def reached(record: Record, refs: Iterable[Ref]) -> Record:
    """The record with a note that the operator can look these objects up, and so may have made them."""
    changed = {ref.id: entry.but(reachable=True) for ref in refs if (entry := record.inventory.get(ref.id))}
    return record.but(inventory=record.inventory | changed) if changed else record


def without(record: Record, refs: Iterable[Ref]) -> Record:
    gone = {ref.id for ref in refs}
    if not gone:
        return record
    inventory = {id: entry for id, entry in record.inventory.items() if id not in gone}
    return record.but(inventory=inventory, uids={id: uid for id, uid in record.uids.items() if id in inventory})


def leftovers(record: Record, revision: Revision) -> dict[Ref, Entry]:
    """What the revision no longer has, in the order of deletion. Kept objects are among them, and stay listed."""
    rendered = {ref_of(obj) for obj in revision.objects}
    stale = [(ref, entry) for ref, entry in record.entries().items() if ref not in rendered]
    stale = [(ref, entry) for ref, entry in stale if not entry.hook or _is_spent(ref, record, revision)]
    return {ref: entry for _, batch in removal_order(dict(stale)) for ref, entry in batch.items()}


def removal_order(entries: Mapping[Ref, Entry]) -> list[tuple[Stage, dict[Ref, Entry]]]:
    """Batches to delete one after another, so that nothing is taken from a pod that still needs it.

    Later phases go first. A custom resource goes before the workloads of its phase, one of which may have to lift its
    finalizer.
    """

    def rank(item: tuple[Ref, Entry]) -> tuple[int, int, bool]:
        kind = item[0].group_kind
        return -stage(kind), -item[1].phase if stage(kind) is Stage.WORKLOAD else 0, kind in WITH_PODS

    newest_first = reversed(list(entries.items()))  # the order within a batch
    ordered = sorted(newest_first, key=rank)
    return [(Stage(-place[0]), dict(batch)) for place, batch in groupby(ordered, rank)]


def _is_spent(hook: Ref, record: Record, revision: Revision) -> bool:
    """What a hook made may be in use until the teardown, unless it is an old Job or Pod that explains no failure."""
    return hook.group_kind in (JOB, POD) and record.failure is None and hook not in map(ref_of, revision.hooks)
