"""Which of the certificates that were made for an Operand is nearest to its end."""

from collections.abc import Iterator
from typing import NamedTuple

from outlast.api.record import Record, Revision
from outlast.rendering import generated

# A certificate is renewed with a third of its life left. It is near its end with a sixth left, and at most 30 days.
LAST_PART = 6
LAST_DAYS = 30


class Validity(NamedTuple):
    start: float
    end: float

    @property
    def near_end_at(self) -> float:
        return self.end - min((self.end - self.start) / LAST_PART, LAST_DAYS * 86400)


def nearest_to_end(record: Record) -> Validity | None:
    """Until a revision has been healthy, pods may still serve the certificates of the one before, so those count."""
    current = record.current
    revisions = [current, record.healthy] if current and not current.settled else [current]
    found = (Validity(*period) for revision in revisions if revision for period in _periods(revision))
    return min(found, key=lambda validity: validity.near_end_at, default=None)


def _periods(revision: Revision) -> Iterator[tuple[float, float]]:
    yield from generated.periods(revision.generated)
    if revision.chart and revision.chart.has_pem:
        from outlast.rendering.helm import renewal  # `cryptography` loads only with a certificate

        yield from renewal.periods(revision.chart.memory, revision.chart.steps)
