"""Asking the operator's own decision which revision an Operand would run, once nothing makes it wait."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from outlast.admin.census import unless
from outlast.admin.policies import ClusterPolicies, read_policies
from outlast.admin.published import Published, read_published
from outlast.api.errors import StepError
from outlast.api.objects import Obj, key_of
from outlast.api.record import Record
from outlast.api.template import TemplateSpec
from outlast.decisions.operand.facts import Dependencies, Observation
from outlast.decisions.operand.proposals import Offer
from outlast.decisions.policies.view import PolicyView
from outlast.decisions.versions import Package, Release
from outlast.kube.client import Api
from outlast.kube.resources import OPERANDS
from outlast.lifecycle.choosing import foresee
from outlast.lifecycle.site import Site
from outlast.records import charts
from outlast.records.archive import content_digest
from outlast.sandbox.pool import Sandbox


@dataclass(frozen=True)
class PatientWorld:
    """The World that a command looks ahead in: no rollout makes an Operand wait, and every dependency is Ready."""

    api: Api
    published: Published
    known_policies: ClusterPolicies = field(default_factory=ClusterPolicies)
    leading_since: float = 0

    def package(self, name: str) -> Package:
        return self.published.package if name == self.published.package.name else Package(name, ())

    async def departed(self, content: str) -> Release | None:
        """A command applies no recorded revision, so what the record says will do."""
        return None

    def offer(self, record: Record, package: str, template: str) -> Offer:
        found = self.published.templates[template]
        return Offer(template, found["spec"]["version"], content_digest(found), template=found)

    async def template(self, offer: Offer) -> TemplateSpec:
        return await charts.whole(self.api, offer.template)

    async def policies(self, record: Record, shown: Obj) -> PolicyView:
        return await self.known_policies.once_arrived(self.api, record, shown)

    def dependencies(self) -> Dependencies:
        return Dependencies()

    def earlier_renders(self) -> Mapping[str, StepError | None]:
        return {}


async def look_ahead(
    site: Site, operand: Obj | None, sandbox: Sandbox, template: Obj | None = None, policy: Obj | None = None
) -> tuple[Site, Observation]:
    """Find the revision that the operator would choose for `site.spec`.

    A given OperandTemplate, published or not, is taken as if the Operand were pinned to it and had approved it.

    A given OperandPolicy is taken as if it had been applied.
    """
    policies = await read_policies(site.api)
    policies = policies.supposing(policy) if policy else policies
    spec = site.spec.model_copy(update={"suspend": False})
    if template is None:
        published = await read_published(site.api, spec.package)
    else:
        name, version = template["metadata"]["name"], template["spec"]["version"]
        release = Release(name, version, allowed=("*",), privileged=False, offered=True)
        published = Published(Package(spec.package, [release]), {name: template}, [])
        spec = spec.model_copy(update={"version": version, "approved_versions": []})
    if (nearby := await unless(403, unless(404, site.api.list(OPERANDS, site.key.namespace)))) is not None:
        site = replace(site, around=site.around.among({key_of(each): each for each in nearby}))
    if site.record.spec["package"] != spec.package:  # a new Operand has no record to say it, and policies match by it
        site = site.with_record(site.record.but(spec=site.record.spec | {"package": spec.package}))
    subject = operand or {"metadata": site.key._asdict()}
    return await foresee(replace(site, spec=spec), subject, PatientWorld(site.api, published, policies), sandbox)
