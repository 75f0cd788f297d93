"""Turning how the objects stand into conditions and status fields."""

import time

from outlast.api.conditions import Condition, stamp
from outlast.api.objects import Obj, Ref, group_of, ref_of
from outlast.api.record import Revision
from outlast.api.times import timestamp
from outlast.controllers.operand.conclude import Course
from outlast.controllers.operand.context import Pass, Services
from outlast.controllers.operand.judge import Verdict
from outlast.lifecycle.apply import Deployed
from outlast.lifecycle.objects.converge import describe
from outlast.lifecycle.rollback import is_on_trial


def report_installed(this: Pass, revision: Revision | None = None, deployed: Deployed | None = None) -> None:
    """An upgrade that may yet be rolled back changes nothing here, since the pods that serve are the old ones."""
    shown, healthy = this.shown.get("installedVersion"), this.record.healthy
    version: str | None
    if revision and is_on_trial(this.installation) and healthy:
        version = healthy.version
    elif revision and deployed and deployed.complete:
        version = revision.version
    else:
        version = shown or (healthy.version if healthy else None)
    this.status["installedVersion"] = version
    if deployed and deployed.unreadable:
        this.report.add(Condition("Installed", "Unknown", "LookupFailed", str(deployed.errors[0])))
    elif version:
        this.report.succeed("Installed", f"version {version} is deployed")
    else:
        this.report.add(Condition("Installed", "False", "Absent", "no revision is fully applied"))


def report_findings(
    services: Services, this: Pass, revision: Revision, deployed: Deployed, verdict: Verdict, course: Course
) -> None:
    healthy = _healthy(this, deployed, verdict, course)
    this.report.add(healthy)
    _report_applied(this, deployed, verdict, healthy)
    report_installed(this, revision, deployed)
    _report_drift(services, this, deployed)
    for rule in verdict.rules:
        this.report.add(rule.condition, gates_ready=rule.gates_ready)
    olm = verdict.olm if this.installation.spec.approved_csvs else None
    if olm:
        this.report.add(olm.condition)
    this.status["installPlans"] = olm.plans if olm else None
    this.status["objects"] = _objects(this, deployed, verdict)


def _healthy(this: Pass, deployed: Deployed, verdict: Verdict, course: Course) -> Condition:
    state, message = verdict.health.state, verdict.health.message
    if state == "Healthy" and deployed.complete:
        return Condition("Healthy", "True")
    message = this.installation.redact(message or deployed.shortfall or "")
    if course is Course.TIMED_OUT:
        return Condition("Healthy", "False", "TimedOut", message)
    return Condition("Healthy", "False", "Unhealthy" if state == "Unhealthy" else "Progressing", message)


def _report_applied(this: Pass, deployed: Deployed, verdict: Verdict, healthy: Condition) -> None:
    for error in deployed.errors:
        this.fail(error)
    if this.report["Applied"]:
        return
    if deployed.complete:
        this.report.succeed("Applied")
    elif this.installation.spec.suspend:
        this.report.add(
            Condition("Applied", "False", "Suspended", f"{deployed.shortfall}, and the Operand is suspended")
        )
    else:  # Ready takes this message, so it has to carry the cause
        message = ": ".join(filter(None, (deployed.shortfall, verdict.problem())))
        this.report.add(Condition("Applied", "False", healthy.reason, this.installation.redact(message)))


def _report_drift(services: Services, this: Pass, deployed: Deployed) -> None:
    spec = this.installation.spec
    if not deployed.drift:
        this.report.add(Condition("Drifted", "False"))
        return
    message = this.installation.redact("; ".join(describe(ref, changes) for ref, changes in deployed.drift.items()))
    waits = [wait for ref in deployed.drift if (wait := services.fights.next_repair(this.key, ref)) is not None]
    if waits and spec.drift.mode == "Repair" and not spec.suspend:
        advice = "each repair is undone, so repairs are slowed; stop that, or add the path to spec.drift.ignore"
        this.report.add(Condition("Drifted", "True", "Contested", f"{message}; {advice}"))
        this.again_in(min(waits))
    else:
        this.report.add(Condition("Drifted", "True", "NotRepaired", message))


def _objects(this: Pass, deployed: Deployed, verdict: Verdict) -> list[Obj]:
    before = {
        (Ref(group_of(entry["apiVersion"]), entry["kind"], entry.get("namespace", ""), entry["name"]), c["type"]): c
        for entry in this.shown.get("objects", ())
        for c in entry.get("conditions", ())
    }
    generation, now, entries = this.operand["metadata"]["generation"], timestamp(time.time()), []
    for obj in deployed.wanted:
        ref = ref_of(obj)
        results = [stamp(c, before.get((ref, c.type)), generation, now) for c in verdict.by_object.get(ref, ())]
        entry = {"apiVersion": obj["apiVersion"], "kind": ref.kind, "namespace": ref.namespace, "name": ref.name}
        entries.append({field: value for field, value in {**entry, "conditions": results}.items() if value})
    return entries
