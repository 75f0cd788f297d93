"""Gathering the facts that a decision starts from. The operator and `outlast diff` both do it here."""

import time
from collections.abc import Mapping
from typing import Protocol

from outlast.api.errors import StepError
from outlast.api.objects import Obj, Ref, ref_of
from outlast.api.record import Record
from outlast.api.template import TemplateSpec
from outlast.decisions.grants import confirmed
from outlast.decisions.operand.causes import with_proposals
from outlast.decisions.operand.facts import Dependencies, Observation
from outlast.decisions.operand.proposals import Inputs, Offer
from outlast.decisions.operand.states import running_version
from outlast.decisions.policies.proposing import with_policies
from outlast.decisions.policies.view import PolicyView
from outlast.lifecycle import grants, revise
from outlast.lifecycle.charts import release as charts
from outlast.lifecycle.rebuild import has_strangers
from outlast.lifecycle.recall import with_recalls
from outlast.lifecycle.site import Site
from outlast.rendering import generated
from outlast.rendering.hardening.checksums import external_config


class World(grants.Grantor, Protocol):
    """What lies beyond one Operand's own objects. The operator answers from its caches, and a command reads live."""

    @property
    def leading_since(self) -> float: ...

    def offer(self, record: Record, package: str, template: str) -> Offer: ...

    async def template(self, offer: Offer) -> TemplateSpec: ...

    async def policies(self, record: Record, shown: Obj) -> PolicyView: ...

    def dependencies(self) -> Dependencies: ...

    def earlier_renders(self) -> Mapping[str, StepError | None]: ...


async def observe(
    site: Site,
    operand: Obj,
    world: World,
    *,
    is_stored: bool,
    was_put_back: bool = False,
    refusal: StepError | None = None,
) -> Observation:
    """The facts for a pass. `was_put_back` says that the record came from a backup, and may be older than what runs.

    With a `refusal`, nothing is rendered.
    """
    site = site.with_record(await grants.checked(site.record, world))
    record, spec, now = site.record, site.spec, time.time()
    current, running, package = record.current, running_version(record, spec), world.package(spec.package)
    choice = confirmed(package.choose(site.key.namespace, spec.version, spec.approved_versions, running), record)
    releases = [choice.release]
    if running and choice.release and choice.release.version != running:
        releases.append(confirmed(package.choose(site.key.namespace, running, (), running), record).release)
    in_use = {id: value for revision in reversed(record.revisions) for id, value in revision.generated.items()}
    in_use = {id: record.generated.get(id, value) for id, value in in_use.items()}
    seen = Observation(
        operand=operand,
        spec=spec,
        record=record,
        choice=choice,
        inputs=refusal or await _inputs(site),
        now=now,
        leading_since=world.leading_since,
        is_stored=is_stored,
        offers={r.version: world.offer(record, spec.package, r.name) for r in releases if r},
        dependencies=world.dependencies(),
        config=await revise.config_digests(site, _config_in_use(record)),
        renewals=dict(generated.renew(in_use, now).items() - in_use.items()),
        renewed=(current, renewed) if current and (renewed := await charts.renewed(current, now)) else None,
        misplaced=await _is_misplaced(site),
        has_strangers=was_put_back and current is not None and await has_strangers(site, current.objects),
        renders=world.earlier_renders(),
    )
    seen = with_policies(seen, await world.policies(record, seen.shown))
    return with_proposals(await with_recalls(site, seen, world))


async def _inputs(site: Site) -> Inputs | StepError:
    try:
        return await revise.gather(site)
    except StepError as error:
        return error


def _config_in_use(record: Record) -> set[Ref]:
    of_failure = (Ref.from_id(id) for id in (record.failure.watched if record.failure else ()))
    return {*of_failure, *(ref for revision in record.revisions for ref in external_config(revision.objects))}


async def _is_misplaced(site: Site) -> bool:
    """Whether the render gave a namespace to a kind that was unknown then, and has turned out to be cluster-scoped."""
    current = site.record.current
    if current is None or current.settled:
        return False
    scopes = (await site.api.discovery.survey()).scopes
    return any(ref.namespace and scopes.get(ref.group_kind) is False for ref in map(ref_of, current.objects))
