"""`outlast restore`"""

from dataclasses import replace

import click

from outlast.admin.census import Subject
from outlast.admin.restore import Restorer, operand_of
from outlast.api.errors import OutlastError
from outlast.api.objects import Obj
from outlast.api.record import Record
from outlast.cli import output as out
from outlast.cli.changes import conclude, tell
from outlast.cli.options import Cluster, across_namespaces, output_option, wait_options
from outlast.cli.subjects import choose_subjects
from outlast.cli.targets import Target, installed, require_names_or_all
from outlast.kube.client import Api
from outlast.kube.errors import ApiError
from outlast.kube.resources import OPERANDS


@click.command()
@click.argument("names", metavar="NAME...", nargs=-1)
@click.option("--all", "everything", is_flag=True, help="Every orphan of the cluster; with -n, of that namespace.")
@click.option("--dry-run", is_flag=True, help="Only say what would be created.")
@wait_options
@output_option()
@across_namespaces
def command(
    cluster: Cluster, names: tuple[str, ...], everything: bool, dry_run: bool, wait: float | None, output: str | None
) -> None:
    """Recreate the Operands of orphans, with their templates and policies, from the records. No pod restarts.

    \b
    outlast install && outlast restore --all --wait
    """
    require_names_or_all(cluster, names, everything)
    if everything and cluster.namespace is None:
        cluster = replace(cluster, all_namespaces=True)
    done = "would be restored" if dry_run else "restored"

    async def restore(api: Api) -> None:
        await installed(api.list(OPERANDS, cluster.namespace_in(api), metadata_only=True))
        restorer, subjects = Restorer(api), await choose_subjects(api, cluster, names, everything)
        orphans = [subject for subject in subjects if subject.operand is None]
        if not orphans:
            out.note(f"Nothing to restore: {'the Operand exists' if len(names) == 1 else 'there is no orphan'}.")
        policies, warnings = await restorer.policies(subject.record for subject in orphans if subject.record)
        for policy in policies:
            if not dry_run:
                await installed(restorer.create_policy(policy))
            tell(f"operandpolicy/{policy['metadata']['name']} {done}", output)
        for warning in warnings:
            out.warn(warning)
        restored: list[tuple[Target, Obj]] = []
        for subject in orphans:
            try:
                record = _record(subject)
                needs = await restorer.needs(record)
                for template in needs.templates:
                    if not dry_run:
                        await restorer.create_template(template)
                    tell(f"operandtemplate/{template['metadata']['name']} {done}", output)
                operand = operand_of(record) if dry_run else await restorer.create_operand(record)
            except OutlastError as error:
                if len(orphans) == 1 or (isinstance(error, ApiError) and error.code in (0, 401, 403)):
                    raise
                out.warn(error)
                continue
            restored.append((Target(OPERANDS, *subject.key), operand))
            tell(f"operand/{record.name} {done} in {record.namespace}", output)
            for warning in needs.warnings:
                out.warn(warning)
        await conclude(api, restored, None if dry_run else wait, output)
        if failed := len(orphans) - len(restored):
            raise OutlastError(f"{out.count(failed, 'orphan')} of {len(orphans)} could not be restored")

    cluster.run(restore)


def _record(subject: Subject) -> Record:
    if subject.unreadable:
        raise subject.unreadable
    if subject.record is None:
        raise OutlastError(f"{subject.key} has no record; apply its Operand again, which takes its objects back")
    return subject.record
