"""What the caches hold in place of an object that is large, or finds no room. No tenant can make a stub large."""

import orjson

from outlast.api import labels, limits
from outlast.api.objects import Obj, condition_of, has_finalizer, label, requested_at

_IDENTITY = ("name", "namespace", "uid", "generation", "resourceVersion", "creationTimestamp", "deletionTimestamp")
_OWNER = (labels.OPERAND, labels.NAMESPACE)
_WHOLE_STATUS = 4 * limits.KIB
_MARK = "isStub"


def is_stub(obj: Obj) -> bool:
    return _MARK in obj


def of_object(obj: Obj) -> Obj:
    """Which object it is, whose it says it is, and whether our finalizer holds it."""
    metadata = {field: obj["metadata"][field] for field in _IDENTITY if field in obj["metadata"]}
    metadata["labels"] = {name: value for name in _OWNER if (value := label(obj, name))}
    if has_finalizer(obj):  # if it is not the first, dropping it takes a second try
        metadata["finalizers"] = [labels.FINALIZER]
    return {"apiVersion": obj["apiVersion"], "kind": obj["kind"], "metadata": metadata, _MARK: True}


def of_operand(operand: Obj) -> Obj:
    """Enough to refuse it, and for other Operands to take its outputs or its objects."""
    stub, status = of_object(operand), operand.get("status") or {}
    if requested := requested_at(operand):
        stub["metadata"]["annotations"] = {labels.REQUESTED_AT: requested}
    if len(orjson.dumps(status)) > _WHOLE_STATUS:
        brief = {field: status[field] for field in ("observedGeneration", "soakingUntil") if field in status}
        brief["conditions"] = [found for type in ("Ready", "Healthy") if (found := condition_of(operand, type))]
        brief["history"] = [{k: past[k] for k in ("revision", "outcome")} for past in status.get("history", ())[:1]]
        if "objects" in status:
            brief["objects"] = [{k: v for k, v in entry.items() if k != "conditions"} for entry in status["objects"]]
        status = brief
    return stub | {"status": status} if status else stub


def of_record(secret: Obj) -> Obj:
    return {"metadata": secret["metadata"]}
