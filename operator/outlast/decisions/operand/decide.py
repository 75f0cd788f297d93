"""The decision: from an observation to the one thing to do next. A pass asks again until the answer is Rest."""

from outlast.api.errors import RolledBack
from outlast.api.record import Revision
from outlast.decisions.handover import predates_adoption
from outlast.decisions.hooks.runs import holds_objects
from outlast.decisions.hooks.steps import next_step
from outlast.decisions.operand import gates, patience, rollback, trial
from outlast.decisions.operand.actions import (
    Action,
    Amend,
    ApprovePlans,
    Assess,
    Begin,
    Converge,
    Hold,
    Keep,
    Prune,
    Publish,
    Rebuild,
    Rest,
    RunHooks,
    Settle,
    Unstick,
)
from outlast.decisions.operand.facts import Observation
from outlast.decisions.operand.inventory import leftovers
from outlast.decisions.operand.proposals import WITHDRAWAL, Proposal
from outlast.decisions.operand.rebuilding import is_lost_or_stale
from outlast.decisions.operand.refreshing import renewal_due
from outlast.decisions.operand.states import State, state_of
from outlast.decisions.operand.status import errors_of
from outlast.decisions.outputs import published
from outlast.decisions.recall import soaking


def decide(seen: Observation) -> Action:
    """The next action: first make sure that the record can be trusted, then choose the revision, and then run it."""
    if Rebuild not in seen.done and is_lost_or_stale(seen):
        return Rebuild()
    if seen.proposals:
        return _consider(seen, seen.proposals[0])
    if seen.record.current is None:
        return _rest(seen)
    return _look_after(seen, seen.record.current) or _conclude(seen, seen.record.current)


def repair_meanwhile(seen: Observation) -> Action | None:
    """The next step of a repair that is made while the Operand's pass waits for a render or a rule."""
    current = seen.record.current
    if current is None or seen.deployed is not None or seen.spec.suspend or is_lost_or_stale(seen):
        return None
    return _look_after(seen, current)


def _consider(seen: Observation, proposal: Proposal) -> Action:
    """What to do with the best proposal that is left. One that has failed before, or changes nothing, meets no gate."""
    current, failure = seen.record.current, seen.record.failure
    if failure and proposal.offer and failure.covers(proposal.inputs) and not _has_new_config(seen, failure.watched):
        return Hold(RolledBack(failure.message), alone=proposal.cause is not WITHDRAWAL)
    # Whoever asks for just what a partial rollback aimed at must learn that it cannot be had.
    may_keep = current is not None and (proposal.stand_in or not rollback.is_partial(current))
    if (
        current
        and may_keep
        and proposal.offer
        and proposal.inputs == current.inputs
        and not _is_outdated(seen, current)
    ):
        return Keep()
    # New inputs for a revision that has not settled begin it anew, as a fresh try with a fresh timeout.
    is_retry = current is not None and proposal.offer is not None and not current.settled
    if current and proposal.revision and proposal.revision.same_objects(current) and not is_retry:
        return Amend(proposal)
    return gates.first_closed(seen, proposal) or Begin(proposal)


def _is_outdated(seen: Observation, current: Revision) -> bool:
    """Whether the same inputs would now render something else."""
    render_at = current.chart.render_at if current.chart else None
    is_due = render_at is not None and render_at <= seen.now
    return seen.misplaced or is_due or predates_adoption(seen.record, seen.spec)


def _has_new_config(seen: Observation, before: dict[str, str]) -> bool:
    return any(seen.config.get(id, digest) != digest for id, digest in before.items())


def _look_after(seen: Observation, current: Revision) -> Action | None:
    """Apply the revision, run its hooks, judge its health and publish its outputs. None once all that is done."""
    if seen.deployed is None:
        is_last_resort = current.restored and state_of(seen.record) is State.FAILED
        is_last_resort = is_last_resort and not holds_objects(seen.record.hook_run)  # the data may not have gone back
        return Converge(current, look_only=seen.spec.suspend, in_order=not is_last_resort)
    if (run := seen.record.hook_run) and seen.deployed.hooks is None:
        paused = seen.spec.suspend or current.revoked
        return RunHooks(current, next_step(run, current, seen.deployed.wanted, seen.deployed.live, paused=paused))
    if seen.verdict is None:
        return Assess(current)
    if seen.verdict.olm and seen.verdict.olm.to_approve and ApprovePlans not in seen.done:
        return ApprovePlans(seen.verdict.olm.to_approve)
    if current.settled and (outputs := published(seen.record, current, seen.verdict.readings)) != seen.record.outputs:
        return Publish(outputs)
    return None


def _conclude(seen: Observation, current: Revision) -> Action:
    """Settle, prune, roll back or wait, according to the state and the revision's health."""
    assert seen.verdict
    is_healthy = seen.problem is None
    match state_of(seen.record):
        case State.ABSENT | State.REBUILT:  # a rebuilt revision may lack objects that are in use, so it prunes none
            return _rest(seen)
        case State.SOAKING:  # it prunes nothing, as it may yet go back
            watch = soaking.next_action(seen, current)
            return _rest(seen, watch.until) if isinstance(watch, Rest) else watch
        case State.SETTLED | State.ROLLED_BACK:
            may_prune = is_healthy and not seen.spec.suspend and Prune not in seen.done
            return Prune(current) if may_prune and leftovers(seen.record, current) else _rest(seen)
        case State.INSTALLING | State.CHANGING | State.ROLLING_BACK | State.FAILED:
            if is_healthy:
                return Settle()
            if seen.spec.suspend:
                return _rest(seen)
            if seen.verdict.stuck and Unstick not in seen.done:
                return Unstick(seen.verdict.stuck)
            action = trial.next_action(seen, current)
            return _rest(seen, action.until) if isinstance(action, Rest) else action


def _rest(seen: Observation, deadline: float | None = None) -> Rest:
    """Rest until the first moment at which something is due that no watch would announce."""
    current = seen.record.current
    renewal = renewal_due(current) if current and not seen.spec.suspend else None
    if current and renewal is not None:  # one that stays overdue cannot be made now, so it is tried ever less often
        overdue = seen.now - max(renewal, current.started)  # an adopted certificate may have been due for months
        renewal = max(renewal, seen.now + min(max(overdue, 1), 60))
    moments = (
        deadline,
        renewal,
        seen.deployed.next_repair if seen.deployed else None,
        seen.verdict.until if seen.verdict else None,
        patience.prunes_until(seen),
        *(patience.awaits_until(seen, error) for error in errors_of(seen)),
        *(hold.until for _, hold in seen.held),
    )
    return Rest(min((moment for moment in moments if moment is not None), default=None))
