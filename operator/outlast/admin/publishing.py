"""Putting a template on the cluster, as `outlast publish` does."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

from pydantic import ValidationError

from outlast.admin.holdbacks import holdbacks
from outlast.admin.published import Published, read_published
from outlast.api.base import explain
from outlast.api.errors import InvalidTemplate, OutlastError
from outlast.api.objects import Key, Obj
from outlast.api.operand import OperandSpec
from outlast.api.template import TemplateSpec
from outlast.authoring.charts.packing import fingerprints
from outlast.authoring.folder import SPEC_FILE, template_object
from outlast.decisions.versions import is_prerelease
from outlast.kube.client import Api
from outlast.kube.errors import ApiError
from outlast.kube.resources import TEMPLATES
from outlast.records import charts
from outlast.records.archive import content_digest
from outlast.rendering import bundle, offline
from outlast.rendering.chart_archive import CHART_FILE
from outlast.rendering.helm.failures import is_about_syntax
from outlast.rendering.request import Request
from outlast.sandbox.pool import Sandbox

_NAMED = 8  # differences in one message


@dataclass(frozen=True)
class Publication:
    """What publishing did. The verb is published, updated, repaired or unchanged."""

    verb: str
    template: Obj
    warnings: list[str]


async def publish_template(
    api: Api,
    sandbox: Sandbox,
    spec: TemplateSpec,
    allowed: Sequence[str] = (),
    *,
    dry_run: bool = False,
    strict: bool = False,
) -> Publication:
    """Check a template and store it, adding `allowed` to its allowedNamespaces. It may be run again at any time.

    With `strict`, it refuses a version whose parameters could hold an Operand back.
    """
    await sandbox.check(spec)
    published = await read_published(api, spec.package)
    live = next(iter(published.of_version(spec.version)), None)
    stored = await _stored(api, live, spec) if live else None
    differing = differences(spec, stored) if stored else []
    if differing and not is_prerelease(spec.version):
        raise OutlastError(_frozen(spec, differing))
    # Another zlib packs the same files into other bytes, so what is there stays as it is.
    same = live is not None and stored is not None and not differing
    wanted = _wanted(spec, allowed, live, keep_content=same)
    manifest, write = template_object(wanted), partial(api.apply, TEMPLATES, dry_run=dry_run)
    warnings = [] if same else await _incompatibilities(api, sandbox, wanted, published)
    if strict and warnings:
        raise OutlastError("\n  ".join((f"{spec.package} {spec.version} is not published, under --strict:", *warnings)))
    warnings += _warnings(wanted, published)
    if live:
        manifest["metadata"]["name"] = live["metadata"]["name"]
    if live and same and TemplateSpec.stored(live["spec"]) == wanted:
        return Publication("unchanged", live, warnings)
    if same or dry_run:
        written = await write(manifest if same else charts.split(manifest)[0])
    else:
        written = await charts.publish(api, manifest, write)
    return Publication("updated" if stored else "repaired" if live else "published", written, warnings)


async def check_chart_syntax(sandbox: Sandbox, spec: TemplateSpec) -> None:
    """Raises InvalidTemplate if Helm cannot parse the template's chart. Without Helm, nothing is checked."""
    if spec.chart is None:
        return
    chart = spec.chart.model_copy(update={"open": True, "values": None})
    bare = TemplateSpec(package=spec.package, version=spec.version, chart=chart)
    cluster = offline.VERSION, offline.apis(), None
    try:
        await sandbox.render(Request(Key("default", "a"), OperandSpec(package=spec.package), bare, (), *cluster, {}, 0))
    except OutlastError as error:  # any other may be for want of values, or of a cluster
        if is_about_syntax(str(error)):
            raise InvalidTemplate(str(error)) from None


async def _incompatibilities(api: Api, sandbox: Sandbox, spec: TemplateSpec, published: Published) -> list[str]:
    try:
        return list(map(str, await holdbacks(api, sandbox, spec, published)))
    except ApiError:
        raise
    except OutlastError as error:  # an earlier version that is broken must not block the one that mends it
        return [f"its parameters could not be compared with those of the version before: {error}"]


async def _stored(api: Api, live: Obj, spec: TemplateSpec) -> TemplateSpec | None:
    """The template that is on the cluster; or None if it has lost a part of its chart, which `spec` can put back."""
    try:
        return await charts.whole(api, live)
    except charts.PartMissing:
        if is_prerelease(spec.version) or content_digest(template_object(spec)) == content_digest(live):
            return None
        raise OutlastError(
            f"{spec.package} {spec.version} has lost a part of its chart, and was published from other bytes than "
            f"these; delete OperandTemplate {live['metadata']['name']}, which harms no operand, and publish again"
        ) from None


def _frozen(spec: TemplateSpec, differing: list[str]) -> str:
    more = f" and {len(differing) - _NAMED} more" if len(differing) > _NAMED else ""
    return (
        f"{spec.package} {spec.version} is already published, and differs in {', '.join(differing[:_NAMED])}{more}. "
        f"A release cannot change: raise the version in {CHART_FILE if spec.is_open_chart else SPEC_FILE}. "
        "A pre-release, such as 2.0.0-dev, can"
    )


def _wanted(spec: TemplateSpec, allowed: Sequence[str], live: Obj | None, *, keep_content: bool) -> TemplateSpec:
    fields, namespaces = spec.wire(), spec.allowed_namespaces
    if live:
        stored = TemplateSpec.stored(live["spec"])
        if keep_content:
            fields = stored.content() | ({"rollout": fields["rollout"]} if "rollout" in fields else {})
        if (withdrawn := stored.withdrawn if spec.withdrawn is None else spec.withdrawn) is not None:
            fields["withdrawn"] = withdrawn  # a pipeline that publishes again must not undo a withdrawal
        if namespaces is None:  # or publishing again without the flag would undo it
            namespaces = stored.allowed_namespaces
    if allowed or namespaces is not None:
        fields["allowedNamespaces"] = list(dict.fromkeys((*(namespaces or ()), *allowed)))
    try:
        return TemplateSpec.model_validate(fields)
    except ValidationError as error:
        raise OutlastError(explain(error, "")) from None


def differences(first: TemplateSpec, second: TemplateSpec) -> list[str]:
    """The files and frozen fields in which two templates differ."""

    def parts(spec: TemplateSpec) -> dict[str, object]:
        content = spec.content()
        found: dict[str, object] = {file.name: file for file in bundle.unpack(content)}
        found |= {name: value for name, value in content.items() if not name.startswith(("manifests", "chart"))}
        if spec.chart:
            found |= {"chart.open": spec.chart.open, "chart.values": spec.chart.values}
            found |= {f"the chart's {path}": held for path, held in fingerprints(spec.chart.packed()).items()}
        return found

    ours, theirs = parts(first), parts(second)
    return [name for name in ours | theirs if ours.get(name) != theirs.get(name)]


def _warnings(spec: TemplateSpec, published: Published) -> list[str]:
    warnings = [
        f"{spec.package} resolves only from TemplateSource {source['metadata']['name']}; "
        "use `outlast push` to release through it"
        for source in published.sources
    ]
    if spec.withdrawn:
        warnings.append("it is withdrawn, so it is not offered; `withdrawn: false` offers it again")
    if spec.allowed_namespaces is not None:
        return warnings
    if spec.privileged:
        warnings.append("it is privileged, so no namespace may use it yet; publish it again with --allow-namespace")
    elif restricted := next((release for release in published.package.releases if release.allowed is not None), None):
        warnings.append(f"every namespace may use it, though {restricted.version} is restricted; see --allow-namespace")
    return warnings
