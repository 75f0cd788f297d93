"""What lies beyond one Operand, answered from the operator's caches."""

from collections.abc import Mapping
from dataclasses import dataclass

from outlast.api.errors import StepError
from outlast.api.objects import Obj, key_of
from outlast.api.record import Record
from outlast.api.template import TemplateSpec
from outlast.controllers.operand.dependencies import dependencies_of
from outlast.controllers.operand.services import Services
from outlast.decisions.fleet import rollout_of, rollout_token
from outlast.decisions.operand.facts import Dependencies
from outlast.decisions.operand.proposals import Offer
from outlast.decisions.policies.view import PolicyView
from outlast.decisions.versions import Package, Release


@dataclass(frozen=True)
class CachedWorld:
    """The Operand is woken when an answer changes."""

    services: Services
    operand: Obj

    @property
    def leading_since(self) -> float:
        return self.services.fleet.leading_since

    def package(self, name: str) -> Package:
        self.services.caches.interests.note(key_of(self.operand), ("package", name))
        return self.services.catalog.package(name)

    async def departed(self, content: str) -> Release | None:
        return await self.services.catalog.departures.release(content)

    def offer(self, record: Record, package: str, template: str) -> Offer:
        found = self.services.catalog.template(package, template)
        terms = rollout_of(found), rollout_token(found), self.services.fleet.turn(record, found)
        return Offer(template, found["spec"]["version"], found["digest"], *terms, template=found)

    async def template(self, offer: Offer) -> TemplateSpec:
        return await self.services.catalog.spec(offer.template)

    async def policies(self, record: Record, shown: Obj) -> PolicyView:
        return await self.services.policies.view(record, shown)

    def dependencies(self) -> Dependencies:
        return dependencies_of(self.services.caches.roster, key_of(self.operand), self.operand["spec"])

    def earlier_renders(self) -> Mapping[str, StepError | None]:
        return self.services.renders.get(key_of(self.operand), {})
