"""`outlast suspend`"""

import click

from outlast.cli.changes import conclude, tell
from outlast.cli.options import Cluster, across_namespaces, output_option, wait_options
from outlast.cli.targets import complete_operands, require_names_or_all, select
from outlast.kube.client import Api
from outlast.kube.resources import OPERANDS, SOURCES


@click.command()
@click.argument("names", metavar="NAME...", nargs=-1, shell_complete=complete_operands)
@click.option("--all", "everything", is_flag=True, help="Every Operand of the namespace; with -A, of the cluster.")
@wait_options
@output_option()
@across_namespaces
def command(cluster: Cluster, names: tuple[str, ...], everything: bool, wait: float | None, output: str | None) -> None:
    """Stop applying, repairing and rolling back an Operand, so that you can edit its objects by hand.

    Status and deletions go on. source/NAME stops a TemplateSource from fetching.

    \b
    outlast suspend hello --wait
    """
    require_names_or_all(cluster, names, everything)

    async def suspend(api: Api) -> None:
        changed = []
        for target, live in await select(api, cluster, names, everything, (OPERANDS, SOURCES)):
            written = await api.patch(target.resource, target.namespace, target.name, {"spec": {"suspend": True}})
            tell(f"{target.short} {'is suspended already' if live['spec'].get('suspend') else 'suspended'}", output)
            changed.append((target, written))
        await conclude(api, changed, wait, output)

    cluster.run(suspend)
