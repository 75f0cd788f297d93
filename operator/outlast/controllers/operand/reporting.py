"""The end of every pass: the status, the Events and the metrics."""

import time

from outlast.api import labels
from outlast.api.objects import Obj, annotation, condition_of
from outlast.api.record import Past
from outlast.api.times import timestamp
from outlast.controllers.operand.context import Pass, Services
from outlast.controllers.status import write_status
from outlast.kube.resources import OPERANDS

_ROUTINE = frozenset({"Succeeded", "Progressing", "TearingDown", "DependencyNotReady"})


def tell_notices(services: Services, this: Pass) -> None:
    for notice in this.installation.notices:
        message = this.installation.redact(notice.message)
        services.events.record(this.operand, notice.reason, message, warning=notice.warning)
        if notice.reason == "Repaired" and notice.about:
            services.metrics.repairs.labels(notice.about.kind).inc()


async def publish_status(services: Services, this: Pass) -> None:
    """Fields that the pass had no news of stay as they were."""
    operand, generation = this.operand, this.operand["metadata"]["generation"]
    fields = {**this.shown, **this.status}
    success = f"version {fields.get('installedVersion')} is healthy"
    conditions = this.report.summarise(generation, timestamp(time.time()), success)
    status = {
        **fields,
        "observedGeneration": generation,
        "lastHandledReconcileAt": annotation(operand, labels.REQUESTED_AT) or fields.get("lastHandledReconcileAt"),
        "conditions": conditions,
    }
    services.metrics.operand_is(this.key, conditions)
    if {field: value for field, value in status.items() if value is not None} == this.shown:
        return
    written = await services.caches.operands.through(
        this.key, write_status(this.installation.api, OPERANDS, operand, status)
    )
    # Our own write is not announced, and its result may hold a change that this pass has not seen.
    if _asked_of(written) != _asked_of(operand):
        this.again_in(0)
    services.caches.interests.changed(("operand", this.key))
    ready = conditions[0]
    if ready["reason"] != (condition_of(operand, "Ready") or {}).get("reason"):
        reason = "Ready" if ready["status"] == "True" else ready["reason"]
        services.events.record(operand, reason, ready["message"], warning=ready["reason"] not in _ROUTINE)


def _asked_of(operand: Obj) -> list[object]:
    return [operand["metadata"].get(field) for field in ("generation", "labels", "annotations", "finalizers")]


def history(entries: list[Past]) -> list[Obj] | None:
    return [
        {
            "revision": past.number,
            "version": past.version,
            "startedAt": timestamp(past.started),
            "outcome": past.outcome,
            **({"cause": past.cause} if past.cause else {}),
        }
        for past in entries
    ] or None
