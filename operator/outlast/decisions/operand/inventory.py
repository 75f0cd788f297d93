"""The record's list of every object that may exist because of the Operand."""

from collections.abc import Iterable

from outlast.api.objects import JOB, POD, Obj, Ref, ref_of
from outlast.api.record import Entry, Record, Revision
from outlast.manifests.ordering import is_kept, phase, stage


def entered(record: Record, objects: list[Obj], *, reachable: bool = False) -> Record:
    """The record with these objects in its inventory. An object is entered before it is applied."""
    inventory = dict(record.inventory)
    for obj in objects:
        old = inventory.get(id := ref_of(obj).id)
        is_reachable = reachable or (old is not None and old.reachable)
        inventory[id] = Entry(
            api_version=obj["apiVersion"], keep=is_kept(obj), phase=phase(obj), reachable=is_reachable
        )
    return record.but(inventory=inventory)


def reached(record: Record, refs: Iterable[Ref]) -> Record:
    """The record with a note that the operator can look these objects up, and so may have made them."""
    changed = {ref.id: entry.but(reachable=True) for ref in refs if (entry := record.inventory.get(ref.id))}
    return record.but(inventory=record.inventory | changed) if changed else record


def without(record: Record, refs: Iterable[Ref]) -> Record:
    gone = {ref.id for ref in refs}
    return record.but(inventory={id: e for id, e in record.inventory.items() if id not in gone}) if gone else record


def leftovers(record: Record, revision: Revision) -> dict[Ref, Entry]:
    """What the revision no longer has, in the order of deletion. Kept objects are among them, and stay listed."""
    rendered = {ref_of(obj) for obj in revision.objects}
    stale = [(ref, entry) for ref, entry in record.entries().items() if ref not in rendered]
    stale = [(ref, entry) for ref, entry in stale if not entry.hook or _is_spent(ref, record, revision)]
    return dict(sorted(stale, key=lambda item: (stage(item[0].group_kind), item[1].phase), reverse=True))


def _is_spent(hook: Ref, record: Record, revision: Revision) -> bool:
    """What a hook made may be in use until the teardown, unless it is an old Job or Pod that explains no failure."""
    return hook.group_kind in (JOB, POD) and record.failure is None and hook not in map(ref_of, revision.hooks)
