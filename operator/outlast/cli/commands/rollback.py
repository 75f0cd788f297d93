"""`outlast rollback`"""

from functools import partial

import click

from outlast.admin.presence import operator_is_running
from outlast.api import labels
from outlast.api.objects import Obj, condition_of, dig
from outlast.cli import output as out
from outlast.cli.changes import conclude, follow_one, latest_revision, tell, token
from outlast.cli.exits import Exit, Failure
from outlast.cli.options import Cluster, namespaced, output_option, wait_options
from outlast.cli.progress import State
from outlast.cli.targets import Target, complete_operands, fetch, parse_target
from outlast.kube.client import Api
from outlast.kube.resources import OPERANDS, TEMPLATES

_FOR_AN_ANSWER = 60.0


@click.command()
@click.argument("name", shell_complete=complete_operands)
@click.option("--to", type=click.IntRange(1), metavar="REVISION", help="Default: the last healthy one before this.")
@wait_options
@output_option()
@namespaced
def command(cluster: Cluster, name: str, to: int | None, wait: float | None, output: str | None) -> None:
    """Return an Operand to an earlier healthy revision. `outlast history` marks those that are kept.

    Its spec is not edited, so GitOps does not undo this. It stays there until one of its inputs changes, or until
    `outlast reconcile`. Exits with 1 if the operator refuses.

    template/NAME withdraws a release: it is no longer offered, and the Operands that run it go back at its pace.

    \b
    outlast rollback hello --to 3 --wait
    outlast rollback template/greeter-1.3.0 --wait
    """

    async def roll_back(api: Api) -> None:
        target = parse_target(name, cluster.namespace_in(api), (OPERANDS, TEMPLATES))
        if target.resource == TEMPLATES and to:
            raise click.UsageError("--to goes with an Operand; each Operand of a template goes back to what it had")
        live = await fetch(api, target)
        if target.resource == TEMPLATES:
            await conclude(api, [(target, await _withdraw(api, target, live, output))], wait, output)
        else:
            await _ask(api, target, _number(target, live, to), wait, output)
            await conclude(api, [(target, await fetch(api, target))], None, output)

    cluster.run(roll_back)


async def _withdraw(api: Api, target: Target, live: Obj, output: str | None) -> Obj:
    written = await api.patch(TEMPLATES, "", target.name, {"spec": {"withdrawn": True}})
    if not written["spec"].get("withdrawn"):
        raise Failure("this cluster's CRDs are too old to withdraw a release; run `outlast install`", Exit.ERROR)
    tell(f"{target.short} {'was already ' * bool(live['spec'].get('withdrawn'))}withdrawn", output)
    if not written["spec"].get("rollback", True):
        out.warn("it says rollback: false, so the Operands that run it stay; publish a corrected version")
    return written


def _number(target: Target, live: Obj, to: int | None) -> int:
    kept: list[int] = dig(live, "status", "rollback", "revisions") or []
    if not kept:
        raise Failure(f"{target} has no earlier healthy revision to go back to", Exit.NO)
    if to and to not in kept:
        raise Failure(f"{target} can go back to revision {', '.join(map(str, kept))}, but not to {to}", Exit.NO)
    return to or kept[0]


async def _ask(api: Api, target: Target, number: int, wait: float | None, output: str | None) -> None:
    """Request the rollback. Even without --wait this waits for the operator's answer, since that may be no."""
    request = f"{number}@{token()}"
    await api.patch(OPERANDS, target.namespace, target.name, {"metadata": {"annotations": {labels.ROLLBACK: request}}})
    if wait is None and await operator_is_running(api) is False:
        tell(f"{target.short} rollback to revision {number} requested", output)
        return
    judge = partial(_progress, target, request=request, until_healthy=wait is not None)
    tell(await follow_one(api, target, judge, _FOR_AN_ANSWER if wait is None else wait), output)


def _progress(target: Target, live: Obj | None, request: str, *, until_healthy: bool) -> State:
    if live is None:
        return State(f"{target} was deleted", Exit.NO)
    answer, latest = dig(live, "status", "rollback") or {}, latest_revision(live)
    if answer.get("request") != request:
        return State(f"{target.name}: waiting for the operator")
    if answer.get("refusal"):
        return State(f"{target} was not rolled back: {answer['refusal']}", Exit.NO)
    where = f"revision {request.partition('@')[0]} (version {latest.get('version')})"
    health = condition_of(live, "Healthy") or {}
    if health.get("status") == "True":
        return State(f"{target.short} rolled back to {where}", Exit.OK)
    if not until_healthy:
        return State(f"{target.short} is rolling back to {where}", Exit.OK)
    if latest.get("outcome") == "Failed":
        return State(f"{target} went back to {where}, but that failed: {latest.get('cause')}", Exit.NO)
    return State(f"{target.name}: {health.get('message')}")
