"""The Grafana dashboard, in the ConfigMap that Grafana's sidecar loads."""

import json
from typing import NamedTuple

from outlast.api.objects import Obj
from tools.generate.monitoring import FAILED, series

_SOURCE = {"type": "prometheus", "uid": "${datasource}"}
_WIDTH = 24  # of Grafana's grid


class Panel(NamedTuple):
    title: str
    queries: dict[str, str]  # by legend
    unit: str = "short"
    nothing: str = "No data"  # what it shows while no query has a result


def _operands(condition: str, status: str = 'status="True"') -> str:
    chosen = series("outlast_operands", f'condition="{condition}"', status)
    return f"sum(max by (status) ({chosen}))"


def _rate(name: str, *matchers: str, by: str = "") -> str:
    return f"sum by ({by}) (rate({series(name, *matchers)}[$__rate_interval]))"


_EXPIRY = f"min by (operand_namespace, operand) ({series('outlast_certificate_expiry_timestamp_seconds')}) - time()"

_FIGURES = (
    Panel("Leaders", {"leaders": f"sum({series('outlast_leader')})"}, nothing="0"),
    Panel("Ready", {"Operands": _operands("Ready")}),
    Panel("Not Ready", {"Operands": _operands("Ready", 'status!="True"')}),
    Panel("Stalled", {"Operands": _operands("Stalled")}),
    Panel("Halted rollouts", {"rollouts": f"count({series('outlast_rollout_halted')})"}, nothing="0"),
    Panel("Next certificate expires in", {"time left": f"min({_EXPIRY})"}, "s", "none"),
)
_GRAPHS = (
    Panel("Operands", {name: _operands(name) for name in ("Ready", "Reconciling", "Stalled")}),
    Panel(
        "Operands that wait or differ", {name: _operands(name) for name in ("UpgradePending", "Drifted", "Withdrawn")}
    ),
    Panel(
        "Halted rollouts",
        {"{{kind}} {{name}}": f"max by (kind, name) ({series('outlast_rollout_halted')})"},
        nothing="none",
    ),
    Panel("Certificates: time left", {"{{operand_namespace}}/{{operand}}": f"bottomk(10, {_EXPIRY})"}, "s", "none"),
    Panel("Repairs", {"{{kind}}": _rate("outlast_repairs_total", by="kind")}, "ops"),
    Panel("Contested objects", {"{{kind}}": f"max by (kind) ({series('outlast_contested_objects')})"}),
    Panel("Renders and rollbacks", {name: _rate(f"outlast_{name}_total") for name in ("renders", "rollbacks")}, "ops"),
    Panel("Passes", {"{{kind}}": _rate("outlast_pass_seconds_count", by="kind")}, "ops"),
    Panel(
        "Time of a pass, 90th percentile",
        {"{{kind}}": f"histogram_quantile(0.9, {_rate('outlast_pass_seconds_bucket', by='kind, le')})"},
        "s",
    ),
    Panel("Waiting in queues", {"{{queue}}": f"max by (queue) ({series('outlast_queue_depth')})"}),
    Panel("API requests", {"{{method}}": _rate("outlast_api_requests_total", by="method")}, "reqps"),
    Panel("Failed API requests", {"{{code}}": _rate("outlast_api_requests_total", FAILED, by="code")}, "reqps"),
    Panel("Processor cores, without the sandbox", {"{{pod}}": _rate("process_cpu_seconds_total", by="pod")}),
    Panel(
        "Memory, without the sandbox", {"{{pod}}": f"max by (pod) ({series('process_resident_memory_bytes')})"}, "bytes"
    ),
)


def config_map(namespace: str) -> Obj:
    metadata = {"name": "outlast-dashboard", "namespace": namespace}
    data = {"outlast.json": json.dumps(_dashboard(), indent=1) + "\n"}
    return {"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": data}


def _dashboard() -> Obj:
    figures = _laid_out(_FIGURES, "stat", columns=len(_FIGURES), height=4, top=0)
    graphs = _laid_out(_GRAPHS, "timeseries", columns=2, height=8, top=4)
    variable = {"name": "datasource", "label": "Data source", "type": "datasource", "query": "prometheus"}
    return {
        "uid": "outlast",
        "title": "outlast",
        "tags": ["outlast", "kubernetes"],
        "schemaVersion": 39,
        "graphTooltip": 1,
        "refresh": "1m",
        "time": {"from": "now-6h", "to": "now"},
        "templating": {"list": [variable]},
        "panels": [{"id": number, **panel} for number, panel in enumerate((*figures, *graphs), 1)],
    }


def _laid_out(panels: tuple[Panel, ...], type: str, *, columns: int, height: int, top: int) -> list[Obj]:
    width = _WIDTH // columns
    return [
        {
            **_panel(panel, type),
            "gridPos": {"x": index % columns * width, "y": top + index // columns * height, "w": width, "h": height},
        }
        for index, panel in enumerate(panels)
    ]


def _panel(panel: Panel, type: str) -> Obj:
    # A figure is of this instant. Over a range it would go on showing the last halt after that had ended.
    is_figure = type == "stat"
    targets = [
        {"refId": chr(ord("A") + index), "expr": query, "legendFormat": legend, "instant": is_figure}
        for index, (legend, query) in enumerate(panel.queries.items())
    ]
    return {
        "type": type,
        "title": panel.title,
        "datasource": _SOURCE,
        "targets": targets,
        "fieldConfig": {"defaults": {"unit": panel.unit, "noValue": panel.nothing}, "overrides": []},
        "options": {"colorMode": "none", "graphMode": "none"} if is_figure else {},
    }
