"""What in a set of hardened objects would stall a drain, or fail requests during one."""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

from outlast.api.objects import DAEMON_SET, POD, Obj, Ref, dig, group_kind, pod_template, ref_of
from outlast.rendering.hardening.availability import REPLICATED, budgets_of, is_served


class Hazard(NamedTuple):
    ref: Ref
    blocks: bool  # the drain never finishes
    message: str


def hazards(objects: list[Obj]) -> Iterator[Hazard]:
    for obj in objects:
        if group_kind(obj) == POD:
            yield Hazard(ref_of(obj), False, "has no controller, so a drain refuses it without --force")
        elif pod_template(obj):
            yield from _budget_hazards(obj, objects)
            if group_kind(obj) in REPLICATED and is_served(obj, objects):
                yield from _serving_hazards(obj, objects)


def _fewest_replicas(workload: Obj, objects: list[Obj]) -> Any:
    for obj in objects:
        target = (dig(obj, "spec", "scaleTargetRef", "kind"), dig(obj, "spec", "scaleTargetRef", "name"))
        if obj["kind"] == "HorizontalPodAutoscaler" and target == (workload["kind"], workload["metadata"]["name"]):
            return _count(obj["spec"].get("minReplicas"), 1) or 1
    return workload["spec"].get("replicas", 1)


def _count(amount: Any, total: int) -> int | None:
    """Kubernetes rounds both of a budget's percentages up."""
    if isinstance(amount, str) and amount.endswith("%") and amount[:-1].isdecimal():
        return math.ceil(total * int(amount[:-1]) / 100)
    return amount if isinstance(amount, int) else None


def _budget_hazards(workload: Obj, objects: list[Obj]) -> Iterator[Hazard]:
    ref, budgets = ref_of(workload), budgets_of(workload, objects)
    if len(budgets) > 1:
        names = " and ".join(budget["metadata"]["name"] for budget in budgets)
        yield Hazard(ref, True, f"has its pods selected by the budgets {names}, so they cannot be evicted")
    for budget in budgets:
        if group_kind(workload) == DAEMON_SET:
            yield Hazard(ref_of(budget), False, f"selects the pods of DaemonSet {ref.name}, and will allow no eviction")
        elif group_kind(workload) in REPLICATED and (replicas := _fewest_replicas(workload, objects)):
            least, most = (_count(budget["spec"].get(key), replicas) for key in ("minAvailable", "maxUnavailable"))
            if most == 0 or (least is not None and least >= replicas):
                problem = f"lets none of the {replicas} pods of {ref.kind} {ref.name} go; use maxUnavailable: 1"
                yield Hazard(ref_of(budget), True, problem)


def _serving_hazards(workload: Obj, objects: list[Obj]) -> Iterator[Hazard]:
    if _fewest_replicas(workload, objects) == 1:
        yield Hazard(ref_of(workload), False, "has one replica, so its Service is down during a drain")
    if not any("readinessProbe" in c for c in workload["spec"]["template"]["spec"]["containers"]):
        yield Hazard(ref_of(workload), False, "has no readiness probe, so a new pod gets requests before it can serve")
