"""`outlast list`"""

import click

from outlast.admin.census import Subject, take_census
from outlast.admin.examine import Examination, Examiner
from outlast.admin.presence import operator_is_running
from outlast.admin.remains import find_remains
from outlast.api.objects import Key, Obj, Ref
from outlast.cli import output as out
from outlast.cli.options import Cluster, across_namespaces, output_option
from outlast.cli.subjects import COLOURS, summary
from outlast.kube.client import Api


@click.command()
@click.option("--orphans", is_flag=True, help="Only what runs with no Operand, and what deleted ones have kept.")
@output_option("wide", "name")
@across_namespaces
def command(cluster: Cluster, orphans: bool, output: str | None) -> None:
    """List Operands and orphans.

    HEALTH is read from the objects themselves, so this works with no operator and no CRDs. STATUS is what the operator
    last reported. -o wide adds the cause.
    """

    async def gather(api: Api) -> list[Obj]:
        scope = cluster.scope_in(api)
        census, examiner = await take_census(api, scope), Examiner(api, cluster_wide=scope is None)
        subjects = [subject for subject in census.subjects if subject.is_orphan or not orphans]
        if orphans and census.refusal and any(subject.obscured for subject in census.subjects):
            raise census.refusal
        for subject in subjects:
            if subject.unreadable:
                out.warn(subject.unreadable)
        remains = await find_remains(api, scope, {each.key for each in census.subjects}) if orphans else {}
        if not subjects and not remains:
            where = f" in the namespace {scope}; -A covers all namespaces" if scope else "."
            out.note(f"No {'orphans' if orphans else 'Operands or orphans'}{where}")
        elif any(subject.operand for subject in subjects) and await operator_is_running(api) is False:
            out.warn("no operator is running: HEALTH is live, but STATUS may be stale")
        found = [summary(subject, await examiner.examine(subject)) for subject in subjects]
        return [*found, *(_kept(key, refs) for key, refs in remains.items())]

    rows = cluster.run(gather)
    if output in ("json", "yaml"):
        out.print_data({"items": rows}, output)
    elif output == "name":
        for row in (row for row in rows if "kept" not in row):  # no command takes those by name
            out.say(f"operand/{row['name']}")
    elif rows:
        columns = {
            **({"namespace": "namespace"} if cluster.all_namespaces else {}),
            "name": "name",
            "package": "package",
            "installed": "installedVersion",
            "available": "availableVersion",
            "health": "health",
            "status": "status",
            **({"message": "message"} if output == "wide" or any("kept" in row for row in rows) else {}),
        }
        coloured = (row | {"health": out.styled(row["health"], COLOURS[row["health"]])} for row in rows)
        out.print_table(list(columns), ([row[field] for field in columns.values()] for row in coloured))


def _kept(key: Key, refs: list[Ref]) -> Obj:
    """The row of a deleted Operand whose kept objects remain."""
    facts = {"status": "Kept", "message": ", ".join(map(str, refs)), "kept": [ref._asdict() for ref in refs]}
    return summary(Subject(key), Examination([])) | facts
