"""The states of an Operand. Each is derived from the record, and none is stored."""

from enum import Enum, auto

from outlast.api import limits
from outlast.api.operand import OperandSpec
from outlast.api.record import Record
from outlast.decisions.versions import is_approved


class State(Enum):
    ABSENT = auto()  # no revision has begun
    INSTALLING = auto()  # a revision has begun, and none has been healthy before it
    CHANGING = auto()  # a revision has begun in place of a healthy one
    ROLLING_BACK = auto()  # the last healthy revision is being put back
    FAILED = auto()  # a revision ran out of time with no way back, and settles if it recovers
    SOAKING = auto()  # a rollout brought the current revision, which has yet to stay healthy for long enough
    SETTLED = auto()  # the current revision has been healthy
    ROLLED_BACK = auto()  # the same, but what is asked for is a revision that failed
    REBUILT = auto()  # what runs is known only from live objects


def state_of(record: Record) -> State:
    current = record.current
    if current is None:
        return State.ABSENT
    if current.settled:
        if not current.is_rendered:
            return State.REBUILT
        if is_soaking(record):
            return State.SOAKING
        return State.ROLLED_BACK if record.failure else State.SETTLED
    if any(past.number == current.number and past.outcome == "Failed" for past in record.history):
        return State.FAILED
    if current.restored:
        return State.ROLLING_BACK
    return State.CHANGING if record.previous else State.INSTALLING


def is_soaking(record: Record) -> bool:
    current, upgrade = record.current, record.upgrade
    return bool(current and current.settled and upgrade and upgrade.soak and not upgrade.failed)


def running_version(record: Record, spec: OperandSpec) -> str | None:
    """The current revision's version, unless an earlier Operand of this name left one of another package."""
    current = record.current
    if current is None or len(current.version) > limits.VERSION_CHARS:  # an earlier release rebuilt it from a forgery
        return None
    return current.version if current.package in ("", spec.package) else None


def is_on_trial(record: Record, spec: OperandSpec) -> bool:
    """Whether the current revision would be rolled back if it failed."""
    current, previous = record.current, record.previous
    is_leaving = record.upgrade and record.upgrade.leaving and not record.upgrade.failed  # a withdrawn release
    is_watched = is_soaking(record) or (record.before_soak and record.upgrade and not record.upgrade.failed)
    if current is None or previous is None or (current.restored and not (is_leaving or is_watched)):
        return False
    return spec.rollback and current.reversible and is_approved(previous.version, spec.approved_versions)
