"""`outlast eject`"""

import asyncio
import sys
from collections.abc import Mapping

import click

from outlast.admin import detach, eject
from outlast.admin.census import Subject, open_site, slot_of, subject_at, take_census
from outlast.admin.moving import releases
from outlast.admin.moving import to_helm as helm
from outlast.admin.remove import forget_templates
from outlast.api import objects
from outlast.api.objects import Key, Obj, Ref, group_kind
from outlast.cli import output as out
from outlast.cli.exits import Exit, Failure
from outlast.cli.options import Cluster, Duration, across_namespaces, output_option, yes_option
from outlast.cli.subjects import choose_subjects
from outlast.cli.targets import complete_operands, parse_target, require_names_or_all
from outlast.kube.client import Api
from outlast.manifests.files import dump_documents


@click.command()
@click.argument("names", metavar="NAME...", nargs=-1, shell_complete=complete_operands)
@click.option("--all", "everything", is_flag=True, help="Every operand of the namespace; with -A, of the cluster.")
@click.option("--to-helm", is_flag=True, help="Leave a Helm release of the same name, and print no manifests.")
@click.option("--dry-run", is_flag=True, help="Only print the manifests.")
@click.option("--timeout", type=Duration(), default="2m", show_default=True, help="How long to wait for the operator.")
@yes_option
@output_option()
@across_namespaces
def command(
    cluster: Cluster,
    names: tuple[str, ...],
    everything: bool,
    to_helm: bool,
    dry_run: bool,
    timeout: float,
    yes: bool,
    output: str | None,
) -> None:
    """Leave outlast for good, restarting nothing.

    It prints plain manifests, Secrets included, which kubectl can apply from then on. Then it deletes the Operand and
    its record, and takes outlast's labels, annotations, finalizers, owner references and field ownership off the
    objects. It works with or without an operator. If it is interrupted, run it again.

    With --to-helm the objects become a release with the Operand's chart and values, which `helm upgrade` accepts.

    \b
    outlast eject hello > hello.yaml
    outlast eject shop --to-helm
    """
    require_names_or_all(cluster, names, everything)

    async def leave(api: Api) -> None:
        left = [name for name in names if not (to_helm and await _is_with_helm(api, cluster, name))]
        subjects = await choose_subjects(api, cluster, left, everything)
        if not subjects:
            out.note("There is nothing to eject.")
            return
        farewells = []
        for subject in subjects:
            if subject.operand:
                detach.refuse_if_tearing_down(subject.operand)
            farewells.append(await eject.prepare(site := await open_site(api, subject), with_hooks=to_helm))
            if to_helm:
                farewells[-1].remarks += (await helm.prepare(site, farewells[-1])).remarks
        for subject, farewell in zip(subjects, farewells, strict=True):
            out.note(f"{subject.key}: {out.count(len(farewell.manifests), 'manifest')}")
            for remark in farewell.remarks:
                out.note(f"  {remark}")
        if not dry_run:
            out.confirm(f"Stop managing {out.count(len(subjects), 'operand')} for good?", yes=yes)
        # Before any change, so that a full disk or a closed pipe loses nothing.
        if dry_run or output or not to_helm:
            _print([manifest for farewell in farewells for manifest in farewell.manifests], output)
        if not dry_run:
            await _erase(api, subjects, timeout, to_helm=to_helm)

    cluster.run(leave)


async def _is_with_helm(api: Api, cluster: Cluster, name: str) -> bool:
    """Whether an earlier run has finished with this name."""
    target = parse_target(name, cluster.namespace_in(api))
    key = Key(target.namespace, target.name)
    release = await releases.read(api, key)
    if release is None or not helm.is_ejected(release) or (await take_census(api, *key)).subjects:
        return False
    out.note(f"{key} is a Helm release already.")
    return True


def _print(manifests: list[Obj], output: str | None) -> None:
    if output == "json":
        out.print_data({"apiVersion": "v1", "kind": "List", "items": manifests}, output)
    else:
        click.echo(dump_documents(manifests).encode(), nl=False)
    sys.stdout.flush()
    if any(group_kind(manifest) == objects.SECRET for manifest in manifests):
        out.warn("the manifests hold Secrets in the clear")


async def _erase(api: Api, subjects: list[Subject], timeout: float, *, to_helm: bool) -> None:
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
        orphan = await subject_at(api, subject.key)
        site = await open_site(api, orphan)
        templates |= {revision.template for revision in site.record.revisions}
        heirs: Mapping[Ref, eject.Heir] = {}
        if to_helm:
            handover = await helm.prepare(site, await eject.prepare(site, with_hooks=True))
            await detach.require_orphan(api, subject.key)
            await helm.store(api, handover)
            heirs = handover.heirs
        erased = await eject.erase(site, slot_of(api, orphan), heirs)
        out.note(f"{subject.key} ejected{' to Helm' * to_helm}: {out.count(erased, 'object')} left running")
    await forget_templates(api, templates)
