"""The risks of a drain that a template's author can put right, in lint's words. decisions/drain.py finds them."""

from collections.abc import Iterator
from typing import NamedTuple

from outlast.api.objects import BUDGET, SERVICE, WITH_PODS, GroupKind, Obj, Ref, group_kind, ref_of
from outlast.decisions.drain import Neighbours, Risk, drain_risks, fewest_replicas
from outlast.decisions.updates.rivals import AUTOSCALER
from outlast.rendering.hardening.availability import is_served


class Hazard(NamedTuple):
    ref: Ref
    blocks: bool  # the drain never finishes
    message: str


def hazards(objects: list[Obj]) -> Iterator[Hazard]:
    """Judge hardened objects by themselves, with no cluster."""
    for obj in objects:
        if group_kind(obj) in WITH_PODS:
            budgets, services, autoscalers = (_beside(obj, kind, objects) for kind in (BUDGET, SERVICE, AUTOSCALER))
            around = Neighbours([], budgets, services, None, autoscalers)
            found = (_as_hazard(risk, obj, around) for risk in drain_risks(obj, around))
            yield from filter(None, found)


def _beside(obj: Obj, kind: GroupKind, objects: list[Obj]) -> list[Obj]:
    namespace = ref_of(obj).namespace
    return [each for each in objects if group_kind(each) == kind and ref_of(each).namespace == namespace]


def _as_hazard(risk: Risk, obj: Obj, around: Neighbours) -> Hazard | None:
    ref = ref_of(obj)
    match risk.reason:
        case "BarePod":
            return Hazard(ref, False, "has no controller, so a drain refuses it without --force")
        case "SeveralBudgets":
            names = " and ".join(budget["metadata"]["name"] for budget in risk.budgets)
            return Hazard(ref, True, f"has its pods selected by the budgets {names}, so they cannot be evicted")
        case "BudgetOnDaemonSet":
            problem = f"selects the pods of DaemonSet {ref.name}, and will allow no eviction"
            return Hazard(ref_of(risk.budgets[0]), False, problem)
        case "BudgetBlocks":
            pods = f"{fewest_replicas(obj, around.autoscalers)} pods of {ref.kind} {ref.name}"
            return Hazard(ref_of(risk.budgets[0]), True, f"lets none of the {pods} go; use maxUnavailable: 1")
        case "SingleReplica" if is_served(obj, around.services):
            return Hazard(ref, False, "has one replica, so its Service is down during a drain")
        case "NoReadinessProbe":
            return Hazard(ref, False, "has no readiness probe, so a new pod gets requests before it can serve")
    return None
