"""`outlast init`"""

import asyncio
import re
import shlex
from dataclasses import replace
from pathlib import Path

import click

from outlast.api import labels
from outlast.api.base import SEMVER
from outlast.api.errors import OutlastError
from outlast.api.objects import Key
from outlast.authoring.charts.metadata import semver_of
from outlast.authoring.folder import EXAMPLES, SPEC_FILE, read_folder, shipped_folder, template_from_files
from outlast.authoring.importing import Imported, import_manifests
from outlast.authoring.inputs import read_inputs
from outlast.authoring.testing.layout import TESTS
from outlast.cli import output as out
from outlast.cli.main import program
from outlast.cli.offline import NAME_RULE, is_name
from outlast.cli.templates import Lookup, lookup_options, remote
from outlast.cli.wrapping import wrap
from outlast.manifests.files import dump
from outlast.manifests.parser import parse

_ROLLOUT = {"maxConcurrent": "25%", "maxFailures": 0, "soak": "2m"}
_FIRST_VERSION = "0.1.0"
_STARTER = "web-service"
_STARTER_IMAGE = "nginxinc/nginx-unprivileged:1.27"
_STARTER_CASES = """\
name: the example runs two pods
operand: ../examples/operand.yaml
expect:
  - target: {kind: Deployment}
    cel: object.spec.replicas == 2
---
name: an image must be given
refusal: "values.image: required"
"""


@click.command()
@click.argument("folder", metavar="DIR", type=click.Path(path_type=Path))
@click.option(
    "--from",
    "source",
    type=click.Path(allow_dash=True),
    multiple=True,
    metavar="PATH",
    help="Manifests, as for kubectl -f: a file, a folder, a pattern, a URL, or - for stdin. May be repeated.",
)
@click.option("-R", "--recursive", is_flag=True, help="Also read the subfolders of a --from folder.")
@click.option("--chart", metavar="CHART", help="A Helm chart to wrap: a folder, a .tgz, a URL, or a name with --repo.")
@lookup_options(besides=("--package", "--version"))
@click.option("--package", metavar="NAME", help="The package's name. Default: the folder's.")
@click.option(
    "--version",
    metavar="V",
    help=f"The template's version, and that of a chart to download. Default: the chart's, or {_FIRST_VERSION}.",
)
@click.option("-n", "--namespace", metavar="NAME", help="That of the example Operand. Default: the manifests'.")
def command(
    folder: Path,
    source: tuple[str, ...],
    recursive: bool,
    chart: str | None,
    lookup: Lookup,
    package: str | None,
    version: str | None,
    namespace: str | None,
) -> None:
    """Start a template, from nothing, from your manifests or from a chart.

    With --from, the template renders the same objects, with their images and replicas as parameters. With --chart, it
    wraps the chart, so that you decide which of its values a tenant may set. With neither, it is a web server to edit.
    DIR/examples/operand.yaml is an Operand for it.

    \b
    helm get manifest greeter | outlast init ./greeter --from -
    kustomize build overlays/prod | outlast init ./greeter --from -
    outlast init ./redis --chart oci://example.org/charts/redis --version 20.1.0
    """
    if chart and source:
        raise click.UsageError("Give either --from or --chart.")
    if not chart and lookup != Lookup():
        raise click.UsageError("--repo, --plain-http and --ca-file go with --chart.")
    if chart and remote(chart, lookup):
        lookup, version = replace(lookup, version=version), None
    package = package or re.sub("[^a-z0-9]+", "-", folder.resolve().name.lower())[:63].strip("-")
    for flag, given in (("--package", package), ("--namespace", namespace or "default")):
        if not is_name(given):
            raise click.BadParameter(f"expected {NAME_RULE}", param_hint=flag)
    if version is not None and not re.fullmatch(SEMVER, version):
        raise click.BadParameter("expected a SemVer version, such as 1.2.0", param_hint="--version")
    if folder.exists() and (not folder.is_dir() or any(not p.name.startswith(".") for p in folder.iterdir())):
        raise OutlastError(f"{folder} is not an empty folder")

    if chart:
        packed, imported = asyncio.run(wrap(chart, lookup, folder, Key(namespace or "default", package)))
    else:
        packed, imported = None, import_manifests(read_inputs(source, recursive)) if source else _starter(package)
    version = version or (semver_of(packed.version) if packed else _FIRST_VERSION)
    spec = {"package": package, "version": version, "rollout": _ROLLOUT, **imported.spec}
    files = {SPEC_FILE: dump(spec), **imported.files}
    template = template_from_files({name: text.encode() for name, text in files.items()}, packed)
    namespace = namespace or imported.namespace or ("default" if template.privileged else None)
    example = f"{EXAMPLES}/operand.yaml"
    files[example] = dump(
        {
            "apiVersion": labels.API_VERSION,
            "kind": "Operand",
            "metadata": {"name": package, **({"namespace": namespace} if namespace else {})},
            "spec": {"package": package, **({} if source or chart else {"values": {"image": _STARTER_IMAGE}})},
        }
    )
    if not source and not chart:
        files[f"{TESTS}/cases.yaml"] = _STARTER_CASES
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text, encoding="utf-8")

    for warning in imported.warnings:
        out.warn(warning)
    held = f", with {out.count(imported.objects, 'object')}" if source else ""
    held += f", around the chart {packed.name} {packed.version}" if packed else ""
    out.say(f"{folder}: the {'privileged ' * template.privileged}template {package} {version}{held}")
    here, operand = shlex.quote(str(folder)), shlex.quote(str(folder / example))
    allow = f" --allow-namespace {namespace}" if template.privileged else ""
    out.note(f"Next:\n  {program()} lint {here}\n  {program()} publish {here}{allow}\n  kubectl apply -f {operand}")
    if source:
        out.note("If the objects already run, first add `adopt: true` to the Operand's spec.")


def _starter(package: str) -> Imported:
    files = {name: data.decode() for name, data in read_folder(shipped_folder() / _STARTER).items()}
    parameters = parse(files.pop(SPEC_FILE))[0].root["parameters"]
    return Imported({"parameters": parameters}, {name.replace(_STARTER, package): text for name, text in files.items()})
