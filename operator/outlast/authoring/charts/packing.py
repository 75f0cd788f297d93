"""Bringing a chart into the one form that is stored: checked, complete, and with every subchart unpacked."""

import codecs
import hashlib
import re
from collections.abc import Mapping
from dataclasses import dataclass, field

from outlast.api.errors import InvalidTemplate
from outlast.api.objects import digest
from outlast.authoring.charts.metadata import Dependency, Metadata, read_mapping, read_metadata
from outlast.manifests.scalars import as_text
from outlast.rendering import chart_archive
from outlast.rendering.chart_archive import CHART_FILE, Budget

SUBCHARTS = "charts/"
DEPTH = 16  # of charts within charts
_SUBCHART_FOLDERS = re.compile("^(charts/[^/]+/)*")
_CHART_FIELDS = (  # `helm package` drops any other
    *("name", "version", "apiVersion", "appVersion", "kubeVersion", "type", "description", "home", "icon", "sources"),
    *("keywords", "maintainers", "dependencies", "deprecated", "annotations", "condition", "tags"),
)


@dataclass(frozen=True)
class PackedChart:
    name: str
    version: str  # as the chart spells it
    description: str
    data: bytes = field(repr=False)


@dataclass(frozen=True)
class Contents:
    """A chart's own files, and its subcharts by their folders under charts/."""

    metadata: Metadata
    files: dict[str, bytes] = field(repr=False)
    subcharts: dict[str, "Contents"]

    def missing(self) -> list[Dependency]:
        """As in Helm, a dependency is there if a subchart has its name."""
        present = {subchart.metadata.name for subchart in self.subcharts.values()}
        return [dependency for dependency in self.metadata.dependencies if dependency.name not in present]

    def add(self, subchart: "Contents") -> None:
        """Under its name, as `helm package` does. A chart may hold two versions of one subchart, under aliases."""
        folder = subchart.metadata.name.lstrip("_.").removesuffix(".tgz") or "chart"
        while folder in self.subcharts:
            folder += f"-{subchart.metadata.version}"
        self.subcharts[folder] = subchart

    def flattened(self) -> dict[str, bytes]:
        return self.files | {
            f"{SUBCHARTS}{folder}/{path}": data
            for folder, subchart in self.subcharts.items()
            for path, data in subchart.flattened().items()
        }


def contents_of(files: Mapping[str, bytes], budget: Budget, within: str = "", depth: int = 0) -> Contents:
    """Sort a chart's files into its own and its subcharts', unpacking those that are archives."""
    if depth > DEPTH:
        raise InvalidTemplate(f"{within[:100]}: subcharts are nested more than {DEPTH} deep")
    if CHART_FILE not in files:
        raise InvalidTemplate(f"{within.rstrip('/')} is no chart: it has no {CHART_FILE}")
    own: dict[str, bytes] = {}
    below: dict[str, dict[str, bytes]] = {}
    for path, data in files.items():
        entry, _, rest = path.removeprefix(SUBCHARTS).partition("/")
        if not path.startswith(SUBCHARTS) or path.endswith(".prov"):
            own[path] = data.removeprefix(codecs.BOM_UTF8)  # as Helm does
        elif not entry.startswith(("_", ".")):
            below.setdefault(entry, {})[rest] = data
    contents = Contents(read_metadata(own, within), own, {})
    for entry, inner in sorted(below.items()):
        place = f"{within}{SUBCHARTS}{entry}"
        if entry.endswith(".tgz") and "" in inner:
            try:
                inner = dict(chart_archive.entries(inner[""], budget))
            except InvalidTemplate as error:
                raise InvalidTemplate(f"{place}: {error}") from None
        contents.add(contents_of(inner, budget, f"{place}/", depth + 1))
    return contents


def pack(contents: Contents) -> PackedChart:
    metadata = contents.metadata
    if metadata.is_library:
        raise InvalidTemplate(f"{metadata.name} is a library chart, which installs nothing; name a chart that uses it")
    require_dependencies(contents)
    data = chart_archive.pack(metadata.name, contents.flattened())
    return PackedChart(metadata.name, metadata.version, metadata.description, data)


def require_dependencies(contents: Contents) -> None:
    if missing := contents.missing():
        named = ", ".join(dict.fromkeys(f"{each.name} {each.version}".strip() for each in missing))
        raise InvalidTemplate(
            f"the chart {contents.metadata.name} depends on {named}, which its folder {SUBCHARTS} lacks; "
            "run `helm dependency build`, and see that .helmignore does not exclude what that fetches"
        )


def repack(archive: bytes) -> PackedChart:
    """The chart in a .tgz, whoever packed it."""
    budget = Budget()
    return pack(contents_of(dict(chart_archive.entries(archive, budget)), budget))


def fingerprints(archive: bytes) -> dict[str, str]:
    """A hash of each file. They are the same for a chart's folder and for what `helm package` makes of it."""
    found = {}
    for path, data in chart_archive.entries(archive):
        own_name = _SUBCHART_FOLDERS.sub("", path)
        if own_name == CHART_FILE:
            fields = read_mapping(data, path)
            found[path] = digest(_as_helm_reads({name: fields.get(name) for name in _CHART_FIELDS}))
        elif own_name != "Chart.lock":  # Helm writes it anew, and renders nothing from it
            found[path] = hashlib.sha256(data).hexdigest()
    return found


def _as_helm_reads(node: object) -> object:
    """`helm package` writes Chart.yaml anew: with numbers as text, line breaks as spaces, and empty fields or none."""
    if isinstance(node, dict):
        return {key: read for key, value in node.items() if value and (read := _as_helm_reads(value))}
    return [_as_helm_reads(item) for item in node] if isinstance(node, list) else " ".join(as_text(node).split())
