"""`outlast test`"""

import asyncio
import signal
from pathlib import Path

import click

from outlast.api.errors import OutlastError
from outlast.api.template import TemplateSpec
from outlast.authoring.examples import example_files
from outlast.authoring.folder import EXAMPLES, is_chart, locate_template
from outlast.authoring.testing import snapshots
from outlast.authoring.testing.cases import Written, read_cases
from outlast.authoring.testing.layout import TESTS
from outlast.authoring.testing.results import Result, junit
from outlast.cli import output as out
from outlast.cli.exits import Exit
from outlast.cli.options import Cluster, Duration, maybe_clustered
from outlast.cli.templates import Lookup, lookup_options, read_template
from outlast.cli.testing.cases import CaseRunner
from outlast.kube.client import Api
from outlast.sandbox.pool import Sandbox


@click.command()
@click.argument("path", type=click.Path())
@click.option("--update", is_flag=True, help="Write the snapshots, and delete those that no case uses.")
@click.option("--junit", "report", type=click.Path(dir_okay=False, path_type=Path), help="Also write JUnit XML here.")
@click.option("--cluster", "on_cluster", is_flag=True, help="Also install each example, and upgrade to it.")
@click.option("--timeout", type=Duration(), default="5m", show_default=True, help="For each step on the cluster.")
@click.option("--keep", is_flag=True, help="Leave what fails on the cluster, to look at.")
@lookup_options(besides=("--repo", "--version"))
@maybe_clustered
def command(
    path: str,
    update: bool,
    report: Path | None,
    on_cluster: bool,
    timeout: float,
    keep: bool,
    lookup: Lookup,
    cluster: Cluster,
) -> int:
    """Run a template's tests, offline or on a cluster.

    PATH is a template's folder or a chart's. Each case in its tests/ is rendered and checked, with no cluster. Under
    --cluster, each Operand in its examples/ is also installed in a scratch namespace, and upgraded to from the highest
    earlier version that is published; a chart's test hooks run, and all is removed again. Exits with 1 on a failure.

    \b
    outlast test ./greeter --update
    outlast test ./greeter --cluster --junit report.xml
    """
    folder = locate_template(path)
    cases, manifests = read_cases(folder)
    template, examples = read_template(str(folder), lookup), example_files(folder)
    for file in () if is_chart(folder) else manifests:
        out.warn(f"{file} is published as manifests, since it has a kind; a case holds its Operand under `operand`")
    if on_cluster and not examples:
        raise OutlastError(f"there is no Operand in {folder / EXAMPLES} to install")
    if not on_cluster and not cases:
        raise OutlastError(f"there is no case in {folder / TESTS}")
    results: list[Result] = []
    asyncio.run(_offline(template, cases, update, results))
    _tidy(folder, cases, update)
    if on_cluster:
        try:
            cluster.run(lambda api: _on_cluster(api, template, examples, timeout, keep, results))
        except asyncio.CancelledError:
            return Exit.INTERRUPTED
    if report:
        report.parent.mkdir(parents=True, exist_ok=True)
        report.write_bytes(junit(template.package, results))
    failed, skipped = sum(bool(result.problems) for result in results), sum(bool(result.skipped) for result in results)
    out.note(f"{len(results) - failed - skipped} passed, {failed} failed" + f", {skipped} skipped" * bool(skipped))
    return Exit.NO if failed else Exit.OK


async def _offline(template: TemplateSpec, cases: list[Written], update: bool, results: list[Result]) -> None:
    async with Sandbox() as sandbox:
        await sandbox.check(template)
        for case in cases:
            results.append(_shown(await CaseRunner(sandbox, template, update).run(case)))


async def _on_cluster(
    api: Api, template: TemplateSpec, examples: list[Path], timeout: float, keep: bool, results: list[Result]
) -> None:
    from outlast.admin.presence import operator_is_running
    from outlast.admin.published import read_published
    from outlast.cli.targets import installed
    from outlast.cli.testing.examples import ExampleRunner
    from outlast.records import charts

    earlier = (await installed(read_published(api, template.package))).before(template.version)
    if await operator_is_running(api) is False:
        raise OutlastError("no operator is running on this cluster; run `outlast install`")
    if task := asyncio.current_task():  # a CI job that is cancelled cleans up, as after Ctrl-C
        loop = asyncio.get_running_loop()
        signal.signal(signal.SIGTERM, lambda *_: loop.call_soon_threadsafe(task.cancel))
    async with Sandbox() as sandbox:
        runner = ExampleRunner(
            api, sandbox, template, await charts.whole(api, earlier) if earlier else None, timeout, keep
        )
        for example in examples:
            results += [_shown(result) async for result in runner.run(example)]


def _tidy(folder: Path, cases: list[Written], update: bool) -> None:
    for file in snapshots.unused(folder, (written.snapshot for written in cases if written.case.snapshot)):
        if update:
            file.unlink()
            out.note(f"deleted {file}, which no case uses")
        else:
            out.warn(f"no case uses {file}; --update deletes it")


def _shown(result: Result) -> Result:
    word, colour = ("FAIL", "red") if result.problems else ("skip", "yellow") if result.skipped else ("ok", "green")
    out.say(f"{word:<5}{result.file}:{result.line}: {result.name}", colour)
    for line in "\n".join((*result.problems, result.skipped, result.remark)).split("\n"):
        if line:
            out.say(f"     {line}")
    return result
