"""What a group of measures is told, and what it reports."""

import math
import statistics
import sys
import time
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass


@dataclass(frozen=True)
class Options:
    sizes: tuple[int, ...] | None = None
    rest: float = 60
    noises: tuple[str, ...] | None = None

    def size(self, default: int) -> int:
        return self.sizes[-1] if self.sizes else default


@dataclass(frozen=True)
class Result:
    measure: str
    value: float
    unit: str
    at_most: float | None
    detail: str = ""

    @property
    def figure(self) -> str:
        digits = {"": 0, " MiB": 0, "%": 1}.get(self.unit, 2)
        return f"{self.value:.{digits}f}{self.unit}"

    @property
    def target(self) -> str:
        return "" if self.at_most is None else f"{'<= ' if self.at_most else ''}{self.at_most:g}{self.unit}"

    @property
    def verdict(self) -> str:
        return "no target" if self.at_most is None else "met" if self.value <= self.at_most else "MISSED"


def duration(seconds: float) -> str:
    return f"{seconds * 1000:.1f} ms" if seconds < 1 else f"{seconds:.2f} s"


def ratio(measure: str, seconds: float, base: float, at_most: float | None, detail: str = "") -> Result:
    return Result(
        measure, seconds / base, "x", at_most, f"{duration(seconds)} / {duration(base)}{detail and '; '}{detail}"
    )


def median_ratio(measure: str, samples: Sequence[float], bases: Sequence[float], at_most: float | None) -> Result:
    return ratio(measure, statistics.median(samples), statistics.median(bases), at_most, f"medians of {len(samples)}")


def percentile(samples: Sequence[float], rank: int) -> float:
    return sorted(samples)[math.ceil(len(samples) * rank / 100) - 1]


def none_of(measure: str, found: Counter[str], detail: str = "") -> Result:
    """A result whose target is that nothing was found. Its detail names the commonest of what was."""
    listed = ", ".join(f"{count} {what}" for what, count in found.most_common(4))
    return Result(measure, found.total(), "", 0, listed or detail)


def progress(message: str) -> None:
    print(time.strftime("%H:%M:%S"), message, file=sys.stderr, flush=True)


def print_table(results: Sequence[tuple[str, Result]]) -> None:
    """Print the results as a Markdown table, ready for the docs."""
    rows = [("group", "measure", "figure", "target", "verdict", "detail")]
    rows += [(group, r.measure, r.figure, r.target, r.verdict, r.detail) for group, r in results]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    widths[-1] = len("detail")
    rows.insert(1, tuple("-" * width for width in widths))
    print()
    for row in rows:
        print("|", " | ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True)), "|")
