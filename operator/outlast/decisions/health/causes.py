"""Why a workload's pods are not ready.

A message stays the same for as long as its cause holds, because each new text is a status write. It never quotes a
container's own output (termination messages, probe responses), which may hold secrets.
"""

from collections.abc import Iterable, Iterator
from enum import IntEnum, auto

from outlast.api.objects import Obj, condition_of, dig, is_terminating
from outlast.decisions.health.builtin import Health, refusal

_PULL = frozenset({"ErrImagePull", "ImagePullBackOff", "ErrImageNeverPull", "InvalidImageName", "RegistryUnavailable"})
_STUCK = {
    "FailedMount": "cannot mount a volume",
    "FailedAttachVolume": "cannot attach a volume",
    "FailedCreatePodSandBox": "cannot get a sandbox",
}
_METADATA = ("name", "namespace", "uid", "resourceVersion", "labels", "creationTimestamp", "deletionTimestamp")
_STATUSES = ("initContainerStatuses", "containerStatuses")


class _Rank(IntEnum):
    IMAGE = auto()
    CONFIGURATION = auto()
    CRASH = auto()
    UNSCHEDULABLE = auto()
    REFUSED = auto()
    STUCK = auto()
    STARTING = auto()


_Finding = tuple[_Rank, str]


def cause(pods: Iterable[Obj], events: Iterable[Obj]) -> Health | None:
    """The most telling cause among a workload's pods, and the events about them and about the workload."""
    pods, events = [pod for pod in pods if not is_terminating(pod)], sorted(events, key=_last_seen, reverse=True)
    findings = [(rank, f"Pod {pod['metadata']['name']}: {text}") for pod in pods for rank, text in _of_pod(pod, events)]
    findings += _refusals(pods, events)
    if not findings:
        return None
    rank, message = min(findings)
    return Health("Progressing" if rank is _Rank.STARTING else "Unhealthy", message)


def trim_pod(pod: Obj) -> Obj:
    """Reduce a pod to its owner and the fields that `cause` reads."""
    metadata, status = pod["metadata"], pod.get("status") or {}
    kept = ("name", "image", "ready", "state", "lastState")
    return {
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {key: metadata[key] for key in (*_METADATA, "ownerReferences") if key in metadata},
        "spec": {"restartPolicy": dig(pod, "spec", "restartPolicy")},
        "status": {
            "phase": status.get("phase"),
            "reason": status.get("reason"),
            "conditions": [c for c in status.get("conditions") or () if c["type"] in ("PodScheduled", "Ready")],
            **{field: [{k: c[k] for k in kept if k in c} for c in status.get(field) or ()] for field in _STATUSES},
        },
    }


def _of_pod(pod: Obj, events: list[Obj]) -> Iterator[_Finding]:
    status = pod.get("status") or {}
    phase = status.get("phase")
    if phase == "Succeeded" or dig(condition_of(pod, "Ready"), "status") == "True":
        return
    if phase == "Failed" and dig(pod, "spec", "restartPolicy") in (None, "Always"):
        return  # evicted: it lingers long after its replacement has started
    scheduled = condition_of(pod, "PodScheduled")
    if scheduled and scheduled.get("reason") == "Unschedulable":
        why = scheduled.get("message", "").split(" preemption:")[0].split(" no new claims to deallocate")[0]
        yield _Rank.UNSCHEDULABLE, f"unschedulable: {why}"
    for field in _STATUSES:
        for container in status.get(field) or ():
            if not container.get("ready") and (finding := _of_container(container)):
                yield finding
    if phase == "Failed":
        yield _Rank.STUCK, f"failed ({status['reason']})" if status.get("reason") else "failed"
    elif phase == "Pending" and not any(dig(c, "state", "running") for c in status.get(_STATUSES[0]) or ()):
        yield from _stuck(pod, events)


def _of_container(container: Obj) -> _Finding | None:
    name, waiting = f"container {container['name']}", dig(container, "state", "waiting") or {}
    reason = waiting.get("reason")
    if reason in _PULL:
        return _Rank.IMAGE, f"{name} cannot pull image {container.get('image')}"
    if reason == "CreateContainerConfigError":
        return _Rank.CONFIGURATION, f"{name} cannot be configured: {waiting.get('message', reason)}"
    # A crash loop passes through terminated, waiting and running, and must read the same in all three.
    if ended := dig(container, "state", "terminated") or dig(container, "lastState", "terminated"):
        detail = f" ({ended['reason']})" if ended.get("reason") not in (None, "Error", "Completed") else ""
        return _Rank.CRASH, f"{name} is crashing with exit code {ended.get('exitCode')}{detail}"
    if reason in ("CreateContainerError", "RunContainerError", "PostStartHookError"):
        return _Rank.CONFIGURATION, f"{name} cannot start ({reason})"
    if dig(container, "state", "running") is not None:
        return _Rank.STARTING, f"{name} is running but not ready"
    return None


def _stuck(pod: Obj, events: list[Obj]) -> Iterator[_Finding]:
    for event in events:
        reason = event.get("reason")
        if reason in _STUCK and dig(event, "involvedObject", "uid") == pod["metadata"].get("uid"):
            # A sandbox's error names the sandbox, which is a new one at each try.
            detail = "" if reason == "FailedCreatePodSandBox" else f": {event.get('message', '')}"
            yield _Rank.STUCK, _STUCK[reason] + detail


def _refusals(pods: list[Obj], events: list[Obj]) -> list[_Finding]:
    """Events outlive their cause, so a refusal counts only if no pod has been created since."""
    newest = max((pod["metadata"].get("creationTimestamp", "") for pod in pods), default="")
    for event in events:
        if event.get("reason") == "FailedCreate" and _last_seen(event) >= newest:
            owner = event.get("involvedObject") or {}
            why = refusal(event.get("message", ""))
            return [(_Rank.REFUSED, f"{owner.get('kind')} {owner.get('name')} cannot create pods: {why}")]
    return []


def _last_seen(event: Obj) -> str:
    seen = dig(event, "series", "lastObservedTime") or event.get("lastTimestamp") or event.get("eventTime")
    return str(seen or dig(event, "metadata", "creationTimestamp") or "")
