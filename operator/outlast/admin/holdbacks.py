"""Which Operands a new version would hold back, and by which change to its parameters."""

import base64
from collections import defaultdict
from dataclasses import dataclass

from outlast.admin.census import unless
from outlast.admin.published import Published
from outlast.api import labels
from outlast.api.errors import InvalidValues
from outlast.api.objects import Key, Obj, dig, key_of, label
from outlast.api.operand import OperandSpec
from outlast.api.template import TemplateSpec
from outlast.authoring.chart_schema import parameters_of
from outlast.authoring.compatibility import Change, changes
from outlast.authoring.folder import template_object
from outlast.decisions.releases import release_of
from outlast.kube.client import Api
from outlast.kube.resources import CONFIG_MAPS, OPERANDS, SECRETS
from outlast.records import charts
from outlast.rendering.parameters.schema import Path, dotted, is_within
from outlast.rendering.request import SourcedValue
from outlast.sandbox.pool import Sandbox

_NAMED = 3


@dataclass(frozen=True)
class Holdback:
    since: str  # the earlier version
    change: Change
    operands: list[Key] | None  # None for a caller who may not list them

    def __str__(self) -> str:
        subject = f"since {self.since}, {dotted(self.change.path)} {self.change.text}"
        if self.operands is None:
            return f"{subject}; you may not list the Operands that this would hold back"
        names = ", ".join(map(str, self.operands[:_NAMED])) + ", ..." * (len(self.operands) > _NAMED)
        count = f"{len(self.operands)} Operand{'s' * (len(self.operands) != 1)}"
        return f"{subject}; this would hold back {count}" + f": {names}" * bool(names)


async def holdbacks(api: Api, sandbox: Sandbox, spec: TemplateSpec, published: Published) -> list[Holdback]:
    """Compare a template that is about to be published with the highest earlier version."""
    if (template := published.before(spec.version)) is None:
        return []
    earlier = await charts.whole(api, template)
    old, new = parameters_of(earlier), parameters_of(spec)
    if old == new:
        return []
    for schema in (old, new):  # raises InvalidTemplate, where a comparison would trip
        await sandbox.check(TemplateSpec(package=spec.package, version=spec.version, parameters=schema, manifests=""))
    found = sorted(changes(old, new))
    if (followers := await unless(403, _followers(api, spec, published))) is None:
        return [Holdback(earlier.version, change, None) for change in found]
    held: dict[Change, set[Key]] = defaultdict(set, {change: set() for change in found})
    for key, wanted in followers.items():
        for path in await _newly_refused(api, sandbox, key, wanted, old, new):
            # A rule that the comparison does not read, such as an `if`, still shows in the values that it refuses.
            unlisted = Change(tuple(map(str, path)), "is refused by a new rule")
            causes = [change for change in found if change.explains(path) or is_within(change.path, path)]
            exact = [change for change in causes if len(change.path) == len(path)]
            for change in exact or causes or [unlisted]:
                held[change].add(key)
    return [Holdback(earlier.version, change, sorted(keys)) for change, keys in sorted(held.items())]


async def _followers(api: Api, spec: TemplateSpec, published: Published) -> dict[Key, OperandSpec]:
    """The Operands that would move to the new version, at once or when it is approved."""
    release = release_of(template_object(spec), [])
    package, found = published.package_with(release), {}
    async for page, _ in api.pages(OPERANDS):
        for operand in (operand for operand in page if operand["spec"]["package"] == spec.package):
            key, wanted = key_of(operand), OperandSpec.stored(operand["spec"])
            choice = package.choose(key.namespace, wanted.version, (), dig(operand, "status", "installedVersion"))
            if choice.release == release:
                found[key] = wanted
    return found


async def _newly_refused(
    api: Api, sandbox: Sandbox, key: Key, spec: OperandSpec, old: Obj | None, new: Obj | None
) -> list[Path]:
    sourced = await _sourced(api, key, spec)
    try:
        if not (refused := await sandbox.refusals(new, spec.values, sourced)):
            return []
        before = await sandbox.refusals(old, spec.values, sourced)
    except InvalidValues:
        return []  # nested too deeply for any version
    return [path for path in refused if path not in before]


async def _sourced(api: Api, key: Key, spec: OperandSpec) -> list[SourcedValue]:
    """Read an Operand's valuesFrom. What cannot be read counts as empty, so that its path is still checked."""
    values = []
    for source in spec.values_from:
        resource = {"Secret": SECRETS, "ConfigMap": CONFIG_MAPS}.get(source.kind)
        found = await unless(403, api.get(resource, key.namespace, source.name)) if resource else None
        text = (dig(found, "data", source.key) if found and label(found, labels.WATCH) == "true" else None) or ""
        secret = resource != CONFIG_MAPS
        values.append(
            SourcedValue(source.path, base64.b64decode(text).decode(errors="replace") if secret else text, secret)
        )
    return values
