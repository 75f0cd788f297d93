"""Whose a live object is. The record decides, since whoever may write an object can put any label on it."""

from outlast.api import labels
from outlast.api.objects import Obj, Ref, annotation, controller_of, dig, is_terminating, owner_of, ref_of
from outlast.api.record import Record
from outlast.api.times import claimed_epoch, epoch_of
from outlast.decisions import fields
from outlast.manifests.ordering import is_kept

SEALED = "sealed"  # in place of the digest, on what an Operand with `adopt` has kept: the next one must adopt it too
_OWNER = (("labels", labels.OPERAND), ("labels", labels.NAMESPACE))
_DIGEST = (("annotations", labels.DIGEST),)
_ALL_MARKS = (*_OWNER, *_DIGEST, ("annotations", labels.VERSION))


def holds(record: Record, live: Obj, *, was_seen_labelled: bool = False) -> bool:
    """Whether the object is this record's. `was_seen_labelled` says that it had the Operand's labels a moment ago."""
    ref, uid, owner = ref_of(live), live["metadata"]["uid"], owner_of(live)
    entry, is_labelled = record.inventory.get(ref.id), owner == record.key
    is_marked = was_labelled_by_outlast(live, as_hook=entry is not None and entry.hook)
    if is_sealed(live):
        return entry is not None and not entry.pending and is_labelled
    if entry is None:
        # No record lists what an earlier Operand of this name kept, or what was pruned and is still on its way out.
        # One that is new or rebuilt may lack more.
        may_be_unlisted = record.current is None or record.rebuilt or is_kept(live) or is_terminating(live)
        return is_labelled and is_marked and may_be_unlisted
    if uid == entry.foreign:
        return False
    if is_marked:  # if for another Operand, then that has adopted it
        return is_labelled
    has_manifest = _has_recorded_manifest(record, ref, live)
    if entry.pending:  # the operator may have made it a moment ago, or before a crash
        applied = [each for each in fields.entries(live) if fields.is_ours(each)]
        return has_manifest and bool(owner or was_seen_labelled) and any(_owns(each, _DIGEST) for each in applied)
    if has_manifest or (owner is None and was_seen_labelled):  # a repair or a restore may have given it a new UID
        return True
    return uid == record.uids[ref.id] if ref.id in record.uids else is_labelled  # an earlier release noted no UID


def is_sealed(live: Obj) -> bool:
    return annotation(live, labels.DIGEST) == SEALED


def was_labelled_by_outlast(live: Obj, *, as_hook: bool = False) -> bool:
    """Whether the owner's labels came with outlast's own apply, or with a restore of the object from a backup.

    This is all that can be known where no record says more. Labels that were added or changed later do not pass, and
    neither do those that a controller has copied, as to a ReplicaSet. What a chart's hook left is only labelled.
    """
    for entry in (entry for entry in fields.entries(live) if _owns(entry, _OWNER)):
        if fields.is_ours(entry) or (as_hook and entry.get("manager") == labels.MANAGER):
            return True
        if not controller_of(live) and _owns(entry, _ALL_MARKS) and _created(entry, live):
            return True
    return False


def _owns(entry: Obj, marks: tuple[tuple[str, str], ...]) -> bool:
    return all(dig(entry, "fieldsV1", "f:metadata", f"f:{part}", f"f:{key}") is not None for part, key in marks)


def _created(entry: Obj, live: Obj) -> bool:
    """Whether this field manager made the object. Velero patches what it has restored, which moves its time."""
    written, manager = entry.get("time"), entry.get("manager", "")
    if not written:
        return False
    if (
        not manager.startswith("velero")
        and claimed_epoch(written) > epoch_of(live["metadata"]["creationTimestamp"]) + 1
    ):
        return False
    others = (each for each in fields.entries(live) if each is not entry)
    return all(each.get("time", "") > written or each.get("manager", "").startswith("kube-") for each in others)


def _has_recorded_manifest(record: Record, ref: Ref, live: Obj) -> bool:
    """A digest covers the object's name and its owner's labels, so no other Operand's can equal it."""
    stamp = annotation(live, labels.DIGEST)
    recorded = (obj for revision in record.revisions for obj in (*revision.objects, *revision.hooks))
    return stamp is not None and any(annotation(obj, labels.DIGEST) == stamp and ref_of(obj) == ref for obj in recorded)
