"""`outlast publish`"""

import click
from pydantic import ValidationError

from outlast.admin.published import Published, read_published
from outlast.api.base import explain
from outlast.api.errors import OutlastError
from outlast.api.objects import Obj
from outlast.api.template import TemplateSpec
from outlast.authoring.folder import SPEC_FILE, load_template, locate_template, template_object
from outlast.cli import output as out
from outlast.cli.changes import conclude, tell
from outlast.cli.options import Cluster, clustered, output_option, wait_options
from outlast.cli.targets import Target, installed
from outlast.decisions.versions import is_prerelease
from outlast.kube.client import Api
from outlast.kube.resources import TEMPLATES
from outlast.rendering import bundle
from outlast.sandbox.pool import Sandbox


@click.command()
@click.argument("path", type=click.Path(allow_dash=True))
@click.option(
    "--allow-namespace",
    "allowed",
    multiple=True,
    metavar="GLOB",
    help="Add to allowedNamespaces. A privileged template serves no namespace without. Repeatable.",
)
@click.option("--dry-run", is_flag=True, help="Have the API server check it, and change nothing.")
@wait_options
@output_option()
@clustered
def command(
    cluster: Cluster, path: str, allowed: tuple[str, ...], dry_run: bool, wait: float | None, output: str | None
) -> None:
    """Put a template on the cluster.

    PATH is a template's folder, an OperandTemplate file, or the name of a template that ships with outlast. A release
    cannot change once it is published, but for allowedNamespaces and rollout; a pre-release can. With --wait, it
    follows the rollout over all Operands that take the new version.

    \b
    outlast publish ./greeter --wait
    outlast publish node-agent --allow-namespace monitoring
    """
    spec = load_template(locate_template(path))

    async def publish(api: Api) -> None:
        async with Sandbox() as sandbox:
            await sandbox.check(spec)
        published = await installed(read_published(api, spec.package))
        live = next(iter(published.of_version(spec.version)), None)
        wanted = _wanted(spec, allowed, live)
        manifest = template_object(wanted)
        if live:
            manifest["metadata"]["name"] = live["metadata"]["name"]
        if live and TemplateSpec.stored(live["spec"]) == wanted:
            verb, written = "unchanged", live
        else:
            verb, written = "updated" if live else "published", await api.apply(TEMPLATES, manifest, dry_run=dry_run)
        name = written["metadata"]["name"]
        tell(f"operandtemplate/{name} {verb}{' (dry run)' if dry_run else ''}", output)
        _warn(wanted, published)
        await conclude(api, [(Target(TEMPLATES, "", name), written)], None if dry_run else wait, output)

    cluster.run(publish)


def _wanted(spec: TemplateSpec, allowed: tuple[str, ...], live: Obj | None) -> TemplateSpec:
    fields, namespaces = spec.wire(), spec.allowed_namespaces
    if live:
        stored = TemplateSpec.stored(live["spec"])
        differing = differences(spec, stored)
        if differing and not is_prerelease(spec.version):
            raise OutlastError(
                f"{spec.package} {spec.version} is already published, and differs in {', '.join(differing)}. "
                f"A release cannot change: raise the version in {SPEC_FILE}. A pre-release, such as 2.0.0-dev, can"
            )
        if not differing:  # another zlib packs the same files into other bytes
            fields = stored.content() | ({"rollout": fields["rollout"]} if "rollout" in fields else {})
        if namespaces is None:  # or publishing again without the flag would undo it
            namespaces = stored.allowed_namespaces
    if allowed or namespaces is not None:
        fields["allowedNamespaces"] = list(dict.fromkeys((*(namespaces or ()), *allowed)))
    try:
        return TemplateSpec.model_validate(fields)
    except ValidationError as error:
        raise OutlastError(explain(error, "")) from None


def differences(first: TemplateSpec, second: TemplateSpec) -> list[str]:
    """The files and frozen fields in which two templates differ."""

    def parts(spec: TemplateSpec) -> dict[str, object]:
        content = spec.content()
        files = {file.name: file for file in bundle.unpack(content)}
        return {**files, **{name: value for name, value in content.items() if not name.startswith("manifests")}}

    ours, theirs = parts(first), parts(second)
    return [name for name in ours | theirs if ours.get(name) != theirs.get(name)]


def _warn(spec: TemplateSpec, published: Published) -> None:
    for source in published.sources:
        name = source["metadata"]["name"]
        out.warn(f"{spec.package} resolves only from TemplateSource {name}; use `outlast push` to release through it")
    if spec.allowed_namespaces is not None:
        return
    if spec.privileged:
        out.warn("it is privileged, so no namespace may use it yet; publish it again with --allow-namespace")
    elif restricted := next((release for release in published.package.releases if release.allowed is not None), None):
        out.warn(f"every namespace may use it, though {restricted.version} is restricted; see --allow-namespace")
