"""`outlast eject`"""

import asyncio
import sys

import click

from outlast.admin import detach, eject
from outlast.admin.census import Subject, open_site, slot_of, take_census
from outlast.admin.remove import forget_templates
from outlast.api import objects
from outlast.api.objects import Obj, group_kind
from outlast.cli import output as out
from outlast.cli.exits import Exit, Failure
from outlast.cli.options import Cluster, Duration, across_namespaces, output_option, yes_option
from outlast.cli.subjects import choose_subjects
from outlast.cli.targets import complete_operands, require_names_or_all
from outlast.kube.client import Api
from outlast.manifests.files import dump_documents


@click.command()
@click.argument("names", metavar="NAME...", nargs=-1, shell_complete=complete_operands)
@click.option("--all", "everything", is_flag=True, help="Every operand of the namespace; with -A, of the cluster.")
@click.option("--dry-run", is_flag=True, help="Only print the manifests.")
@click.option("--timeout", type=Duration(), default="2m", show_default=True, help="How long to wait for the operator.")
@yes_option
@output_option()
@across_namespaces
def command(
    cluster: Cluster,
    names: tuple[str, ...],
    everything: bool,
    dry_run: bool,
    timeout: float,
    yes: bool,
    output: str | None,
) -> None:
    """Leave outlast for good, restarting nothing.

    It prints plain manifests, Secrets included, which kubectl can apply from then on. Then it deletes the Operand and
    its record, and takes outlast's labels, annotations, finalizers, owner references and field ownership off the
    objects. It works with or without an operator. If it is interrupted, run it again.

    \b
    outlast eject hello > hello.yaml
    """
    require_names_or_all(cluster, names, everything)

    async def leave(api: Api) -> None:
        subjects = await choose_subjects(api, cluster, names, everything)
        if not subjects:
            out.note("There is nothing to eject.")
            return
        farewells = []
        for subject in subjects:
            if subject.operand:
                detach.refuse_if_tearing_down(subject.operand)
            farewells.append(await eject.prepare(await open_site(api, subject)))
        for subject, farewell in zip(subjects, farewells, strict=True):
            out.note(f"{subject.key}: {out.count(len(farewell.manifests), 'manifest')}")
            for remark in farewell.remarks:
                out.note(f"  {remark}")
        if not dry_run:
            out.confirm(f"Stop managing {out.count(len(subjects), 'operand')} for good?", yes=yes)
        # Before any change, so that a full disk or a closed pipe loses nothing.
        _print([manifest for farewell in farewells for manifest in farewell.manifests], output)
        if not dry_run:
            await _erase(api, subjects, timeout)

    cluster.run(leave)


def _print(manifests: list[Obj], output: str | None) -> None:
    if output == "json":
        out.print_data({"apiVersion": "v1", "kind": "List", "items": manifests}, output)
    else:
        click.echo(dump_documents(manifests).encode(), nl=False)
    sys.stdout.flush()
    if any(group_kind(manifest) == objects.SECRET for manifest in manifests):
        out.warn("the manifests hold Secrets in the clear")


async def _erase(api: Api, subjects: list[Subject], timeout: float) -> None:
    try:
        async with asyncio.timeout(timeout):
            await detach.make_orphans(api, [subject.operand for subject in subjects if subject.operand])
    except TimeoutError:
        message = (
            f"an Operand is still held by a finalizer after {timeout:g}s; its objects are unharmed. Run this again"
        )
        raise Failure(message, Exit.TIMEOUT) from None
    templates = set()
    for subject in subjects:
        # Read again, since the operator may have recorded more objects before it let go.
        census = await take_census(api, *subject.key)
        orphan = census.subjects[0] if census.subjects else Subject(subject.key)
        site = await open_site(api, orphan)
        templates |= {revision.template for revision in site.record.revisions}
        erased = await eject.erase(site, slot_of(api, orphan))
        out.note(f"{subject.key} ejected: {out.count(erased, 'object')} left running")
    await forget_templates(api, templates)
