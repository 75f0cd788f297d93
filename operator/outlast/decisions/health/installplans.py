"""Which OLM InstallPlans to approve, and what a Subscription's plans and ClusterServiceVersion say about it."""

from collections.abc import Sequence
from dataclasses import dataclass

from outlast.api.conditions import Condition, Status
from outlast.api.objects import Obj, condition_of, dig, is_terminating, ref_of
from outlast.decisions.health.builtin import HEALTHY, Health

CONDITION = "InstallPlans"

# Among several Subscriptions, the first of these speaks for the Operand, after any that fails it.
_ORDER = (
    "ResolutionFailed",
    "InstallPlanFailed",
    "InstallPlanRequiresApproval",
    "InstallPlanApproved",
    "InstallPlansInstalling",
    "NoInstallPlansFound",
    "NoInstallPlansRequiringApproval",
)


@dataclass(frozen=True)
class Verdict:
    condition: Condition
    approve: Obj | None = None


def csv_names(plan: Obj) -> list[str]:
    return list(dig(plan, "spec", "clusterServiceVersionNames") or ())


def phase(plan: Obj) -> str:
    return str(dig(plan, "status", "phase") or "Unknown")


def related(subscription: Obj, plans: Sequence[Obj]) -> list[Obj]:
    """Of the plans in its namespace, those that it owns or refers to. One plan may serve several Subscriptions."""
    metadata = subscription["metadata"]
    found = [
        plan
        for plan in plans
        if plan["metadata"]["name"] == _current(subscription)
        or any(
            (owner.get("kind"), owner.get("uid")) == ("Subscription", metadata["uid"])
            for owner in plan["metadata"].get("ownerReferences") or ()
        )
    ]
    return sorted(found, key=lambda plan: plan["metadata"]["name"])


def plan_status(plan: Obj) -> Obj:
    """An entry of `status.installPlans`."""
    return {
        "namespace": plan["metadata"]["namespace"],
        "name": plan["metadata"]["name"],
        "phase": phase(plan),
        "approved": bool(dig(plan, "spec", "approved")),
        "clusterServiceVersions": csv_names(plan),
    }


def judge(subscription: Obj, plans: Sequence[Obj], approved: Sequence[str], *, act: bool) -> Verdict:
    """Decide what a Subscription's InstallPlans mean for its Operand, and which one to approve.

    The condition is False only where the Operand has to fail.
    """
    ref, installed = ref_of(subscription), dig(subscription, "status", "installedCSV")

    def say(reason: str, message: str, *, fails: bool = False, approve: Obj | None = None) -> Verdict:
        status: Status = "False" if fails else "True"
        return Verdict(Condition(CONDITION, status, reason, f"{ref}: {message}"), approve)

    waiting = [plan for plan in plans if _waits(plan)]
    listed = [plan for plan in waiting if csv_names(plan) and set(csv_names(plan)) <= set(approved)]
    if act and len(listed) == 1:
        return say("InstallPlanApproved", f"approved {_describe(listed[0])}", approve=listed[0])

    current = next((plan for plan in plans if plan["metadata"]["name"] == _current(subscription)), None)
    if current and phase(current) == "Failed":
        why = dig(condition_of(current, "Installed"), "message") or dig(current, "status", "message")
        return say("InstallPlanFailed", f"{_describe(current)} failed" + (f": {why}" if why else ""), fails=True)
    unresolved = condition_of(subscription, "ResolutionFailed")
    if unresolved and unresolved.get("status") == "True":
        # A catalog that is away does not harm what is installed.
        return say("ResolutionFailed", unresolved.get("message") or "OLM cannot resolve it", fails=not installed)

    for plan in plans:
        if dig(plan, "spec", "approved") and phase(plan) == "RequiresApproval":
            return say("InstallPlanApproved", f"approved {_describe(plan)}")
        if phase(plan) == "Installing":
            return say("InstallPlansInstalling", f"{_describe(plan)} is installing")
    if waiting:
        blocks = not installed and any(plan is current for plan in waiting)
        return say("InstallPlanRequiresApproval", _why_waiting(waiting, listed, approved), fails=blocks)
    if not plans:
        return say("NoInstallPlansFound", "it has no InstallPlan")
    return say("NoInstallPlansRequiringApproval", "no InstallPlan waits for approval")


def overall(conditions: Sequence[Condition]) -> Condition:
    nothing = Condition(CONDITION, "True", "NoInstallPlansFound", "no Subscription exists yet")
    return min(conditions, key=lambda c: (c.status != "False", _ORDER.index(c.reason)), default=nothing)


def subscription_health(subscription: Obj, csv: Obj | None) -> Health:
    """Judge the health of a Subscription.

    `csv` is the ClusterServiceVersion that the Subscription names as installed.
    """
    ref, name = ref_of(subscription), dig(subscription, "status", "installedCSV")
    if not name:
        return Health("Progressing", f"{ref} has installed no ClusterServiceVersion yet")
    if csv is None:
        return Health("Progressing", f"{ref}: ClusterServiceVersion {name} does not exist")
    state, why = dig(csv, "status", "phase") or "Pending", dig(csv, "status", "message")
    if state == "Succeeded":
        return HEALTHY
    message = f"{ref}: ClusterServiceVersion {name} is in phase {state}" + (f": {why}" if why else "")
    return Health("Unhealthy" if state == "Failed" else "Progressing", message)


def _current(subscription: Obj) -> str | None:
    status = subscription.get("status")
    name: str | None = dig(status, "installPlanRef", "name") or dig(status, "installplan", "name")
    return name


def _waits(plan: Obj) -> bool:
    # Before this phase OLM is still filling the plan in, and would write over an approval.
    return phase(plan) == "RequiresApproval" and not dig(plan, "spec", "approved") and not is_terminating(plan)


def _describe(plan: Obj) -> str:
    return f"InstallPlan {plan['metadata']['name']} ({', '.join(csv_names(plan))})"


def _why_waiting(waiting: list[Obj], listed: list[Obj], approved: Sequence[str]) -> str:
    if len(listed) > 1:
        return f"several plans qualify, so none is approved: {', '.join(map(_describe, listed))}; approve or delete one"
    if listed:
        return f"{_describe(listed[0])} waits while the Operand is suspended, or may not use its template"
    names = ", ".join(plan["metadata"]["name"] for plan in waiting)
    missing = sorted({name for plan in waiting for name in csv_names(plan)} - set(approved))
    return f"InstallPlan {names} waits for approval; not in spec.approvedCSVs: {', '.join(missing) or 'it names none'}"
