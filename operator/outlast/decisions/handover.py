"""When an object may pass to an Operand that did not make it."""

from outlast.api.objects import Obj, Ref, dig, group_of, is_terminating, ref_of
from outlast.api.operand import OperandSpec
from outlast.api.record import Record
from outlast.manifests.ordering import is_kept


def predates_adoption(record: Record, spec: OperandSpec) -> bool:
    """Whether `adopt` was set only after a first install had begun, as its conflict advised.

    That revision must not adopt anything. It has passwords of its own, and additions that would restart the pods.
    """
    current = record.current
    if not spec.adopt or record.healthy or current is None or current.adopts:
        return False
    # An earlier release of outlast did not record `adopts`. Its revision gets `given` once the Operand is edited.
    return current.given is not None or not current.is_rendered


def has_let_go(operand: Obj | None, live: Obj) -> bool:
    """True if the Operand has gone, or keeps the object though a revision without it has been healthy.

    Until then a rollback may need it. An object that is not kept is pruned instead.
    """
    if operand is None:
        return True
    status = operand.get("status") or {}
    if is_terminating(operand) or status.get("observedGeneration") != operand["metadata"].get("generation"):
        return False
    is_settled = dig(next(iter(status.get("history") or ()), None), "outcome") == "Healthy"
    is_settled = is_settled and not status.get("soakingUntil")  # a soak may yet end in a rollback
    listed = (
        Ref(group_of(entry["apiVersion"]), entry["kind"], entry.get("namespace", ""), entry["name"])
        for entry in status.get("objects") or ()
    )
    return is_kept(live) and is_settled and "objects" in status and ref_of(live) not in listed
