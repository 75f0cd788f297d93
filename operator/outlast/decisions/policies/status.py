"""A policy's own status."""

from outlast.api import conditions
from outlast.api.conditions import Condition, Report
from outlast.api.objects import Obj
from outlast.api.policy import PolicyStatus
from outlast.api.times import timestamp
from outlast.decisions.policies.policy import Policy
from outlast.decisions.policies.rollout import Progress

COUNTS = ("matched", "updated", "updating", "waiting", "failed")


def policy_status(policy: Policy, progress: Progress | None, shown: Obj, now: float) -> PolicyStatus | None:
    """A policy's status, or None while there is nothing to say yet.

    A rollout that only takes its time leaves the policy Ready.
    """
    report, facts, success = Report(conditions.POLICY, shown.get("conditions", ())), {}, ""
    if policy.problem:
        report.add(Condition("Valid", "False", "InvalidPolicy", f"{policy.problem}; it changes no Operand"))
    elif progress is None:
        return None
    else:
        facts = {count: getattr(progress, count) for count in (*COUNTS, "halted")}
        success = f"{progress.updated} of {progress.matched} Operands have it"
        misfit = progress.misfit and Condition("Valid", "False", "PolicyDoesNotFit", progress.misfit)
        report.add(misfit or Condition("Valid", "True"))
        report.add(_halted(policy, progress) if progress.halted else Condition("Halted", "False"))
    generation = policy.copy.generation
    summary = report.summarise(generation, timestamp(now), success)
    handled = {"observedGeneration": generation, "lastHandledReconcileAt": policy.copy.token or None}
    return PolicyStatus.stored({**facts, **handled, "conditions": summary})


def _halted(policy: Policy, progress: Progress) -> Condition:
    advice = f"correct the policy, or go on with `outlast resume policy/{policy.name}`"
    message = "; ".join(filter(None, ("failures have halted the change", advice, progress.failure)))
    return Condition("Halted", "True", "RolloutHalted", message)
