"""`outlast remove`"""

import asyncio

import click

from outlast.admin.census import open_site, slot_of
from outlast.admin.remove import forget_templates, remove, with_todays_grants
from outlast.api.errors import OutlastError
from outlast.api.objects import ref_of
from outlast.cli import output as out
from outlast.cli.exits import Exit, Failure
from outlast.cli.options import Cluster, Duration, namespaced, yes_option
from outlast.cli.progress import State, display
from outlast.cli.subjects import find_subject
from outlast.decisions.hooks.runs import hooks_for
from outlast.kube.client import Api
from outlast.lifecycle.objects.delete import locate
from outlast.lifecycle.site import Site
from outlast.manifests.ordering import is_kept, is_teardown_hook


@click.command()
@click.argument("name")
@click.option("--dry-run", is_flag=True, help="Only say what would be deleted.")
@click.option("--timeout", type=Duration(), default="15m", show_default=True, help="How long to wait.")
@yes_option
@namespaced
def command(cluster: Cluster, name: str, dry_run: bool, timeout: float, yes: bool) -> None:
    """Tear down an orphan, in the order in which the operator would. It needs no operator and no CRDs.

    Objects that are marked to be kept, such as volume claims, stay. To delete an Operand that exists, use kubectl.
    """

    async def tear_down(api: Api) -> None:
        subject = await find_subject(api, cluster, name, with_record=True)
        if subject.operand:
            raise OutlastError(
                f"{subject.key} is no orphan; `kubectl delete operand {subject.key.name} -n {subject.key.namespace}` "
                "tears it down. If that hangs because the operator is gone, run `outlast release` first"
            )
        site = await with_todays_grants(await open_site(api, subject))
        await _announce(site)
        if dry_run:
            return
        out.confirm(f"Tear down {subject.key}?", yes=yes)
        waiting = "starting"
        warnings: list[str] = []
        kept: list[str] = []
        try:
            with display() as show:
                async with asyncio.timeout(timeout):
                    async for progress in remove(site, slot_of(api, subject)):
                        warnings += (notice.message for notice in progress.notices if notice.warning)
                        kept += (notice.message for notice in progress.notices if notice.reason == "Kept")
                        show(State(waiting := progress.waiting or "finishing"))
        except TimeoutError:
            raise Failure(f"gave up after {timeout:g}s, {waiting}; run it again to go on", Exit.TIMEOUT) from None
        await forget_templates(api, {revision.template for revision in site.record.revisions})
        for warning in warnings:
            out.warn(warning)
        for message in kept:
            out.note(message)
        out.say(f"orphan {subject.key} removed")

    cluster.run(tear_down)


async def _announce(site: Site) -> None:
    record = site.record
    revision = record.healthy or record.current
    revision = None if revision and revision.revoked else revision  # then none of its hooks runs
    hooks = [ref for ref, obj in (revision.by_ref() if revision else {}).items() if is_teardown_hook(obj)]
    for event in ("pre-delete", "post-delete"):
        for hook in hooks_for(revision, event) if revision else ():
            out.note(f"run     {ref_of(hook.manifest)}, a {event} hook")
    for ref, entry in record.entries().items():
        if ref in hooks:
            out.note(f"run     {ref}")
        elif found := await locate(site, ref, entry):
            out.note(f"{'keep  ' if entry.keep or is_kept(found[1]) else 'delete'}  {ref}")
