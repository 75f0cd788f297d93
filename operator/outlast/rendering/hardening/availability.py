"""What lets a Deployment or StatefulSet ride out a drain: spread, a budget and a pause before it stops."""

from outlast.api.objects import (
    BUDGET,
    DEPLOYMENT,
    SERVICE,
    STATEFUL_SET,
    Obj,
    clone,
    dig,
    group_kind,
    pod_template,
    selects,
)

REPLICATED = (DEPLOYMENT, STATEFUL_SET)
DEFAULT_GRACE = 30
_HOSTNAME, _ZONE = "kubernetes.io/hostname", "topology.kubernetes.io/zone"
_REVISION_LABEL = {DEPLOYMENT: "pod-template-hash", STATEFUL_SET: "controller-revision-hash"}
_OWN_LABEL = {DEPLOYMENT: "pod-template-hash", STATEFUL_SET: "statefulset.kubernetes.io/pod-name"}


def pod_labels(workload: Obj) -> dict[str, str]:
    return dig(pod_template(workload), "metadata", "labels") or {}


def _beside(workload: Obj, objects: list[Obj]) -> list[Obj]:
    namespace = workload["metadata"].get("namespace")
    return [obj for obj in objects if obj is not workload and obj["metadata"].get("namespace") == namespace]


def budgets_of(workload: Obj, objects: list[Obj]) -> list[Obj]:
    budgets = [obj for obj in _beside(workload, objects) if group_kind(obj) == BUDGET]
    return [budget for budget in budgets if selects(dig(budget, "spec", "selector"), pod_labels(workload))]


def is_served(workload: Obj, objects: list[Obj]) -> bool:
    selectors = (dig(obj, "spec", "selector") for obj in _beside(workload, objects) if group_kind(obj) == SERVICE)
    return any(selector and selector.items() <= pod_labels(workload).items() for selector in selectors)


def spread(workload: Obj) -> None:
    pod = workload["spec"]["template"]["spec"]
    if pod.get("topologySpreadConstraints") or any((dig(pod, "affinity", "podAntiAffinity") or {}).values()):
        return
    soft = {"maxSkew": 1, "whenUnsatisfiable": "ScheduleAnyway", "nodeTaintsPolicy": "Honor"}
    pod["topologySpreadConstraints"] = [soft | _peers(workload, _HOSTNAME), soft | _peers(workload, _ZONE)]
    # The scheduler scores a node by these constraints only if it has every one of their labels. So on a cluster
    # without zones they would spread nothing, and would turn off the scheduler's default spreading as well.
    pod.setdefault("affinity", {})["podAntiAffinity"] = anti_affinity(workload)


def has_added_spread(workload: Obj) -> bool:
    """Say whether a workload's spread is the one that `spread` adds."""
    bare = clone(workload)
    pod = bare["spec"]["template"]["spec"]
    found = pod.pop("topologySpreadConstraints", None)
    pod.pop("affinity", None)
    spread(bare)
    return bool(found == pod["topologySpreadConstraints"])


def anti_affinity(workload: Obj) -> Obj:
    term = {"weight": 100, "podAffinityTerm": _peers(workload, _HOSTNAME)}
    return {"preferredDuringSchedulingIgnoredDuringExecution": [term]}


def _peers(workload: Obj, topology: str) -> Obj:
    return {
        "topologyKey": topology,
        "labelSelector": clone(workload["spec"]["selector"]),
        "matchLabelKeys": [_REVISION_LABEL[group_kind(workload)]],  # or the old pods would skew the new ones
    }


def budget_spec(workload: Obj, objects: list[Obj]) -> Obj | None:
    """Return the spec of a PodDisruptionBudget for the workload.

    None where a budget would do harm: two on one pod fail a drain, and so does one on a Job's pod.
    """
    if budgets_of(workload, objects):
        return None
    selector = clone(workload["spec"]["selector"])
    shared = {group_kind(o) for o in _beside(workload, objects) if pod_template(o) and selects(selector, pod_labels(o))}
    kind = group_kind(workload)
    if kind in shared:
        return None
    if shared:
        selector.setdefault("matchExpressions", []).append({"key": _OWN_LABEL[kind], "operator": "Exists"})
    return {"maxUnavailable": 1, "unhealthyPodEvictionPolicy": "AlwaysAllow", "selector": selector}


def pause_before_stop(workload: Obj, seconds: int) -> None:
    """Serve on until every node has taken the pod out of its Services. The pause counts against the grace period."""
    pod = workload["spec"]["template"]["spec"]
    if "terminationGracePeriodSeconds" in pod:
        seconds = min(seconds, int(pod["terminationGracePeriodSeconds"]) // 2)
    elif seconds > DEFAULT_GRACE // 2:
        pod["terminationGracePeriodSeconds"] = DEFAULT_GRACE + seconds
    if seconds > 0:
        for container in pod["containers"]:
            container.setdefault("lifecycle", {}).setdefault("preStop", {"sleep": {"seconds": seconds}})
