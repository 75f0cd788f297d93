"""Why a workload's pods are not ready.

A message stays the same for as long as its cause holds, because each new text is a status write. It never quotes a
container's own output (termination messages, probe responses), which may hold secrets; `last_words` is for that.
"""

from collections.abc import Iterable, Iterator
from enum import IntEnum, auto
from typing import NamedTuple

from outlast.api.objects import Obj, condition_of, dig, is_terminating
from outlast.api.times import claimed_epoch, epoch_of
from outlast.decisions.health.builtin import Health, refusal

_PULL = frozenset({"ErrImagePull", "ImagePullBackOff", "ErrImageNeverPull", "InvalidImageName", "RegistryUnavailable"})
_STUCK = {
    "FailedMount": "cannot mount a volume",
    "FailedAttachVolume": "cannot attach a volume",
    "FailedCreatePodSandBox": "cannot get a sandbox",
}
_METADATA = ("name", "namespace", "uid", "resourceVersion", "labels", "creationTimestamp", "deletionTimestamp")
_STATUSES = ("initContainerStatuses", "containerStatuses")
_CRASH_MEMORY = 600.0  # seconds after which the kubelet, too, forgets that a container crashed
_PATIENCE = 600.0


class _Rank(IntEnum):
    IMAGE = auto()
    CONFIGURATION = auto()
    CRASH = auto()
    REFUSED = auto()
    FAILED = auto()
    UNSCHEDULABLE = auto()
    STUCK = auto()
    STARTING = auto()


class _Finding(NamedTuple):
    rank: _Rank
    text: str
    until: float | None = None  # when time alone would change it


def cause(pods: Iterable[Obj], events: Iterable[Obj], now: float, patience: float = _PATIENCE) -> Health | None:
    """The most telling cause among a workload's pods, and the events about them and about the workload.

    A pod that waits for a node or a volume is Progressing, since one may be on its way, until it is `patience` old.
    """
    pods, events = [pod for pod in pods if not is_terminating(pod)], sorted(events, key=_last_seen, reverse=True)
    ranked = [(found.rank, Health("Unhealthy", found.text)) for found in _refusals(pods, events)]
    for pod in pods:
        ranked += ((found.rank, _as_health(pod, found, now, patience)) for found in _of_pod(pod, events, now))
    if not ranked:
        return None
    return min(ranked, key=lambda each: (each[1].state != "Unhealthy", each[0], each[1].message))[1]


def why_unbound(events: Iterable[Obj]) -> Health:
    """What to say of a claim that is still Pending, given the events about it. The message follows its name."""
    latest = max(events, key=_last_seen, default=None)
    if latest is None:
        return Health("Progressing", "is not bound")
    is_refused = latest.get("reason") in ("FailedBinding", "ProvisioningFailed", "VolumeMismatch")
    return Health("Unhealthy" if is_refused else "Progressing", f"is not bound: {latest.get('message', '')}")


def cannot_serve(pod: Obj, now: float) -> bool:
    """Whether an unready pod has never started or keeps crashing, so that deleting it interrupts nothing."""
    return dig(pod, "status", "phase") == "Pending" or any(f.rank <= _Rank.CRASH for f in _of_pod(pod, [], now))


def _as_health(pod: Obj, found: _Finding, now: float, patience: float) -> Health:
    message = f"Pod {pod['metadata']['name']}: {found.text}"
    if found.rank is _Rank.STARTING:
        return Health("Progressing", message)
    if found.rank in (_Rank.UNSCHEDULABLE, _Rank.STUCK):
        created = pod["metadata"].get("creationTimestamp")
        until = epoch_of(created) + patience if created else None
        if until is None or now < until:
            return Health("Progressing", message, until)
    return Health("Unhealthy", message, found.until)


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


def _of_pod(pod: Obj, events: list[Obj], now: float) -> Iterator[_Finding]:
    status = pod.get("status") or {}
    phase = status.get("phase")
    if phase == "Succeeded" or dig(condition_of(pod, "Ready"), "status") == "True":
        return
    if phase == "Failed" and dig(pod, "spec", "restartPolicy") in (None, "Always"):
        return  # evicted: it lingers long after its replacement has started
    scheduled = condition_of(pod, "PodScheduled")
    if scheduled and scheduled.get("reason") == "Unschedulable":
        why = scheduled.get("message", "").split(" preemption:")[0].split(" no new claims to deallocate")[0]
        yield _Finding(_Rank.UNSCHEDULABLE, f"unschedulable: {why}")
    for field in _STATUSES:
        runs_on = field == "containerStatuses" and dig(pod, "spec", "restartPolicy") in (None, "Always")
        for container in (each for each in status.get(field) or () if not each.get("ready")):
            if finding := _of_container(container, _crash(pod, container, now, runs_on=runs_on)):
                yield finding
    if phase == "Failed":
        yield _Finding(_Rank.FAILED, f"failed ({status['reason']})" if status.get("reason") else "failed")
    elif phase == "Pending" and not any(dig(c, "state", "running") for c in status.get(_STATUSES[0]) or ()):
        yield from _stuck(pod, events)


def _of_container(container: Obj, crash: _Finding | None) -> _Finding | None:
    name, waiting = f"container {container['name']}", dig(container, "state", "waiting") or {}
    reason = waiting.get("reason")
    if reason in _PULL:
        return _Finding(_Rank.IMAGE, f"{name} cannot pull image {container.get('image')}")
    if reason == "CreateContainerConfigError":
        return _Finding(_Rank.CONFIGURATION, f"{name} cannot be configured: {waiting.get('message', reason)}")
    if crash:
        return crash
    if reason in ("CreateContainerError", "RunContainerError", "PostStartHookError"):
        return _Finding(_Rank.CONFIGURATION, f"{name} cannot start ({reason})")
    if dig(container, "state", "running") is not None:
        return _Finding(_Rank.STARTING, f"{name} is running but not ready")
    return None


def _crash(pod: Obj, container: Obj, now: float, *, runs_on: bool) -> _Finding | None:
    """The finding for a container that has crashed, or None.

    A crash loop passes through terminated, waiting and running, and must read the same in all three.

    Ending with code 0 is a crash only of a container that is meant to run on.
    """
    ended, until = dig(container, "state", "terminated"), None
    is_looping = dig(container, "state", "waiting", "reason") == "CrashLoopBackOff"
    if not ended and (ended := dig(container, "lastState", "terminated")) and not is_looping:
        started, unready_since = (
            dig(container, "state", "running", "startedAt"),
            dig(condition_of(pod, "Ready"), "lastTransitionTime"),
        )
        has_been_ready = started and unready_since and claimed_epoch(unready_since) > claimed_epoch(started) + 1
        until = claimed_epoch(when) + _CRASH_MEMORY if (when := ended.get("finishedAt") or started) else None
        if has_been_ready or (until is not None and now >= until):
            return None
    if not ended or (ended.get("exitCode") == 0 and not (runs_on or is_looping)):
        return None
    verb = "failed" if dig(pod, "status", "phase") == "Failed" else "is crashing"
    return _Finding(_Rank.CRASH, f"container {container['name']} {verb} with {exit_of(ended)}", until)


def exit_of(terminated: Obj) -> str:
    """How a container ended, such as "exit code 137 (OOMKilled)"."""
    detail = f" ({terminated['reason']})" if terminated.get("reason") not in (None, "Error", "Completed") else ""
    return f"exit code {terminated.get('exitCode')}{detail}"


def _stuck(pod: Obj, events: list[Obj]) -> Iterator[_Finding]:
    for event in events:
        reason = event.get("reason")
        if reason in _STUCK and dig(event, "involvedObject", "uid") == pod["metadata"].get("uid"):
            # A sandbox's error names the sandbox, which is a new one at each try.
            detail = "" if reason == "FailedCreatePodSandBox" else f": {event.get('message', '')}"
            yield _Finding(_Rank.STUCK, _STUCK[reason] + detail)


def _refusals(pods: list[Obj], events: list[Obj]) -> list[_Finding]:
    """The finding for pods that the API server has refused to create.

    Events outlive their cause, so a refusal counts only if no pod has been created since.
    """
    newest = max((pod["metadata"].get("creationTimestamp", "") for pod in pods), default="")
    for event in events:
        if event.get("reason") == "FailedCreate" and _last_seen(event) >= newest:
            owner = event.get("involvedObject") or {}
            why = refusal(event.get("message", ""))
            return [_Finding(_Rank.REFUSED, f"{owner.get('kind')} {owner.get('name')} cannot create pods: {why}")]
    return []


def _last_seen(event: Obj) -> str:
    seen = dig(event, "series", "lastObservedTime") or event.get("lastTimestamp") or event.get("eventTime")
    return str(seen or dig(event, "metadata", "creationTimestamp") or "")
