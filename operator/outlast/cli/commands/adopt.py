"""`outlast adopt`"""

import asyncio
from dataclasses import dataclass, replace
from typing import Any

import click

from outlast.admin.census import subject_at, unless
from outlast.admin.moving import adopting, releases, rights
from outlast.admin.moving.releases import HelmRelease
from outlast.admin.published import read_published
from outlast.admin.publishing import publish_template
from outlast.api import labels
from outlast.api.errors import OutlastError
from outlast.api.objects import Key, Obj, annotation, is_terminating, key_of, ref_of
from outlast.api.template import TemplateSpec
from outlast.authoring.reading import display_name, read_bytes
from outlast.cli import output as out
from outlast.cli import previews
from outlast.cli.changes import conclude, request_pass
from outlast.cli.exits import Exit, Failure
from outlast.cli.offline import NAME_RULE, is_name
from outlast.cli.options import Cluster, Duration, namespaced, yes_option
from outlast.cli.targets import Target, hint_at, installed
from outlast.cli.templates import Lookup, chart_options, load, remote
from outlast.decisions.takeover import why_not_settled
from outlast.kube.client import Api
from outlast.kube.resources import OPERANDS
from outlast.manifests.files import decode
from outlast.records import charts
from outlast.rendering import documents
from outlast.sandbox.pool import Sandbox

_CACHE_PAUSE = 2.0


@dataclass(frozen=True)
class Choices:
    """The command's own flags."""

    chart: str | None
    template: str | None
    values_file: str | None
    inline_values: bool
    allow_restart: bool
    ignore_gitops: bool
    dry_run: bool
    timeout: float
    yes: bool


@click.command()
@click.argument("name")
@click.option("--chart", metavar="CHART", help="The release's chart. Not needed if it is published already.")
@click.option("-t", "--template", metavar="PATH", help="Adopt the objects that this template or chart renders.")
@click.option("-f", "--values", "values_file", metavar="FILE", help="The values for --template.")
@click.option("--inline-values", is_flag=True, help="Put the values in the Operand, and not in a Secret.")
@click.option("--allow-restart", is_flag=True, help="Go on even if pods would restart.")
@click.option("--ignore-gitops", is_flag=True, help="Go on although objects carry the marks of Flux or Argo CD.")
@click.option("--dry-run", is_flag=True, help="Stop after the preview.")
@click.option("--timeout", type=Duration(), default="15m", show_default=True, help="How long to wait for the Operand.")
@chart_options
@yes_option
@namespaced
def command(cluster: Cluster, name: str, lookup: Lookup, **flags: Any) -> None:
    """Turn a running Helm release into an Operand of the same name, restarting nothing.

    It shows what would change, publishes the chart as an open template for this namespace, and creates the Operand
    with the release's values, which go into a Secret. Once the Operand is Ready, it makes Helm forget the release. It
    exits with 1 if a pod would restart. If it is interrupted, run it again.

    With --template it adopts what kubectl or another tool installed. It marks each object outside the namespace with
    the annotation outlast.dev/adoptable-by.

    \b
    outlast adopt shop -n shop --chart ./shop-1.4.2.tgz
    outlast adopt cache -n platform --chart redis --repo https://charts.example.org --dry-run
    outlast adopt agent -n monitoring --template ./agent --values values.yaml
    """
    choices = Choices(**flags)
    if choices.chart and choices.template:
        raise click.UsageError("Give either --chart or --template.")
    if choices.values_file and not choices.template:
        raise click.UsageError("--values goes with --template. A release is adopted with its own values.")
    if not is_name(name, dots=True):
        raise click.UsageError(f"The name {name!r} must be {NAME_RULE}.")
    cluster.run(lambda api: _adopt(api, Key(cluster.namespace_in(api), name), choices, lookup))


async def _adopt(api: Api, key: Key, choices: Choices, lookup: Lookup) -> None:
    operand, release = await installed(api.get(OPERANDS, *key)), await releases.read(api, key)
    if operand and is_terminating(operand):
        raise OutlastError(f"Operand {key} is being deleted; run this again when it has gone")
    if operand and not release and annotation(operand, labels.ADOPTING) is None:
        out.say(f"{key} is an Operand already, and no Helm release.")
        return
    if operand and not operand["spec"].get("adopt"):
        raise OutlastError(f"Operand {key} exists beside the Helm release; set its spec.adopt, and run this again")
    if release and (problem := why_not_settled(key, release.status, release.revision)):
        raise OutlastError(problem)
    if not (operand or release or choices.template):
        raise OutlastError(await _no_release(api, key))
    if operand:
        adopting.refuse_if_upgraded_since(operand, release)
        out.note(f"Operand {key} exists, so this goes on with its adoption.")

    is_planned = not operand or bool(choices.template or (release and choices.chart))
    if is_planned:
        operand = await _begin(api, key, operand, release, choices, lookup)
    elif release and not choices.dry_run:
        out.confirm(f"Make Helm forget {key} once the Operand is Ready?", yes=choices.yes)
    if choices.dry_run:
        return
    assert operand
    try:
        await _wait_until_ready(api, operand, choices.timeout, is_planned=is_planned)
    except Failure as error:
        kept = "Helm still has the release. " if release else ""
        advice = f"{kept}Mend the cause and run this again, or give up with `outlast eject {key.name}"
        raise Failure(f"{error}\n{advice}{' --to-helm' * bool(release)} -n {key.namespace}`", error.code) from None
    await adopting.finish(api, operand)
    out.say(f"{key} is adopted{', and Helm has forgotten the release' if release else ''}.")


async def _wait_until_ready(api: Api, operand: Obj, timeout: float, *, is_planned: bool) -> None:
    """A refusal gets a second try: it may be an old one, or the operator may not yet have seen what was just made.

    A user who has agreed to the plan has also confirmed the adoption, should the operator ask for that.
    """
    target = Target(OPERANDS, *key_of(operand))
    try:
        await conclude(api, [(target, operand)], timeout, None)
    except Failure as error:
        if error.code != Exit.NO:
            raise
        await asyncio.sleep(_CACHE_PAUSE)
        if is_planned:
            await adopting.confirm_if_asked(api, operand)
        await conclude(api, [(target, await request_pass(api, target))], timeout, None)


async def _begin(
    api: Api, key: Key, operand: Obj | None, release: HelmRelease | None, choices: Choices, lookup: Lookup
) -> Obj | None:
    """Show the plan and, unless this is a dry run, carry it out as far as creating the Operand."""
    template = await _template(api, release, choices, lookup)
    if operand and operand["spec"]["package"] != template.package:
        raise OutlastError(f"Operand {key} is of the package {operand['spec']['package']}, not of {template.package}")
    values = _values(choices, release, template)
    wanted = adopting.draft(key, template, release, values, inline=choices.inline_values)
    if operand:  # its user may have mended its values since
        wanted = adopting.Draft(operand, None)
    allowed = [key.namespace] if template.privileged or template.allowed_namespaces is not None else []
    subject = await subject_at(api, key)

    async with Sandbox() as sandbox:
        tried = await publish_template(api, sandbox, template, allowed, dry_run=True)
        plan = await adopting.plan(api, sandbox, subject, wanted, template, release)
        if not choices.ignore_gitops and (deliverer := await adopting.active_deliverer(api, plan.taken)):
            raise OutlastError(
                f"{key} is managed by {deliverer}, which would undo the adoption. {deliverer.way_out}. "
                "Then run this again; if it has let go already, add --ignore-gitops"
            )
        if not (plan.taken or subject.record):
            raise OutlastError(
                f"nothing that {template.package} renders for {key} exists, so there is nothing to adopt"
            )
        await _show(api, plan, wanted, tried.warnings)
        if any(each.restarts for each in plan.preview.differences) and not choices.allow_restart:
            raise Failure("pods would restart, so nothing was changed; --allow-restart goes on all the same", Exit.NO)
        if choices.dry_run:
            return operand
        if template.is_open_chart and tried.verb != "unchanged":
            out.note(
                f"Whoever may write Operands in {key.namespace} can then add any object through the chart's values."
            )
        out.confirm(f"Adopt {key} as {template.package} {template.version}?", yes=choices.yes)
        published = await publish_template(api, sandbox, template, allowed)
    out.say(f"operandtemplate/{published.template['metadata']['name']} {published.verb}")
    return await adopting.begin(api, wanted, plan, operand)


async def _show(api: Api, plan: adopting.Plan, wanted: adopting.Draft, warnings: list[str]) -> None:
    previews.print_changes(await previews.as_data(api, plan.preview))
    if wanted.secret:
        out.say(f"The values go to {ref_of(wanted.secret)}.")
    if plan.to_offer:
        out.say(f"The annotation {labels.ADOPTABLE_BY} goes on {out.count(len(plan.to_offer), 'object')}.")
    if kinds := ", ".join(f"{kind.plural}.{kind.group}".rstrip(".") for kind in plan.to_grant):
        out.say(f"ClusterRole {rights.role_name(wanted.operand['spec']['package'])} lets the operator manage {kinds}.")
    for remark in plan.preview.remarks:
        out.note(remark)
    for warning in warnings:
        out.warn(warning)
    for ref in plan.left_behind:
        out.warn(f"{ref} is in the release but is not rendered now: it stays, and nothing will look after it")


async def _template(api: Api, release: HelmRelease | None, choices: Choices, lookup: Lookup) -> TemplateSpec:
    if choices.template:
        return await load(choices.template, lookup)
    assert release
    name, version = release.chart_name, release.chart_version
    if not choices.chart:
        for found in (await read_published(api, lookup.package or name)).templates.values():
            chart = found["spec"].get("chart") or {}
            if chart.get("open") and release.is_of(chart["name"], chart["version"]):
                return await charts.whole(api, found)
        raise OutlastError(f"name the chart {name} {version} with --chart: Helm's record of a release lacks subcharts")
    if remote(choices.chart, lookup) and not lookup.version and not _names_a_version(choices.chart):
        lookup = replace(lookup, version=version.partition("+")[0])
    template = await load(choices.chart, lookup)
    if template.chart is None or not template.chart.open:
        raise OutlastError(f"{choices.chart} is a template and not a chart, so name it with --template")
    if not release.is_of(template.chart.name, template.chart.version):
        raise OutlastError(
            f"the release runs the chart {name} {version}, and --chart is {template.chart.name} "
            f"{template.chart.version}. An adoption runs no hooks, so adopt with the same chart and upgrade afterwards"
        )
    return template


def _names_a_version(reference: str) -> bool:
    """Whether a URL is that of an archive, or ends with a tag or a digest."""
    return "://" in reference and (not reference.startswith("oci://") or ":" in reference.rpartition("/")[2])


def _values(choices: Choices, release: HelmRelease | None, template: TemplateSpec) -> Obj:
    if not choices.values_file:
        return release.values if release and template.is_open_chart else {}
    name = display_name(choices.values_file)
    return documents.read_file(decode(read_bytes(choices.values_file), name), name)


async def _no_release(api: Api, key: Key) -> str:
    missing = f"there is no Helm release {key}"
    with_template = f"`outlast adopt {key.name} --template CHART --values FILE`"
    if deliverer := await adopting.active_deliverer(api, await adopting.workloads_named(api, key)):
        return f"{missing}; its workloads are managed by {deliverer}. {deliverer.way_out}. Then run {with_template}"
    known = await unless(403, releases.all_keys(api, "")) or await releases.all_keys(api, key.namespace)
    return missing + (hint_at(key, known) or f"; for what Helm did not install, run {with_template}")
