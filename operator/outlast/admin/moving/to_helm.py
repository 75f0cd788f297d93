"""Making a Helm release of a running operand, as `outlast eject --to-helm` does.

The release holds what its chart would render, and Helm gets those fields. What hardening added to a pod template is
left to nobody, so that a `helm upgrade` does not take it away and restart the pods.
"""

import re
import time
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime

from outlast.admin.eject import Farewell, Heir
from outlast.admin.moving import releases
from outlast.admin.moving.releases import HelmRelease
from outlast.admin.published import read_published
from outlast.api import labels, objects
from outlast.api.errors import OutlastError
from outlast.api.objects import Key, Obj, Ref, clone, ref_of
from outlast.api.record import Revision
from outlast.api.template import TemplateSpec
from outlast.decisions.updates import places
from outlast.kube.client import Api
from outlast.lifecycle import revise
from outlast.lifecycle.site import Site
from outlast.lifecycle.surroundings import is_added
from outlast.manifests.files import dump
from outlast.manifests.ordering import is_kept
from outlast.manifests.parser import Duplicates, parse
from outlast.manifests.tree import TextError
from outlast.records import archive, charts
from outlast.rendering import chart_archive
from outlast.rendering.hardening.undoing import additions
from outlast.rendering.helm.hooks import Hook
from outlast.rendering.render import Cluster, Template
from outlast.rendering.request import Request

DESCRIPTION = "Ejected from outlast"
_TEMPLATE = re.compile(r"[^/]+/(charts/[^/]+/)*templates/")


@dataclass(frozen=True)
class Handover:
    """A release that is ready to be stored, with the heir of each of its objects."""

    release: Obj = field(repr=False)
    heirs: Mapping[Ref, Heir]
    remarks: list[str]


async def prepare(site: Site, farewell: Farewell) -> Handover:
    """Build the release, and change nothing. Raises if Helm could not take the operand."""
    key, revision = site.key, site.record.current
    if revision is None:
        raise OutlastError(f"{key} has installed nothing, so there is nothing to give to Helm")
    if len(key.name) > releases.LONGEST_NAME:
        raise OutlastError(f"{key.name} is longer than the {releases.LONGEST_NAME} characters that Helm allows a name")
    manifests = {ref_of(manifest): manifest for manifest in farewell.manifests}
    _refuse_a_namesake(await releases.read(site.api, key), manifests)
    template = await _template_of(site.api, revision)
    is_chart = template is not None and template.chart is not None

    members, remarks = _members(revision, manifests, is_chart=is_chart)
    marks = {"labels": {labels.MANAGED_BY: "Helm"}, "annotations": dict(zip(labels.HELM_RELEASE, key, strict=True))}
    accounts = {obj["metadata"]["name"] for obj in revision.objects if _is_added_account(obj)}
    heirs, texts = {}, []
    for ref, source in members.items():
        unowned = additions(manifests[ref], accounts) if is_chart else []
        heirs[ref] = Heir("helm", marks, tuple(unowned))
        manifest = places.without(manifests[ref], unowned, {})
        if not is_chart and is_kept(revision.by_ref()[ref]):
            manifest["metadata"].setdefault("annotations", {})["helm.sh/resource-policy"] = "keep"
        texts.append(f"---\n# Source: {source}\n{dump(manifest)}")

    if template and template.chart:
        chart, values = _chart_of(template.chart.packed()), await _values(site, template, revision, remarks)
    else:
        named = {"apiVersion": "v2", "name": revision.package or key.name, "version": revision.version}
        chart, values = {"metadata": named, "values": {}}, {}
        remarks.append(f"it has no chart; make one of `helm get manifest {key.name}` to upgrade it")
    now = datetime.now(UTC).isoformat()
    release = {
        **key._asdict(),
        "version": 1,
        "info": {"first_deployed": now, "last_deployed": now, "description": DESCRIPTION, "status": "deployed"},
        "chart": chart,
        "config": values,
        "manifest": "".join(texts),
        "hooks": [_stored_hook(hook) for hook in farewell.hooks],
    }
    releases.encoded(release)  # raises if it is too large
    return Handover(release, heirs, remarks)


async def store(api: Api, handover: Handover) -> None:
    """Give the release to Helm, unless an earlier try has done so."""
    release = handover.release
    latest = await releases.read(api, Key(release["namespace"], release["name"]))
    if not (latest and is_ejected(latest) and latest.data.get("manifest") == release["manifest"]):
        await releases.add(api, release, latest)


def is_ejected(release: HelmRelease) -> bool:
    return release.status == "deployed" and release.data["info"].get("description") == DESCRIPTION


def _refuse_a_namesake(release: HelmRelease | None, manifests: Mapping[Ref, Obj]) -> None:
    """Refuse an unrelated release of this name. One that shares objects is from an unfinished adoption or eject."""
    theirs = {(obj["kind"], obj["metadata"]["name"]) for obj in release.objects} if release else set()
    if release and theirs and theirs.isdisjoint((ref.kind, ref.name) for ref in manifests):
        raise OutlastError(f"another Helm release, of the chart {release.chart_name}, has the name {release.key}")


async def _template_of(api: Api, revision: Revision) -> TemplateSpec | None:
    found = await archive.archived(api, revision.template)
    if found is None and revision.chart:
        published = (await read_published(api, revision.package)).of_version(revision.version)
        if (found := next(iter(published), None)) is None:
            raise OutlastError(f"the template {revision.package} {revision.version} is gone; publish it again first")
    return await charts.whole(api, found) if found else None


def _is_added_account(obj: Obj) -> bool:
    return is_added(obj) and objects.group_kind(obj) == objects.SERVICE_ACCOUNT


def _members(revision: Revision, manifests: Mapping[Ref, Obj], *, is_chart: bool) -> tuple[dict[Ref, str], list[str]]:
    """The objects of the release, each with its file, and remarks on the others.

    Helm deletes at the next upgrade whatever a release lists and its chart does not render.
    """
    members, remarks = {}, []
    for ref, obj in revision.by_ref().items():
        source = revision.origins.get(ref.id, "").rpartition(":")[0]
        if ref not in manifests:
            continue
        if is_chart and _TEMPLATE.match(source):
            members[ref] = source
        elif ref.group_kind == objects.CRD:  # as Helm treats crds/
            continue
        elif not is_chart:
            members[ref] = "outlast"
        elif is_added(obj) and ref.group_kind == objects.BUDGET:
            members[ref] = "outlast"
            remarks.append(f"{ref} is not the chart's, so the next `helm upgrade` deletes it")
        else:
            remarks.append(f"{ref} is not the chart's: it stays outside the release, and outlives `helm uninstall`")
    return members, remarks


async def _values(site: Site, template: TemplateSpec, revision: Revision, remarks: list[str]) -> Obj:
    inputs, survey = await revise.gather(site), await site.api.discovery.survey()
    if inputs.tenant != revision.tenant:
        remarks.append("its latest values are not yet those that run; the release gets them for its next upgrade")
    if revision.chart and revision.chart.memory:
        remarks.append("`helm upgrade` makes new random values unless the chart looks them up, which may restart pods")
    if site.spec.patches:
        remarks.append("Helm knows nothing of its patches, so the next `helm upgrade` undoes them")
    if names := ", ".join(shape.name for shape in revision.policies if shape.spec.keys() - {"values"}):
        remarks.append(f"the next `helm upgrade` undoes the patches, mirrors and pull secrets of OperandPolicy {names}")
    cluster = survey.version, survey.apis, survey.scopes
    request = Request(site.key, site.spec, template, inputs.sourced, *cluster, revision.generated, time.time())
    request = replace(request, policies=[shape.spec for shape in revision.policies])
    return Template(template.wire()).chart_values(request.inputs(), Cluster.of(request.cluster()))


def _chart_of(packed: bytes) -> Obj:
    """What Helm reads of a stored chart. It never renders one, so the templates are left out."""
    wanted = (chart_archive.CHART_FILE, "values.yaml")
    files = {path: data for path, data in chart_archive.entries(packed) if path in wanted}
    metadata, values = (_mapping(files.get(path, b"")) for path in wanted)
    texts = ("apiVersion", "name", "version", "appVersion", "description", "type")
    return {"metadata": {name: str(metadata[name]) for name in texts if metadata.get(name)}, "values": values}


def _mapping(data: bytes) -> Obj:
    with suppress(TextError, IndexError):
        if isinstance(root := parse(data.decode("utf-8-sig", "replace"), duplicates=Duplicates())[0].root, dict):
            return clone(root)
    return {}


def _stored_hook(manifest: Obj) -> Obj:
    hook, ref = Hook.of(manifest), ref_of(manifest)
    return {
        "name": ref.name,
        "kind": ref.kind,
        "path": "outlast",
        "manifest": dump(manifest),
        "events": hook.events,
        "weight": hook.weight,
        "delete_policies": hook.delete_policies,
    }
