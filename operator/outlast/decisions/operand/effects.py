"""What each action does to the record and the observation. Whoever acts passes in what the cluster answered."""

from dataclasses import replace

from outlast.api import labels
from outlast.api.errors import Refused, RolledBack, StepError
from outlast.api.notices import Notice
from outlast.api.objects import Obj, digest, ref_of
from outlast.api.record import Record, Revision, Upgrade
from outlast.decisions.adoption import leave
from outlast.decisions.hooks import runs
from outlast.decisions.operand import inventory, lingering, revisions
from outlast.decisions.operand.actions import (
    Amend,
    Arrive,
    Begin,
    Bookkeeping,
    Fail,
    Hold,
    Keep,
    LeaveBehind,
    LeaveRollout,
    Publish,
    RollBack,
    Settle,
    Watch,
)
from outlast.decisions.operand.causes import with_proposals
from outlast.decisions.operand.facts import Observation
from outlast.decisions.operand.proposals import (
    CONFIGURATION,
    POLICY,
    REQUEST,
    ROLLBACK,
    UPGRADE,
    WITHDRAWAL,
    Inputs,
    Proposal,
)
from outlast.decisions.operand.rollback import with_crds_of
from outlast.decisions.policies import parts
from outlast.decisions.policies.proposing import after_amendment
from outlast.decisions.recall import changes, keeping, requests, soaking

SERVER_WARNING = "APIWarning"
_WARNINGS_REMEMBERED = 256


def taken(seen: Observation, action: Bookkeeping) -> Observation:
    """The observation after an action that needs nothing from the cluster."""
    record, current = seen.record, seen.record.current
    match action:
        case Keep():
            forgets = record.failure is not None and not seen.proposals[0].stand_in
            forgets = forgets and not any(p.change and isinstance(hold.error, RolledBack) for p, hold in seen.held)
            return replace(seen, record=record.but(failure=None) if forgets else record, proposals=_refreshes(seen))
        case Hold():
            rest = _refreshes(seen) if action.alone else seen.proposals[1:]
            return replace(seen, proposals=rest, held=(*seen.held, (seen.proposals[0], action)))
        case Amend(proposal):
            assert current and proposal.revision
            amended = _chosen(seen, proposal, revisions.amend(record, current, proposal.revision))
            amended = with_proposals(after_amendment(seen, amended)) if proposal.change else amended
            return replace(amended, notices=(*seen.notices, *_warnings(current, proposal.revision)))
        case Begin(proposal):
            assert proposal.revision
            begun = revisions.begin(record, proposal.revision, seen.now)
            begun = parts.with_proof(parts.with_part(begun, _part_in_rollout(seen, proposal)), current, seen.policies)
            begun = changes.explained(begun, current, proposal, seen.writers)
            notices = (Notice("Revised", changes.told(begun, _difference(current, proposal))),) if current else ()
            return replace(
                _chosen(seen, proposal, begun),
                notices=(*seen.notices, *notices, *_warnings(current, proposal.revision)),
            )
        case Settle():
            assert current
            live = list(seen.deployed.live.values()) if seen.deployed else []
            record = lingering.checked(inventory.confirmed(record, live), live)
            return replace(seen, record=soaking.after_settling(seen, revisions.settle(record, current)))
        case Watch(soak):
            assert record.upgrade
            return replace(seen, record=record.but(upgrade=record.upgrade.but(soak=soak)))
        case Arrive():
            return replace(seen, record=keeping.proven(record.but(upgrade=None), record.previous, record.upgrade))
        case Publish(outputs):
            return replace(seen, record=record.but(outputs=outputs))
        case LeaveRollout():
            return replace(seen, record=record.but(upgrade=None))
        case RollBack(restored, cause, upgrade):
            assert current
            record = revisions.roll_back(record.but(upgrade=upgrade), current, restored, cause, seen.now)
            back = Proposal(ROLLBACK, restored.version, revision=record.current)
            record = changes.explained(record, current, back, {})
            assert record.failure
            held = (*seen.held, (Proposal(ROLLBACK, current.version), Hold(RolledBack(record.failure.message))))
            record = parts.after_rollback(record, current, seen.policies)
            return replace(seen, record=record, held=held, renewals={}, deployed=None, verdict=None)
        case LeaveBehind(revision, messages):
            told = (*seen.notices, *(Notice("NotRolledBack", message, warning=True) for message in messages))
            return replace(seen, record=record.but(current=revision), notices=told, deployed=None, verdict=None)
        case Fail(cause, upgrade, timed_out):
            assert current
            record = record if upgrade == record.upgrade else record.but(upgrade=upgrade)
            record = record.but(current=current.but(settled=False)) if current.settled else record  # it was soaking
            failed = revisions.conclude(record, current, "Failed", cause)
            if current.restored and failed is not record:  # what waited for an earlier phase now goes back regardless
                return replace(seen, record=failed, deployed=None, verdict=None)
            return replace(seen, record=failed, done=seen.done | {Fail}, timed_out=timed_out)


def heard(seen: Observation, record: Record, notices: tuple[Notice, ...]) -> Observation:
    """The observation with a walk's record and notices. Each warning of the API server is passed on only once."""
    warned, fresh = list(record.warned), []
    for notice in notices:
        if notice.reason == SERVER_WARNING:
            if (mark := digest(notice.message)) in warned:
                continue
            warned.append(mark)
        fresh.append(notice)
    record = record if warned == record.warned else record.but(warned=warned[-_WARNINGS_REMEMBERED:])
    return replace(seen, record=record, notices=(*seen.notices, *fresh))


def _warnings(current: Revision | None, revision: Revision) -> tuple[Notice, ...]:
    """A tenant hears of old names and deprecated values whenever its values are rendered into a recorded revision."""
    if not revision.warnings or (current and current.inputs == revision.inputs):
        return ()
    return (Notice("DeprecatedValues", "; ".join(revision.warnings), warning=True),)


def rendered(seen: Observation, result: Revision | StepError) -> Observation:
    proposal = seen.proposals[0]
    if isinstance(result, StepError):
        return replace(seen, renders={**seen.renders, proposal.inputs: result})
    if proposal.cause is WITHDRAWAL and seen.record.current:
        result = with_crds_of(seen.record.current.objects, result).but(restored=True)
    if seen.spec.adopt and isinstance(seen.inputs, Inputs):
        result = result.but(sources=leave.sources_digest(seen.inputs.sourced))
        seen = replace(seen, record=leave.with_names(seen.record, result))
    proposals = (replace(proposal, revision=result.but(adopts=seen.spec.adopt)), *seen.proposals[1:])
    return replace(seen, renders={**seen.renders, proposal.inputs: None}, proposals=proposals)


def rehearsed(seen: Observation, refusal: StepError | None) -> Observation:
    """A lasting refusal goes into the history and, of an upgrade, counts as a failure in the rollout."""
    proposal, record = seen.proposals[0], seen.record
    if refusal and revisions.is_final(refusal) and record.current:
        record = revisions.refuse(record, proposal.version, str(refusal), seen.now)
        if record is not seen.record:
            record = changes.explained(record, seen.record.current, proposal, {})
        if record is not seen.record and proposal.cause in (UPGRADE, WITHDRAWAL, POLICY):
            at_fault = isinstance(refusal, Refused) and not refusal.denied
            upgrade = revisions.failed_upgrade(
                _set_out(seen, proposal), seen.terms_of(proposal), at_fault=at_fault, evident=True
            )
            record = parts.with_refusal(record, upgrade, revisions.redact(record, str(refusal)))
    proposals = (replace(proposal, is_rehearsed=True, refusal=refusal), *seen.proposals[1:])
    return replace(seen, record=record, proposals=proposals)


def hooks_stepped(seen: Observation, record: Record) -> Observation:
    """The observation after a step of the hooks has changed the record.

    The objects are walked again once the hooks let them go, and at the end, as a hook may have overwritten one.
    """
    is_released = runs.holds_objects(seen.record.hook_run) and not runs.holds_objects(record.hook_run)
    return replace(seen, record=record, deployed=None if is_released or not record.hook_run else seen.deployed)


def hooks_stopped(seen: Observation, why: str, running: Obj | None, error: StepError | None) -> Observation:
    """The observation once the hooks can go no further in this pass."""
    assert seen.deployed
    errors = [*seen.deployed.errors, error] if error else seen.deployed.errors
    awaited = {ref_of(running): running} if running else {}
    return replace(seen, deployed=replace(seen.deployed, hooks=why, running=awaited, errors=errors))


def did(seen: Observation, action: object, record: Record | None = None, *notices: Notice) -> Observation:
    """The observation after an action that a pass takes only once."""
    record = record or seen.record
    return replace(seen, record=record, done=seen.done | {type(action)}, notices=(*seen.notices, *notices))


def _refreshes(seen: Observation) -> tuple[Proposal, ...]:
    """The later proposals that need no template."""
    return tuple(proposal for proposal in seen.proposals[1:] if proposal.offer is None)


def _chosen(seen: Observation, proposal: Proposal, record: Record) -> Observation:
    """A revision that was just rendered is up to date in every way, so the other proposals lapse."""
    if proposal.offer is None:
        chosen = replace(seen, record=record, proposals=(), renewals={})
        return requests.granted(seen, chosen) if proposal.cause is REQUEST else chosen
    assert proposal.revision
    record = record.but(rotations=record.rotations | proposal.revision.rotations)  # only a render carries one out
    held = tuple(each for each in seen.held if each[0].cause is not WITHDRAWAL or proposal.version == seen.running)
    return replace(seen, record=record.but(failure=None), proposals=(), renewals={}, held=held)


def _part_in_rollout(seen: Observation, proposal: Proposal) -> Upgrade | None:
    assert proposal.revision
    upgrade, current = seen.record.upgrade, seen.record.current
    if proposal.cause in (UPGRADE, WITHDRAWAL, POLICY):
        return _set_out(seen, proposal)
    if upgrade is None or upgrade.failed:
        return upgrade
    if upgrade.version != proposal.version:  # it has turned back
        return None
    is_edit = proposal.cause is CONFIGURATION or _differs(seen, current, proposal.revision)
    return upgrade.but(edited=upgrade.edited or is_edit, started=upgrade.started or (current.started if current else 0))


def _set_out(seen: Observation, proposal: Proposal) -> Upgrade:
    """A second try keeps the time of the first, so that no tenant can hold a place by trying again and again."""
    terms, target = seen.terms_of(proposal), proposal.change.target if proposal.change else ""
    assert terms and proposal.revision
    earlier = seen.record.part(proposal.rollout)
    if earlier and earlier.target != target:
        earlier = None
    return Upgrade(
        version=proposal.version,
        was_healthy=seen.was_healthy,
        leaving=(seen.running or "") if proposal.cause is WITHDRAWAL else "",
        requested_at=seen.record.annotations.get(labels.REQUESTED_AT, ""),
        started=(earlier.started if earlier and earlier.version == proposal.version else 0) or seen.now,
        edited=_differs(seen, seen.record.healthy, proposal.revision),
        rollout_token=terms.token,
        policy=proposal.rollout,
        target=target,
        earlier=seen.record.failure if proposal.change else None,
    )


def _differs(seen: Observation, before: Revision | None, after: Revision) -> bool:
    """Whether the tenant has changed something between the two."""
    if before is None:
        return False
    has_new_config = any(before.watched.get(id, digest) != digest for id, digest in after.watched.items())
    if before.is_rendered and not before.tenant and after.tenant and isinstance(seen.inputs, Inputs):
        # An earlier release of outlast recorded only the digest of all the inputs.
        return has_new_config or before.inputs != seen.inputs.digest(before.template)
    return has_new_config or before.tenant not in ("", after.tenant)


def _difference(before: Revision, proposal: Proposal) -> str:
    if proposal.offer is None:
        return proposal.cause.name
    if proposal.change:
        return f"applying {proposal.change}"
    if before.version != proposal.version:
        why = ", which is withdrawn," if proposal.cause is WITHDRAWAL else ""
        return f"moving from {before.version}{why} to {proposal.version}"
    return f"applying a new revision of {proposal.version}"
