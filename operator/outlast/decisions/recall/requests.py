"""`outlast rollback`: a user's request, in an annotation, to return to an earlier healthy revision."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

from outlast.api import labels
from outlast.api.conditions import printable
from outlast.api.errors import RolledBack
from outlast.api.notices import Notice
from outlast.api.objects import annotation, dig
from outlast.api.operand import RollbackStatus
from outlast.api.record import Failure, Revision, RollbackAnswer
from outlast.decisions.operand.actions import Hold
from outlast.decisions.operand.facts import Observation, RollbackRequest
from outlast.decisions.operand.proposals import REQUEST, Inputs, Offer, Proposal
from outlast.decisions.operand.refreshing import refreshed
from outlast.decisions.operand.rollback import is_partial, with_crds_of
from outlast.decisions.recall.keeping import candidates
from outlast.decisions.versions import Package, is_approved


def wanted(seen: Observation) -> int | None:
    """The number of the revision that an unanswered request asks for; 0 if it names none. None without a request."""
    text, answer = annotation(seen.operand, labels.ROLLBACK), seen.record.rollback
    if not text or printable(text) in (answer and answer.request, dig(seen.shown, "rollback", "request")):
        return None
    number = text.partition("@")[0]
    if not number:
        return next(iter(candidates(seen.record)), 0)
    return int(number) if number.isdecimal() and len(number) < 10 else 0


def secrets_taken(revision: Revision) -> set[str]:
    """The names of the watched Secrets whose values it was rendered with."""
    sources = (each.source.partition(" ") for each in (revision.given or {}).values())
    return {*revision.looked_up, *(name for kind, _, name in sources if kind == "Secret")}


def with_request(
    seen: Observation,
    found: Revision | None,
    package: Package,
    offer_of: Callable[[str], Offer],
    closed: Sequence[str] = (),
) -> Observation:
    """The observation with the request weighed.

    `found` is the revision that `wanted` names, if it is kept. `closed` are those of its `secrets_taken` that outlast
    may no longer read.
    """
    text = printable(annotation(seen.operand, labels.ROLLBACK) or "")
    refusal = _refusal(seen, found, package, offer_of)
    if refusal is None and found and closed:
        lack = f'does not exist, or lacks the label {labels.WATCH}: "true"'
        refusal = f"revision {found.number} holds values from Secret {closed[0]}, which {lack}"
    if refusal is None:
        return replace(seen, request=RollbackRequest(text, found))
    record = seen.record.but(rollback=RollbackAnswer(request=text, refusal=refusal))
    return replace(seen, record=record, notices=(*seen.notices, Notice("RollbackRefused", refusal, warning=True)))


def _refusal(
    seen: Observation, found: Revision | None, package: Package, offer_of: Callable[[str], Offer]
) -> str | None:
    current, numbers = seen.record.current, candidates(seen.record)
    if found is None or current is None:
        if not numbers:
            return "no earlier healthy revision is kept"
        return f"that revision is not kept; it can go back to {', '.join(map(str, numbers))}"
    of = f"revision {found.number} is of version {found.version}"
    if seen.spec.suspend:
        return f"it is suspended; run `outlast resume {seen.key.name}` first"
    if not isinstance(seen.inputs, Inputs) or seen.choice.error:
        return f"it could not tell when to move on again: {seen.choice.error or seen.inputs}"
    if found.version != current.version:
        if not current.reversible:
            return f"the template of {current.version} says rollback: false"
        if not is_approved(found.version, seen.spec.approved_versions):
            return f"{of}, which is not in spec.approvedVersions"
        if package.withdrawn(found.version):
            return f"{of}, which is withdrawn"
    release = package.choose(seen.key.namespace, found.version, (), seen.running).release
    if release is None or release.version != found.version:
        return f"{of}, which is no longer on offer to namespace {seen.key.namespace}"
    if offer_of(release.name).digest != found.template:
        return f"{of}, whose template has been replaced since"
    if is_partial(found):  # nothing says which template or Secret those objects came from
        return f"revision {found.number} was a rollback that left some objects as they were; edit the spec instead"
    if {(p.name, p.digest) for p in found.policies} != {(p.name, p.digest) for p in current.policies}:
        return f"the OperandPolicies in force have changed since revision {found.number}; edit the spec instead"
    return None


def requested_rollback(seen: Observation) -> Iterator[Proposal]:
    """The earlier revision, with today's secrets and CRDs."""
    if seen.request and (found := seen.request.revision) and (current := seen.record.current):
        restored = with_crds_of(current.objects, refreshed(seen, found, seen.config))
        yield Proposal(REQUEST, found.version, revision=restored.but(restored=True, revoked=False))


def granted(before: Observation, after: Observation) -> Observation:
    """Record that a rollback request was carried out.

    `after` has the requested revision as its current one. It then stays, until one of today's inputs changes.
    """
    request, left = before.request, before.record.current
    assert request and request.revision and left and isinstance(before.inputs, Inputs)
    target = request.revision
    today = {proposal.inputs for proposal in before.proposals if proposal.offer}
    today |= {before.inputs.digest(revision.template) for revision in (left, target)}
    first, *others = sorted(today - {target.inputs}) or [""]
    message = (
        f"it was rolled back to revision {target.number} (version {target.version}) on request, and stays there "
        f"until an input changes or `outlast reconcile {before.key.name}`"
    )
    failure = Failure(inputs=first, also=others, message=message)
    record = after.record.but(rollback=RollbackAnswer(request=request.text), failure=failure, upgrade=None)
    # It holds what the next pass will hold, so that this one reports the same.
    asked = next(proposal for proposal in before.proposals if proposal.offer)
    if not failure.covers(asked.inputs):
        return replace(after, record=record.but(failure=None))
    held = (*after.held, (asked, Hold(RolledBack(message), alone=True)))
    return replace(after, record=record, held=held)


def status_of_rollback(seen: Observation) -> RollbackStatus | None:
    answer, shown = seen.record.rollback, seen.shown.get("rollback") or {}
    request, refusal = (answer.request, answer.refusal) if answer else (shown.get("request"), shown.get("refusal"))
    status = RollbackStatus(revisions=candidates(seen.record) or None, request=request, refusal=refusal or None)
    return status if status.wire() else None
