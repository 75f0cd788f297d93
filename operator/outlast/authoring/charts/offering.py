"""Making a template of a chart: an open one, or one that a wrapper folder describes."""

import base64
from typing import Self

from pydantic import model_validator
from pydantic_core import PydanticCustomError

from outlast.api.base import Model
from outlast.api.errors import InvalidTemplate
from outlast.api.objects import Obj
from outlast.api.template import OPEN_ALONE, TemplateSpec
from outlast.authoring.charts.metadata import package_of, semver_of
from outlast.authoring.charts.packing import PackedChart


class ChartRef(Model):
    """Where a chart is: `chart` in a wrapper's template.yaml."""

    path: str | None = None
    url: str | None = None
    name: str | None = None
    version: str | None = None
    insecure: bool = False
    open: bool = False

    @model_validator(mode="after")
    def _one_place(self) -> Self:
        if (self.path is None) == (self.url is None) or (self.path is not None and (self.name or self.version)):
            raise PydanticCustomError("chart", "give either path, or url with name and version")
        if self.url is not None and not self.version:
            raise PydanticCustomError("chart", "url needs a version, so that the template is the same each time")
        return self


def chart_fields(chart: PackedChart, *, open: bool, values: str | None = None) -> Obj:
    """`spec.chart` of a template."""
    fields = {"name": chart.name, "version": chart.version, "open": open}
    return fields | {"archive": base64.b64encode(chart.data).decode()} | ({} if values is None else {"values": values})


def named_after(chart: PackedChart, package: str | None = None) -> Obj:
    """The package, version and description of a template that takes them from its chart."""
    package = package or package_of(chart.name)
    if not package:
        raise InvalidTemplate(f"no package can be named after the chart {chart.name!r}; give --package")
    described = {"description": chart.description[:4096]} if chart.description else {}
    return {"package": package, "version": semver_of(chart.version), **described}


def check_alone_if_open(spec: TemplateSpec, file: str) -> TemplateSpec:
    """Refuse offline what the API server would: an open chart with a wrapper's fields."""
    if spec.chart and spec.chart.open:
        own = (spec.parameters, spec.manifests, spec.manifests_gzip, spec.chart.values)
        if any(field is not None for field in own):
            raise InvalidTemplate(f"{file}: chart.open: {OPEN_ALONE}")
    return spec
