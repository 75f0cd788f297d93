"""Making a revision by rendering a template."""

import base64
import time
from collections.abc import Iterable, Mapping
from dataclasses import replace

from outlast.api import labels, limits
from outlast.api.errors import InvalidValues, MissingValueSource, RecordLost
from outlast.api.objects import (
    SECRET,
    Obj,
    Ref,
    annotation,
    digest,
    group_kind,
    key_of,
    pod_template,
    ref_of,
)
from outlast.api.operand import ValueSource
from outlast.api.outputs import Output
from outlast.api.record import Revision
from outlast.api.template import TemplateSpec
from outlast.decisions.handover import predates_adoption
from outlast.decisions.operand.proposals import Inputs
from outlast.decisions.operand.rebuilding import rotations_due, rotations_in_force, why_value_is_missing
from outlast.decisions.ownership import is_sealed
from outlast.decisions.recall import changes
from outlast.kube.resources import SECRETS
from outlast.lifecycle.charts import release as charts
from outlast.lifecycle.handover import inherited_passwords
from outlast.lifecycle.objects.ownership import is_ours, must_adopt, why_not_adopted
from outlast.lifecycle.site import Site
from outlast.rendering import generated
from outlast.rendering.hardening import checksums, hooks, traces
from outlast.rendering.hardening.harden import harden
from outlast.rendering.request import Release, Rendering, Request, SourcedValue, check_size
from outlast.sandbox.pool import Sandbox
from outlast.turns.bulk import off_loop, over_object
from outlast.turns.turn import checkpoint

_RENDERED_FROM = {"values", "patches", "availability"}
_TRIES_AGAIN = {"timeout", "condition_rules"}  # they render nothing, but may be why a revision failed


async def gather(site: Site) -> Inputs:
    """Read what a render depends on besides the template. Raises InvalidValues or DependencyNotReady."""
    spec, record = site.spec, site.record
    check_size(spec.values)  # here, since a pass asks again each time and the sandbox would have to read them all
    # Defaults are left out, so that a field which a later release adds renders nothing anew.
    own = spec.model_dump(mode="json", include=_RENDERED_FROM | _TRIES_AGAIN, exclude_defaults=True)
    return Inputs(
        rendered_from={field: value for field, value in own.items() if field in _RENDERED_FROM},
        tried_under={field: value for field, value in own.items() if field in _TRIES_AGAIN},
        sourced=await _sourced(site),
        rotations=rotations_in_force(record),
        approves_csvs=bool(spec.approved_csvs),
        requested_at=record.annotations.get(labels.REQUESTED_AT),
    )


async def _sourced(site: Site) -> tuple[SourcedValue, ...]:
    found, size = [], 0
    for index, entry in enumerate(site.spec.values_from):
        found.append(await _source(site, index, entry))
        if (size := size + len(found[-1].text)) > limits.SOURCED_BYTES:
            raise InvalidValues(f"valuesFrom: its entries take more than {limits.SOURCED_BYTES // limits.MIB} MiB")
    return tuple(found)


async def _source(site: Site, index: int, entry: ValueSource) -> SourcedValue:
    if entry.kind == "Operand":
        return await site.around.output(site.key.namespace, entry)
    ref = Ref("", entry.kind, site.key.namespace, entry.name)
    found = await site.around.config(ref)
    if found is None:  # one message for both, or a tenant could probe for Secrets
        raise MissingValueSource(
            f'valuesFrom[{index}]: {ref} does not exist, or lacks the label {labels.WATCH}: "true"'
        )
    text = (found.get("data") or {}).get(entry.key)
    if text is None:
        raise MissingValueSource(f'valuesFrom[{index}]: {ref} has no key "{entry.key}"')
    if entry.kind == "Secret":
        try:
            text = base64.b64decode(text).decode()
        except ValueError:
            raise InvalidValues(f'valuesFrom[{index}]: the key "{entry.key}" of {ref} is not UTF-8 text') from None
    return SourcedValue(entry.path, text, secret=entry.kind == "Secret")


async def render(
    site: Site, sandbox: Sandbox, template: TemplateSpec, template_digest: str, inputs: Inputs
) -> Revision:
    """A revision that is not yet recorded. Raises InvalidValues, RenderFailed, RecordLost or OwnershipConflict."""
    record, survey = site.record, await site.api.discovery.survey()
    rotated = rotations_due(record, inputs.rotations)
    known = generated.renew(record.generated, time.time())
    for name in rotated:
        known = generated.forget(known, name)

    release = await charts.release_of(site, inputs.digest(template_digest)) if template.chart else Release()
    if (last := record.current) and last.chart and inputs.digest(template_digest) != last.inputs:
        # A policy must not touch a chart that it leaves alone, as a first render with .Release.IsUpgrade might.
        is_policy_alone = replace(inputs, policies=tuple(last.policies)).digest(template_digest) == last.inputs
        release = replace(release, upgrade=last.chart.upgrade) if is_policy_alone else release

    async def with_values(values: Mapping[str, str]) -> Rendering:
        cluster = survey.version, survey.apis, survey.scopes
        request = Request(record.key, site.spec, template, inputs.sourced, *cluster, values, time.time(), release)
        request = replace(request, policies=[shape.spec for shape in inputs.policies])
        return await (charts.render(site, sandbox, request) if template.chart else sandbox.render(request))

    rendering = await with_values(known)
    if inherited := await _inherited(site, rendering, rotated):
        known |= inherited
        rendering = await with_values({**rendering.generated, **inherited})
    if record.rebuilt:
        _refuse_new_passwords(rendering, known, rotated, why_value_is_missing(record))

    config = await config_digests(site, await off_loop(rendering.size, checksums.external_config, rendering.objects))
    # A Secret or ConfigMap that has gone keeps its last digest, and so rolls nothing.
    earlier = record.current.watched if record.current else {}
    watched = await off_loop(rendering.size, checksums.watched_by, rendering.objects, config, earlier)
    spared = await _spared(site, rendering.objects, watched, rendering.size)

    def finished() -> list[Obj]:
        objects = harden(rendering.objects, record.key, site.spec, template.version, spared=spared)
        for obj in objects:
            if ref_of(obj) in spared:
                obj["metadata"]["annotations"][labels.ADOPTED] = spared[ref_of(obj)]
        return checksums.stamp_digests(checksums.stamp_checksums(objects, watched, spared=spared))

    return Revision(
        package=template.package,
        version=template.version,
        template=template_digest,
        inputs=inputs.digest(template_digest),
        tenant=inputs.tenant,
        objects=await off_loop(rendering.size, finished),
        hooks=hooks.marked(rendering.hooks, record.key, template.version),
        rules=rendering.rules,
        outputs={name: Output.stored(output) for name, output in rendering.outputs.items()},
        origins={ref_of(hook.manifest).id: hook.origin for hook in rendering.hooks} | rendering.origins,
        generated=rendering.generated,
        rotations=inputs.rotations,
        sensitive=rendering.sensitive,
        watched=watched,
        policies=list(inputs.policies),
        warnings=list(rendering.warnings),
        looked_up=list(rendering.looked_up),
        chart=charts.state_after(site, release, rendering) if template.chart else None,
        given=await over_object(
            site.spec.values, changes.given, site.spec, inputs.sourced, rendering.sensitive, template.parameters
        ),
        reversible=template.rollback,
    )


async def _inherited(site: Site, rendering: Rendering, rotated: list[str]) -> dict[str, str]:
    """The values that live Secrets hold where the record has none or may be wrong. A password in use must stay."""
    record = site.record
    steady = {id for id in rendering.generated if id.partition(":")[2] not in rotated}
    unknown = {id for id in steady if record.rebuilt or id not in record.generated}
    unused = steady if predates_adoption(record, site.spec) else unknown  # these give way to what is adopted
    found = await inherited_passwords(site, rendering.objects) if unused else {}
    for obj in rendering.objects if unused else ():
        if group_kind(obj) == SECRET and annotation(obj, labels.GENERATED):
            held: dict[str, str] = {}
            if site.spec.adopt or record.rebuilt:
                live = await site.api.get(SECRETS, *key_of(obj))
                if live and is_ours(site, live):
                    held = generated.prefer_live(obj, live)
                elif live and not why_not_adopted(site, live):
                    found |= generated.prefer_live(obj, live)
                elif live and is_sealed(live) and record.rebuilt and record.current is None:
                    must_adopt(site, live)  # it raises: the password is there, and needs no replacing
            elif record.current and (live := await site.find(obj)) and is_ours(site, live):
                held = generated.read_back(live)  # only what was generated: a fixed text is no password to keep
            found |= {id: value for id, value in held.items() if id in unknown}
    return {id: value for id, value in found.items() if id in unused and value != rendering.generated[id]}


def _refuse_new_passwords(rendering: Rendering, known: Mapping[str, str], rotated: list[str], why: str) -> None:
    for id in rendering.generated:
        part, _, name = id.partition(":")
        if part == "secret" and id not in known and name not in rotated:
            raise RecordLost(
                f'{why}, and no Secret holds the generated value "{name}", which stored data may depend '
                f"on; restore that Secret, or accept a new value with `outlast rotate NAME {name}`"
            )


async def _adoptable(site: Site, obj: Obj) -> Obj | None:
    live = await site.api.get(await site.api.discovery.resource_of(obj), *key_of(obj))
    return live if live and not is_ours(site, live) and not why_not_adopted(site, live) else None


async def _spared(site: Site, authored: list[Obj], watched: Mapping[str, str], size: int) -> dict[Ref, str]:
    """The adopted workloads whose pods have had no reason to roll, each with the digest that says so."""
    recorded = [revision.by_ref() for revision in site.record.revisions]
    hardened = await off_loop(size, harden, authored, site.record.key, site.spec, "") if site.spec.adopt else []
    unspared = {ref_of(obj): obj for obj in checksums.stamp_checksums(hardened, watched)}
    spared = {}
    for obj in authored:
        if pod_template(obj) is None:
            continue
        await checkpoint()
        ref = ref_of(obj)
        earlier = {annotation(objects[ref], labels.ADOPTED) for objects in recorded if ref in objects}
        live = await _adoptable(site, obj) if site.spec.adopt else None
        adopting = live is not None and not traces.was_hardened(obj, unspared[ref], live)
        if adopting or any(earlier):
            stamp = digest([checksums.pod_digest(obj, authored), checksums.watched_by([obj], watched)])
            if adopting or stamp in earlier:
                spared[ref] = stamp
    return spared


async def config_digests(site: Site, refs: Iterable[Ref]) -> dict[str, str]:
    """By Ref.id, a digest of each of these Secrets and ConfigMaps that exists and is labelled to be watched."""
    return {ref.id: checksums.data_digest(found) for ref in refs if (found := await site.around.config(ref))}
