"""How a record moves from one revision to the next. These change the record; the caller saves it."""

from outlast.api import labels, limits
from outlast.api.conditions import printable
from outlast.api.objects import Obj, annotation, ref_of
from outlast.api.record import Entry, Failure, Outcome, Past, Record, Revision
from outlast.manifests.ordering import is_kept, phase


def enter_inventory(record: Record, objects: list[Obj], *, reachable: bool = False) -> None:
    for obj in objects:
        old = record.inventory.get(ref_of(obj).id)
        record.inventory[ref_of(obj).id] = Entry(
            api_version=obj["apiVersion"],
            keep=is_kept(obj),
            phase=phase(obj),
            reachable=old.reachable if old else reachable,
        )


def begin(record: Record, revision: Revision, now: float) -> None:
    if record.history and record.history[0].outcome == "Progressing":
        record.history[0].outcome = "Superseded"
    revision.number, revision.started, revision.settled = _next_number(record), now, False
    record.previous, record.current = record.healthy, revision
    _take_over(record, revision)
    review_runs(record)
    _remember(record, Past(number=revision.number, version=revision.version, started=now))


def amend(record: Record, current: Revision, revision: Revision) -> None:
    """New inputs gave the objects that are there already, so there is nothing to roll out."""
    revision.number, revision.started, revision.settled = current.number, current.started, current.settled
    record.current = revision
    _take_over(record, revision)


def settle(record: Record, revision: Revision) -> None:
    revision.settled, record.previous = True, None
    if record.upgrade and record.upgrade.version == revision.version:
        record.upgrade = None
    conclude(record, revision, "Healthy", None)


def roll_back(record: Record, failed: Revision, restored: Revision, cause: str, now: float) -> None:
    conclude(record, failed, "RolledBack", cause)
    what = f"version {failed.version}" if failed.version != restored.version else f"revision {failed.number}"
    message = f"{what} was rolled back, and {restored.version} runs as before: {cause}"
    record.failure = Failure(inputs=failed.inputs, watched=failed.watched, message=printable(message))
    restored.restored = True
    begin(record, restored, now)


def refuse(record: Record, revision: Revision, cause: str, now: float) -> bool:
    """Note a revision that the dry run refused. False if that was noted already."""
    cause = printable(cause)
    if record.history and (record.history[0].version, record.history[0].cause) == (revision.version, cause):
        return False
    past = Past(number=_next_number(record), version=revision.version, started=now, outcome="Failed", cause=cause)
    _remember(record, past)
    return True


def conclude(record: Record, revision: Revision, outcome: Outcome, cause: str | None) -> bool:
    """False if that was its outcome already."""
    past = next((past for past in record.history if past.number == revision.number), None)
    if past is None or past.outcome == outcome:
        return False
    past.outcome, past.cause = outcome, cause and printable(cause)
    return True


def _take_over(record: Record, revision: Revision) -> None:
    record.generated = {**record.generated, **revision.generated}
    record.rotations = record.rotations if revision.restored else {**record.rotations, **revision.rotations}
    record.rebuilt = record.hooks_done = False
    enter_inventory(record, revision.objects)


def _next_number(record: Record) -> int:
    return record.history[0].number + 1 if record.history else 1


def _remember(record: Record, past: Past) -> None:
    record.history = [past, *record.history][: limits.HISTORY]


def review_runs(record: Record) -> None:
    """At a new revision: a Job that failed gets another try, and one that no revision has is forgotten."""
    known = {annotation(obj, labels.DIGEST) for revision in record.revisions for obj in revision.objects}
    record.jobs = {stamp: run for stamp, run in record.jobs.items() if stamp in known}
    for run in record.jobs.values():
        if run.outcome == "Failed":
            run.outcome = "Retry"
