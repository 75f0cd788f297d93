"""A withdrawn release: whether an Operand that runs it goes back, to what, and why not if it stays."""

from collections.abc import Callable, Iterator
from dataclasses import replace

from outlast.api.conditions import Condition
from outlast.decisions.operand.facts import Observation, Withdrawal
from outlast.decisions.operand.proposals import WITHDRAWAL, Inputs, Offer, Proposal
from outlast.decisions.recall.keeping import versions_of
from outlast.decisions.versions import Package, Release, is_approved, is_upgrade, parse_range


def with_withdrawal(seen: Observation, package: Package, offer_of: Callable[[str], Offer]) -> Observation:
    """The observation with what follows if its release is withdrawn. `offer_of` takes the name of a template."""
    running, chosen = seen.running, seen.choice.release
    if running is None or (withdrawn := package.withdrawn(running)) is None:
        return seen
    if chosen is None or is_upgrade(chosen.version, running):  # its tenant asks for something else, or has lost it
        return replace(seen, withdrawal=Withdrawal(running))
    found = _way_back(seen, package, running)
    if isinstance(found, Condition):
        return replace(seen, withdrawal=Withdrawal(running, stays=found))
    # It is rendered from the earlier template, but moves at the pace of the one that it leaves.
    pace = offer_of(withdrawn.name)
    offer = replace(offer_of(found.name), name=pace.name, rollout=pace.rollout, token=pace.token, turn=pace.turn)
    return replace(seen, withdrawal=Withdrawal(running, offer))


def _way_back(seen: Observation, package: Package, running: str) -> Release | Condition:
    def stays(reason: str, why: str) -> Condition:
        return Condition("Withdrawn", "True", reason, f"version {running} is withdrawn, but stays: {why}")

    spec, current = seen.spec, seen.record.current
    assert current
    span = parse_range(spec.version or running)
    if span.exact:
        return stays("Pinned", "the Operand is pinned to it; set spec.version to another")
    if not (current.reversible and spec.rollback):
        return stays("RollbackDisabled", f"its {'Operand' if current.reversible else 'template'} says rollback: false")
    earlier = (version for version in versions_of(seen.record) if is_upgrade(version, running))
    usable = [r for version in earlier if (r := package.choose(seen.key.namespace, version, (), None).release)]
    if not usable:
        return stays("NoEarlierRelease", "no release that it ran before is on offer; set spec.version to another")
    accepted = (r for r in usable if span.admits(r.version) and is_approved(r.version, spec.approved_versions))
    return next(accepted, None) or stays("Pinned", f"spec.version or approvedVersions rule out {usable[0].version}")


def withdrawn_version(seen: Observation) -> Iterator[Proposal]:
    """The release that it had before, with today's values."""
    if seen.withdrawal and (offer := seen.withdrawal.offer) and isinstance(seen.inputs, Inputs):
        yield Proposal(WITHDRAWAL, offer.version, offer, seen.inputs.digest(offer.digest))


def condition_of_withdrawal(seen: Observation) -> Condition | None:
    """Present for as long as the Operand runs a withdrawn release."""
    withdrawal = seen.withdrawal
    if withdrawal is None or withdrawal.version != seen.running:
        return None
    if withdrawal.stays:
        return withdrawal.stays
    message = f"version {withdrawal.version} is withdrawn"
    for proposal, hold in seen.held:
        if proposal.cause is WITHDRAWAL:
            message += f", and it has yet to go back: {hold.pending.message if hold.pending else hold.error}"
    return Condition("Withdrawn", "True", "Leaving", message)


def leaving(seen: Observation) -> str | None:
    """The withdrawn version that the Operand would leave if its turn came."""
    withdrawal = seen.withdrawal
    if withdrawal is None or withdrawal.offer is None or withdrawal.version != seen.running:
        return None
    is_stuck = any(proposal.cause is WITHDRAWAL and not hold.keeps_place for proposal, hold in seen.held)
    return None if is_stuck or not isinstance(seen.inputs, Inputs) else withdrawal.version
