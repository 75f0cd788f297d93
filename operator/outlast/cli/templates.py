"""Turning what a user names into a template: a folder, a file, a shipped template, or a Helm chart here or elsewhere.

@click.command()
@click.argument("path")
@chart_options                     # gives `lookup`, from --repo, --version and the like
def command(path: str, lookup: Lookup) -> None:
    template = read_template(path, lookup)     # or, in a coroutine, `await load(path, lookup)`

Most imports wait until they are needed, since a template on disk needs no HTTP client.
"""

import functools
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from outlast.api.errors import AuthenticationFailed, InvalidTemplate, OutlastError, Unreachable
from outlast.cli.exits import Exit, Failure
from outlast.cli.options import Callback, Decorator

if TYPE_CHECKING:
    from outlast.api.template import TemplateSpec
    from outlast.authoring.charts.offering import ChartRef
    from outlast.authoring.charts.packing import PackedChart

TEMPLATE_HELP = "A template's folder, an OperandTemplate file, the name of a shipped template, or a Helm chart."


@dataclass(frozen=True)
class Lookup:
    """What the flags say about where to find a chart, and what to call its package."""

    repo: str | None = None
    version: str | None = None
    package: str | None = None
    plain_http: bool = False
    ca_file: Path | None = None


def lookup_options(*, besides: tuple[str, ...] = ()) -> Decorator:
    """Adds Helm's flags for finding a chart, as one argument, `lookup`. `besides` are the command's own flags."""
    flags: dict[str, tuple[tuple[str, ...], dict[str, Any]]] = {
        "repo": (("--repo",), {"metavar": "URL", "help": "The chart repository that has the chart of this name."}),
        "version": (
            ("--version",),
            {"metavar": "V", "help": "The version of a chart to download, or a range. Default: its highest release."},
        ),
        "package": (("--package",), {"metavar": "NAME", "help": "The package of a chart. Default: the chart's name."}),
        "plain_http": (
            ("--plain-http", "--insecure"),
            {"is_flag": True, "help": "Download from an OCI registry over plain HTTP."},
        ),
        "ca_file": (
            ("--ca-file",),
            {"type": click.Path(path_type=Path), "metavar": "FILE", "help": "Also trust this CA, in PEM."},
        ),
    }
    options = {
        field: click.option(*free, f"lookup_{field}", **settings)
        for field, (names, settings) in flags.items()
        if (free := [name for name in names if name not in besides])
    }

    def decorate(callback: Callback) -> Callback:
        @functools.wraps(callback)
        def gathered(**arguments: Any) -> Any:
            lookup = Lookup(**{field: arguments.pop(f"lookup_{field}") for field in options})
            return callback(lookup=lookup, **arguments)

        decorated: Callback = gathered
        for option in reversed(options.values()):
            decorated = option(decorated)
        return decorated

    return decorate


chart_options = lookup_options()


def read_template(reference: str, lookup: Lookup) -> "TemplateSpec":
    """The same as `load`, for a command that runs no event loop yet."""
    import asyncio

    return asyncio.run(load(reference, lookup))


async def load(reference: str, lookup: Lookup) -> "TemplateSpec":
    """The template that a reference names. A chart with no wrapper becomes an open template."""
    from outlast.authoring import folder
    from outlast.authoring.charts.local import read_chart
    from outlast.authoring.charts.packing import PackedChart

    found: PackedChart | TemplateSpec
    if ref := remote(reference, lookup):
        found = await _download(ref, lookup)
    elif folder.is_chart(path := folder.locate_template(reference)):
        found = read_chart(path)
    else:
        wrapped = folder.remote_chart(path)
        found = folder.load_template(path, await download_chart(wrapped, lookup) if wrapped else None)
    if isinstance(found, PackedChart):
        found = folder.open_template(found, lookup.package)
    elif lookup.package not in (None, found.package):
        raise OutlastError(f"--package names the package of a chart; this is a template of {found.package}")
    if lookup.version and not ref:
        from outlast.decisions.versions import parse_range

        if not parse_range(lookup.version).admits(found.version):
            raise OutlastError(f"{reference} is of the version {found.version}, but --version says {lookup.version}")
    return found


def remote(reference: str, lookup: Lookup) -> "ChartRef | None":
    """Where to download from, unless the reference is on this machine. As in Helm, REPO/NAME is an added repository."""
    from outlast.authoring.charts.offering import ChartRef

    url: str | None = None
    name: str | None = None
    if "://" in reference:
        if lookup.repo:
            raise click.UsageError("With --repo, give the chart's name, not a URL.")
        url = reference
    elif lookup.repo:
        url, name = lookup.repo, reference
    elif reference.count("/") == 1 and not reference.startswith((".", "/")) and not Path(reference).exists():
        from outlast.registry.charts.helm_config import added_repositories

        added, _, name = reference.partition("/")
        url = next((each.url for each in added_repositories() if each.name == added), None)
    if url is None:
        return None
    # Not validated, since only a wrapper's own chart must state its version.
    return ChartRef.model_construct(url=url, name=name, version=lookup.version, insecure=lookup.plain_http)


async def download_chart(ref: "ChartRef", lookup: Lookup) -> "PackedChart":
    """The chart for a wrapper."""
    from outlast.authoring.charts.packing import PackedChart

    found = await _download(ref.model_copy(update={"insecure": True}) if lookup.plain_http else ref, lookup)
    if not isinstance(found, PackedChart):
        raise InvalidTemplate(f"{found.package} {found.version} is an outlast template, not a Helm chart")
    return found


async def _download(ref: "ChartRef", lookup: Lookup) -> "PackedChart | TemplateSpec":
    from outlast.registry.charts.download import download

    try:
        return await download(ref, lookup.ca_file)
    except AuthenticationFailed as error:
        login = "helm registry login" if str(ref.url).startswith("oci://") else "helm repo add --username"
        raise Failure(f"{error}; see `{login}`", Exit.FORBIDDEN) from None
    except Unreachable as error:
        raise Failure(str(error), Exit.UNREACHABLE) from None
