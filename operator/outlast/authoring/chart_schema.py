"""The schema of any template's values, so that versions can be compared."""

from outlast.api.objects import Obj
from outlast.api.template import TemplateSpec
from outlast.rendering import chart_archive
from outlast.rendering.parameters.of_chart import chart_parameters


def parameters_of(template: TemplateSpec) -> Obj | None:
    """The schema that a template's Operands must meet. Raises OutlastError if a chart's cannot be read."""
    if not (template.chart and template.is_open_chart):
        return template.parameters
    return chart_parameters(chart_archive.unpack(template.chart.packed()))
