"""The soak: a revision that a rollout brought must stay healthy for a while, or it is rolled back after all."""

from outlast.api.record import Record, Revision, Soak
from outlast.decisions.operand import trial
from outlast.decisions.operand.actions import Arrive, Fail, Rest, RollBack, Watch
from outlast.decisions.operand.facts import Observation
from outlast.decisions.operand.revisions import failed_upgrade, redact
from outlast.decisions.operand.states import is_soaking
from outlast.decisions.recall.keeping import proven
from outlast.decisions.rollout import deadline, patience, soak_of


def after_settling(seen: Observation, settled: Record) -> Record:
    """Start a soak if one is due, or else count the revision as proven.

    `settled` is the record once its revision has been healthy. It gets its way back again if a soak is due.
    """
    upgrade, previous = seen.record.upgrade, seen.record.before_soak or seen.record.previous
    settled = settled.but(before_soak=None)
    if upgrade is None or settled.upgrade is not None:
        return proven(settled, previous, None)
    terms = seen.terms_of(upgrade)
    if upgrade.failed or upgrade.leaving or not (terms and soak_of(terms.rollout)):
        return proven(settled, previous, upgrade)
    # An edit does not start the soak again, or a tenant could hold its place in the rollout for ever.
    soak = upgrade.soak.but(lapsed=0) if upgrade.soak else Soak(began=seen.now, since=seen.now)
    assert settled.current
    if previous and not settled.current.reversible and previous.version != settled.current.version:
        return proven(settled, previous, None).but(upgrade=upgrade.but(soak=soak))
    return settled.but(upgrade=upgrade.but(soak=soak), previous=previous)


def next_action(seen: Observation, current: Revision) -> Rest | Watch | Arrive | RollBack | Fail:
    """What to do with a revision that soaks.

    A crash ends the soak at once. A pod that is only being replaced, as in a drain, starts it again.
    """
    upgrade = seen.record.upgrade
    assert upgrade and upgrade.soak and seen.verdict
    soak, terms, problem = upgrade.soak, seen.terms_of(upgrade), seen.fault
    rollout = terms.rollout if terms else None
    length = soak_of(rollout)
    if rollout is None or not length:
        return Arrive()
    if problem is None:
        if soak.lapsed:
            return Watch(soak.but(since=seen.now, lapsed=0))
        return Arrive() if seen.now >= soak.since + length else Rest(soak.since + length)
    if seen.spec.suspend:
        return Watch(soak.but(lapsed=seen.now)) if not soak.lapsed else Rest()
    if seen.verdict.health.state != "Unhealthy":
        if not soak.lapsed:
            return Watch(soak.but(lapsed=seen.now))
        end = min(
            deadline(max(soak.lapsed, current.started), min(length, patience(rollout)), seen.leading_since),
            deadline(max(soak.began, current.started), length + patience(rollout), seen.leading_since),
        )
        if seen.now < end:
            return Rest(end)
    cause = redact(seen.record, f"it did not stay healthy for {rollout.soak}: {problem}")
    was_suspended = current.started > soak.began  # or edited; either way its tenant may be the cause
    part = failed_upgrade(upgrade, terms, at_fault=True, evident=not was_suspended)
    restored = trial.way_back(seen, current)
    return RollBack(restored, cause, part) if restored else Fail(cause, part, timed_out=False)


def soaks_until(seen: Observation) -> float | None:
    """When the soak ends if all goes well from now on."""
    upgrade = seen.record.upgrade
    if not (is_soaking(seen.record) and upgrade and upgrade.soak and (terms := seen.terms_of(upgrade))):
        return None
    return (upgrade.soak.lapsed or upgrade.soak.since) + soak_of(terms.rollout)
