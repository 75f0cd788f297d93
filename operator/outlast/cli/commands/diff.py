"""`outlast diff`"""

from dataclasses import replace

import click

from outlast.admin.census import open_site, subject_at
from outlast.admin.diff import preview
from outlast.api import labels
from outlast.api.errors import OutlastError
from outlast.api.objects import Obj, Ref
from outlast.api.operand import OperandSpec
from outlast.authoring.folder import template_object
from outlast.cli import output as out
from outlast.cli import previews
from outlast.cli.exits import Exit
from outlast.cli.offline import Draft, read_drafts
from outlast.cli.options import Cluster, namespaced, output_option
from outlast.cli.targets import installed
from outlast.cli.templates import Lookup, chart_options, read_template
from outlast.kube.client import Api
from outlast.sandbox.pool import Sandbox


@click.command()
@click.argument("operand", type=click.Path(allow_dash=True))
@click.option(
    "-t",
    "--template",
    type=click.Path(allow_dash=True),
    metavar="PATH",
    help="Try this template or chart, published or not. Default: the one that the Operand resolves to.",
)
@chart_options
@output_option()
@namespaced
def command(cluster: Cluster, operand: str, template: str | None, lookup: Lookup, output: str | None) -> Exit:
    """Show what applying an Operand would create, change, replace and prune, and which pods would restart.

    OPERAND is a file, or - for standard input. The API server tries each object in a dry run, and nothing is written.
    Secrets are hidden. Exits with 1 if anything differs, and with 2 or more on an error.

    \b
    outlast diff hello.yaml
    outlast diff hello.yaml --template ./greeter
    outlast diff cache.yaml --template oci://example.org/charts/redis --version 20.2.0
    """
    if operand == template == "-":
        raise click.UsageError("Only one of OPERAND and --template can be standard input.")
    tried = template_object(read_template(template, lookup)) if template else None

    async def compare(api: Api) -> list[Obj]:
        drafts = read_drafts(operand, cluster.namespace, default_namespace=api.namespace)
        async with Sandbox() as sandbox:
            return [await _compare(api, sandbox, draft, tried) for draft in drafts]

    reports = cluster.run(compare)
    if output:
        out.print_data({"items": reports}, output)
    else:
        for report in reports:
            if report["differs"]:
                previews.print_changes(report)
            else:
                out.note(f"{report['operand']}: no difference")
            for remark in report["remarks"]:
                out.note(f"{report['operand']}: {remark}")
    return Exit.NO if any(report["differs"] for report in reports) else Exit.OK


async def _compare(api: Api, sandbox: Sandbox, draft: Draft, template: Obj | None) -> Obj:
    subject = await subject_at(api, draft.key)
    if subject.operand and subject.package != draft.spec.package:
        raise OutlastError(f"Operand {draft.key} is of the package {subject.package}, which cannot change")
    if template and template["spec"]["package"] != draft.spec.package:
        package = template["spec"]["package"]
        raise OutlastError(f"{draft.key} is of the package {draft.spec.package}, the template of {package}")
    site = replace(await open_site(api, subject), spec=draft.spec)
    data = await previews.as_data(api, await installed(preview(site, subject.operand, sandbox, template)))

    before = {"spec": _stated(OperandSpec.stored(subject.operand["spec"]))} if subject.operand else None
    ref = Ref(labels.GROUP, "Operand", *draft.key)
    if text := previews.unified(ref, before, {"spec": _stated(draft.spec)}):
        own: Obj = {"object": str(ref), "action": "change" if before else "create", "restarts": False, "pods": []}
        data["changes"].insert(0, own | {"diff": site.redact(text)})
    if draft.spec.suspend and data["changes"]:
        data["remarks"].append("it is suspended, so none of this happens until it is resumed")
    differs = bool(data["changes"]) or data["installedVersion"] != data["version"]
    return {"operand": str(draft.key), "differs": differs, **data}


def _stated(spec: OperandSpec) -> Obj:
    return spec.model_dump(by_alias=True, exclude_defaults=True)
