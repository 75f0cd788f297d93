"""Whether a live object is healthy: by kind for the built-in ones, by the kstatus conventions for the rest."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

from outlast.api import objects
from outlast.api.objects import GroupKind, Obj, annotation, condition_of, dig, group_kind, is_terminating, ref_of
from outlast.api.times import epoch_of

_FIRST_STATUS = 10.0  # seconds that a controller has to say something of a new custom resource


@dataclass(frozen=True)
class Health:
    state: Literal["Healthy", "Progressing", "Unhealthy"]
    message: str = ""
    until: float | None = None  # when time alone would change it


HEALTHY = Health("Healthy")


def assess(obj: Obj) -> Health:
    kind = group_kind(obj)
    if is_terminating(obj) and not (kind == objects.JOB and job_outcome(obj)):  # a finished Job may be cleaned away
        problem: Health | None = Health("Progressing", "is being deleted")
    elif kind in _CHECKS:
        problem = _CHECKS[kind](obj)
    else:
        problem = _kstatus(obj) if "." in kind[0] else None  # the group of a custom kind always has a dot
    return HEALTHY if problem is None else Health(problem.state, f"{ref_of(obj)} {problem.message}")


def awaiting_status(obj: Obj, now: float, timeout: float) -> Health | None:
    """For an object whose kind has a status: whether it is a new custom resource that no controller has reported on.

    Some never get a status, so the wait is short, and never long enough to make the revision time out.
    """
    created, kind = obj["metadata"].get("creationTimestamp"), group_kind(obj)
    if obj.get("status") or not created or "." not in kind[0]:
        return None
    until = epoch_of(created) + min(_FIRST_STATUS, timeout / 2)
    if not now < until <= now + 2 * _FIRST_STATUS:  # past that, the API server's clock is far ahead of ours
        return None
    return Health("Progressing", f"{ref_of(obj)} is waiting for its controller", until)


def is_available(workload: Obj) -> bool:
    """Whether some pod can answer, or none is wanted."""
    if group_kind(workload) == objects.DAEMON_SET:
        wanted, available = _count(workload, "desiredNumberScheduled"), _count(workload, "numberAvailable")
        return available > 0 or (wanted == 0 and not _unseen(workload))
    return _count(workload, "availableReplicas") > 0 or _replicas(workload) == 0


def job_outcome(job: Obj) -> Literal["Complete", "Failed"] | None:
    if _holding(job, "Complete"):
        return "Complete"
    return "Failed" if _holding(job, "Failed") else None


def _count(obj: Obj, field: str) -> int:
    return int(dig(obj, "status", field) or 0)


def _replicas(obj: Obj) -> int:
    replicas = dig(obj, "spec", "replicas")
    return 1 if replicas is None else int(replicas)


def _holding(obj: Obj, type: str, status: str = "True") -> Obj | None:
    condition = condition_of(obj, type)
    return condition if condition and condition.get("status") == status else None


def _why(condition: Obj | None) -> str:
    text = condition and (condition.get("message") or condition.get("reason"))
    return f": {text}" if text else ""


def _unseen(obj: Obj) -> Health | None:
    if _count(obj, "observedGeneration") < obj["metadata"].get("generation", 1):
        return Health("Progressing", "is waiting for its controller")
    return None


def _short(have: int, want: int, what: str) -> Health | None:
    return Health("Progressing", f"has {have} of {want} pods {what}") if have < want else None


def _surplus(obj: Obj) -> Health | None:
    return Health("Progressing", "still has old pods") if _count(obj, "replicas") > _replicas(obj) else None


def _refused(obj: Obj) -> Health | None:
    failure = _holding(obj, "ReplicaFailure")
    return Health("Unhealthy", f"cannot create pods: {refusal(failure.get('message', ''))}") if failure else None


def refusal(message: str) -> str:
    """Why the API server refused a pod, without the pod's random name and a quota's running totals."""
    return message.split("is forbidden: ", 1)[-1].split(", used: ", 1)[0]


def _deployment(obj: Obj) -> Health | None:
    if unseen := _unseen(obj):
        return unseen
    want = _replicas(obj)
    problem = (
        _short(_count(obj, "updatedReplicas"), want, "updated")
        or _surplus(obj)
        or _short(_count(obj, "availableReplicas"), want, "available")
    )
    if problem is None:
        return None
    if dig(condition_of(obj, "Progressing"), "reason") == "ProgressDeadlineExceeded":
        problem = Health("Unhealthy", f"{problem.message}, past its progress deadline")
    elif dig(obj, "spec", "paused"):
        problem = Health("Progressing", f"is paused, and {problem.message}")
    return _refused(obj) or problem


def _replica_set(obj: Obj) -> Health | None:
    return _unseen(obj) or _refused(obj) or _short(_count(obj, "availableReplicas"), _replicas(obj), "available")


def _rolls_by_itself(obj: Obj) -> bool:
    return bool(dig(obj, "spec", "updateStrategy", "type") != "OnDelete")


def _stateful_set(obj: Obj) -> Health | None:
    want = _replicas(obj)
    held_back = dig(obj, "spec", "updateStrategy", "rollingUpdate", "partition") or 0
    return (
        _unseen(obj)
        or _short(_count(obj, "availableReplicas"), want, "available")
        or _short(_count(obj, "updatedReplicas"), want - held_back if _rolls_by_itself(obj) else 0, "updated")
        or _surplus(obj)
    )


def _daemon_set(obj: Obj) -> Health | None:
    want = _count(obj, "desiredNumberScheduled")
    return (
        _unseen(obj)
        or _short(_count(obj, "updatedNumberScheduled"), want if _rolls_by_itself(obj) else 0, "updated")
        or _short(_count(obj, "numberAvailable"), want, "available")
    )


def _job(obj: Obj) -> Health | None:
    outcome = job_outcome(obj)
    if outcome == "Failed":
        return Health("Unhealthy", f"failed{_why(condition_of(obj, 'Failed'))}")
    return None if outcome or dig(obj, "spec", "suspend") else Health("Progressing", "has not finished")


def _pod(obj: Obj) -> Health | None:
    phase = dig(obj, "status", "phase")
    if phase == "Failed":
        return Health("Unhealthy", "failed")
    return None if phase == "Succeeded" or _holding(obj, "Ready") else Health("Progressing", "is not ready")


def _claim(obj: Obj) -> Health | None:
    phase = dig(obj, "status", "phase")
    if phase == "Lost":
        return Health("Unhealthy", "has lost its volume")
    # Until a provisioner is asked, the claim may be waiting for a pod of a later phase. If it can never bind, that pod
    # is unschedulable and says why.
    if phase != "Bound" and annotation(obj, "volume.kubernetes.io/storage-provisioner"):
        return Health("Progressing", "is waiting for its volume")
    return None


def _crd(obj: Obj) -> Health | None:
    if conflict := _holding(obj, "NamesAccepted", "False"):
        return Health("Unhealthy", f"has a name that is taken{_why(conflict)}")
    return None if _holding(obj, "Established") else Health("Progressing", "is not established")


def _api_service(obj: Obj) -> Health | None:
    if _holding(obj, "Available"):
        return None
    return Health("Progressing", f"is not available{_why(condition_of(obj, 'Available'))}")


def _kstatus(obj: Obj) -> Health | None:
    generation, ready = obj["metadata"].get("generation"), condition_of(obj, "Ready")
    for seen in (dig(obj, "status", "observedGeneration"), dig(ready, "observedGeneration")):
        if isinstance(seen, int) and generation is not None and seen < generation:
            return Health("Progressing", "is waiting for its controller")
    if stalled := _holding(obj, "Stalled"):
        return Health("Unhealthy", f"is stalled{_why(stalled)}")
    if reconciling := _holding(obj, "Reconciling"):
        return Health("Progressing", f"is reconciling{_why(reconciling)}")
    if ready and ready.get("status") != "True":
        return Health("Progressing", f"is not ready{_why(ready)}")
    return None


_CHECKS: dict[GroupKind, Callable[[Obj], Health | None]] = {
    objects.DEPLOYMENT: _deployment,
    ("apps", "ReplicaSet"): _replica_set,
    objects.STATEFUL_SET: _stateful_set,
    objects.DAEMON_SET: _daemon_set,
    objects.JOB: _job,
    objects.POD: _pod,
    objects.CLAIM: _claim,
    objects.CRD: _crd,
    objects.API_SERVICE: _api_service,
}
