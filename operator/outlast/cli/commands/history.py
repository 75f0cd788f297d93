"""`outlast history`"""

from collections.abc import Iterator

import click

from outlast.api.objects import Obj, dig
from outlast.cli import output as out
from outlast.cli.options import Cluster, namespaced, output_option
from outlast.cli.targets import complete_operands, fetch, parse_target
from outlast.decisions.recall.changes import describe
from outlast.kube.client import Api


@click.command()
@click.argument("name", shell_complete=complete_operands)
@output_option()
@namespaced
def command(cluster: Cluster, name: str, output: str | None) -> None:
    """Show an Operand's last revisions: the cause of each, what it changed, who changed that, and how it went.

    It reads only the Operand, so the role `view` is enough. A value that may be a secret is shown by its name alone.

    \b
    outlast history hello
    outlast history hello -o json
    """

    async def read(api: Api) -> Obj:
        return await fetch(api, parse_target(name, cluster.namespace_in(api)))

    operand = cluster.run(read)
    kept = dig(operand, "status", "rollback", "revisions") or []
    entries = [entry | {"kept": entry["revision"] in kept} for entry in dig(operand, "status", "history") or ()]
    if output:
        out.print_data({"items": entries, "kept": kept}, output)
    elif not entries:
        out.note(f"{operand['metadata']['name']} has no revision yet; `outlast status` says why")
    else:
        headers = ("revision", "started", "version", "outcome", "cause", "by", "changes")
        out.print_table(headers, [row for entry in reversed(entries) for row in _rows(entry)])
        if kept:
            out.note(f"`outlast rollback` can go back to revision {', '.join(map(str, kept))}")


def _rows(entry: Obj) -> Iterator[tuple[object, ...]]:
    lines = [describe(change["what"], change.get("from"), change.get("to")) for change in entry.get("changes", ())]
    lines += [f"it failed: {entry['cause']}"] if entry.get("cause") else []
    causes, managers = ",".join(entry.get("triggers", ())), ",".join(entry.get("changedBy", ()))
    first, *others = lines or [""]
    yield entry["revision"], entry["startedAt"], entry["version"], entry["outcome"], causes, managers, first
    yield from ((*[" "] * 6, line) for line in others)
