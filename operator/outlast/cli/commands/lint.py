"""`outlast lint`"""

import asyncio
from collections import Counter

import click

from outlast.api.errors import OutlastError
from outlast.authoring.lint.findings import Finding
from outlast.cli import output as out
from outlast.cli.exits import Exit
from outlast.cli.linting import lint
from outlast.cli.options import Cluster, maybe_clustered, output_option
from outlast.cli.templates import Lookup, chart_options

_COLOURS = {"error": "red", "warning": "yellow", "note": None}


@click.command()
@click.argument("path", type=click.Path())
@click.option("--strict", is_flag=True, help="Exit with 1 on warnings too.")
@click.option("--cluster", "on_cluster", is_flag=True, help="Check kinds and fields against the cluster's OpenAPI.")
@chart_options
@output_option()
@maybe_clustered
def command(
    path: str,
    strict: bool,
    on_cluster: bool,
    cluster: Cluster,
    lookup: Lookup,
    output: str | None,
) -> int:
    """Check a template: its schema, Jinja, rules, fields, order, drain safety, and values that decide RBAC.

    PATH is a template's folder, a chart, or an OperandTemplate file. The template is rendered for each Operand in the
    folder examples/, or else with its defaults, and then with values left out and added. It needs no cluster, and asks
    one only under --cluster, --kubeconfig or --context. Exits with 1 if there are errors.
    """
    findings = _findings(path, lookup, cluster, on_cluster)
    levels = Counter(finding.level for finding in findings)
    if output:
        out.print_data([finding._asdict() for finding in findings], output)
    else:
        for file, line, level, message in findings:
            out.say(f"{file}:{line}: {level}: {message}", _COLOURS[level])
        out.note(f"{out.count(levels['error'], 'error')}, {out.count(levels['warning'], 'warning')}")
    return Exit.NO if levels["error"] or (strict and levels["warning"]) else Exit.OK


def _findings(path: str, lookup: Lookup, cluster: Cluster, on_cluster: bool) -> list[Finding]:
    if on_cluster or cluster.kubeconfig or cluster.context:
        try:
            return cluster.run(lambda api: lint(path, api, lookup))
        except OutlastError as error:
            if on_cluster:
                raise
            out.warn(f"checked without the cluster: {error}")  # an alias may name one for every command
    return asyncio.run(lint(path, None, lookup))
