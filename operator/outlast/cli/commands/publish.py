"""`outlast publish`"""

import click

from outlast.admin.publishing import check_chart_syntax, publish_template
from outlast.cli import output as out
from outlast.cli.changes import conclude, tell
from outlast.cli.options import Cluster, clustered, output_option, wait_options
from outlast.cli.targets import Target, installed
from outlast.cli.templates import Lookup, chart_options, read_template
from outlast.kube.client import Api
from outlast.kube.resources import TEMPLATES
from outlast.sandbox.pool import Sandbox


@click.command()
@click.argument("path", type=click.Path(allow_dash=True))
@click.option(
    "--allow-namespace",
    "allowed",
    multiple=True,
    metavar="GLOB",
    help="Add to allowedNamespaces. A privileged template serves no namespace without. Repeatable.",
)
@click.option("--dry-run", is_flag=True, help="Have the API server check it, and change nothing.")
@click.option("--strict", is_flag=True, help="Refuse if a parameter was removed, narrowed or made required.")
@chart_options
@wait_options
@output_option()
@clustered
def command(
    cluster: Cluster,
    path: str,
    allowed: tuple[str, ...],
    dry_run: bool,
    strict: bool,
    lookup: Lookup,
    wait: float | None,
    output: str | None,
) -> None:
    """Put a template on the cluster.

    PATH is a template's folder, an OperandTemplate file, the name of a template that ships with outlast, or a Helm
    chart: a folder, a .tgz, a URL, or a name with --repo. A release cannot change once it is published, but for
    allowedNamespaces, rollout and withdrawn; a pre-release can. With --wait, it follows the rollout over all that take
    the new version. It warns of each parameter that was removed, narrowed or made required since the highest earlier
    version, with the Operands that this would hold back.

    \b
    outlast publish ./greeter --wait
    outlast publish controller --allow-namespace platform
    outlast publish oci://example.org/charts/redis --version 20.1.0 --allow-namespace platform
    outlast publish redis --repo https://charts.example.org --version 20.1.0 --allow-namespace platform
    """
    spec = read_template(path, lookup)

    async def publish(api: Api) -> None:
        async with Sandbox() as sandbox:
            await check_chart_syntax(sandbox, spec)
            done = await installed(publish_template(api, sandbox, spec, allowed, dry_run=dry_run, strict=strict))
        name = done.template["metadata"]["name"]
        tell(f"operandtemplate/{name} {done.verb}{' (dry run)' if dry_run else ''}", output)
        for warning in done.warnings:
            out.warn(warning)
        await conclude(api, [(Target(TEMPLATES, "", name), done.template)], None if dry_run else wait, output)

    cluster.run(publish)
