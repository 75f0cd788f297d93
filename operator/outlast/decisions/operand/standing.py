"""What the fleet needs to know of one Operand."""

from outlast.api import labels
from outlast.api.errors import StepError
from outlast.api.objects import label
from outlast.decisions.fleet import Standing
from outlast.decisions.operand.facts import Observation
from outlast.decisions.recall.withdrawal import leaving


def standing_of(seen: Observation, policy: str = "") -> Standing:
    """How an Operand stands in the rollouts of versions or, if a policy is named, in that policy's."""
    spec, current, upgrade = seen.spec, seen.record.current, seen.record.part(policy)
    if upgrade and current and not upgrade.started:  # an earlier release of outlast did not record it
        upgrade = upgrade.but(started=current.started)
    if seen.deployed and seen.verdict:
        healthy = seen.deployed.complete and seen.verdict.health.state == "Healthy"
        failing = seen.fault is not None
    else:
        healthy, failing = seen.was_healthy, not seen.was_healthy
    own = ((p, hold) for p, hold in seen.held if p.rollout == policy)
    held_back = any(p.offer and p.cause.paced and not p.cause.urgent and not hold.keeps_place for p, hold in own)
    arrived = seen.record.arrived.get(policy)
    wave = label(seen.operand, labels.WAVE) or "0"
    return Standing(
        package=spec.package,
        wanted=spec.version,
        approved=tuple(spec.approved_versions),
        wave=int(wave) if wave.isdigit() else 0,
        running=seen.running,
        settled=bool(current and current.settled),
        healthy=healthy,
        upgrade=upgrade,
        blocked=held_back or spec.suspend or isinstance(seen.inputs, StepError),
        disturbed=bool(upgrade and current and (spec.suspend or current.started != upgrade.started)),
        arrived=arrived if arrived and (failing or arrived.leaving) else None,  # the fleet holds no more than it needs
        failing=failing and not spec.suspend,
        leaving=None if policy else leaving(seen),
    )
