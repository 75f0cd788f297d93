"""What draining a node would do to a workload, judged from live objects. Pure."""

from collections.abc import Iterator
from dataclasses import dataclass

from outlast.api.objects import DAEMON_SET, POD, WORKLOADS, Obj, dig, group_kind, is_terminating, selects


@dataclass(frozen=True)
class Risk:
    reason: str
    message: str
    harmful: bool = True


@dataclass(frozen=True)
class Neighbours:
    """What is in the workload's namespace, whoever made it, and the cluster's nodes where they may be read."""

    pods: list[Obj]
    budgets: list[Obj]
    services: list[Obj]
    nodes: list[Obj] | None


def drain_risks(obj: Obj, around: Neighbours) -> Iterator[Risk]:
    kind = group_kind(obj)
    if kind == POD and dig(obj, "status", "phase") not in ("Succeeded", "Failed"):
        yield Risk("BarePod", "no controller owns it, so a drain refuses it without --force; use a Deployment")
    # A drain leaves a DaemonSet's pods alone.
    if kind not in WORKLOADS or kind == DAEMON_SET or not (replicas := obj["spec"].get("replicas", 1)):
        return
    template = obj["spec"]["template"]
    pod_labels, pod = dig(template, "metadata", "labels") or {}, template["spec"]
    pods = [
        each
        for each in around.pods
        if selects(obj["spec"]["selector"], each["metadata"].get("labels") or {}) and not is_terminating(each)
    ]
    real_labels = (pods[0]["metadata"].get("labels") or {}) if pods else pod_labels
    budgets = [budget for budget in around.budgets if selects(budget["spec"].get("selector"), real_labels)]
    if replicas == 1:
        yield Risk("SingleReplica", "it is down while its only pod moves; run two replicas")
    yield from _budget_risks(budgets, replicas, pods)
    selectors = [selector for service in around.services if (selector := service["spec"].get("selector"))]
    if any(selector.items() <= pod_labels.items() for selector in selectors):
        yield from _serving_risks(pod)
    if around.nodes is not None:
        yield from _placement_risks(pod, pod_labels, replicas, around.nodes)
    if any("emptyDir" in volume for volume in pod.get("volumes") or ()):
        yield Risk("LocalData", "its emptyDir is lost, and a drain needs --delete-emptydir-data", harmful=False)


def _budget_risks(budgets: list[Obj], replicas: int, pods: list[Obj]) -> Iterator[Risk]:
    names = " and ".join(sorted(budget["metadata"]["name"] for budget in budgets))
    if len(budgets) > 1:
        yield Risk("SeveralBudgets", f"PodDisruptionBudgets {names} select its pods, which fails a drain; keep one")
    elif budgets:
        status, spec = budgets[0].get("status", {}), budgets[0]["spec"]
        if not status.get("observedGeneration") or status.get("disruptionsAllowed") or not pods:
            return
        if status.get("currentHealthy", 0) >= replicas:
            yield Risk("BudgetBlocks", f"PodDisruptionBudget {names} lets no pod go, so a drain never ends; loosen it")
        elif status.get("currentHealthy") or spec.get("unhealthyPodEvictionPolicy") != "AlwaysAllow":
            yield Risk("BudgetSpent", f"PodDisruptionBudget {names} holds a drain until more of its pods are ready")
    elif replicas > 1:
        nodes = {dig(pod, "spec", "nodeName") for pod in pods} - {None}
        if len(nodes) == 1:
            yield Risk("OneNode", f"all its pods are on {nodes.pop()}, and no budget keeps them from going at once")
        else:
            yield Risk("NoBudget", "no budget keeps drains of several nodes from taking all its pods", harmful=False)


def _serving_risks(pod: Obj) -> Iterator[Risk]:
    if not any("readinessProbe" in container for container in pod["containers"]):
        yield Risk("NoReadinessProbe", "a new pod gets requests before it can answer; add a readiness probe")
    if not any(dig(container, "lifecycle", "preStop") for container in pod["containers"]):
        yield Risk(
            "NoPreStop",
            "requests still reach a pod as it stops; availability.preStopSleep adds a pause with its next rollout",
        )


def _placement_risks(pod: Obj, pod_labels: dict[str, str], replicas: int, nodes: list[Obj]) -> Iterator[Risk]:
    usable = [node["metadata"]["name"] for node in nodes if _fits(pod, node)]
    apart = dig(pod, "affinity", "podAntiAffinity", "requiredDuringSchedulingIgnoredDuringExecution") or ()
    one_per_node = any(
        term["topologyKey"] == "kubernetes.io/hostname" and selects(term.get("labelSelector"), pod_labels)
        for term in apart
    )
    if len(usable) <= 1:
        where = f"only {usable[0]}" if usable else "no schedulable node"
        yield Risk("NowhereToGo", f"{where} can run its pods")
    elif one_per_node and replicas >= len(usable):
        yield Risk("NoSpareNode", "it needs a node for each pod, so it runs one short during a drain", harmful=False)


def _fits(pod: Obj, node: Obj) -> bool:
    """By selector, affinity and taints. Free capacity and volumes are not judged."""
    name, labels, spec = node["metadata"]["name"], node["metadata"].get("labels") or {}, node.get("spec", {})
    if spec.get("unschedulable") or pod.get("nodeName") not in (None, name):
        return False
    if not (pod.get("nodeSelector") or {}).items() <= labels.items():
        return False
    required = dig(pod, "affinity", "nodeAffinity", "requiredDuringSchedulingIgnoredDuringExecution")
    if required and not any(
        all(_holds(rule, labels) for rule in term.get("matchExpressions") or ())
        and all(_holds(rule, {"metadata.name": name}) for rule in term.get("matchFields") or ())
        for term in required["nodeSelectorTerms"]
    ):
        return False
    hard = (taint for taint in spec.get("taints") or () if taint["effect"] != "PreferNoSchedule")
    return all(any(_tolerates(toleration, taint) for toleration in pod.get("tolerations") or ()) for taint in hard)


def _holds(rule: Obj, labels: dict[str, str]) -> bool:
    if rule["operator"] not in ("Gt", "Lt"):
        return selects({"matchExpressions": [rule]}, labels)
    try:
        difference = int(labels[rule["key"]]) - int(rule["values"][0])
    except (KeyError, ValueError):
        return False
    return difference > 0 if rule["operator"] == "Gt" else difference < 0


def _tolerates(toleration: Obj, taint: Obj) -> bool:
    if toleration.get("effect") not in (None, "", taint["effect"]):
        return False
    if toleration.get("operator") == "Exists":
        return toleration.get("key") in (None, "", taint["key"])
    return (toleration.get("key"), toleration.get("value", "")) == (taint["key"], taint.get("value", ""))
