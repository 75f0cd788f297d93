"""`outlast reconcile`"""

import click

from outlast.api import labels
from outlast.cli import output as out
from outlast.cli.changes import conclude, holding, request_pass, tell, token
from outlast.cli.options import Cluster, across_namespaces, output_option, wait_options
from outlast.cli.targets import complete_operands, parse_target, require_names_or_all, select
from outlast.kube.client import Api
from outlast.kube.resources import OPERANDS, POLICIES, SOURCES, TEMPLATES

_KINDS = (OPERANDS, TEMPLATES, SOURCES, POLICIES)


@click.command()
@click.argument("names", metavar="NAME...", nargs=-1, shell_complete=complete_operands)
@click.option("--all", "everything", is_flag=True, help="Every Operand of the namespace; with -A, of the cluster.")
@click.option("--now", is_flag=True, help="Let what is pending begin outside its windows. A freeze still holds.")
@wait_options
@output_option()
@across_namespaces
def command(
    cluster: Cluster, names: tuple[str, ...], everything: bool, now: bool, wait: float | None, output: str | None
) -> None:
    """Render an Operand afresh, and try again a revision that was rolled back.

    template/NAME or policy/NAME resumes a halted rollout, and source/NAME fetches now.

    \b
    outlast reconcile hello --wait
    outlast reconcile hello --now
    outlast reconcile template/greeter-1.3.0 --wait
    """
    require_names_or_all(cluster, names, everything)
    for name in names if now else ():
        if (named := parse_target(name, "", _KINDS)).resource != OPERANDS:
            raise click.UsageError(f"--now is for Operands, and {named} is none")

    async def reconcile(api: Api) -> None:
        changed = []
        for target, live in await select(api, cluster, names, everything, _KINDS):
            asked = token()
            skipping = {labels.REQUESTED_AT: asked, labels.NOW: asked} if now else None
            changed.append((target, await request_pass(api, target, skipping)))
            tell(f"{target.short} reconcile requested", output)
            if live["spec"].get("suspend"):
                out.warn(f"{target} is suspended; `outlast resume` lets it act")
            if now and (pending := holding(live, "UpgradePending")) and pending["reason"] == "Frozen":
                out.warn(f"--now does not lift a freeze; {pending['message']}")
        await conclude(api, changed, wait, output)

    cluster.run(reconcile)
