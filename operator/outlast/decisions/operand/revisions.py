"""How a record moves from one revision to the next. Each function returns a new record, or the same if none is due."""

from outlast.api import labels, limits
from outlast.api.conditions import printable
from outlast.api.errors import Refused, StepError
from outlast.api.objects import Obj, annotation, key_of, requested_at
from outlast.api.record import Failure, Outcome, Past, Record, Revision, Upgrade
from outlast.decisions.grants import templates_run
from outlast.decisions.hooks.runs import run_for
from outlast.decisions.operand import inventory, lingering, rollback
from outlast.decisions.operand.proposals import Offer
from outlast.decisions.recall.changes import with_values_noted
from outlast.rendering import generated


def mirrored(record: Record | None, operand: Obj, now: float) -> Record:
    """The record with the Operand as it is today, from which `outlast restore` can make it again."""
    metadata = operand["metadata"]
    inputs = {labels.REQUESTED_AT: requested_at(operand), labels.ROTATE: annotation(operand, labels.ROTATE)}
    copied = {
        "spec": operand["spec"],
        "labels": metadata.get("labels", {}),
        "annotations": {key: value for key, value in inputs.items() if value is not None},
    }
    if record is None:
        return Record(**key_of(operand)._asdict(), **copied)
    if all(getattr(record, field) == value for field, value in copied.items()):
        return record
    if record.spec.get("suspend") and record.current:  # time spent suspended is not the revision's fault
        record = record.but(current=record.current.but(started=now))
    return with_values_noted(record).but(**copied)


def begin(record: Record, revision: Revision, now: float) -> Record:
    revision = revision.but(number=_next_number(record), started=now, settled=False, undoes=_undone(record, revision))
    record = record.but(hook_run=run_for(record, revision, now))
    record = _take_over(_with_ways_back(record, revision).but(history=superseded(record.history)), revision)
    return _remember(_with_runs_reviewed(record), Past(number=revision.number, version=revision.version, started=now))


def _undone(record: Record, revision: Revision) -> list[Revision]:
    """The other templates that live objects may be from. A revision that has not settled has yet to undo its own."""
    unfinished = record.current if record.current and not record.current.settled else None
    if not (revision.restored or unfinished):
        return []
    known = {each.template: each for each in (*(unfinished.undoes if unfinished else ()), *templates_run(record))}
    return [each for template, each in known.items() if template != revision.template]


def _with_ways_back(record: Record, revision: Revision) -> Record:
    """An edit during a soak goes back to the revision that soaks. Anything else goes back to one that is proven."""
    current, upgrade = record.current, record.upgrade
    is_edit = current is not None and (revision.version, revision.policies) == (current.version, current.policies)
    if current and upgrade and upgrade.soak and not upgrade.failed and is_edit:
        return record.but(previous=current, before_soak=record.previous) if current.settled else record
    return record.but(previous=record.before_soak or record.previous or record.healthy, before_soak=None)


def amend(record: Record, current: Revision, revision: Revision) -> Record:
    restored = current.restored and not current.settled
    kept = revision.but(number=current.number, started=current.started, settled=current.settled, restored=restored)
    return _take_over(record, kept)


def settle(record: Record, current: Revision) -> Record:
    upgrade = None if record.upgrade and record.upgrade.version == current.version else record.upgrade
    bad_edit = "" if record.bad_edit == current.inputs else record.bad_edit
    record = record.but(current=current.but(settled=True), previous=None, upgrade=upgrade, bad_edit=bad_edit)
    return conclude(record, current, "Healthy", None)


def roll_back(record: Record, failed: Revision, restored: Revision, cause: str, now: float) -> Record:
    """Begin the restored revision, and remember which inputs are not to be tried again.

    After a failed upgrade, those include an edit that had failed before it on the version that returns.
    """
    message = rollback.recorded(failed, restored, cause)
    failure = Failure(inputs=failed.inputs, watched=failed.watched, message=printable(message))
    if failed.version == restored.version:
        record = record.but(bad_edit=failed.inputs)
    elif record.bad_edit:
        failure = failure.but(also=[record.bad_edit])
    return begin(conclude(record, failed, "RolledBack", cause).but(failure=failure), restored.but(restored=True), now)


def refuse(record: Record, version: str, cause: str, now: float) -> Record:
    """Enter in the history a revision that the dry run refused, once however often it is tried."""
    cause, since = printable(cause), record.current.number if record.current else 0
    if any(past.number > since and (past.version, past.cause) == (version, cause) for past in record.history):
        return record
    past = Past(number=_next_number(record), version=version, started=now, outcome="Failed", cause=cause)
    return _remember(record, past)


def conclude(record: Record, revision: Revision, outcome: Outcome, cause: str | None) -> Record:
    """Enter in the history how a revision has ended."""
    history = [
        past.but(outcome=outcome, cause=cause and printable(cause))
        if past.number == revision.number and past.outcome != outcome
        else past
        for past in record.history
    ]
    return record if history == record.history else record.but(history=history)


def superseded(history: list[Past], *, sparing: int | None = None) -> list[Past]:
    """The history with every revision that was in progress ended, but for the one of that number."""
    return [p.but(outcome="Superseded") if p.outcome == "Progressing" and p.number != sparing else p for p in history]


def is_final(refusal: StepError) -> bool:
    """Whether a dry run's refusal would be the same a moment later."""
    return not (isinstance(refusal, Refused) and refusal.transient)


def failed_upgrade(upgrade: Upgrade, offer: Offer | None, *, at_fault: bool, evident: bool) -> Upgrade:
    """The Operand's part in a rollout, marked as failed, and with whether the release is blamed or only suspected.

    `at_fault` says that it failed by the template's own rules, and `evident` that more time would not have helped.
    """
    suspected = upgrade.was_healthy and at_fault
    blamed = suspected and evident and not upgrade.edited
    token = upgrade.rollout_token if upgrade.leaving else offer.token if offer else ""
    return upgrade.but(failed=True, suspected=suspected, blamed=blamed, rollout_token=token)


def redact(record: Record, message: str) -> str:
    for revision in record.revisions:
        message = generated.redact_message(message, revision.sensitive)
    return generated.redact_message(message, lingering.secrets_of(record))


def _take_over(record: Record, revision: Revision) -> Record:
    record = lingering.noted(record, revision).but(
        current=revision,
        generated=record.generated | revision.generated,
        rebuilt=record.rebuilt and not revision.is_rendered,
        hooks_done=False,
    )
    return inventory.entered(record, revision.objects)


def _next_number(record: Record) -> int:
    return record.history[0].number + 1 if record.history else 1


def _remember(record: Record, past: Past) -> Record:
    return record.but(history=[past, *record.history][: limits.HISTORY])


def _with_runs_reviewed(record: Record) -> Record:
    """At a new revision, a Job that failed gets another try, and one that no revision has is forgotten.

    A failed Job that a rollback has left in place is remembered too, or the next try would take it for its own run.
    """
    known = {annotation(obj, labels.DIGEST) for revision in record.revisions for obj in revision.objects}
    kept = (
        (stamp, run)
        for stamp, run in record.jobs.items()
        if stamp in known or (record.failure and run.outcome != "Complete")
    )
    return record.but(jobs={stamp: run.but(outcome="Retry") if run.outcome == "Failed" else run for stamp, run in kept})
