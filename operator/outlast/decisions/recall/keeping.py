"""What a record remembers of the revisions that it could go back to."""

from outlast.api import limits
from outlast.api.record import Kept, Record, Revision, Upgrade


def proven(record: Record, previous: Revision | None, arrived: Upgrade | None) -> Record:
    """The record once its current revision has proved itself in place of `previous`, and ended this part in a rollout.

    Nothing is remembered from before a release that cannot be undone.
    """
    current = record.current
    assert current
    if previous is None:
        return _with_arrival(record, arrived)
    kept = record.kept
    if previous.is_rendered:
        newest = Kept(number=previous.number, version=previous.version, inputs=previous.inputs)
        kept = [newest, *(each for each in kept if each.inputs != previous.inputs)]
    # Revisions with the same inputs differ only in certificates and checksums, which a rollback leaves as they are.
    kept = [each for each in kept if each.inputs != current.inputs]
    versions = list(dict.fromkeys((current.version, previous.version, *versions_of(record))))
    if not current.reversible or previous.package not in ("", current.package):
        kept, versions = [each for each in kept if each.version == current.version], [current.version]
    if arrived is None and (previous.tenant, previous.watched) != (current.tenant, current.watched):
        record = record.but(arrived={rollout: part.but(edited=True) for rollout, part in record.arrived.items()})
    record = record.but(previous=None, kept=kept[: limits.KEPT_REVISIONS], versions=versions[: limits.HISTORY])
    return _with_arrival(record, arrived)


def versions_of(record: Record) -> list[str]:
    """The versions that have been healthy, the latest first. For a record without that list, the history says."""
    known = record.versions or [past.version for past in record.history if past.outcome == "Healthy"]
    return list(dict.fromkeys((*(revision.version for revision in record.revisions[1:]), *known)))


def candidates(record: Record) -> list[int]:
    """The numbers of the healthy revisions before the current one, the latest first."""
    held = (r for r in record.revisions[1:] if r.is_rendered and record.current and r.inputs != record.current.inputs)
    return [*(revision.number for revision in held), *(each.number for each in record.kept)]


def _with_arrival(record: Record, part: Upgrade | None) -> Record:
    return record.but(arrived=record.arrived | {part.policy: part.but(soak=None)}) if part else record
