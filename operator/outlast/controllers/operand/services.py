"""What all passes over Operands share, for as long as this process leads."""

from collections.abc import Iterator
from dataclasses import dataclass, field

from outlast.api.errors import StepError
from outlast.api.objects import Key
from outlast.controllers.caches import Caches
from outlast.controllers.catalog import Catalog
from outlast.controllers.events import Events
from outlast.controllers.guard import Guard
from outlast.controllers.metrics import Metrics
from outlast.controllers.operand.fights import Fights
from outlast.controllers.operand.independence import Independence
from outlast.controllers.operand.judge import Judge
from outlast.controllers.operand.subscriptions import Subscriptions
from outlast.controllers.policies import PolicyCache
from outlast.decisions.fleet import Fleet
from outlast.kube.resources import POLICIES, TEMPLATES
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
    guard: Guard
    fights: Fights = field(default_factory=Fights)
    # Whether each waiting upgrade fits, by its inputs, so that a repair meanwhile renders nothing.
    renders: dict[Key, dict[str, StepError | None]] = field(default_factory=dict)

    def halted_rollouts(self) -> Iterator[tuple[str, str]]:
        """The kind and name of each. A template stays halted after a corrected version, but then holds nobody back."""
        for package in self.catalog.names():
            for template in self.catalog.templates(package):
                status = template.get("status", {})
                if self.fleet.is_halted(template) and (status.get("waiting") or status.get("failed")):
                    yield TEMPLATES.kind, template["metadata"]["name"]
        yield from ((POLICIES.kind, name) for name in self.policies.book.halted())
