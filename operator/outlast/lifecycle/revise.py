"""Making a revision: by rendering a template, or from an earlier one when only secrets or configuration changed."""

import base64
import time
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass

import orjson

from outlast.api import labels
from outlast.api.errors import InvalidValues, RecordLost
from outlast.api.objects import (
    SECRET,
    WORKLOADS,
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
from outlast.api.record import Record, Revision
from outlast.api.template import TemplateSpec
from outlast.kube.resources import SECRETS
from outlast.lifecycle.installation import Installation
from outlast.lifecycle.objects.ownership import is_ours, why_not_adopted
from outlast.rendering import generated
from outlast.rendering.hardening import checksums
from outlast.rendering.hardening.harden import harden
from outlast.rendering.request import Rendering, Request, SourcedValue
from outlast.sandbox.pool import Sandbox

_RENDERED_FROM = {"values", "patches", "availability"}
_TRIES_AGAIN = {"timeout", "condition_rules"}  # they render nothing, but may be why a revision failed


@dataclass(frozen=True)
class Inputs:
    """Everything outside the template that a render depends on."""

    sourced: tuple[SourcedValue, ...]
    rotations: dict[str, str]
    digest: str


def requested_rotations(record: Record) -> dict[str, str]:
    with suppress(orjson.JSONDecodeError):
        asked = orjson.loads(record.annotations.get(labels.ROTATE, "{}"))
        if isinstance(asked, dict):
            return {name: str(token) for name, token in asked.items()}
    raise InvalidValues(f"the annotation {labels.ROTATE} is not a JSON object; remove it, and use `outlast rotate`")


async def gather(installation: Installation, template_digest: str) -> Inputs:
    spec, record = installation.spec, installation.record
    sourced = tuple([await _source(installation, index, entry) for index, entry in enumerate(spec.values_from)])
    rotations = {**record.rotations, **requested_rotations(record)}
    # Defaults are left out, so that a field which a later release adds renders nothing anew.
    own = spec.model_dump(mode="json", include=_RENDERED_FROM | _TRIES_AGAIN, exclude_defaults=True)
    values = [(value.path, value.text) for value in sourced]
    asked = record.annotations.get(labels.REQUESTED_AT)
    return Inputs(
        sourced, rotations, digest([template_digest, own, bool(spec.approved_csvs), values, rotations, asked])
    )


async def _source(installation: Installation, index: int, entry: ValueSource) -> SourcedValue:
    ref = Ref("", entry.kind, installation.key.namespace, entry.name)
    found = await installation.around.config(ref)
    if found is None:  # one message for both, or a tenant could probe for Secrets
        raise InvalidValues(f'valuesFrom[{index}]: {ref} does not exist, or lacks the label {labels.WATCH}: "true"')
    text = (found.get("data") or {}).get(entry.key)
    if text is None:
        raise InvalidValues(f'valuesFrom[{index}]: {ref} has no key "{entry.key}"')
    if entry.kind == "Secret":
        try:
            text = base64.b64decode(text).decode()
        except ValueError:
            raise InvalidValues(f'valuesFrom[{index}]: the key "{entry.key}" of {ref} is not UTF-8 text') from None
    return SourcedValue(entry.path, text, secret=entry.kind == "Secret")


async def render(
    installation: Installation, sandbox: Sandbox, template: TemplateSpec, template_digest: str, inputs: Inputs
) -> Revision:
    """A revision that is not yet recorded. Raises InvalidValues, RenderFailed or RecordLost."""
    record, survey = installation.record, await installation.api.discovery.survey()
    rotated = [name for name, token in inputs.rotations.items() if record.rotations.get(name) != token]
    known = generated.renew(record.generated, time.time())
    for name in rotated:
        known = generated.forget(known, name)

    async def with_values(values: Mapping[str, str]) -> Rendering:
        cluster = survey.version, survey.apis, survey.scopes
        return await sandbox.render(
            Request(record.key, installation.spec, template, inputs.sourced, *cluster, values, time.time())
        )

    rendering = await with_values(known)
    if inherited := await _inherited(installation, rendering, rotated):
        known |= inherited
        rendering = await with_values({**rendering.generated, **inherited})
    if record.rebuilt:
        _refuse_new_passwords(rendering, known, rotated)

    watched = await watched_config(installation, rendering.objects)
    spared = await _spared(installation, rendering.objects, watched)
    objects = harden(rendering.objects, record.key, installation.spec, template.version, spared=spared)
    for obj in objects:
        if ref_of(obj) in spared:
            obj["metadata"]["annotations"][labels.ADOPTED] = spared[ref_of(obj)]
    return Revision(
        package=template.package,
        version=template.version,
        template=template_digest,
        inputs=inputs.digest,
        objects=_stamped(checksums.stamp_checksums(objects, watched, spared=spared)),
        rules=rendering.rules,
        origins=rendering.origins,
        generated=rendering.generated,
        rotations=inputs.rotations,
        sensitive=rendering.sensitive,
        watched=watched,
        reversible=template.rollback,
    )


async def _inherited(installation: Installation, rendering: Rendering, rotated: list[str]) -> dict[str, str]:
    """What live Secrets hold in place of values that were just generated: adopted ones, or a lost record's."""
    found: dict[str, str] = {}
    for obj in rendering.objects if installation.spec.adopt or installation.record.rebuilt else ():
        if group_kind(obj) == SECRET and annotation(obj, labels.GENERATED):
            live = await installation.api.get(SECRETS, *key_of(obj))
            if live and (is_ours(installation, live) or not why_not_adopted(installation, live)):
                found |= generated.prefer_live(obj, live)
    known = installation.record.generated
    return {id: value for id, value in found.items() if id not in known and id.partition(":")[2] not in rotated}


def _refuse_new_passwords(rendering: Rendering, known: Mapping[str, str], rotated: list[str]) -> None:
    for id in rendering.generated:
        part, _, name = id.partition(":")
        if part == "secret" and id not in known and name not in rotated:
            raise RecordLost(
                f'the record is lost, and no Secret holds the generated value "{name}", which stored data may depend '
                f"on; restore that Secret, or accept a new value with `outlast rotate NAME {name}`"
            )


async def _adoptable(installation: Installation, obj: Obj) -> Obj | None:
    live = await installation.api.get(await installation.api.discovery.resource_of(obj), *key_of(obj))
    return live if live and not is_ours(installation, live) and not why_not_adopted(installation, live) else None


async def _spared(installation: Installation, authored: list[Obj], watched: Mapping[str, str]) -> dict[Ref, str]:
    """The adopted workloads whose pods have had no reason to roll, each with the digest that says so."""
    recorded = [revision.by_ref() for revision in installation.record.revisions]
    spared = {}
    for obj in authored:
        if pod_template(obj) is None:
            continue
        ref = ref_of(obj)
        earlier = {annotation(objects[ref], labels.ADOPTED) for objects in recorded if ref in objects}
        adopting = installation.spec.adopt and await _adoptable(installation, obj) is not None
        if adopting or any(earlier):
            stamp = digest([checksums.pod_digest(obj, authored), _used(obj, watched)])
            if adopting or stamp in earlier:
                spared[ref] = stamp
    return spared


def _used(workload: Obj, watched: Mapping[str, str]) -> dict[str, str]:
    return {ref.id: watched[ref.id] for ref in checksums.external_config([workload]) if ref.id in watched}


async def watched_config(installation: Installation, objects: list[Obj]) -> dict[str, str]:
    """A digest of each labelled Secret and ConfigMap that the pods use. One that has gone rolls nothing."""
    current = installation.record.current
    watched = {}
    for ref in checksums.external_config(objects):
        if found := await installation.around.config(ref):
            watched[ref.id] = checksums.data_digest(found)
        elif current and ref.id in current.watched:
            watched[ref.id] = current.watched[ref.id]
    return watched


async def has_changed(installation: Installation, watched: Mapping[str, str]) -> bool:
    for id, before in watched.items():
        found = await installation.around.config(Ref(*id.split("/", 3)))
        if found and checksums.data_digest(found) != before:
            return True
    return False


async def refreshed(installation: Installation, revision: Revision) -> Revision:
    """The revision with today's generated values and watched configuration: itself, if it has those already."""
    today = {id: installation.record.generated.get(id, value) for id, value in revision.generated.items()}
    today = generated.renew(today, time.time())
    watched = await watched_config(installation, revision.objects)
    if (today, watched) == (revision.generated, revision.watched):
        return revision
    objects = generated.refresh(revision.objects, revision.generated, today)
    spared = {
        ref_of(obj)
        for obj in objects
        if group_kind(obj) in WORKLOADS and annotation(obj, labels.ADOPTED)
        if _used(obj, watched) == _used(obj, revision.watched) and today == revision.generated
        if labels.CHECKSUM not in obj["spec"]["template"].get("metadata", {}).get("annotations", {})
    }
    changes = {
        "objects": _stamped(checksums.stamp_checksums(objects, watched, spared=spared)),
        "generated": today,
        "watched": watched,
        "sensitive": [
            *revision.sensitive,
            *generated.disguises(set(today.values()) - set(revision.generated.values())),
        ],
        "rotations": installation.record.rotations,
        "restored": False,
    }
    return revision.model_copy(update=changes)


def _stamped(objects: list[Obj]) -> list[Obj]:
    """With a digest of each manifest. It leaves out the version, so that an unchanged Job does not run again."""

    def annotated(obj: Obj, annotations: dict[str, str]) -> Obj:
        return {**obj, "metadata": {**obj["metadata"], "annotations": annotations}}

    def stamp(obj: Obj) -> Obj:
        annotations = obj["metadata"]["annotations"]
        bare = {key: value for key, value in annotations.items() if key not in (labels.DIGEST, labels.VERSION)}
        return annotated(obj, {**annotations, labels.DIGEST: digest(annotated(obj, bare))})

    return [stamp(obj) for obj in objects]
