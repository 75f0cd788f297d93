"""Making a template of a chart: an open one, or one that a wrapper folder describes."""

import base64
from collections.abc import Callable
from typing import Self

from pydantic import model_validator
from pydantic_core import PydanticCustomError

from outlast.api.base import Model
from outlast.api.errors import InvalidTemplate
from outlast.api.objects import Obj
from outlast.authoring.charts.metadata import package_of, semver_of
from outlast.authoring.charts.packing import PackedChart

VALUES_FILE = "values.yaml.j2"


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
        return self


Download = Callable[[ChartRef], PackedChart]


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
