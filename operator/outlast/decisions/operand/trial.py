"""A revision that is not healthy yet: how long it has, whose fault a failure is, and what it goes back to."""

from outlast.api.errors import HookFailed, Refused, StepError
from outlast.api.record import Revision, Upgrade
from outlast.api.times import seconds
from outlast.decisions.health.builtin import assess
from outlast.decisions.operand import gates, rollback
from outlast.decisions.operand.actions import Fail, LeaveBehind, LeaveRollout, Rest, RollBack
from outlast.decisions.operand.facts import Observation
from outlast.decisions.operand.proposals import ROLLBACK, Proposal
from outlast.decisions.operand.rebuilding import as_applied
from outlast.decisions.operand.refreshing import refreshed
from outlast.decisions.operand.revisions import failed_upgrade, redact
from outlast.decisions.operand.states import is_on_trial
from outlast.decisions.rollout import deadline, patience, soak_of


def next_action(seen: Observation, current: Revision) -> Rest | LeaveRollout | RollBack | LeaveBehind | Fail:
    """Wait for an unhealthy revision until its time is up, and then roll it back or fail it.

    A tenant's own rules and timeout can fail its revision, but say little about the release.
    """
    assert seen.deployed and seen.verdict
    if partial := _without_what_cannot_go_back(seen, current):
        return partial
    upgrade = seen.record.upgrade if seen.record.upgrade and seen.record.upgrade.version == current.version else None
    offer = seen.terms_of(upgrade) if upgrade else None
    rollout = offer.rollout if upgrade and offer else None
    fleet_limit = rollout.timeout if rollout else None
    release_at_fault = bool(seen.deployed.errors or seen.verdict.problem(by_template_alone=True))
    limit = min(seen.spec.timeout, fleet_limit, key=seconds) if fleet_limit and release_at_fault else seen.spec.timeout
    own_end = deadline(current.started, seconds(limit), seen.leading_since)
    fleet_end = deadline(current.started, patience(rollout), seen.leading_since)
    is_overdue_for_fleet = seen.now >= fleet_end

    if Fail in seen.done:
        return Rest(None if seen.timed_out else own_end)
    is_refused = is_on_trial(seen.record, seen.spec) and any(map(_is_hopeless, seen.deployed.errors))
    is_hopeless = is_refused or seen.verdict.is_final or any(isinstance(e, HookFailed) for e in seen.deployed.errors)
    if not is_hopeless and seen.now < own_end:
        has_arrived = seen.deployed.complete and not soak_of(rollout)
        if upgrade and not release_at_fault and (has_arrived or is_overdue_for_fleet):
            return LeaveRollout()
        return Rest(min(own_end, fleet_end) if upgrade and not is_overdue_for_fleet else own_end)

    cause = redact(seen.record, f"{seen.problem}" if is_hopeless else f"not healthy after {limit}: {seen.problem}")
    part: Upgrade | None = seen.record.upgrade
    restored = way_back(seen, current)
    is_bad_edit = upgrade and upgrade.soak and restored and not current.restored  # after which the soak goes on
    if upgrade and not upgrade.failed and not is_bad_edit:
        is_plainly_broken = fleet_limit is None and seen.verdict.health.state == "Unhealthy"
        evident = is_hopeless or is_overdue_for_fleet or is_plainly_broken
        part = failed_upgrade(upgrade, offer, at_fault=release_at_fault, evident=evident)
    return RollBack(restored, cause, part) if restored else Fail(cause, part, timed_out=seen.now >= own_end)


def _without_what_cannot_go_back(seen: Observation, current: Revision) -> LeaveBehind | None:
    """Let a rollback finish without the healthy objects whose old form the API server refuses for good.

    An object that is not healthy as it is stays wanted in its old form, which is then tried again and again.
    """
    assert seen.deployed
    refusing = seen.deployed.refusing.items() if current.restored else ()
    staying = {ref: (live, e) for ref, (live, e) in refusing if _is_hopeless(e) and assess(live).state == "Healthy"}
    staying = {ref: found for ref, found in staying.items() if ref.id not in current.stayed}
    if not staying:
        return None
    objects = [as_applied(staying[ref][0]) if ref in staying else obj for ref, obj in current.by_ref().items()]
    stayed = {ref.id: rollback.stays(ref, str(error)) for ref, (_, error) in staying.items()}
    former = list({each.template: each for each in (*current.undoes, *current.former)}.values())
    held = (text for ref in staying for text in seen.record.inventory[ref.id].lingering)
    sensitive = list(dict.fromkeys((*current.sensitive, *held)))
    partial = current.but(objects=objects, stayed=current.stayed | stayed, former=former, sensitive=sensitive)
    return LeaveBehind(partial, tuple(stayed.values()))


def _is_hopeless(error: StepError) -> bool:
    """Whether waiting for the timeout could not help."""
    return not (isinstance(error, Refused) and (error.transient or error.unserved or error.denied))


def way_back(seen: Observation, failed: Revision) -> Revision | None:
    """The last healthy revision with today's secrets, or None where that is not allowed or would change nothing."""
    assert seen.deployed
    previous = (failed.restored and seen.record.before_soak) or seen.record.previous
    if previous is None or not is_on_trial(seen.record, seen.spec):
        return None
    renew_at = previous.chart.renew_at if previous.chart else None
    if previous.inputs == failed.inputs and renew_at is not None and renew_at <= seen.now:
        return None  # only a chart's certificates differ, and the next pass would renew them again
    applied = [obj for ref, obj in failed.by_ref().items() if ref in seen.deployed.live]
    restored = rollback.with_crds_of(applied, refreshed(seen, previous, seen.config))
    if restored.same_objects(failed):
        return None
    return None if gates.first_closed(seen, Proposal(ROLLBACK, restored.version, revision=restored)) else restored
