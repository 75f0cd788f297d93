"""The end of every pass: the status, the Events and the metrics."""

import asyncio
from collections.abc import Iterable
from itertools import islice

from outlast.api.notices import Notice
from outlast.api.objects import Obj, condition_of, key_of
from outlast.api.operand import OperandStatus
from outlast.api.record import Record
from outlast.controllers.operand.services import Services
from outlast.controllers.status import put_status
from outlast.controllers.stubs import is_stub, of_operand
from outlast.decisions.operand.revisions import redact
from outlast.kube.errors import ApiError
from outlast.kube.resources import OPERANDS
from outlast.turns.turn import checkpoint

_ROUTINE = frozenset({"Succeeded", "Progressing", "TearingDown", "DependencyNotReady"})
_WHEN_STOPPING = 10  # Events of a pass that is cancelled, which must not hold up a handover


async def tell(services: Services, operand: Obj, record: Record, notices: Iterable[Notice]) -> None:
    is_stopping = (task := asyncio.current_task()) and task.cancelling()
    for notice in islice(notices, _WHEN_STOPPING if is_stopping else None):
        if not is_stopping:
            await checkpoint()
        services.events.record(operand, notice.reason, redact(record, notice.message), warning=notice.warning)
        if notice.reason == "Repaired" and notice.about:
            services.metrics.repairs.labels(notice.about.kind).inc()


async def publish_status(services: Services, operand: Obj, status: OperandStatus) -> float | None:
    """Write the status if it has changed. Returns 0 if the Operand has changed meanwhile, and needs another pass."""
    key, fields, caches = key_of(operand), status.wire(), services.caches
    services.metrics.operand_is(key, fields["conditions"])
    if fields == operand.get("status"):
        return None
    try:
        written = await caches.operands.through(key, put_status(caches.api, OPERANDS, operand, fields))
    except ApiError as error:
        if error.absent:
            return None
        raise
    caches.interests.changed(("operand", key))
    ready = fields["conditions"][0]
    if ready["reason"] != (condition_of(operand, "Ready") or {}).get("reason"):
        reason = "Ready" if ready["status"] == "True" else ready["reason"]
        services.events.record(operand, reason, ready["message"], warning=ready["reason"] not in _ROUTINE)
    # Our own write is not announced, and its result may hold a change that this pass has not seen.
    return 0 if _asked_of(of_operand(written) if is_stub(operand) else written) != _asked_of(operand) else None


def _asked_of(operand: Obj) -> list[object]:
    return [operand["metadata"].get(field) for field in ("generation", "labels", "annotations", "finalizers")]
