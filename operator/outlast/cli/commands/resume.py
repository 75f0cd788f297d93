"""`outlast resume`"""

from dataclasses import replace

import click

from outlast.admin.census import open_site, subject_at
from outlast.admin.diff import preview
from outlast.api.errors import OutlastError
from outlast.api.objects import Obj, key_of
from outlast.api.operand import OperandSpec
from outlast.cli import output as out
from outlast.cli import previews
from outlast.cli.changes import conclude, holding, request_pass, tell
from outlast.cli.options import Cluster, across_namespaces, output_option, wait_options
from outlast.cli.targets import Target, complete_operands, require_names_or_all, select
from outlast.kube.client import Api
from outlast.kube.resources import OPERANDS, POLICIES, SOURCES, TEMPLATES
from outlast.sandbox.pool import Sandbox


@click.command()
@click.argument("names", metavar="NAME...", nargs=-1, shell_complete=complete_operands)
@click.option("--all", "everything", is_flag=True, help="Every Operand of the namespace; with -A, of the cluster.")
@click.option("--dry-run", is_flag=True, help="Only show what would be undone.")
@wait_options
@output_option()
@across_namespaces
def command(
    cluster: Cluster, names: tuple[str, ...], everything: bool, dry_run: bool, wait: float | None, output: str | None
) -> None:
    """Let the operator manage a suspended Operand again. It first shows the edits that this undoes.

    template/NAME or policy/NAME resumes a halted rollout, and source/NAME a suspended TemplateSource.

    \b
    outlast resume hello --dry-run
    outlast resume template/greeter-1.3.0 --wait
    """
    require_names_or_all(cluster, names, everything)

    async def resume(api: Api) -> None:
        changed = []
        async with Sandbox() as sandbox:
            for target, live in await select(api, cluster, names, everything, (OPERANDS, TEMPLATES, SOURCES, POLICIES)):
                rollout = target.resource in (TEMPLATES, POLICIES)
                if not (_is_held_up(live) if rollout else live["spec"].get("suspend")):
                    if not everything:
                        tell(f"{target.short} is not {'halted' if rollout else 'suspended'}", output)
                        changed.append((target, live))
                    continue
                if target.resource == OPERANDS:
                    await _show_what_is_undone(api, sandbox, target, live, err=output is not None)
                if not dry_run:
                    live = await (request_pass(api, target) if rollout else _unsuspend(api, target))
                tell(f"{target.short} {'would be resumed' if dry_run else 'resumed'}", output)
                changed.append((target, live))
        await conclude(api, changed, None if dry_run else wait, output)

    cluster.run(resume)


def _is_held_up(template: Obj) -> bool:
    """Whether a rollout has halted, or waits for Operands that it has updated to recover."""
    status = template.get("status", {})
    return bool(status.get("halted") or (status.get("failed") and status.get("waiting")))


async def _unsuspend(api: Api, target: Target) -> Obj:
    return await api.patch(target.resource, target.namespace, target.name, {"spec": {"suspend": False}})


async def _show_what_is_undone(api: Api, sandbox: Sandbox, target: Target, operand: Obj, *, err: bool) -> None:
    try:
        subject = await subject_at(api, key_of(operand))
        site = replace(await open_site(api, subject), spec=OperandSpec.stored(operand["spec"]))
        data = await previews.as_data(api, await preview(site, operand, sandbox))
    except OutlastError as error:
        # A tenant may have no right to read templates; the operator's own report is the next best thing.
        drifted = holding(operand, "Drifted")
        out.warn(f"cannot show in full what resuming will change: {error}")
        out.say(f"Resuming undoes: {drifted['message']}" if drifted else "The operator reports no edits.", err=err)
        return
    if data["changes"]:
        previews.print_changes(data, err=err)
    else:
        out.say(f"{target} has no edits to undo.", err=err)
