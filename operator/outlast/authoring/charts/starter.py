"""The files of a first wrapper for a chart, for `outlast init --chart`."""

from collections.abc import Iterable

from outlast.api.errors import InvalidTemplate
from outlast.api.objects import Obj, dig
from outlast.authoring.charts.metadata import read_mapping
from outlast.authoring.charts.packing import PackedChart
from outlast.authoring.importing import Imported
from outlast.rendering import chart_archive
from outlast.rendering.chart_archive import VALUES_FILE

_DEFAULTS = "values.yaml"
_HEADING = (
    "# The values that the chart gets, on top of its own defaults. An Operand sets only the parameters in\n"
    "# template.yaml; use them here as values.NAME.\n"
)


def start_wrapper(chart: PackedChart, place: Obj, objects: Iterable[Obj], namespace: str) -> Imported:
    """`place` is the `chart` of template.yaml. `objects` are what the chart renders by default in `namespace`."""
    parameters, values = _replicas(chart)
    homes = [obj["metadata"].get("namespace") for obj in objects]
    elsewhere = sorted({home for home in homes if home not in (None, namespace)})
    spec: Obj = {
        **({"description": chart.description[:4096]} if chart.description else {}),
        "chart": place,
        **({"clusterScoped": True} if None in homes else {}),
        **({"targetNamespaces": elsewhere} if elsewhere else {}),
        "parameters": {"type": "object", "properties": parameters},
    }
    return Imported(spec, {VALUES_FILE: _HEADING + values})


def _replicas(chart: PackedChart) -> tuple[Obj, str]:
    """One parameter to show the way, if the chart counts its replicas under a usual name."""
    try:
        defaults = read_mapping(chart_archive.unpack(chart.data).get(_DEFAULTS, b""), _DEFAULTS)
    except InvalidTemplate:  # Helm takes more than we do, such as a tag of its own, and reports the rest
        defaults = {}
    for key in ("replicaCount", "replicas"):
        if type(count := dig(defaults, key)) is int:
            return {
                "replicas": {"type": "integer", "minimum": 0, "default": count}
            }, f"{key}: {{{{ values.replicas }}}}\n"
    return {}, ""
