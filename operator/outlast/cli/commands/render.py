"""`outlast render`"""

import asyncio
import re
from fnmatch import fnmatchcase
from typing import TYPE_CHECKING

import click

from outlast.api.objects import Obj
from outlast.cli import output as out
from outlast.cli.options import output_option
from outlast.cli.templates import TEMPLATE_HELP, Lookup, chart_options, load
from outlast.rendering import offline
from outlast.sandbox.scheduler import Scheduler

if TYPE_CHECKING:
    from outlast.api.template import TemplateSpec
    from outlast.cli.offline import Draft


@click.command()
@click.argument("operand", type=click.Path(allow_dash=True))
@click.option(
    "-t",
    "--template",
    required=True,
    type=click.Path(allow_dash=True),
    metavar="PATH",
    help=TEMPLATE_HELP,
)
@chart_options
@click.option("-n", "--namespace", metavar="NAME", help="For an Operand that names none. Default: default.")
@click.option("--kube-version", default=offline.VERSION, show_default=True, metavar="V", help="For cluster.version.")
@click.option("--api", "apis", multiple=True, metavar="GROUP/VERSION[/KIND]", help="Add to cluster.apis. Repeatable.")
@output_option()
def command(
    operand: str,
    template: str,
    lookup: Lookup,
    namespace: str | None,
    kube_version: str,
    apis: tuple[str, ...],
    output: str | None,
) -> None:
    """Print what an Operand would apply, offline.

    OPERAND is a file, or - for standard input. For valuesFrom, it also holds the Secrets and ConfigMaps. The output
    includes Secrets, whose generated values differ on each run. A chart's hooks come last, in running order.

    \b
    outlast render hello.yaml --template ./greeter
    outlast render cache.yaml --template oci://example.org/charts/redis --version 20.1.0
    """
    if not re.match(r"v?[0-9]+\.[0-9]+", kube_version):
        raise click.BadParameter(f"expected a version such as {offline.VERSION}", param_hint="--kube-version")
    if operand == template == "-":
        raise click.UsageError("Only one of OPERAND and --template can be standard input.")
    objects = asyncio.run(_render(operand, template, lookup, namespace, f"v{kube_version.removeprefix('v')}", apis))
    if output == "json":
        out.print_data({"apiVersion": "v1", "kind": "List", "items": objects}, output)
    else:
        from outlast.manifests.files import dump_documents

        click.echo(dump_documents(objects).encode(), nl=False)


async def _render(
    operand: str, path: str, lookup: Lookup, namespace: str | None, version: str, apis: tuple[str, ...]
) -> list[Obj]:
    async with Scheduler() as scheduler:
        await scheduler.warm()  # the worker does its imports while we do ours, which halves the wait

        from outlast.cli.offline import read_drafts
        from outlast.rendering.hardening.hooks import marked
        from outlast.sandbox.pool import Sandbox

        drafts, template = read_drafts(operand, namespace), await load(path, lookup)
        objects = []
        async with Sandbox(scheduler) as sandbox:
            for draft in drafts:
                rendering, hardened = await draft.render(sandbox, template, version, apis)
                objects += hardened + marked(rendering.hooks, draft.key, template.version)
                for warning in rendering.warnings:
                    out.warn(f"{draft.key}: {warning}")
                _check_choice(draft, template)
        return objects


def _check_choice(draft: "Draft", template: "TemplateSpec") -> None:
    """Warn if a cluster would not choose this template. It is no error: `render` is for trying new versions."""
    allowed = template.allowed_namespaces
    if allowed is not None and not any(fnmatchcase(draft.key.namespace, glob) for glob in allowed):
        out.warn(f"the template's allowedNamespaces do not include {draft.key.namespace}")
    if draft.spec.version is not None:
        from outlast.decisions.versions import parse_range

        if not parse_range(draft.spec.version).admits(template.version):
            out.warn(f"{draft.key} asks for the version {draft.spec.version}, and the template is {template.version}")
