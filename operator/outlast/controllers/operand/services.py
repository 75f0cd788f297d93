"""What all passes over Operands share, for as long as this process leads."""

from dataclasses import dataclass, field

from outlast.api.errors import StepError
from outlast.api.objects import Key
from outlast.controllers.caches import Caches
from outlast.controllers.catalog import Catalog
from outlast.controllers.events import Events
from outlast.controllers.metrics import Metrics
from outlast.controllers.operand.fights import Fights
from outlast.controllers.operand.independence import Independence
from outlast.controllers.operand.judge import Judge
from outlast.controllers.operand.subscriptions import Subscriptions
from outlast.controllers.policies import PolicyCache
from outlast.decisions.fleet import Fleet
from outlast.sandbox.pool import Sandbox


@dataclass(frozen=True)
class Services:
    caches: Caches
    catalog: Catalog
    fleet: Fleet
    policies: PolicyCache
    sandbox: Sandbox
    judge: Judge
    subscriptions: Subscriptions
    independence: Independence
    events: Events
    metrics: Metrics
    fights: Fights = field(default_factory=Fights)
    # Whether each waiting upgrade fits, by its inputs, so that a repair meanwhile renders nothing.
    renders: dict[Key, dict[str, StepError | None]] = field(default_factory=dict)
