"""Whether an Operand is at rest, so that its objects may be repaired with no look at anything but its record."""

from outlast.api.objects import Obj, dig, has_finalizer, is_terminating
from outlast.api.record import Record, Revision
from outlast.decisions.operand.revisions import mirrored
from outlast.decisions.operand.states import State, state_of


def revision_at_rest(operand: Obj, record: Record) -> Revision | None:
    """The settled revision, if the Operand asks for nothing that its record has not seen, and its status agrees."""
    if is_terminating(operand) or not has_finalizer(operand) or operand["spec"].get("suspend"):
        return None
    if state_of(record) not in (State.SETTLED, State.ROLLED_BACK) or mirrored(record, operand, 0) is not record:
        return None
    shown = dig(operand, "status", "history")
    return record.current if shown and record.history and shown[0]["revision"] == record.history[0].number else None
