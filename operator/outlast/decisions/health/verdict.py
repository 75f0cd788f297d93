"""The verdict on an Operand's live objects."""

from collections.abc import Iterable
from dataclasses import dataclass, field

from outlast.api.conditions import Condition
from outlast.api.objects import STATEFUL_SET, Obj, Ref, dig, group_kind, is_terminating, label
from outlast.api.record import Published
from outlast.decisions.health.builtin import HEALTHY, Health
from outlast.decisions.health.causes import cannot_serve


@dataclass(frozen=True)
class RuleResult:
    condition: Condition
    gates_ready: bool
    of_template: bool


@dataclass(frozen=True)
class Review:
    """What OLM says of the rendered Subscriptions."""

    condition: Condition
    plans: list[Obj]  # entries of status.installPlans
    health: dict[Ref, Health]
    to_approve: tuple[Obj, ...] = ()


@dataclass(frozen=True)
class Verdict:
    health: Health = HEALTHY
    rules: list[RuleResult] = field(default_factory=list)
    by_object: dict[Ref, list[Condition]] = field(default_factory=dict)
    olm: Review | None = None
    readings: dict[str, Published] = field(default_factory=dict)  # of the outputs that come from live objects
    stuck: tuple[Obj, ...] = ()  # see `stuck_pods`
    is_final: bool = False  # a Job has failed for good, so waiting cannot help
    until: float | None = None  # when time alone would change it

    def problem(self, *, by_template_alone: bool = False) -> str | None:
        """What keeps these objects from counting as healthy."""
        if self.olm and self.olm.condition.status == "False":
            return self.olm.condition.message
        if self.health.state != "Healthy":
            return self.health.message
        counted = (r.condition for r in self.rules if r.gates_ready and (r.of_template or not by_template_alone))
        return next((f"{c.type} is {c.status}: {c.message}" for c in counted if c.status != "True"), None)


def stuck_pods(workload: Obj, unready: Iterable[Obj], now: float, *, has_served: bool) -> list[Obj]:
    """A StatefulSet's unready pods of a template that has since been replaced. It would wait on them for ever.

    A pod of the template that it started from may only be slow, so it counts if it cannot serve, or none ever has.
    """
    status, strategy = workload.get("status") or {}, dig(workload, "spec", "updateStrategy") or {}
    is_current = status.get("observedGeneration") == workload["metadata"].get("generation")
    if group_kind(workload) != STATEFUL_SET or not is_current or strategy.get("type") == "OnDelete":
        return []
    held_back = (dig(workload, "spec", "ordinals", "start") or 0) + (dig(strategy, "rollingUpdate", "partition") or 0)

    def is_stuck(pod: Obj) -> bool:
        template, ordinal = label(pod, "controller-revision-hash"), pod["metadata"]["name"].rpartition("-")[2]
        if is_terminating(pod) or template == status.get("updateRevision"):
            return False
        if template != status.get("currentRevision"):
            return True
        would_change = ordinal.isdigit() and int(ordinal) >= held_back
        return would_change and (not has_served or cannot_serve(pod, now))

    return [pod for pod in unready if is_stuck(pod)]
