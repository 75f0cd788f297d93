"""The report: an Operand's status, from the observation with which its pass ended."""

from collections.abc import Iterable, Iterator
from typing import Any

import orjson

from outlast.api import conditions, limits
from outlast.api.conditions import Condition, Report, stamp
from outlast.api.errors import DependencyNotReady, InvalidValues, RolledBack, StepError
from outlast.api.objects import Obj, Ref, dig, group_of, ref_of, requested_at
from outlast.api.operand import HistoryChange, HistoryEntry, ObjectStatus, OperandStatus
from outlast.api.record import Record
from outlast.api.times import timestamp
from outlast.decisions import outputs
from outlast.decisions.drift import describe
from outlast.decisions.health.verdict import Verdict
from outlast.decisions.operand import patience, rollback
from outlast.decisions.operand.actions import Fail
from outlast.decisions.operand.facts import Deployed, Observation
from outlast.decisions.operand.revisions import redact, superseded
from outlast.decisions.operand.states import is_on_trial
from outlast.decisions.policies import windows
from outlast.decisions.policies.policy import SHAPING
from outlast.decisions.recall.requests import status_of_rollback
from outlast.decisions.recall.soaking import soaks_until
from outlast.decisions.recall.withdrawal import condition_of_withdrawal


def errors_of(seen: Observation) -> Iterator[StepError]:
    """All that went wrong in a pass, most telling first."""
    if seen.choice.error:
        yield seen.choice.error
    elif isinstance(seen.inputs, StepError):
        is_waiting = isinstance(seen.inputs, DependencyNotReady)  # for an output, which a cycle never gives
        yield (is_waiting and seen.dependencies.cycle) or seen.inputs
    yield from (_as_of_now(seen, hold.error) for _, hold in seen.held if hold.error)
    yield from map(InvalidValues, windows.faults(seen.spec.windows))
    if seen.dependencies.cycle:
        yield seen.dependencies.cycle
    yield from seen.deployed.errors if seen.deployed else ()


def _as_of_now(seen: Observation, error: StepError) -> StepError:
    current = seen.record.current
    if not (isinstance(error, RolledBack) and current):
        return error
    if seen.deployed and seen.verdict:
        problem = seen.problem
    else:
        problem = None if current.settled else "it is still being applied"
    return RolledBack(rollback.account(str(error), current, problem and redact(seen.record, problem)))


def status_of(seen: Observation, also: Iterable[Condition] = ()) -> OperandStatus:
    """The status after a pass that came to rest. `also` are conditions that no decision depends on."""
    report, choice = _report(seen.operand), seen.choice
    report.add(seen.pending or Condition("UpgradePending", "False"))
    for condition in (*also, condition_of_withdrawal(seen), choice.approved):
        if condition:
            report.add(condition)
    for error in errors_of(seen):
        if (known := report[error.condition]) is None or known.status == "True":
            report.fail(error, stalls=False if patience.awaits_until(seen, error) else None)
    if choice.release:
        report.succeed("Resolved", f"OperandTemplate {choice.release.name}")
        if report["Rendered"] is None and not isinstance(seen.inputs, StepError):
            report.succeed("Rendered")
    installed = _installed_version(seen)
    report.add(_installed(installed, seen.deployed))
    news: dict[str, Any] = {
        "installed_version": installed,
        "available_version": None if choice.available == installed else choice.available,
        "outputs": outputs.shown(seen.record),
        "policies": _policies(seen),
        "history": _history(seen.record),
        "rollback": status_of_rollback(seen),
        "soaking_until": (until := soaks_until(seen)) and timestamp(until),
    }
    if seen.deployed and seen.verdict:
        news |= _report_objects(report, seen, seen.deployed, seen.verdict)
    return _status(seen.operand, report, seen.now, news)


def interrupted(operand: Obj, record: Record | None, cause: Condition, now: float) -> OperandStatus:
    """The status after a teardown's pass, or one that was cut short. `record` is None if it cannot be read."""
    report = _report(operand)
    report.add(cause)
    if record is None:
        report.add(Condition("Installed", "Unknown", "LookupFailed", cause.message))
        return _status(operand, report, now, {})
    installed = dig(operand, "status", "installedVersion") or (record.healthy.version if record.healthy else None)
    report.add(_installed(installed, None))
    return _status(operand, report, now, {"installed_version": installed})


def _report(operand: Obj) -> Report:
    return Report(conditions.OPERAND, dig(operand, "status", "conditions") or ())


def _status(operand: Obj, report: Report, now: float, news: dict[str, Any]) -> OperandStatus:
    """Fields that the pass has no news of stay as they were."""
    shown, generation = operand.get("status") or {}, operand["metadata"]["generation"]
    fields = {name: shown[f.alias] for name, f in OperandStatus.model_fields.items() if f.alias in shown} | news
    fields["observed_generation"] = generation
    if requested := requested_at(operand):
        fields["last_handled_reconcile_at"] = requested
    success = f"version {fields.get('installed_version')} is healthy"
    return OperandStatus.stored(fields | {"conditions": report.summarise(generation, timestamp(now), success)})


def _policies(seen: Observation) -> list[str] | None:
    """Those that shape its objects, and those that match and shape nothing."""
    current, view = seen.record.current, seen.policies
    shaping = {shape.name for shape in (current.policies if current and current.is_rendered else view.has)}
    others = {name for name, copy in view.copies.items() if copy.matches and not any(map(copy.spec.get, SHAPING))}
    return sorted(shaping | others) or None


def _installed_version(seen: Observation) -> str | None:
    """The version to show as installed. While an upgrade may yet be rolled back, that is still the old one."""
    current, healthy = seen.record.current, seen.record.healthy
    if healthy and is_on_trial(seen.record, seen.spec):
        return healthy.version
    if current and seen.deployed and seen.deployed.complete:
        return current.version
    return seen.shown.get("installedVersion") or (healthy.version if healthy else None)


def _installed(version: str | None, deployed: Deployed | None) -> Condition:
    if deployed and deployed.unreadable:
        return Condition("Installed", "Unknown", "LookupFailed", str(deployed.errors[0]))
    if version:
        return Condition("Installed", "True", message=f"version {version} is deployed")
    return Condition("Installed", "False", "Absent", "no revision is fully applied")


def _report_objects(report: Report, seen: Observation, deployed: Deployed, verdict: Verdict) -> dict[str, Any]:
    """Add the conditions that describe the live objects, and return the fields that do."""
    healthy = _healthy(seen, deployed, verdict)
    report.add(healthy)
    report.add(report["Applied"] or _applied(seen, deployed, verdict, healthy))
    report.add(_drifted(seen, deployed))
    for rule in verdict.rules:
        report.add(rule.condition, gates_ready=rule.gates_ready)
    olm = verdict.olm if seen.spec.approved_csvs else None
    if olm:
        report.add(olm.condition)
    return {"install_plans": olm.plans if olm else None, "objects": _objects(seen, deployed, verdict)}


def _healthy(seen: Observation, deployed: Deployed, verdict: Verdict) -> Condition:
    state = verdict.health.state
    if state == "Healthy" and deployed.complete:
        return Condition("Healthy", "True")
    message = _explained(seen, verdict.health.message or deployed.shortfall or "")
    if seen.timed_out:
        return Condition("Healthy", "False", "TimedOut", message)
    reason = "Unhealthy" if state == "Unhealthy" else "Progressing"
    return Condition("Healthy", "False", reason, message, stalls=Fail in seen.done)


def _applied(seen: Observation, deployed: Deployed, verdict: Verdict, healthy: Condition) -> Condition:
    if seen.lingering:
        reason = "Progressing" if patience.prunes_until(seen) else "TimedOut"
        return Condition("Applied", "False", reason, f"pruning is {seen.lingering.message}")
    if deployed.complete:
        return Condition("Applied", "True")
    if seen.spec.suspend:
        return Condition("Applied", "False", "Suspended", f"{deployed.shortfall}, and the Operand is suspended")
    # Ready takes this message, so it has to carry the cause.
    message = _explained(seen, ": ".join(filter(None, (deployed.shortfall, verdict.problem()))))
    return Condition("Applied", "False", healthy.reason, message, healthy.stalls)


def _explained(seen: Observation, problem: str) -> str:
    is_stranded = Fail in seen.done and seen.record.previous is None
    return redact(seen.record, problem) + ("; there is nothing to go back to" if is_stranded else "")


def _drifted(seen: Observation, deployed: Deployed) -> Condition:
    if not deployed.drift:
        return Condition("Drifted", "False")
    message = redact(seen.record, "; ".join(describe(ref, changes) for ref, changes in deployed.drift.items()))
    if deployed.next_repair is None:
        return Condition("Drifted", "True", "NotRepaired", message)
    advice = "each repair is undone, so repairs are slowed; stop that, or add the path to spec.drift.ignore"
    return Condition("Drifted", "True", "Contested", f"{message}; {advice}")


def _objects(seen: Observation, deployed: Deployed, verdict: Verdict) -> list[ObjectStatus]:
    before = {
        (Ref(group_of(entry["apiVersion"]), entry["kind"], entry.get("namespace", ""), entry["name"]), c["type"]): c
        for entry in seen.shown.get("objects", ())
        for c in entry.get("conditions", ())
    }
    generation, now, entries = seen.operand["metadata"]["generation"], timestamp(seen.now), []
    room = limits.OBJECT_CONDITIONS_BYTES  # the Operand's own conditions sum up those that are left out
    for obj in deployed.wanted:
        ref = ref_of(obj)
        found = verdict.by_object.get(ref, ()) if room > 0 else ()
        results = [stamp(c, before.get((ref, c.type)), generation, now) for c in found]
        room -= len(orjson.dumps(results)) if results else 0
        entry = {"apiVersion": obj["apiVersion"], "kind": ref.kind, "namespace": ref.namespace or None}
        entries.append(ObjectStatus.stored(entry | {"name": ref.name, "conditions": results or None}))
    return entries


def _history(record: Record) -> list[HistoryEntry] | None:
    """Only the current revision can be in progress, whatever an earlier release of outlast recorded."""
    return [
        HistoryEntry(
            revision=past.number,
            version=past.version,
            started_at=timestamp(past.started),
            outcome=past.outcome,
            cause=past.cause or None,
            triggers=past.triggers or None,
            changes=[HistoryChange.stored({"what": c.what, "from": c.old, "to": c.new}) for c in past.changes] or None,
            changed_by=past.managers or None,
        )
        for past in superseded(record.history, sparing=record.current.number if record.current else None)
    ] or None
