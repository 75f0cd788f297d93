"""What the Prometheus Operator needs to scrape outlast and to alert on it."""

from outlast.api.objects import Obj
from outlast.installers.access import LABELS, OPERATOR
from outlast.installers.manager import METRICS_SERVICE

_JOB = f'job="{METRICS_SERVICE}"'

# name, expression, how long it must hold, summary
_ALERTS = (
    (
        "OutlastHasNoLeader",
        f"absent(outlast_leader{{{_JOB}}} == 1)",
        "5m",
        "No replica of outlast leads. Operands keep running, but nothing repairs or upgrades them.",
    ),
    (
        "OutlastOperandsStalled",
        f'max(outlast_operands{{{_JOB},condition="Stalled",status="True"}}) > 0',
        "5m",
        "An Operand needs a change before it can go on. `outlast list -A` shows which.",
    ),
    (
        "OutlastOperandsNotReady",
        f'max(outlast_operands{{{_JOB},condition="Ready",status="False"}}) > 0',
        "30m",
        "Operands have not all been Ready for half an hour. `outlast list -A` shows why.",
    ),
    (
        "OutlastRolledBack",
        f"sum(increase(outlast_rollbacks_total{{{_JOB}}}[15m])) > 0",
        "0m",
        "A revision did not become healthy and was rolled back.",
    ),
    (
        "OutlastKeepsRepairing",
        f"sum by (kind) (increase(outlast_repairs_total{{{_JOB}}}[10m])) > 5",
        "20m",
        "Something keeps changing managed objects. The condition Drifted names it.",
    ),
    (
        "OutlastQueueBacklog",
        f"max by (queue) (min_over_time(outlast_queue_depth{{{_JOB}}}[10m])) > 0",
        "5m",
        "A work queue has not been empty for a quarter of an hour.",
    ),
    (
        "OutlastSlowPasses",
        f"histogram_quantile(0.9, sum by (kind, le) (rate(outlast_pass_seconds_bucket{{{_JOB}}}[10m]))) > 5",
        "15m",
        "One pass in ten takes more than 5 seconds.",
    ),
    (
        "OutlastRequestsFail",
        f'sum(rate(outlast_api_requests_total{{{_JOB},code=~"0|401|403|429|5.."}}[10m]))'
        f" / sum(rate(outlast_api_requests_total{{{_JOB}}}[10m])) > 0.1",
        "15m",
        "The API server refuses or fails more than one in ten of outlast's requests.",
    ),
)


def service_monitor(namespace: str) -> Obj:
    spec = {"selector": {"matchLabels": dict(LABELS)}, "endpoints": [{"port": "metrics", "path": "/metrics"}]}
    return _object("ServiceMonitor", namespace, spec)


def alert_rules(namespace: str) -> Obj:
    rules = [
        {"alert": name, "expr": expr, "for": hold, "labels": {"severity": "warning"}, "annotations": {"summary": text}}
        for name, expr, hold, text in _ALERTS
    ]
    return _object("PrometheusRule", namespace, {"groups": [{"name": "outlast", "rules": rules}]})


def _object(kind: str, namespace: str, spec: Obj) -> Obj:
    metadata = {"name": OPERATOR, "namespace": namespace, "labels": dict(LABELS)}
    return {"apiVersion": "monitoring.coreos.com/v1", "kind": kind, "metadata": metadata, "spec": spec}
