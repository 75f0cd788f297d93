"""Finding out why a workload's pods are not ready, while caching no pod that is."""

import asyncio
import heapq
import time
from collections.abc import Callable
from itertools import islice
from typing import TypeVar

from outlast.api.objects import DAEMON_SET, JOB, Key, Obj, Ref, condition_of, dig, group_kind, is_terminating, ref_of
from outlast.controllers.caches import for_notes
from outlast.decisions.health.builtin import Health
from outlast.decisions.health.causes import cause, trim_pod
from outlast.decisions.health.last_words import LastWords, last_words
from outlast.kube.client import Api
from outlast.kube.informer import Informer
from outlast.kube.resources import EVENTS, PODS
from outlast.kube.shelf import Bounds

K = TypeVar("K")
_GRACE = 1.0  # most workloads that are starting need no explanation
_SEPARATE_WATCHES = 16  # with more namespaces in trouble than this, one watch of all is cheaper
_FEW = 8
_EXAMINED = 64  # of a workload's unready pods, the newest
_EVENTS = 16  # about one pod or workload, the latest
_TELLING = frozenset({"FailedCreate", "FailedMount", "FailedAttachVolume", "FailedCreatePodSandBox"})


class Pods:
    """It watches a namespace only while one of its workloads is unhealthy."""

    def __init__(self, api: Api, wake: Callable[[Key], None]) -> None:
        self._api = api
        self._wake = wake
        self._asked: dict[Key, set[Ref]] = {}
        self._askers: dict[Ref, tuple[Key, float, Health | None]] = {}  # with its patience, and what it was told
        self._overheard: dict[Ref, tuple[str, LastWords]] = {}  # by Job, with that Job's uid
        self._watches: dict[str, tuple[Informer, Informer]] = {}
        self._pods: dict[Ref, dict[str, Obj]] = {}  # the unready ones, by workload and uid
        self._events: dict[str, dict[str, Obj]] = {}  # by the uid of their subject, and their own
        self._workloads: dict[str, Ref] = {}  # by the uid of a workload or of an unready pod
        self._uids: dict[Ref, str] = {}
        self._timer: asyncio.TimerHandle | None = None
        self._untold: dict[Ref, asyncio.TimerHandle] = {}
        self._bounds = Bounds(for_notes())

    def explain(self, key: Key, workloads: list[Obj], patience: float = 0) -> dict[Ref, Health]:
        """Given all of an Operand's unhealthy workloads: the causes known so far. It is woken when they change."""
        refs = {ref_of(workload): workload for workload in workloads}
        before = self._asked.pop(key, set())
        for ref in before:
            self._askers.pop(ref, None)
            self._workloads.pop(self._uids.pop(ref, ""), None)
        for ref in before - refs.keys():
            self._overheard.pop(ref, None)
        for ref, workload in refs.items():
            if _lacks_pods(workload):
                self._uids[ref], self._workloads[workload["metadata"]["uid"]] = workload["metadata"]["uid"], ref
            self._askers[ref] = key, patience, self._cause(ref, patience)
        if refs:
            self._asked[key] = set(refs)
        if before != refs.keys() and self._timer is None:
            self._timer = asyncio.get_running_loop().call_later(_GRACE, self._adjust)
        return {ref: found for ref in refs if (found := self._askers[ref][2])}

    def unready(self, workload: Ref) -> list[Obj]:
        return list(self._pods.get(workload, {}).values())

    def overheard(self, job: Obj) -> LastWords | None:
        """What a pod of this Job said when it last failed, even if that pod has gone since."""
        uid, words = self._overheard.get(ref_of(job), ("", None))
        return words if uid == job["metadata"]["uid"] else None

    def stop(self) -> None:
        if self._timer:
            self._timer.cancel()
        for timer in self._untold.values():
            timer.cancel()
        for watches in self._watches.values():
            for informer in watches:
                informer.stop()

    def _cause(self, workload: Ref, patience: float) -> Health | None:
        pods = self._pods.get(workload, {})
        if len(pods) > _EXAMINED:
            pods = {pod["metadata"]["uid"]: pod for pod in heapq.nlargest(_EXAMINED, pods.values(), key=_recency)}
        subjects = pods or [self._uids.get(workload, "")]
        events = [event for uid in subjects for event in islice(reversed(self._events.get(uid, {}).values()), _EVENTS)]
        return cause(pods.values(), events, time.time(), patience)

    def _adjust(self) -> None:
        self._timer = None
        wanted = {ref.namespace for ref in self._askers}
        if len(wanted) > _SEPARATE_WATCHES or (wanted and "" in self._watches):
            wanted = {""}
        for namespace in self._watches.keys() - wanted:
            pods, events = self._watches.pop(namespace)
            for informer, changed in ((pods, self._pod_changed), (events, self._event_changed)):
                informer.close()
                for obj in informer:
                    changed(obj, None, quietly=True)
        for namespace in wanted - self._watches.keys():
            warnings = "type=Warning"
            self._watches[namespace] = (
                Informer(
                    self._api, PODS, self._pod_changed, namespace=namespace, keep=_if_unready, bounds=self._bounds
                ).start(),
                Informer(
                    self._api,
                    EVENTS,
                    self._event_changed,
                    namespace=namespace,
                    fields=warnings,
                    keep=_if_telling,
                    bounds=self._bounds,
                ).start(),
            )

    def _pod_changed(self, old: Obj | None, new: Obj | None, *, quietly: bool = False) -> None:
        if old:
            _discard(self._pods, _workload_of(old), old["metadata"]["uid"])
            self._workloads.pop(old["metadata"]["uid"], None)
        if new:
            self._pods.setdefault(_workload_of(new), {})[new["metadata"]["uid"]] = new
            self._workloads[new["metadata"]["uid"]] = job = _workload_of(new)
            if job.group_kind == JOB and job in self._askers and (words := last_words([new])):
                owner = next(owner for owner in new["metadata"]["ownerReferences"] if owner.get("controller"))
                self._overheard[job] = owner["uid"], words
        for workload in {_workload_of(pod) for pod in (old, new) if pod and not quietly}:
            self._tell(workload)

    def _event_changed(self, old: Obj | None, new: Obj | None, *, quietly: bool = False) -> None:
        if old:
            _discard(self._events, old["involvedObject"]["uid"], old["metadata"]["uid"])
        if new:
            self._events.setdefault(new["involvedObject"]["uid"], {})[new["metadata"]["uid"]] = new
            if not quietly and (workload := self._workloads.get(new["involvedObject"]["uid"])):
                self._tell(workload)

    def _tell(self, workload: Ref) -> None:
        """Where there are many pods, one look serves for all the changes of a moment."""
        if len(self._pods.get(workload, ())) <= _FEW:
            self._compare(workload)
        elif workload in self._askers and workload not in self._untold:
            self._untold[workload] = asyncio.get_running_loop().call_later(_GRACE, self._compare, workload)

    def _compare(self, workload: Ref) -> None:
        if timer := self._untold.pop(workload, None):
            timer.cancel()
        if (asker := self._askers.get(workload)) and asker[2] != self._cause(workload, asker[1]):
            self._wake(asker[0])


def _discard(index: dict[K, dict[str, Obj]], key: K, uid: str) -> None:
    index.get(key, {}).pop(uid, None)
    if not index.get(key):
        index.pop(key, None)


def _recency(pod: Obj) -> tuple[bool, str, str]:
    return not is_terminating(pod), pod["metadata"].get("creationTimestamp", ""), pod["metadata"]["name"]


def _lacks_pods(workload: Obj) -> bool:
    """Only then can a refusal to create one, which lingers as an Event for an hour, be the cause."""
    status = workload.get("status") or {}
    if group_kind(workload) == DAEMON_SET:
        return bool(status.get("currentNumberScheduled", 0) < status.get("desiredNumberScheduled", 1))
    return bool((status.get("replicas") or status.get("active") or 0) < (dig(workload, "spec", "replicas") or 1))


def _workload_of(pod: Obj) -> Ref:
    metadata = pod["metadata"]
    owner = next((owner for owner in metadata.get("ownerReferences", ()) if owner.get("controller")), None)
    if owner is None:
        return ref_of(pod)
    suffix = metadata.get("labels", {}).get("pod-template-hash")
    if owner["kind"] == "ReplicaSet" and suffix:
        return Ref("apps", "Deployment", metadata["namespace"], owner["name"].removesuffix(f"-{suffix}"))
    return Ref(owner["apiVersion"].rpartition("/")[0], owner["kind"], metadata["namespace"], owner["name"])


def _if_unready(pod: Obj) -> Obj | None:
    fine = dig(pod, "status", "phase") == "Succeeded" or dig(condition_of(pod, "Ready"), "status") == "True"
    return None if fine else trim_pod(pod)


def _if_telling(event: Obj) -> Obj | None:
    if event.get("reason") not in _TELLING or not dig(event, "involvedObject", "uid"):
        return None
    metadata = {field: event["metadata"].get(field) for field in ("name", "namespace", "uid", "creationTimestamp")}
    return event | {"metadata": metadata}
