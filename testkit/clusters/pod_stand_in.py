"""A stand-in for the scheduler, the kubelets and a volume provisioner. It runs nothing: it only writes status.

A word in a pod's image names says what the pod appears to do; see BEHAVIOURS.
"""

import itertools
import queue
import sys
import threading
import time
from collections.abc import Callable
from datetime import UTC, datetime
from pathlib import Path

from testkit.clusters.client import ApiError, Client, Object

BEHAVIOUR = "stand-in.outlast.dev/behaviour"
BEHAVIOURS = ("unschedulable", "missing", "crash", "slow")
NODES = ("n1", "n2", "n3")


def nodes() -> list[Object]:
    room = {"cpu": "1000", "memory": "1000Gi", "pods": "100000"}
    return [
        {
            "apiVersion": "v1",
            "kind": "Node",
            "metadata": {
                "name": name,
                "labels": {
                    "kubernetes.io/hostname": name,
                    "kubernetes.io/os": "linux",
                    "kubernetes.io/arch": "amd64",
                    "topology.kubernetes.io/zone": name.replace("n", "z"),
                },
            },
            "status": {"capacity": room, "allocatable": room, "conditions": [{"type": "Ready", "status": "True"}]},
        }
        for name in NODES
    ]


class StandIn:
    def __init__(self, client: Client) -> None:
        self._client = client
        self._next_node = itertools.cycle(NODES)

    def advance_pod(self, pod: Object) -> None:
        """Take one step; the watch event that it causes brings the next."""
        metadata, spec = pod["metadata"], pod["spec"]
        path = self._client.path("Pod", metadata["name"], metadata["namespace"])
        behaviour = _behaviour(pod)
        if "deletionTimestamp" in metadata:
            if metadata.get("deletionGracePeriodSeconds"):
                options = {"gracePeriodSeconds": 0, "preconditions": {"uid": metadata["uid"]}}
                self._client.request("DELETE", path, options)
        elif spec.get("schedulingGates") or pod["status"]["phase"] in ("Succeeded", "Failed"):
            return
        elif "nodeName" not in spec and behaviour != "unschedulable":
            binding = {
                "metadata": {"name": metadata["name"], "uid": metadata["uid"]},
                "target": {"name": _required_node(spec) or next(self._next_node)},
            }
            self._client.request("POST", f"{path}/binding", binding)
        elif pod["status"].get("message") != f"stand-in: {behaviour}":
            status = _status(spec, behaviour) if "nodeName" in spec else _unschedulable()
            patch = {"metadata": {"uid": metadata["uid"]}, "status": {**status, "message": f"stand-in: {behaviour}"}}
            self._client.patch("Pod", metadata["name"], metadata["namespace"], patch, subresource="status")

    def provision(self, claim: Object) -> None:
        metadata, spec = claim["metadata"], claim["spec"]
        if "volumeName" in spec or "missing" in spec.get("storageClassName", ""):
            return
        volume = {
            "capacity": spec["resources"]["requests"],
            "claimRef": {key: metadata[key] for key in ("namespace", "name", "uid")},
            "csi": {"driver": "stand-in.outlast.dev", "volumeHandle": metadata["uid"]},
            **{key: spec[key] for key in ("accessModes", "storageClassName", "volumeMode") if key in spec},
        }
        name = f"pvc-{metadata['uid']}"
        self._client.create(
            {"apiVersion": "v1", "kind": "PersistentVolume", "metadata": {"name": name}, "spec": volume}
        )

    def serve(self, kind: str, handle: Callable[[Object], None], workers: int) -> None:
        # One object always goes to the same lane, which keeps its events in order.
        lanes = [queue.SimpleQueue[Object]() for _ in range(workers)]
        for lane in lanes:
            threading.Thread(target=_work, args=(lane, handle), daemon=True).start()
        for change, subject in self._client.follow(self._client.path(kind)):
            if change != "DELETED":
                lanes[hash(subject["metadata"]["uid"]) % workers].put(subject)


def _work(lane: queue.SimpleQueue[Object], handle: Callable[[Object], None]) -> None:
    while True:
        subject = lane.get()
        try:
            handle(subject)
        except (ApiError, OSError) as error:
            print(f"{subject['metadata']['name']}: {error}", flush=True)
            if not isinstance(error, ApiError) or error.status == 429 or error.status >= 500:
                time.sleep(0.2)
                lane.put(subject)


def _behaviour(pod: Object) -> str:
    images = " ".join(each["image"] for each in pod["spec"]["containers"] + pod["spec"].get("initContainers", []))
    by_image = next((word for word in BEHAVIOURS if word in images), "ready")
    return str(pod["metadata"].get("annotations", {}).get(BEHAVIOUR, by_image))


def _required_node(spec: Object) -> str | None:
    """The DaemonSet controller names a pod's node in its affinity."""
    required = (
        spec.get("affinity", {}).get("nodeAffinity", {}).get("requiredDuringSchedulingIgnoredDuringExecution", {})
    )
    fields = [field for term in required.get("nodeSelectorTerms", []) for field in term.get("matchFields", [])]
    return fields[0]["values"][0] if fields else None


def _now() -> str:
    return datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


def _unschedulable() -> Object:
    message = f"0/{len(NODES)} nodes are available: {len(NODES)} Insufficient cpu."
    condition = {"type": "PodScheduled", "status": "False", "reason": "Unschedulable", "message": message}
    return {"phase": "Pending", "conditions": [{**condition, "lastTransitionTime": _now()}]}


def _status(spec: Object, behaviour: str) -> Object:
    phase, container = "Running", {"state": {"running": {"startedAt": _now()}}}
    failure = {"terminated": {"exitCode": 3, "reason": "Error", "finishedAt": _now()}}
    runs_once = spec["restartPolicy"] != "Always"
    if behaviour == "missing":
        phase = "Pending"
        container = {"state": {"waiting": {"reason": "ImagePullBackOff", "message": "Back-off pulling image"}}}
    elif behaviour == "crash" and runs_once:
        phase, container = "Failed", {"state": failure}
    elif behaviour == "crash":
        waiting = {"reason": "CrashLoopBackOff", "message": "back-off 40s restarting failed container"}
        container = {"state": {"waiting": waiting}, "lastState": failure, "restartCount": 3}
    elif behaviour == "ready" and runs_once:
        phase = "Succeeded"
        container = {"state": {"terminated": {"exitCode": 0, "reason": "Completed", "finishedAt": _now()}}}
    ready = behaviour == "ready" and not runs_once
    conditions = {"PodScheduled": True, "Initialized": True, "ContainersReady": ready, "Ready": ready}
    return {
        "phase": phase,
        "startTime": _now(),
        "conditions": [
            {"type": name, "status": str(holds), "lastTransitionTime": _now()} for name, holds in conditions.items()
        ],
        "containerStatuses": [
            {
                "name": each["name"],
                "image": each["image"],
                "imageID": "",
                "ready": ready,
                "restartCount": 0,
                **container,
            }
            for each in spec["containers"]
        ],
    }


if __name__ == "__main__":
    stand_in = StandIn(Client(Path(sys.argv[1])))
    threading.Thread(target=stand_in.serve, args=("PersistentVolumeClaim", stand_in.provision, 1), daemon=True).start()
    stand_in.serve("Pod", stand_in.advance_pod, 4)
