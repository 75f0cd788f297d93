"""The limits of one namespace, and which of its Operands they refuse.

What runs comes first and is never refused, though it may not grow while the namespace is past a limit. The others are
admitted oldest first. That depends only on what the cluster holds, so every process gives the same answer.
"""

from bisect import bisect_left, insort
from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

import orjson

from outlast.api import labels, limits
from outlast.api.errors import LimitExceeded
from outlast.api.objects import Obj
from outlast.decisions.quantities import quantity

_COUNTED = ("dependsOn", "valuesFrom", "conditionRules", "windows", "approvedVersions")
_SWITCHES = ("suspend", "deletionPolicy")  # they must work whatever else is refused


class Usage(NamedTuple):
    operands: int = 0
    spec_bytes: int = 0
    entries: int = 0
    record_bytes: int = 0

    def plus(self, other: "Usage", times: int = 1) -> "Usage":
        return Usage(*[mine + theirs * times for mine, theirs in zip(self, other, strict=True)])

    def beyond(self, limit: "Usage") -> list[int]:
        """The positions of the amounts that are greater than the limit's."""
        return [position for position in range(len(self)) if self[position] > limit[position]]


DEFAULT = Usage(
    limits.NAMESPACE_OPERANDS, limits.NAMESPACE_SPEC_BYTES, limits.NAMESPACE_SPEC_ENTRIES, limits.NAMESPACE_RECORD_BYTES
)
ANNOTATIONS = (labels.MAX_OPERANDS, labels.MAX_SPEC_BYTES, labels.MAX_SPEC_ENTRIES, labels.MAX_RECORD_BYTES)
_RECORDS = Usage._fields.index("record_bytes")
_SMALL_EDIT = Usage(0, limits.KIB, 2)  # such as a longer tag or an approval, which a full namespace still takes


def usage_of(spec: Obj) -> Usage:
    return Usage(1, len(orjson.dumps(spec)), sum(len(spec.get(field) or ()) for field in _COUNTED))


def limit_of(annotations: Mapping[str, str]) -> tuple[Usage, list[str]]:
    """A namespace's limits, and those of its annotations that hold no amount and so leave the default."""
    stated = {name: quantity(annotations[name]) for name in ANNOTATIONS if name in annotations}
    amounts = {name: int(amount) for name, amount in stated.items() if amount is not None and amount >= 0}
    return Usage(*map(amounts.get, ANNOTATIONS, DEFAULT)), [name for name in stated if name not in amounts]


def without_edit(spec: Obj, recorded: Obj) -> Obj:
    """The spec by which to look after an Operand whose edit is refused."""
    return recorded | {field: spec[field] for field in _SWITCHES if field in spec}


@dataclass(frozen=True, slots=True)
class Claim:
    created: str
    usage: Usage
    runs: bool


class Ledger:
    """One namespace's claims. A change costs no more than the number of answers that it changes."""

    def __init__(self, namespace: str, limit: Usage = DEFAULT) -> None:
        self.limit = limit
        self._namespace = namespace
        self._claims: dict[str, Claim] = {}
        self._waiting: list[tuple[str, str]] = []  # those that do not run, by age and name
        self._admitted = 0  # how many of them, from the first
        self._all = self._running = self._granted = Usage()  # the last is of those that run or are admitted

    def __len__(self) -> int:
        return len(self._claims)

    @property
    def overdrawn(self) -> list[int]:
        """The limits that the running Operands alone are past."""
        return self._running.beyond(self.limit)

    def enter(self, name: str, claim: Claim | None) -> list[str]:
        """Make, change or drop a claim. Returns the names whose answer may have changed by it."""
        if claim == self._claims.get(name):
            return []
        if old := self._claims.pop(name, None):
            self._count(name, old, -1)
        if claim:
            self._claims[name] = claim
            self._count(name, claim, 1)
        return self._balance()

    def set_limit(self, limit: Usage) -> list[str]:
        """Change the limit, and return the names that are refused now or were before."""
        self.limit, before = limit, self._admitted
        self._balance()
        return [name for _, name in self._waiting[min(before, self._admitted) :]]

    def refusal(self, name: str) -> LimitExceeded | None:
        """Why an Operand that does not run yet may not be installed."""
        claim = self._claims.get(name)
        if claim is None or claim.runs or bisect_left(self._waiting, (claim.created, name)) < self._admitted:
            return None
        return self._exceeded(self._all.beyond(self.limit)[0], "it is not installed")

    def refusal_of_edit(self, spec: Obj, recorded: Obj) -> LimitExceeded | None:
        """Why an Operand that runs may not go from the recorded spec to this one."""
        if overdrawn := self.overdrawn:
            for position in usage_of(spec).beyond(usage_of(recorded).plus(_SMALL_EDIT)):
                if position in overdrawn:
                    return self._exceeded(position, "it runs as before this edit")
        return None

    def refusal_of_render(self) -> LimitExceeded | None:
        """Why no Operand may get a new revision. What that adds to a record cannot be told from the spec."""
        return self._exceeded(_RECORDS, "nothing is rendered") if _RECORDS in self.overdrawn else None

    def _count(self, name: str, claim: Claim, step: int) -> None:
        self._all = self._all.plus(claim.usage, step)
        if claim.runs:
            self._running = self._running.plus(claim.usage, step)
        else:
            rank = claim.created, name
            place = bisect_left(self._waiting, rank)
            if step > 0:
                insort(self._waiting, rank)
            else:
                del self._waiting[place]
            if place >= self._admitted:
                return
            self._admitted += step
        self._granted = self._granted.plus(claim.usage, step)

    def _balance(self) -> list[str]:
        """Move the line between the admitted and the refused to where it belongs."""
        before = self._admitted
        while self._admitted and self._granted.beyond(self.limit):
            self._admitted -= 1
            self._granted = self._granted.plus(self._usage_at(self._admitted), -1)
        while self._admitted < len(self._waiting):
            granted = self._granted.plus(self._usage_at(self._admitted))
            if granted.beyond(self.limit):
                break
            self._admitted, self._granted = self._admitted + 1, granted
        return [name for _, name in self._waiting[min(before, self._admitted) : max(before, self._admitted)]]

    def _usage_at(self, place: int) -> Usage:
        return self._claims[self._waiting[place][1]].usage

    def _exceeded(self, position: int, outcome: str) -> LimitExceeded:
        limit = (
            f"{self.limit.operands:,} Operands, counting orphans",
            f"{_size(self.limit.spec_bytes)} for the specs of its Operands",
            f"{self.limit.entries:,} entries in its Operands' {', '.join(_COUNTED[:-1])} and {_COUNTED[-1]}",
            f"{_size(self.limit.record_bytes)} for the records of its Operands and orphans",
        )[position]
        return LimitExceeded(
            f"{outcome}, because namespace {self._namespace} is past its limit of {limit}; remove some, "
            f"or have an administrator raise the Namespace's annotation {ANNOTATIONS[position]}"
        )


def _size(amount: int) -> str:
    mebibytes, rest = divmod(amount, limits.MIB)
    return f"{mebibytes:,} MiB" if mebibytes and not rest else f"{amount:,} bytes"
