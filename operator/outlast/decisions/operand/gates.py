"""The gates that every new revision passes, whatever its cause.

A gate answers None to let the proposal through, a Hold to make it wait, or an action that finds out what it must know.
"""

from collections.abc import Callable
from dataclasses import replace

from outlast.api.errors import AwaitsUpgrade, InvalidValues, RecordLost, StepError, Suspended
from outlast.decisions.operand.actions import DryRun, Hold, Render
from outlast.decisions.operand.facts import Observation
from outlast.decisions.operand.proposals import UPGRADE, WITHDRAWAL, Proposal
from outlast.decisions.operand.revisions import is_final
from outlast.decisions.policies.proposing import policy, window
from outlast.decisions.rollout import Turn
from outlast.decisions.versions import is_approved, parse_range

Answer = Hold | Render | DryRun | None
Gate = Callable[[Observation, Proposal], Answer]


def approval(seen: Observation, proposal: Proposal) -> Answer:
    """Hold a move to a version that is not approved. The version that runs is still looked after."""
    if proposal.version == seen.running or is_approved(proposal.version, seen.spec.approved_versions):
        return None
    advice = f"run `outlast approve {seen.key.name} {proposal.version}` to move to it"
    return Hold.upgrade("AwaitingApproval", advice)


def fit(seen: Observation, proposal: Proposal) -> Answer:
    """The template must render with the Operand's values. An upgrade that waits is not rendered again to know that."""
    if proposal.offer is None or proposal.revision:
        return None
    if proposal.inputs not in seen.renders:
        return Render(proposal.offer)
    if error := seen.renders[proposal.inputs]:
        return _misfit(seen, proposal, error) if isinstance(error, InvalidValues) else _failed(seen, error)
    return None if proposal.cause.paced else Render(proposal.offer)


def suspension(seen: Observation, proposal: Proposal) -> Answer:
    if not seen.spec.suspend:
        return None
    if proposal.cause in (UPGRADE, WITHDRAWAL) or proposal.change:
        return Hold.upgrade("Suspended", f"{proposal.change or proposal.version} waits until the Operand is resumed")
    return Hold(Suspended(f"a change waits for `outlast resume {seen.key.name}`") if proposal.offer else None)


def dependencies(seen: Observation, proposal: Proposal) -> Answer:
    error = seen.dependencies.cycle or seen.dependencies.unready
    return Hold(error) if error and not proposal.cause.urgent else None


def rollout(seen: Observation, proposal: Proposal) -> Answer:
    offer, change = seen.terms_of(proposal), proposal.change
    if offer is None or not proposal.cause.paced or offer.turn is Turn.GO:
        return None
    if offer.turn is Turn.WAIT:
        move = f"take {change}" if change else f"move to {offer.version}"
        return Hold.upgrade("AwaitingRollout", f"it waits for its turn to {move}", keeps_place=True)
    advice = f"its publisher can go on with `outlast resume template/{offer.name}`"
    if change:
        advice = "whoever keeps the policy can go on with it"
    message = f"the rollout of {change or offer.version} is halted by failures; {advice}"
    return Hold.upgrade("RolloutHalted", message, keeps_place=True)


def dry_run(seen: Observation, proposal: Proposal) -> Answer:
    """Hold a revision that the API server refuses. This gate comes last, as it costs API calls.

    A first install that adopts nothing skips it, since there is nothing that a refusal could harm.
    """
    if proposal.revision is None:
        assert proposal.offer
        return Render(proposal.offer)
    if proposal.refusal:
        return replace(_failed(seen, proposal.refusal), keeps_place=not is_final(proposal.refusal))
    current = seen.record.current
    if proposal.is_rehearsed or not proposal.cause.rehearsed or not (current or seen.spec.adopt):
        return None
    if proposal.offer or current is None:
        return DryRun(proposal.revision)
    # An object that a renewal leaves as it is has no say in it, even one that the API server refuses.
    unchanged = current.by_ref()
    changed = [obj for ref, obj in proposal.revision.by_ref().items() if obj != unchanged.get(ref)]
    return DryRun(proposal.revision.but(objects=changed))


GATES: tuple[Gate, ...] = (approval, fit, policy, suspension, dependencies, window, rollout, dry_run)


def first_closed(seen: Observation, proposal: Proposal) -> Answer:
    """The answer of the first gate that does not let the proposal through."""
    return next((answer for gate in GATES if (answer := gate(seen, proposal))), None)


def _failed(seen: Observation, error: StepError) -> Hold:
    return Hold(error, alone=isinstance(error, RecordLost) or not _may_stay(seen))


def _may_stay(seen: Observation) -> bool:
    """Whether the running version is still offered, and one that the Operand accepts."""
    running = seen.running
    return running is not None and running in seen.offers and parse_range(seen.spec.version or running).admits(running)


def _misfit(seen: Observation, proposal: Proposal, error: InvalidValues) -> Hold:
    """The hold for values that do not fit. The Operand stays Ready if its tenant never asked for that version."""
    if proposal.change:
        return Hold.upgrade("PolicyDoesNotFit", str(error))
    named = f"the values do not fit {proposal.version}: {error}"
    if proposal.cause is WITHDRAWAL:
        return Hold.upgrade("ValuesDoNotFit", named)
    if proposal.cause is UPGRADE:
        return Hold.upgrade("ValuesDoNotFit", named) if _may_stay(seen) else Hold(InvalidValues(named), alone=True)
    if not proposal.stand_in:
        return Hold(error)
    upgrade = seen.held[-1][0]
    if seen.renders.get(upgrade.inputs, error) is None:
        return Hold(AwaitsUpgrade(f"the values wait for {upgrade.version}, as they do not fit {proposal.version}"))
    return Hold(InvalidValues(named))
