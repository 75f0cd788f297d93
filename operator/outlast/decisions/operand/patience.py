"""How long an Operand reports that it is waiting for something which may yet come, before it stalls."""

from outlast.api.errors import StepError
from outlast.api.objects import condition_of
from outlast.api.times import epoch_of, seconds
from outlast.decisions.operand.facts import Observation


def awaits_until(seen: Observation, error: StepError) -> float | None:
    """When to give up on what this error misses, or None if waiting cannot cure it, or has not.

    A GitOps tool applies an Operand and its template in one sync, and fails that sync if it sees Stalled. The wait
    lasts for the Operand's timeout, counted by the status, since an Operand without a template has no record.
    """
    if not error.awaited:
        return None
    failure, stalled, reconciling = (condition_of(seen.operand, t) for t in (error.condition, "Stalled", "Reconciling"))
    since = seen.now
    if failure and (failure["status"], failure["reason"]) == ("False", error.reason):
        is_same_spec = stalled and stalled.get("observedGeneration") == seen.operand["metadata"]["generation"]
        if stalled and stalled["reason"] == error.reason and is_same_spec:
            return None
        if reconciling:
            since = max(epoch_of(each["lastTransitionTime"]) for each in (failure, reconciling))
    until = since + seconds(seen.spec.timeout)
    return until if seen.now < until else None


def prunes_until(seen: Observation) -> float | None:
    """When to give up on the object that pruning waits for, or None if there is none, or that time has passed."""
    until = seen.lingering.since + seconds(seen.spec.timeout) if seen.lingering else None
    return until if until is not None and seen.now < until else None
