"""outlast uninstall"""

from typing import TYPE_CHECKING

import click

from outlast.cli.exits import Exit, Failure
from outlast.cli.options import Cluster, Duration, clustered, yes_option
from outlast.cli.output import confirm, say

if TYPE_CHECKING:
    from outlast.kube.client import Api


@click.command()
@click.option(
    "--crds", is_flag=True, help="Delete the CRDs too, and with them all Operands, templates, sources and policies."
)
@click.option("-n", "--namespace", "place", metavar="NAME", help="Default: where the operator is.")
@click.option(
    "--timeout", type=Duration(), default="3m", show_default=True, help="How long to wait for the CRDs to go."
)
@yes_option
@clustered
def command(cluster: Cluster, crds: bool, place: str | None, timeout: float, yes: bool) -> None:
    """Take the operator off the cluster, leaving the operands running.

    When it returns, no finalizer of outlast is left. The records stay in outlast-state, so a later install picks up
    where this one stops. The operator's namespace goes only if the installer made it and it holds nothing else.
    """
    from outlast.admin.install import Installer, TookTooLong

    async def uninstall(api: "Api") -> None:
        installer = Installer(api, say, timeout)
        await installer.uninstall(await installer.namespace(place))
        if crds:
            await installer.remove_crds()
        say("outlast is uninstalled; the operands are still running", "green")

    if crds:
        confirm("Delete every Operand, template, source and policy? What they deployed keeps running.", yes=yes)
    try:
        cluster.run(uninstall)
    except TookTooLong as error:
        raise Failure(str(error), Exit.TIMEOUT) from error
