"""Which Operands a template or a policy would reach, and the plan for them."""

from collections.abc import Sequence
from dataclasses import dataclass

from outlast.admin.plan.forecasting import Case, Progress, SharedWorld, forecast
from outlast.admin.plan.grouping import Group, grouped
from outlast.admin.policies import read_policies
from outlast.admin.published import Published, read_published
from outlast.admin.publishing import differences
from outlast.api.errors import OutlastError
from outlast.api.objects import Key, Obj, dig, is_terminating, key_of
from outlast.api.template import TemplateSpec
from outlast.authoring.folder import template_object
from outlast.decisions.releases import release_of
from outlast.decisions.versions import is_approved, is_prerelease
from outlast.kube.client import Api
from outlast.kube.resources import OPERANDS
from outlast.records import charts
from outlast.sandbox.pool import Sandbox


@dataclass(frozen=True)
class Plan:
    subject: str  # such as "redis 2.0.0"
    groups: list[Group]
    waves: int | None  # None if nothing paces it
    remarks: list[str]

    @property
    def reached(self) -> int:
        return sum(len(group.operands) for group in self.groups)

    @property
    def fails(self) -> bool:
        return any(group.outcome == "fail" for group in self.groups)


async def plan_template(
    api: Api, sandbox: Sandbox, spec: TemplateSpec, allowed: Sequence[str], progress: Progress
) -> Plan:
    """Plan a template. `allowed` are added to its allowedNamespaces, as by `outlast publish`."""
    sandbox.warm()
    operands, published = await _operands(api), await read_published(api, spec.package)
    await sandbox.check(spec)
    for live in published.of_version(spec.version) if not is_prerelease(spec.version) else ():
        if differences(spec, await charts.whole(api, live)):
            raise OutlastError(f"{spec.package} {spec.version} is published with other content; raise the version")
    template, remarks = _as_published(spec, allowed, published)
    release = release_of(template, [])
    package = published.package_with(release)
    supposed = Published(package, published.templates | {release.name: template}, [])
    world = SharedWorld(api, supposed, await read_policies(api))

    cases, passed = [], 0
    for key, operand in operands.items():
        wanted, running = operand["spec"], dig(operand, "status", "installedVersion")
        if wanted["package"] != spec.package or is_terminating(operand):
            continue
        if package.choose(key.namespace, wanted.get("version"), (), running).release == release:
            approved = running == spec.version or is_approved(spec.version, wanted.get("approvedVersions", ()))
            cases.append(Case(operand, world, spec.version, approved))
        else:
            passed += 1
    if passed:
        remarks.append(f"{passed} more of {spec.package} would not take it, by spec.version or allowedNamespaces")
    forecasts = await forecast(api, sandbox, operands, cases, progress)
    waves = len({each.wave for each in forecasts}) if "rollout" in template["spec"] else None
    return Plan(f"{spec.package} {spec.version}", grouped(forecasts), waves, remarks)


def _as_published(spec: TemplateSpec, allowed: Sequence[str], published: Published) -> tuple[Obj, list[str]]:
    """The OperandTemplate, open to the namespaces that it would be open to on this cluster."""
    template, remarks = template_object(spec), []
    namespaces = spec.allowed_namespaces
    if published.sources:
        namespaces = published.sources[0]["spec"].get("allowedNamespaces")
    elif namespaces is None and (same := published.of_version(spec.version)):
        namespaces = same[0]["spec"].get("allowedNamespaces")
    earlier = published.before(spec.version)
    if namespaces is None and not allowed and spec.privileged and earlier:
        namespaces = earlier["spec"].get("allowedNamespaces")
        remarks.append(f"it is privileged, and is taken to be allowed where {earlier['spec']['version']} is")
    template["spec"].pop("allowedNamespaces", None)
    if namespaces is not None or allowed:
        template["spec"]["allowedNamespaces"] = [*(namespaces or ()), *allowed]
    return template, remarks


async def plan_policy(api: Api, sandbox: Sandbox, stated: Obj, progress: Progress) -> Plan:
    """Plan a policy, for the Operands that it matches and those that would lose it. Each keeps its version."""
    name, operands = stated["metadata"]["name"], await _operands(api)
    policies = (await read_policies(api)).supposing(stated)
    policy, worlds, namespaces, cases = policies.present[name], {}, {}, []
    for key, operand in operands.items():
        package, running = operand["spec"]["package"], dig(operand, "status", "installedVersion")
        if running is None or is_terminating(operand):
            continue
        if key.namespace not in namespaces:
            namespaces[key.namespace] = await policies.labels_of(api, key.namespace)
        has_it = name in (dig(operand, "status", "policies") or ())
        if has_it or policy.matches(package, key.namespace, namespaces[key.namespace]):
            if package not in worlds:
                worlds[package] = SharedWorld(api, await read_published(api, package), policies)
            cases.append(Case(operand, worlds[package], running))
    forecasts = await forecast(api, sandbox, operands, cases, progress)
    return Plan(f"OperandPolicy {name}", grouped(forecasts), len({each.wave for each in forecasts}), [])


async def _operands(api: Api) -> dict[Key, Obj]:
    return {key_of(operand): operand for operand in await api.list(OPERANDS)}
