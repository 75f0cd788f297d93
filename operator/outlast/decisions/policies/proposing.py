"""A change to a policy as a cause of revisions, and the gates that policies and windows add."""

from collections.abc import Iterator
from dataclasses import replace

from outlast.api import labels
from outlast.api.errors import RolledBack
from outlast.api.objects import annotation, requested_at
from outlast.api.policy import PolicySpec
from outlast.api.record import Record, Upgrade
from outlast.decisions.operand.actions import Hold
from outlast.decisions.operand.facts import Observation
from outlast.decisions.operand.proposals import POLICY, Inputs, Proposal
from outlast.decisions.operand.states import State, is_soaking, state_of
from outlast.decisions.policies import parts, windows
from outlast.decisions.policies.view import PolicyView
from outlast.decisions.policies.windows import Closed, Timetable
from outlast.decisions.versions import is_approved, is_upgrade, parse_range


def with_policies(seen: Observation, view: PolicyView) -> Observation:
    """The observation of an Operand that these policies concern. It comes before the proposals."""
    inputs = replace(seen.inputs, policies=view.has) if isinstance(seen.inputs, Inputs) else seen.inputs
    seen = replace(seen, policies=view, inputs=inputs, record=parts.following(seen.record, view))
    hurried = _hurried(seen)
    return seen if hurried == seen.record.hurried else replace(seen, record=seen.record.but(hurried=hurried))


def changed_policy(seen: Observation) -> Iterator[Proposal]:
    """The running version with one policy as it is now. Each has a pace of its own, so each is a revision."""
    record, offer = seen.record, seen.offers.get(seen.running or "")
    current, healthy, changes = record.current, record.healthy, seen.policies.changes
    if not (changes and offer and healthy and current and current.is_rendered and isinstance(seen.inputs, Inputs)):
        return
    is_on_request = all(past.outcome != "RolledBack" for past in record.history[:2])
    if is_on_request and record.failure and record.failure.covers(seen.inputs.digest(offer.digest)):
        return  # its tenant has rolled it back, and any render would bring back the values that they left
    # A revision that is under way is left to end first, unless the change replaces a shape that it is trying out.
    remedies = {change.name for change in changes} & parts.differences(record.previous or healthy, current).keys()
    is_free = (current.settled and not is_soaking(record)) or (state_of(record) is State.FAILED and not remedies)
    for change in changes:
        proposal = Proposal(POLICY, offer.version, offer, seen.inputs.after(change).digest(offer.digest), change=change)
        if _failure(record, proposal):
            yield replace(proposal, offer=None)  # it is only reported, and keeps no other proposal from its turn
        elif is_free or change.name in remedies:
            yield proposal


def policy(seen: Observation, proposal: Proposal) -> Hold | None:
    """A change that has failed is not tried again, and a new version waits so that a failure has one cause."""
    if proposal.change is None:
        part = _under_way(seen.record)
        if not (part and part.policy) or proposal.offer is None or proposal.version == seen.running:
            return None
        # A move that has failed would displace it every time.
        if (proposal.cause.urgent or _is_tenants_move(seen, proposal)) and not part.earlier:
            return None
        return Hold.upgrade("AwaitingRollout", f"{proposal.version} waits for a change to OperandPolicy {part.policy}")
    if message := _failure(seen.record, proposal):
        return Hold(RolledBack(message))
    if proposal.change.name in seen.policies.refused:
        return Hold.upgrade("PolicyDoesNotFit", f"{proposal.change} is held back; the policy's status says why")
    return None


def window(seen: Observation, proposal: Proposal) -> Hold | None:
    """What the tenant did not ask for just now waits until every window is open and no freeze is on."""
    if not (proposal.cause.windowed and seen.policies.keeps_hours) or _is_tenants_move(seen, proposal):
        return None
    subject = proposal.change or f"version {proposal.version}"
    if fault := next(windows.faults(seen.spec.windows), None):
        return Hold.upgrade("AwaitingWindow", f"{subject} is pending, as {fault}")
    closed = closed_now(seen)
    if closed is None or (not closed.is_frozen and _name(proposal) in seen.record.hurried):
        return None
    reason = "Frozen" if closed.is_frozen else "AwaitingWindow"
    return Hold.upgrade(reason, f"{subject} is pending: {closed.explanation}", until=closed.until)


def closed_now(seen: Observation) -> Closed | None:
    timetables = [] if any(windows.faults(seen.spec.windows)) else [Timetable("spec.windows", seen.spec.windows)]
    for name, copy in seen.policies.copies.items():
        if copy.matches:
            spec = PolicySpec.stored({part: copy.spec.get(part, []) for part in ("windows", "freezes")})
            timetables.append(Timetable(f"OperandPolicy {name}", spec.windows, spec.freezes))
    return windows.closed(timetables, seen.now)


def after_amendment(before: Observation, amended: Observation) -> Observation:
    """Go on with the pass after a change to a policy that alters no object, as if the Operand had had it all along.

    Such a change is no reason to try a failed revision again.
    """
    taken, failure = before.proposals[0], before.record.failure
    assert taken.change and isinstance(before.inputs, Inputs)
    inputs, record = before.inputs.after(taken.change), amended.record
    digests = {before.inputs.digest(offer.digest): inputs.digest(offer.digest) for offer in before.offers.values()}
    if failure and (covered := [after for was, after in digests.items() if failure.covers(was)]):
        record = record.but(failure=failure.but(inputs=covered[0], also=covered[1:]))
    view = replace(before.policies, has=inputs.policies)
    return replace(amended, record=record, inputs=inputs, policies=view, held=())


def _failure(record: Record, proposal: Proposal) -> str | None:
    """Why just this change was rolled back, if it was."""
    part = record.part(proposal.rollout)
    if part and part.failed and part.inputs == proposal.inputs:
        return part.cause
    return record.failure.message if record.failure and record.failure.inputs == proposal.inputs else None


def _under_way(record: Record) -> Upgrade | None:
    part = record.upgrade
    is_open = record.current is not None and (not record.current.settled or is_soaking(record))
    return part if part and not part.failed and is_open else None


def _is_tenants_move(seen: Observation, proposal: Proposal) -> bool:
    """Whether it leaves a version that the tenant's own spec now rules out."""
    spec, running = seen.spec, seen.running
    if running is None or proposal.version == running:
        return False
    return not (parse_range(spec.version or running).admits(running) and is_approved(running, spec.approved_versions))


def _name(proposal: Proposal) -> str:
    return f"{proposal.change.name} {proposal.change.target}" if proposal.change else proposal.version


def _hurried(seen: Observation) -> list[str]:
    """`outlast reconcile --now` covers what was pending when it was asked, until that has had its turn."""
    token = annotation(seen.operand, labels.NOW)
    is_asked = token == requested_at(seen.operand) != seen.shown.get("lastHandledReconcileAt")
    if not (token and is_asked) and not seen.record.hurried:
        return []
    pending = [f"{change.name} {change.target}" for change in seen.policies.changes]
    if seen.choice.release and is_upgrade(seen.running, seen.choice.release.version):
        pending.append(seen.choice.release.version)
    if token and is_asked:
        return [] if (closed := closed_now(seen)) and closed.is_frozen else pending
    return [name for name in seen.record.hurried if name in pending]
