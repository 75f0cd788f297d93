"""What the steps of an Operand's pass work with."""

import time
from dataclasses import dataclass, field

from outlast.api import conditions
from outlast.api.conditions import Report
from outlast.api.errors import StepError
from outlast.api.objects import Key, Obj, Ref, key_of
from outlast.api.record import Record
from outlast.controllers.caches import Caches
from outlast.controllers.catalog import Catalog
from outlast.controllers.events import Events
from outlast.controllers.fleet import Fleet
from outlast.controllers.metrics import Metrics
from outlast.controllers.operand.fights import Fights
from outlast.controllers.operand.independence import Independence
from outlast.controllers.operand.judge import Judge
from outlast.controllers.operand.pods import Pods
from outlast.lifecycle.installation import Installation
from outlast.sandbox.pool import Sandbox


@dataclass(frozen=True)
class Services:
    """Shared by all passes, for as long as this process leads."""

    caches: Caches
    catalog: Catalog
    fleet: Fleet
    sandbox: Sandbox
    judge: Judge
    pods: Pods
    independence: Independence
    events: Events
    metrics: Metrics
    fights: Fights = field(default_factory=Fights)
    leading_since: float = field(default_factory=time.time)


@dataclass
class Pass:
    """One pass over one Operand. Steps leave their findings here, and the status is written from them at the end."""

    operand: Obj
    installation: Installation
    report: Report = field(init=False)
    status: Obj = field(default_factory=dict)  # fields that this pass has news of
    template: Obj | None = None  # the one that was resolved
    confined: bool = False  # its namespace may no longer use the template
    blocked: bool = False  # an upgrade is due, and something other than the rollout holds it back
    spared: set[Ref] | None = None  # deleted workloads that keep their finalizer for now; None for all
    again: float | None = None
    retry: bool = False

    def __post_init__(self) -> None:
        self.report = Report(conditions.OPERAND, self.shown.get("conditions", ()))

    @property
    def key(self) -> Key:
        return key_of(self.operand)

    @property
    def record(self) -> Record:
        return self.installation.record

    @property
    def shown(self) -> Obj:
        """The status before this pass."""
        status: Obj = self.operand.get("status") or {}
        return status

    def fail(self, error: StepError) -> None:
        """The first failure of each condition stands."""
        self.retry |= error.retry
        if (known := self.report[error.condition]) is None or known.status == "True":
            self.report.fail(error)

    def again_in(self, seconds: float) -> None:
        self.again = seconds if self.again is None else min(self.again, seconds)
