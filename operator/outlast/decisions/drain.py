"""What draining a node would do to a workload. `preflight` asks about live objects, and `lint` about rendered ones."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from outlast.api.objects import DAEMON_SET, POD, Obj, dig, group_kind, is_terminating, pod_template, selects
from outlast.rendering.hardening.availability import REPLICATED


@dataclass(frozen=True)
class Risk:
    reason: str
    message: str
    harmful: bool = True
    budgets: tuple[Obj, ...] = ()  # those that are at fault


@dataclass(frozen=True)
class Neighbours:
    """What is in the workload's namespace, whoever made it, and the cluster's nodes where they may be read."""

    pods: list[Obj]
    budgets: list[Obj]
    services: list[Obj]
    nodes: list[Obj] | None
    autoscalers: Sequence[Obj] = ()


def drain_risks(obj: Obj, around: Neighbours) -> Iterator[Risk]:
    kind = group_kind(obj)
    if kind == POD and dig(obj, "status", "phase") not in ("Succeeded", "Failed"):
        yield Risk("BarePod", "no controller owns it, so a drain refuses it without --force; use a Deployment")
    if (template := pod_template(obj)) is None or not (replicas := fewest_replicas(obj, around.autoscalers)):
        return
    pod_labels, pod = dig(template, "metadata", "labels") or {}, template["spec"]
    pods = [
        each
        for each in around.pods
        if selects(obj["spec"].get("selector"), each["metadata"].get("labels") or {}) and not is_terminating(each)
    ]
    real_labels = (pods[0]["metadata"].get("labels") or {}) if pods else pod_labels
    budgets = tuple(budget for budget in around.budgets if selects(dig(budget, "spec", "selector"), real_labels))
    if kind == DAEMON_SET:  # a drain leaves its pods alone
        for budget in budgets:
            message = f"PodDisruptionBudget {_names([budget])} selects its pods, and will allow no eviction"
            yield Risk("BudgetOnDaemonSet", message, harmful=False, budgets=(budget,))
        return
    if kind in REPLICATED and replicas == 1:
        yield Risk("SingleReplica", "it is down while its only pod moves; run two replicas")
    if len(budgets) > 1:
        message = f"PodDisruptionBudgets {_names(budgets)} select its pods, which fails a drain; keep one"
        yield Risk("SeveralBudgets", message, budgets=budgets)
    if kind not in REPLICATED:
        return
    for budget in budgets:
        yield from _budget_risks(budget, replicas, pods)
    if not budgets and replicas > 1:
        yield _unbudgeted_risk(pods)
    selectors = [selector for service in around.services if (selector := dig(service, "spec", "selector"))]
    if any(selector.items() <= pod_labels.items() for selector in selectors):
        yield from _serving_risks(pod)
    if around.nodes is not None:
        yield from _placement_risks(pod, pod_labels, replicas, around.nodes)
    if any(isinstance(volume, dict) and "emptyDir" in volume for volume in pod.get("volumes") or ()):
        yield Risk("LocalData", "its emptyDir is lost, and a drain needs --delete-emptydir-data", harmful=False)


def fewest_replicas(workload: Obj, autoscalers: Sequence[Obj]) -> int:
    for autoscaler in autoscalers:
        target = dig(autoscaler, "spec", "scaleTargetRef") or {}
        if (target.get("kind"), target.get("name")) == (workload["kind"], workload["metadata"]["name"]):
            return _count(autoscaler["spec"].get("minReplicas"), 1) or 1
    return _count(workload["spec"].get("replicas", 1), 1) or 0


def _count(amount: Any, total: int) -> int | None:
    """Read a number or a percentage. Kubernetes rounds both of a budget's percentages up."""
    if isinstance(amount, str) and amount.endswith("%") and amount[:-1].isdecimal():
        return math.ceil(total * int(amount[:-1]) / 100)
    return amount if isinstance(amount, int) else None


def _names(budgets: Sequence[Obj]) -> str:
    return " and ".join(sorted(budget["metadata"]["name"] for budget in budgets))


def _budget_risks(budget: Obj, replicas: int, pods: list[Obj]) -> Iterator[Risk]:
    """Go by the budget's status where Kubernetes has written one, and otherwise by its spec."""
    name, status, spec = f"PodDisruptionBudget {_names([budget])}", budget.get("status") or {}, budget["spec"]
    blocks = Risk("BudgetBlocks", f"{name} lets no pod go, so a drain never ends; loosen it", budgets=(budget,))
    if not status.get("observedGeneration"):
        least, most = (_count(spec.get(key), replicas) for key in ("minAvailable", "maxUnavailable"))
        if most == 0 or (least is not None and least >= replicas):
            yield blocks
    elif pods and not status.get("disruptionsAllowed"):
        if status.get("currentHealthy", 0) >= replicas:
            yield blocks
        elif status.get("currentHealthy") or spec.get("unhealthyPodEvictionPolicy") != "AlwaysAllow":
            yield Risk("BudgetSpent", f"{name} holds a drain until more of its pods are ready", budgets=(budget,))


def _unbudgeted_risk(pods: list[Obj]) -> Risk:
    nodes = {dig(pod, "spec", "nodeName") for pod in pods} - {None}
    if len(nodes) == 1:
        return Risk("OneNode", f"all its pods are on {nodes.pop()}, and no budget keeps them from going at once")
    return Risk("NoBudget", "no budget keeps drains of several nodes from taking all its pods", harmful=False)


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
