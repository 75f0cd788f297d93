"""How a record follows the policies, and keeps an Operand's parts in several rollouts apart.

`Record.upgrade` is the part in the rollout that the Operand last set out in. A failure in any other is parked.
"""

from outlast.api.record import Record, Revision, Upgrade
from outlast.decisions.policies.view import PolicyView


def following(record: Record, view: PolicyView) -> Record:
    """The record with today's copies of the policies, and without the failures of changes that are withdrawn."""

    def stands(name: str, part: Upgrade) -> bool:
        return not name or (view.aims[name].target == part.target if name in view.aims else name in view.copies)

    parked = {name: part for name, part in record.parked.items() if stands(name, part)}
    if (view.copies, parked) == (record.policies, record.parked):
        return record
    return record.but(policies=view.copies, parked=parked)


def with_part(record: Record, part: Upgrade | None) -> Record:
    """The record with this part as its latest."""
    before, parked = record.upgrade, dict(record.parked)
    if part and before and before.failed and part is not before:
        parked[before.policy] = before
    if part:
        parked.pop(part.policy, None)
    return record.but(upgrade=part, parked=parked)


def with_refusal(record: Record, part: Upgrade, cause: str) -> Record:
    """The record with a part that has failed its dry run. A revision that is under way keeps its own part."""
    if not part.policy and not (record.upgrade and record.upgrade.policy):
        return with_part(record, part)
    latest = record.upgrade if record.upgrade and record.upgrade.policy != part.policy else None
    return record.but(upgrade=latest, parked=record.parked | {part.policy: part.but(cause=cause)})


def after_rollback(record: Record, failed: Revision, view: PolicyView) -> Record:
    """Park a failed change to a policy. It has the version of the revision that returns, which would inherit it."""
    latest, failure, restored = record.upgrade, record.failure, record.current
    assert failure and restored
    for name in differences(restored, failed) if failed.version == restored.version else ():
        part = latest if latest and latest.policy == name else None
        if part is None and name in view.aims:  # it had left the rollout, to wait for the tenant's own rules
            part = Upgrade(version=failed.version, was_healthy=False, policy=name, target=view.aims[name].target)
        if part:
            parked = part.but(failed=True, inputs=failure.inputs, cause=failure.message, earlier=None)
            record = record.but(parked=record.parked | {name: parked}, failure=part.earlier or failure)
    return record.but(upgrade=None) if latest and latest.policy else record


def differences(before: Revision | None, after: Revision) -> dict[str, str | None]:
    """The policies in which two revisions differ, each with the digest of its shape in the second."""
    had, has = ({shape.name: shape.digest for shape in r.policies} if r else {} for r in (before, after))
    return {name: has.get(name) for name in sorted({*had, *has}) if had.get(name) != has.get(name)}


def with_proof(record: Record, before: Revision | None, view: PolicyView) -> Record:
    """Note the policies that the revision just begun puts to the test. One that changes no object proves nothing."""
    assert record.current
    reached = {name: target for name, target in record.reached.items() if name in view.copies}
    for name, digest in differences(before, record.current).items():
        reached[name] = digest or (view.aims[name].target if name in view.aims else "")
    return record if reached == record.reached else record.but(reached=reached)
