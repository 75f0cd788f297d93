"""What the Prometheus Operator needs to scrape outlast and to alert on it."""

from typing import NamedTuple

from outlast.api.objects import Obj
from outlast.controllers.metrics import SLOW_PASS_SECONDS
from outlast.decisions.operand.expiry import LAST_DAYS, LAST_PART
from outlast.installers.access import LABELS, OPERATOR
from outlast.installers.manager import METRICS_SERVICE

FAILED = 'code=~"0|401|403|429|5.."'


def series(name: str, *matchers: str) -> str:
    """Select a metric of the operator's. The ServiceMonitor names the job after the Service."""
    job = f'job="{METRICS_SERVICE}"'
    return f"{name}{{{','.join((job, *matchers))}}}"


def _leaders(name: str, *matchers: str, by: str = "") -> str:
    """Select a gauge that only the leader reports.

    Its last value stands while the lead changes, so that no alert's waiting time starts again.
    """
    gauge, group = series(name, *matchers), f"max by ({by}) " if by else "max"
    return f"({group}({gauge}) or ({group}(last_over_time({gauge}[5m])) unless on () {series('outlast_operands')}))"


class Alert(NamedTuple):
    name: str
    expression: str
    hold: str
    summary: str


_CERTIFICATE = "operand_namespace, operand"
_STALLED = _leaders("outlast_operands", 'condition="Stalled"', 'status="True"')
_UNREADY = _leaders("outlast_operands", 'condition="Ready"', 'status!="True"')
_ROLLBACKS = series("outlast_rollbacks_total")
_JUST_STARTED = f"time() - {series('process_start_time_seconds')} < 15 * 60"

ALERTS = (
    Alert(
        "OutlastHasNoLeader",
        f"absent({series('outlast_leader')} == 1)",
        "5m",
        "No replica of outlast leads. Operands keep running, but nothing repairs or upgrades them.",
    ),
    Alert(
        "OutlastOperandsStalled",
        f"{_STALLED} > 0",
        "5m",
        "An Operand needs a change before it can go on. `outlast list -A` shows which.",
    ),
    Alert(
        "OutlastOperandsNotReady",
        f"{_UNREADY} > 0",
        "30m",
        "Operands have not all been Ready for half an hour. `outlast list -A` shows why.",
    ),
    Alert(
        "OutlastRolledBack",
        # `increase` cannot see a rollback that came before a new process was first scraped.
        f"sum(({_ROLLBACKS} and {_JUST_STARTED}) > 0 or increase({_ROLLBACKS}[15m])) > 0",
        "0m",
        "A revision did not become healthy and was rolled back.",
    ),
    Alert(
        "OutlastRolloutHalted",
        f"{_leaders('outlast_rollout_halted', by='kind, name')} > 0",
        "5m",
        "Failures have halted the rollout of {{ $labels.kind }} {{ $labels.name }}. `outlast list -A` shows why.",
    ),
    Alert(
        "OutlastCertificateNearExpiry",
        f"{_leaders('outlast_certificate_expiry_timestamp_seconds', by=_CERTIFICATE)} - time()"
        f" < clamp_max({_leaders('outlast_certificate_lifetime_seconds', by=_CERTIFICATE)} / {LAST_PART},"
        f" {LAST_DAYS} * 86400)",
        "30m",  # longer than the renewal of one that was adopted near its end
        "A certificate of {{ $labels.operand_namespace }}/{{ $labels.operand }} has not been renewed, and"
        " {{ if gt $value 0.0 }}expires in {{ $value | humanizeDuration }}{{ else }}has expired{{ end }}."
        " Look whether the Operand is suspended or not Ready.",
    ),
    Alert(
        "OutlastKeepsRepairing",
        # The repairs of a contested object slow down to one in five minutes, which their rate alone would not show.
        f"sum by (kind) (increase({series('outlast_repairs_total')}[10m])) > 5"
        f" or max by (kind) (max_over_time({series('outlast_contested_objects')}[5m])) > 0",
        "20m",
        "Something keeps changing managed objects of the kind {{ $labels.kind }}. The condition Drifted names it.",
    ),
    Alert(
        "OutlastQueueBacklog",
        f"max by (queue) ({series('outlast_queue_depth')}) > 0",
        "15m",
        "The queue of {{ $labels.queue }} has not been empty for a quarter of an hour.",
    ),
    Alert(
        "OutlastSlowPasses",
        f"histogram_quantile(0.9, sum by (kind, le) (rate({series('outlast_pass_seconds_bucket')}[10m])))"
        f" > {SLOW_PASS_SECONDS}",
        "15m",
        f"One pass in ten over the kind {{{{ $labels.kind }}}} takes more than {SLOW_PASS_SECONDS} seconds.",
    ),
    Alert(
        "OutlastRequestsFail",
        f"sum(rate({series('outlast_api_requests_total', FAILED)}[10m]))"
        f" / sum(rate({series('outlast_api_requests_total')}[10m])) > 0.1",
        "15m",
        "The API server refuses or fails more than one in ten of outlast's requests.",
    ),
)


def service_monitor(namespace: str) -> Obj:
    spec = {"selector": {"matchLabels": dict(LABELS)}, "endpoints": [{"port": "metrics", "path": "/metrics"}]}
    return _object("ServiceMonitor", namespace, spec)


def alert_rules(namespace: str) -> Obj:
    # An AlertmanagerConfig gets only the alerts that are labelled with its own namespace.
    labels = {"severity": "warning", "namespace": namespace}
    rules = [
        {"alert": name, "expr": expression, "for": hold, "labels": labels, "annotations": {"summary": summary}}
        for name, expression, hold, summary in ALERTS
    ]
    return _object("PrometheusRule", namespace, {"groups": [{"name": "outlast", "rules": rules}]})


def _object(kind: str, namespace: str, spec: Obj) -> Obj:
    metadata = {"name": OPERATOR, "namespace": namespace, "labels": dict(LABELS)}
    return {"apiVersion": "monitoring.coreos.com/v1", "kind": kind, "metadata": metadata, "spec": spec}
