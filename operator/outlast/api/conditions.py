"""Conditions: steps report facts, and `Report.summarise` alone derives Ready, Reconciling and Stalled."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from enum import Enum, auto
from typing import Literal

from outlast.api.errors import StepError
from outlast.api.limits import MESSAGE_CHARS
from outlast.api.objects import Obj

Status = Literal["True", "False", "Unknown"]
SUCCEEDED = "Succeeded"
SUMMARY = ("Ready", "Reconciling", "Stalled")


class Polarity(Enum):
    BIPOLAR = auto()  # exists only while its check is configured; False outranks everything
    NEGATIVE = auto()  # True is a failure
    POSITIVE = auto()  # False is a failure
    INFORMATIVE = auto()  # never counts toward Ready


OPERAND: Mapping[str, Polarity] = {
    "Approved": Polarity.BIPOLAR,
    "Resolved": Polarity.POSITIVE,
    "Rendered": Polarity.POSITIVE,
    "Applied": Polarity.POSITIVE,
    "Installed": Polarity.POSITIVE,
    "InstallPlans": Polarity.POSITIVE,
    "Healthy": Polarity.POSITIVE,
    "Drifted": Polarity.INFORMATIVE,
    "UpgradePending": Polarity.INFORMATIVE,
    "Independent": Polarity.INFORMATIVE,
    "Withdrawn": Polarity.INFORMATIVE,
}
SOURCE: Mapping[str, Polarity] = {
    "SourceVerified": Polarity.BIPOLAR,
    "FetchFailed": Polarity.NEGATIVE,
    "Published": Polarity.POSITIVE,
}
TEMPLATE: Mapping[str, Polarity] = {"Valid": Polarity.POSITIVE}
POLICY: Mapping[str, Polarity] = {"Valid": Polarity.POSITIVE, "Halted": Polarity.NEGATIVE}

# With one of these as its first cause, a resource stays as it is until someone changes something.
STALLING = frozenset(
    {
        "AmbiguousVersion",
        "ConditionRuleExpressionError",
        "HookFailed",
        "InstallPlanFailed",
        "InstallPlanRequiresApproval",
        "InvalidPolicy",
        "InvalidTemplate",
        "InvalidValues",
        "LimitExceeded",
        "NamespaceNotAllowed",
        "NoMatchingVersion",
        "OwnershipConflict",
        "PolicyDoesNotFit",
        "RecordLost",
        "RenderFailed",
        "RolledBack",
        "RolloutHalted",
        "Suspended",
        "TemplateNotFound",
        "TimedOut",
        "UnapprovedVersion",
        "VerificationFailed",
        "VersionConflict",
    }
)

_FAILURES = ((Polarity.BIPOLAR, "False"), (Polarity.NEGATIVE, "True"), (Polarity.POSITIVE, "False"))


@dataclass(frozen=True, slots=True)
class Condition:
    type: str
    status: Status
    reason: str = SUCCEEDED
    message: str = ""
    stalls: bool | None = None  # whether waiting cannot cure it, where its reason alone does not say


def printable(message: str) -> str:
    """Make a message one line of bounded length, since it may quote users' text and ends up in terminals and logs."""
    cut = message if len(message) <= MESSAGE_CHARS else message[: MESSAGE_CHARS - 3] + "..."
    return cut if cut.isprintable() else "".join(c if c.isprintable() else " " for c in cut)


def stamp(condition: Condition, previous: Obj | None, generation: int | None, now: str) -> Obj:
    """The stored form, which keeps its transition time for as long as its status holds."""
    held = previous is not None and previous.get("status") == condition.status
    return {
        "type": condition.type,
        "status": condition.status,
        "reason": condition.reason,
        "message": printable(condition.message),
        "lastTransitionTime": previous.get("lastTransitionTime", now) if previous and held else now,
        **({} if generation is None else {"observedGeneration": generation}),
    }


class Report:
    """The facts of one pass. It starts empty, so no stale failure can hide a new one; `keep` carries a fact over."""

    def __init__(self, polarities: Mapping[str, Polarity], previous: Iterable[Obj] = ()) -> None:
        self._polarities = dict(polarities)
        self._previous = {condition["type"]: condition for condition in previous}
        self._facts: dict[str, Condition] = {}
        self._kept: set[str] = set()

    def __getitem__(self, type: str) -> Condition | None:
        return self._facts.get(type)

    def add(self, condition: Condition, *, gates_ready: bool = False) -> None:
        """Report a fact. `gates_ready` gives the polarity of a type that is not in the table, such as a rule's."""
        if condition.type in SUMMARY:
            raise ValueError(f"{condition.type} is derived, not reported")
        self._polarities.setdefault(condition.type, Polarity.POSITIVE if gates_ready else Polarity.INFORMATIVE)
        self._facts[condition.type] = condition
        self._kept.discard(condition.type)

    def succeed(self, type: str, message: str = "") -> None:
        self.add(Condition(type, "True", SUCCEEDED, message))

    def fail(self, error: StepError, *, stalls: bool | None = None) -> None:
        negative = self._polarities[error.condition] is Polarity.NEGATIVE
        self.add(Condition(error.condition, "True" if negative else "False", error.reason, str(error), stalls))

    def keep(self, *types: str) -> None:
        """Carry over what this pass could not check, with the generation that it was checked at."""
        for type in types:
            old = self._previous.get(type)
            if old is None or type in self._facts:
                continue
            if self._polarities.get(type) is Polarity.BIPOLAR and old["status"] == "False":
                continue
            self.add(Condition(type, old["status"], old["reason"], old.get("message", "")))
            self._kept.add(type)

    def summarise(self, generation: int, now: str, success: str) -> list[Obj]:
        """All conditions as they are stored. `success` is the message of a True Ready."""
        facts = [self._facts[type] for type in self._polarities if type in self._facts]
        return [
            self._previous[c.type] if c.type in self._kept else stamp(c, self._previous.get(c.type), generation, now)
            for c in (*self._summary(facts, success), *facts)
        ]

    def _summary(self, facts: list[Condition], success: str) -> list[Condition]:
        counted = [(self._polarities[c.type], c) for c in facts if self._polarities[c.type] is not Polarity.INFORMATIVE]
        failed = [c for failure in _FAILURES for polarity, c in counted if (polarity, c.status) == failure]
        causes = failed or [c for _, c in counted if c.status == "Unknown"]
        if not causes:
            return [Condition("Ready", "True", SUCCEEDED, success)]
        reason, message = causes[0].reason, causes[0].message
        stalls = reason in STALLING if causes[0].stalls is None else causes[0].stalls
        return [
            Condition("Ready", "False" if failed else "Unknown", reason, message),
            Condition("Stalled" if stalls else "Reconciling", "True", reason, message),
        ]
