"""Timestamps and durations as Kubernetes writes them."""

import re
from datetime import UTC, datetime

DURATION = r"^([0-9]{1,6}(\.[0-9]{1,3})?(ms|s|m|h)){1,4}$"
_UNITS = {"ms": 0.001, "s": 1, "m": 60, "h": 3600}


def seconds(duration: str) -> float:
    return sum(float(amount) * _UNITS[unit] for amount, unit in re.findall(r"([0-9.]+)(ms|s|m|h)", duration))


def timestamp(epoch: float) -> str:
    return datetime.fromtimestamp(epoch, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


def epoch_of(stamp: str) -> float:
    return datetime.fromisoformat(stamp).timestamp()


def claimed_epoch(stamp: str) -> float:
    """The same for a time that a tenant can write. A year that Python lacks, such as 0, counts as long ago."""
    try:
        return epoch_of(stamp)
    except ValueError:
        return 0
