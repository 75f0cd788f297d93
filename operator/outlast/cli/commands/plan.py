"""`outlast plan`"""

import gc
import sys
import time
from collections.abc import Callable
from pathlib import Path

import click
from pydantic import ValidationError

from outlast.admin.plan.forecasting import Progress
from outlast.admin.plan.reach import Plan, plan_policy, plan_template
from outlast.api import labels
from outlast.api.base import explain
from outlast.api.errors import OutlastError
from outlast.api.objects import Obj, dig
from outlast.api.policy import PolicySpec
from outlast.api.template import TemplateSpec
from outlast.authoring import folder
from outlast.authoring.reading import display_name, read_documents
from outlast.cli import output as out
from outlast.cli import plans
from outlast.cli.exits import Exit
from outlast.cli.options import Cluster, clustered, output_option
from outlast.cli.targets import installed
from outlast.cli.templates import Lookup, chart_options, read_template
from outlast.kube.client import Api
from outlast.kube.resources import POLICIES, TEMPLATES
from outlast.sandbox.pool import Sandbox

_BETWEEN_LINES = 5.0  # seconds, in a log


@click.command()
@click.argument("path", type=click.Path(allow_dash=True))
@click.option(
    "--allow-namespace", "allowed", multiple=True, metavar="GLOB", help="As for `outlast publish`. Repeatable."
)
@chart_options
@output_option("markdown")
@clustered
def command(cluster: Cluster, path: str, allowed: tuple[str, ...], lookup: Lookup, output: str | None) -> Exit:
    """Show what a template, a chart or an OperandPolicy would do to every Operand that it would reach.

    It is rendered with each Operand's values, and the API server tries each object that changes in a dry run. Nothing
    is written, and secrets are hidden. Exits with 1 if any Operand would fail.

    \b
    outlast plan ./greeter
    outlast plan policy.yaml -o markdown
    outlast plan oci://example.org/charts/redis --version 20.2.0
    """
    subject = _read(path, lookup)
    gc.set_threshold(100_000)  # the fleet is read once and kept, and the collector would walk it again and again

    async def work(api: Api, progress: Progress) -> Plan:
        async with Sandbox() as sandbox:
            if isinstance(subject, TemplateSpec):
                return await installed(plan_template(api, sandbox, subject, allowed, progress))
            return await installed(plan_policy(api, sandbox, subject, progress))

    plan = _with_progress(lambda progress: cluster.run(lambda api: work(api, progress)))
    if output in ("json", "yaml"):
        out.print_data(plans.as_data(plan), output)
    else:
        (plans.print_markdown if output else plans.print_text)(plan)
    return Exit.NO if plan.fails else Exit.OK


def _read(path: str, lookup: Lookup) -> TemplateSpec | Obj:
    """A template, or an OperandPolicy."""
    if path != "-" and (not Path(path).exists() or Path(path).is_dir() or folder.is_chart(Path(path))):
        return read_template(path, lookup)
    documents, name = read_documents(path), display_name(path)
    policies = [document for document in documents if document.get("kind") == POLICIES.kind]
    if not any(document.get("kind") in (POLICIES.kind, TEMPLATES.kind) for document in documents):
        raise OutlastError(
            f"{name} holds no OperandTemplate and no OperandPolicy; for a template.yaml, name its folder"
        )
    if not policies:
        return read_template(path, lookup) if path != "-" else folder.template_among(documents, Path(path))
    if len(documents) > 1:
        raise OutlastError(f"{name} holds {len(documents)} objects; plan one OperandPolicy at a time")
    (policy,) = policies
    if (version := policy.get("apiVersion")) != labels.API_VERSION:
        raise OutlastError(f"{name}: apiVersion: expected {labels.API_VERSION}, got {version or 'none'}")
    if not isinstance(dig(policy, "metadata", "name"), str):
        raise OutlastError(f"{name}: the OperandPolicy has no metadata.name")
    try:
        PolicySpec.model_validate(spec := policy.get("spec") or {})
    except ValidationError as error:
        raise OutlastError(f"{name}: {explain(error)}") from None
    return policy | {"spec": spec}


def _with_progress(work: Callable[[Progress], Plan]) -> Plan:
    """A bar in a terminal, and a line now and then in a log."""
    if sys.stderr.isatty():
        from outlast.cli.progress import State, display

        with display() as show:
            show(State("reading the fleet"))
            return work(lambda done, total: show(State(f"{done} of {total} Operands planned", fraction=done / total)))
    said = time.monotonic()

    def log(done: int, total: int) -> None:
        nonlocal said
        if time.monotonic() - said > _BETWEEN_LINES:
            said = time.monotonic()
            out.note(f"{done} of {total} Operands planned")

    return work(log)
