"""A plan's result: the Operands, grouped by what would happen to them."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, get_args

from outlast.admin.plan.wording import without_names
from outlast.api.objects import Key

# In the order in which they are shown.
Outcome = Literal["change", "unchanged", "fail", "approval", "suspended", "held"]


@dataclass(frozen=True)
class Forecast:
    key: Key
    outcome: Outcome
    lines: tuple[str, ...] = ()  # what changes, or why it would fail
    restarts: int = 0  # pods
    wave: int = 0


@dataclass(frozen=True)
class Group:
    outcome: Outcome
    operands: list[Key]
    lines: tuple[str, ...]
    restarts: int


def grouped(forecasts: Sequence[Forecast]) -> list[Group]:
    """Group the Operands whose forecasts read the same. The largest group of each outcome comes first."""
    ordered = sorted(forecasts, key=lambda forecast: forecast.key)
    found: defaultdict[tuple[Outcome, tuple[str, ...]], list[Forecast]] = defaultdict(list)
    for forecast, lines in zip(ordered, without_names([(f.key, f.lines) for f in ordered]), strict=True):
        found[forecast.outcome, lines].append(forecast)
    groups = [
        Group(outcome, [f.key for f in same], lines if len(same) > 1 else same[0].lines, sum(f.restarts for f in same))
        for (outcome, lines), same in found.items()
    ]
    return sorted(groups, key=lambda group: (get_args(Outcome).index(group.outcome), -len(group.operands)))
