"""An Operand's leave to adopt: given by a write that the admission policy has checked, for the names that it meant."""

import re
from collections.abc import Iterable
from dataclasses import dataclass

from outlast.api import labels
from outlast.api.objects import Obj, Ref, annotation, dig, digest, key_of, ref_of
from outlast.api.record import Leave, Record, Revision
from outlast.decisions.adoption.guards import ADOPT
from outlast.rendering.request import SourcedValue


@dataclass(frozen=True)
class Permit:
    """What one pass may adopt."""

    refusal: str = ""  # why it may adopt nothing, and what to do
    despite: frozenset[str] = frozenset()  # the Ref.ids to which that does not apply

    def why_not(self, ref: Ref) -> str:
        return "" if ref.id in self.despite else self.refusal


NO_PERMIT = Permit("nothing is adopted by a teardown, or while an edit is refused")


def stamp_of(operand: Obj) -> str:
    """Names one write of an Operand. The admission policy checks every write that changes it."""
    metadata = operand["metadata"]
    return digest([metadata["uid"], metadata["generation"], annotation(operand, labels.CONFIRM_ADOPT) or ""])[:16]


def sources_digest(sourced: Iterable[SourcedValue]) -> str:
    values = [(value.path, value.text) for value in sourced]
    return digest(values) if values else ""


def granted(record: Record, operand: Obj, sources: str | None) -> Leave:
    """The leave of an Operand whose last write was checked. `sources` is None while `valuesFrom` cannot be read.

    Whoever can change what `valuesFrom` gives can change the names that are rendered, with no write to the Operand. So
    the leave lapses when that changes. An edit renews it only if the new values have run, and so named nothing to
    adopt: someone who raises the version does not mean to settle a conflict that another has arranged.
    """
    old, stamp, uid = record.leave, stamp_of(operand), operand["metadata"]["uid"]
    token, origins = annotation(operand, labels.CONFIRM_ADOPT) or "", digest(dig(operand, "spec", "valuesFrom"))
    new = Leave(uid=uid, stamp=stamp, token=token, origins=origins, sources=sources)
    if old is None or old.uid != uid or old.origins != origins or token not in ("", old.token):
        return new
    if old.sources is None:
        return new
    have_run = sources is not None and record.healthy is not None and record.healthy.sources == sources
    if stamp != old.stamp and (have_run or sources == old.sources):
        return new
    return old.but(stamp=stamp, token=token, lapsed=old.lapsed or sources not in (None, old.sources))


def suspended(record: Record, operand: Obj) -> Leave | None:
    """The leave of an Operand whose last write was not checked. A new one, as after a restore, becomes the heir."""
    uid = operand["metadata"]["uid"]
    return record.leave.but(uid=uid, stamp="") if record.leave and record.leave.uid != uid else record.leave


def with_names(record: Record, revision: Revision) -> Record:
    """The record with what was rendered from the checked values. Those objects may be adopted after a lapse too."""
    leave = record.leave
    if leave is None or leave.lapsed or not leave.sources or leave.sources != revision.sources:
        return record
    names = [ref_of(obj).id for obj in (*revision.objects, *revision.hooks)]
    return record if names == leave.names else record.but(leave=leave.but(names=names))


def permit_of(leave: Leave, operand: Obj) -> Permit:
    if not leave.lapsed:
        return Permit()
    return Permit(
        f"what valuesFrom gives has changed since spec.adopt was set{_advice(operand)}", frozenset(leave.names)
    )


def unchecked(operand: Obj, token: str = "") -> Permit:
    """The refusal for a write that the admission policy did not see. A confirmation must begin with the `token`."""
    why = (
        f"the Operand was written while the admission policy {ADOPT} was not in force, so nobody's rights were checked"
    )
    return Permit(why + _advice(operand, token))


def unguarded(problem: str) -> Permit:
    return Permit(
        f"the operator cannot check anyone's right to adopt until the admission policy {ADOPT} is in force: {problem}"
    )


def _advice(operand: Obj, token: str = "") -> str:
    key = key_of(operand)
    return (
        f". If it is meant, someone with the role edit confirms it with `kubectl annotate --overwrite "
        f"-n {key.namespace} operand/{key.name} {labels.CONFIRM_ADOPT}={token}{stamp_of(operand)[:6]}`"
    )


def confirmation_in(message: str) -> str | None:
    """The value that a refusal asks for."""
    found = re.search(rf"{re.escape(labels.CONFIRM_ADOPT)}=(\w+)", message)
    return found[1] if found else None


def why_not_heir(record: Record | None, operand: Obj) -> str | None:
    """Why a new Operand may not have the orphan of its name: that has adopted, and nobody has taken `adopt` off it."""
    if record is None or record.current is None or dig(operand, "spec", "adopt"):
        return None
    if record.leave and record.leave.uid == operand["metadata"]["uid"]:
        return None
    # One that adopted under an earlier release has no leave, so only a history tells it from a new Operand.
    if not record.leave and (not record.spec.get("adopt") or dig(operand, "status", "history")):
        return None
    return f"the orphan {record.key} was left by an Operand with spec.adopt; set spec.adopt to take it over"
