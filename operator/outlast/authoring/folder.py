"""A template on disk: a folder with a `template.yaml`, an OperandTemplate in a file, or a Helm chart."""

from collections.abc import Mapping
from pathlib import Path
from typing import TypeVar

from pydantic import ValidationError

from outlast.api import labels
from outlast.api.base import Model, explain
from outlast.api.errors import InvalidTemplate, OutlastError
from outlast.api.objects import Obj
from outlast.api.template import TemplateSpec, template_name
from outlast.authoring.charts.local import read_chart
from outlast.authoring.charts.offering import ChartRef, chart_fields, check_alone_if_open, named_after
from outlast.authoring.charts.packing import PackedChart
from outlast.authoring.reading import display_name, read_bytes, read_documents
from outlast.authoring.testing.layout import is_test_file
from outlast.manifests.files import decode, parse_documents
from outlast.rendering import bundle
from outlast.rendering.chart_archive import CHART_FILE, VALUES_FILE

SPEC_FILE = "template.yaml"
EXAMPLES = "examples"  # a folder of Operands, which are no part of the template
_SUFFIXES = (".yaml", ".yml", ".json", ".j2")
_ARCHIVES = (".tgz", ".tar.gz")

M = TypeVar("M", bound=Model)


def is_template_file(name: str) -> bool:
    hidden = name.startswith((".", f"{EXAMPLES}/")) or "/." in name
    return name.endswith(_SUFFIXES) and name.isprintable() and not hidden


def read_folder(path: str | Path, besides: Path | None = None) -> dict[str, bytes]:
    """The files that count, by their path within the folder. `besides` is a chart's folder, which is left out."""
    found = {file.relative_to(path).as_posix(): file for file in Path(path).rglob("*") if not file.is_dir()}
    files = {
        name: read_bytes(file)
        for name, file in sorted(found.items())
        if is_template_file(name) and not (besides and file.parent.resolve().is_relative_to(besides))
    }
    return {name: data for name, data in files.items() if not is_test_file(name, data)}


def is_chart(path: Path) -> bool:
    """Whether this is a chart as Helm takes it, with no template.yaml around it."""
    if path.is_dir():
        return (path / CHART_FILE).exists() and not (path / SPEC_FILE).exists()
    return path.name.lower().endswith(_ARCHIVES)


def load_template(path: str | Path, downloaded: PackedChart | None = None) -> TemplateSpec:
    """Read a template from a folder, a file or a chart.

    A chart becomes an open template. `downloaded` is the chart that `remote_chart` names, if it names one.
    """
    path = Path(path)
    if is_chart(path):
        return open_template(read_chart(path))
    if path.is_dir():
        if not (path / SPEC_FILE).exists():
            raise InvalidTemplate(f"{path} holds no {SPEC_FILE} and no {CHART_FILE}; `outlast init` starts a template")
        return _load_folder(path, downloaded)
    return template_among(read_documents(path), path)


def template_among(documents: list[Obj], path: Path) -> TemplateSpec:
    """The one OperandTemplate among the documents of this file."""
    name = display_name(path)
    found = [obj for obj in documents if obj.get("kind") == "OperandTemplate"]
    if len(found) != 1:
        advice = f"; name its folder, {path.parent}" if path.name in (SPEC_FILE, CHART_FILE) else ""
        raise InvalidTemplate(f"{name} must hold one OperandTemplate, and holds {len(found)}{advice}")
    spec = _validated(TemplateSpec, found[0].get("spec"), name, "spec")
    if (spec.manifests is None) == (spec.manifests_gzip is None) and not (spec.chart and spec.manifests is None):
        raise InvalidTemplate(f"{name}: give either spec.manifests or spec.manifestsGzip")
    if spec.chart and (spec.chart.archive is None or spec.chart.parts):
        raise InvalidTemplate(f"{name}: spec.chart needs an archive, since parts stay on a cluster; name the chart")
    return check_alone_if_open(spec, name)


def open_template(chart: PackedChart, package: str | None = None) -> TemplateSpec:
    fields = named_after(chart, package) | {"chart": chart_fields(chart, open=True)}
    return _validated(TemplateSpec, fields, "--package" if package else CHART_FILE, "")


def remote_chart(path: Path) -> ChartRef | None:
    """The chart that must be downloaded before this wrapper can be loaded."""
    ref = _wrapped_in(path)
    return ref if ref and ref.url else None


def chart_folder(path: Path) -> Path | None:
    """Where the files of a template's chart are, if they lie unpacked on this machine."""
    if is_chart(path):
        return path if path.is_dir() else None
    ref = _wrapped_in(path)
    return path / ref.path if ref and ref.path and (path / ref.path).is_dir() else None


def _wrapped_in(path: Path) -> ChartRef | None:
    """The chart that a folder's template.yaml names, if there is such a file and it names one."""
    return _chart_ref(_spec_fields(read_bytes(path / SPEC_FILE))) if (path / SPEC_FILE).is_file() else None


def _load_folder(path: Path, downloaded: PackedChart | None) -> TemplateSpec:
    ref = _chart_ref(_spec_fields(read_bytes(path / SPEC_FILE)))
    if ref is None:
        return template_from_files(read_folder(path))
    if ref.path is None:
        if downloaded is None:
            raise InvalidTemplate(f"{SPEC_FILE}: chart: give a path, since nothing is downloaded here")
        return template_from_files(read_folder(path), downloaded)
    place = path / ref.path
    if not place.exists():
        raise InvalidTemplate(f"{SPEC_FILE}: chart.path: there is no {place}")
    if path.resolve().is_relative_to(place.resolve()):
        raise InvalidTemplate(f"{SPEC_FILE}: chart.path: a wrapper cannot be inside its chart; move it out")
    return template_from_files(read_folder(path, besides=place.resolve()), read_chart(place))


def template_from_files(files: Mapping[str, bytes], chart: PackedChart | None = None) -> TemplateSpec:
    """Make a template of a folder's files. `chart` is the one that template.yaml names, if it does."""
    if SPEC_FILE not in files:
        raise InvalidTemplate(f"there is no {SPEC_FILE}")
    fields = _spec_fields(files[SPEC_FILE])
    try:
        texts = {name: decode(files[name], name) for name in sorted(files) if is_template_file(name)}
    except OutlastError as error:
        raise InvalidTemplate(str(error)) from None
    del texts[SPEC_FILE]
    if chart and (ref := _chart_ref(fields)):
        if plain := next((name for name in ("values.yaml", "values.yml", "values.yml.j2") if name in texts), None):
            raise InvalidTemplate(f"{plain} would be read as manifests; name the chart's values {VALUES_FILE}")
        fields["chart"] = chart_fields(chart, open=ref.open, values=texts.pop(VALUES_FILE, None))
    elif not texts:
        raise InvalidTemplate(f"there are no manifests beside {SPEC_FILE}; add *.yaml.j2 or *.yaml files")
    if texts:
        fields |= bundle.pack(bundle.File(name, text, name.endswith(".j2")) for name, text in texts.items())
    return check_alone_if_open(_validated(TemplateSpec, fields, SPEC_FILE, ""), SPEC_FILE)


def _spec_fields(data: bytes) -> Obj:
    try:
        documents = parse_documents(decode(data, SPEC_FILE), SPEC_FILE)
    except OutlastError as error:
        raise InvalidTemplate(str(error)) from None
    if len(documents) != 1:
        raise InvalidTemplate(f"{SPEC_FILE} must hold one document, and holds {len(documents)}")
    if documents[0].keys() & {"manifests", "manifestsGzip"}:
        raise InvalidTemplate(f"{SPEC_FILE}: manifests belong in files of their own, *.yaml.j2 or *.yaml")
    return documents[0]


def _chart_ref(fields: Obj) -> ChartRef | None:
    if fields.get("chart") is None:
        return None
    if not isinstance(fields["chart"], dict):
        raise InvalidTemplate(f"{SPEC_FILE}: chart: expected {{path: ./chart}}, or url with name and version")
    return _validated(ChartRef, fields["chart"], SPEC_FILE, "chart")


def _validated(model: type[M], fields: object, name: str, prefix: str) -> M:
    try:
        return model.model_validate(fields, by_name=False)
    except ValidationError as error:
        raise InvalidTemplate(f"{name}: {explain(error, prefix)}") from None


def template_object(spec: TemplateSpec) -> Obj:
    return {
        "apiVersion": labels.API_VERSION,
        "kind": "OperandTemplate",
        "metadata": {"name": template_name(spec.package, spec.version)},
        "spec": spec.wire(),
    }


def shipped_folder() -> Path:
    package = Path(__file__).parents[1]
    return package / "_templates" if (package / "_templates").is_dir() else package.parents[1] / "templates"


def locate_template(path: str) -> Path:
    """A path as it is, or else the folder of the shipped template of that name."""
    if path == "-" or Path(path).exists():
        return Path(path)
    shipped = {spec.parent.name: spec.parent for spec in sorted(shipped_folder().glob(f"*/{SPEC_FILE}"))}
    if path not in shipped:
        raise OutlastError(f"{path} is no file, folder or shipped template; those are {', '.join(shipped)}")
    return shipped[path]


def shipped_templates() -> list[TemplateSpec]:
    return [load_template(spec.parent) for spec in sorted(shipped_folder().glob(f"*/{SPEC_FILE}"))]
