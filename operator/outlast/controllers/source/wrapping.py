"""Making a template of what a TemplateSource has pulled, and checking that it is what the source asked for."""

from outlast.api.errors import InvalidTemplate
from outlast.api.source import SourceSpec
from outlast.api.template import TemplateSpec
from outlast.authoring.charts.metadata import package_of, semver_of
from outlast.authoring.charts.offering import chart_fields, named_after
from outlast.authoring.charts.packing import PackedChart


def template_of(pulled: TemplateSpec | PackedChart, source: SourceSpec, version: str) -> TemplateSpec:
    """A signature binds a digest, not a repository or a tag, so anyone who can push could relabel a signed artifact."""
    if isinstance(pulled, PackedChart):
        return _around(pulled, source, version)
    if source.chart:
        raise InvalidTemplate("it is an outlast template, not the Helm chart that spec.chart expects")
    if (pulled.package, pulled.version) != (source.package, version):
        raise InvalidTemplate(f"it holds {pulled.package} {pulled.version}, not {source.package} {version}")
    return pulled


def _around(chart: PackedChart, source: SourceSpec, version: str) -> TemplateSpec:
    # `helm push` names a repository after its chart.
    last_step = [] if source.is_chart_repository else [source.url.rstrip("/").rpartition("/")[2]]
    names = [source.chart_name] if source.chart_name else [*last_step, source.package]
    if package_of(chart.name) not in map(package_of, names) or semver_of(chart.version) != version:
        raise InvalidTemplate(f"it holds the chart {chart.name} {chart.version}, not {names[0]} {version}")
    own = source.chart.wire() if source.chart else {}
    own.pop("name", None)
    wrapped = source.chart is not None and source.chart.is_wrapper
    held = chart_fields(chart, open=not wrapped, values=own.pop("values", None))
    return TemplateSpec.model_validate(named_after(chart, source.package) | own | {"chart": held})
