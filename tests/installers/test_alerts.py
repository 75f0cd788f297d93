"""The chart's alerts at their shipped durations and thresholds, and its dashboard, by the word of the real promtool."""

import re
import subprocess
from collections import Counter
from typing import NamedTuple

import pytest
import yaml

from outlast.controllers.metrics import Metrics
from testkit.clusters.tools import system_program
from testkit.harness.installation import NAMESPACE
from testkit.harness.prometheus import dashboard_targets, shipped_alerts, target_labels, write_rules

DAY = 86400


class Case(NamedTuple):
    """Series have a sample a minute in promtool's notation, and are of the pod `a` unless they begin with "b:"."""

    alert: str
    title: str
    series: dict[str, str]
    quiet: tuple[int, ...]  # minutes
    firing: tuple[int, ...] = ()
    labels: dict[str, str] | None = None


def operands(condition, status):
    return f'outlast_operands{{condition="{condition}",status="{status}"}}'


def certificate(*, days, left, renewed_after=60):
    labels = '{operand_namespace="shop",operand="web"}'
    return {
        f"outlast_certificate_expiry_timestamp_seconds{labels}": f"{int(left * DAY)}x{renewed_after} {days * DAY}x30",
        f"outlast_certificate_lifetime_seconds{labels}": f"{days * DAY}x90",
        READY: "1x90",
    }


def passes(seconds, share):
    """A hundred a minute, of which a share take that long for half an hour, counted in the operator's own buckets."""
    metrics, series = Metrics({}, lambda: True), {}
    for minute in range(60):
        for number in range(100):
            metrics.passes.labels("Operand").observe(seconds if minute <= 30 and number < share * 100 else 0.01)
        for sample in metrics.passes.collect()[0].samples:
            if "le" in sample.labels and sample.labels["kind"] == "Operand":
                name = f'{sample.name}{{kind="Operand",le="{sample.labels["le"]}"}}'
                series[name] = f"{series.get(name, '')} {sample.value}".strip()
    return series


def requests(code, share):
    name = 'outlast_api_requests_total{{method="PATCH",code="{}"}}'.format
    return {name(200): f"0+{100 - share}x60", name(code): f"0+{share}x30 {30 * share}x30"}


READY, STALLED = operands("Ready", "True"), operands("Stalled", "True")
ROLLBACKS, STARTED = "outlast_rollbacks_total", "process_start_time_seconds"
REPAIRS, CONTESTED = 'outlast_repairs_total{kind="Service"}', 'outlast_contested_objects{kind="Service"}'
QUEUE, HALTED = 'outlast_queue_depth{queue="operands"}', 'outlast_rollout_halted{kind="OperandPolicy",name="mirror"}'
WEB, SERVICE = {"operand_namespace": "shop", "operand": "web"}, {"kind": "Service"}
MIRROR = {"kind": "OperandPolicy", "name": "mirror"}

# fmt: off
CASES = (
    Case("HasNoLeader", "only a standby", {"outlast_leader": "0x9 1x9"}, (4, 10), (5, 9)),
    Case("HasNoLeader", "no replica", {"outlast_leader": "1x4 stale _x9 1x9"}, (9, 15), (10, 14)),
    Case("HasNoLeader", "a change of leader", {"outlast_leader": "1x4 stale", "b:outlast_leader": "0x6 1x9"}, (6, 11)),
    Case("OperandsStalled", "five minutes", {STALLED: "0 1x9 0x9"}, (5, 11), (6, 10)),
    Case("OperandsStalled", "a change of leader", {STALLED: "1x6 stale", f"b:{STALLED}": "_x9 1x3 0"}, (13,), (8, 10)),
    Case("OperandsNotReady", "False", {operands("Ready", "False"): "1x35 0x5", READY: "9x40"}, (29, 36), (30, 35)),
    Case("OperandsNotReady", "Unknown", {operands("Ready", "Unknown"): "1x35 0x5"}, (29, 36), (30, 35)),
    Case("RolledBack", "one", {ROLLBACKS: "3x20 4x30", STARTED: "-9999x50"}, (0, 20, 37), (21, 34)),
    Case("RolledBack", "before the first scrape", {ROLLBACKS: "1x30", STARTED: "0x30"}, (15,), (0, 14)),
    Case("RolledBack", "a restart", {ROLLBACKS: "3x20 0x20", STARTED: "-9999x20 1230x20"}, (20, 21, 30)),
    Case("RolloutHalted", "until it is resumed", {HALTED: "1x9 stale", READY: "1x20"}, (4, 10), (5, 9), MIRROR),
    Case(
        "RolloutHalted", "a change of leader",
        {HALTED: "1x6 stale", READY: "1x6 stale", f"b:{HALTED}": "_x9 1x3 stale", f"b:{READY}": "_x9 1x9"},
        (13,), (7, 8, 9, 12), MIRROR,
    ),
    Case("CertificateNearExpiry", "29 days of 365", certificate(days=365, left=29), (29, 61), (30, 60), WEB),
    Case("CertificateNearExpiry", "31 days of 365", certificate(days=365, left=31), (30, 60)),
    Case("CertificateNearExpiry", "expired", certificate(days=365, left=-1), (29, 61), (30, 60), WEB),
    Case("CertificateNearExpiry", "a day of 7", certificate(days=7, left=1), (29, 61), (30, 60), WEB),
    Case("CertificateNearExpiry", "2 days of 7", certificate(days=7, left=2), (30, 60)),
    Case("CertificateNearExpiry", "being renewed", certificate(days=365, left=1, renewed_after=15), (15, 30)),
    Case("KeepsRepairing", "one a minute", {REPAIRS: "0+1x40 40x20"}, (24, 46), (27, 40), SERVICE),
    Case("KeepsRepairing", "one burst", {REPAIRS: "0 500x40"}, (5, 21, 30)),
    Case(
        "KeepsRepairing", "a fight that has slowed to one in five minutes",
        {REPAIRS: "0 9 11 11 11 12x3 13x4 14x4 15x4 16x4 17x20", CONTESTED: "0 1x12 0 1x15 0x15"},
        (20, 37), (21, 30), SERVICE,
    ),
    Case("QueueBacklog", "a quarter of an hour", {QUEUE: "0 3x19 0x5"}, (15, 21), (16, 20), {"queue": "operands"}),
    Case("QueueBacklog", "a leader that ended early", {QUEUE: "900 800 stale", f"b:{QUEUE}": "_x3 0x20"}, (6, 9, 16)),
    Case("SlowPasses", "12 in 100 take 6 s", passes(6, 0.12), (15, 35), (16, 30), {"kind": "Operand"}),
    Case("SlowPasses", "8 in 100 take a minute", passes(60, 0.08), (16, 30)),
    Case("SlowPasses", "all take 3 s", passes(3, 1), (16, 30)),
    *(Case("RequestsFail", f"11 in 100 get {code}", requests(code, 11), (15, 35), (16, 30)) for code in (0, 403, 503)),
    Case("RequestsFail", "9 in 100", requests(429, 9), (16, 30)),
    Case("RequestsFail", "conflicts", requests(409, 50), (16, 30)),
)
# fmt: on


def promtool(*arguments):
    command = [system_program("promtool", "prometheus"), *arguments]
    finished = subprocess.run(command, capture_output=True, text=True)
    assert finished.returncode == 0, finished.stdout + finished.stderr


def selector(name, labels):
    name, _, own = name.removesuffix("}").partition("{")
    pairs = [own, *(f'{label}="{value}"' for label, value in labels.items())]
    return f"{name}{{{','.join(filter(None, pairs))}}}"


def scraped(name):
    pod = "b" if name.startswith("b:") else "a"
    return selector(name.removeprefix("b:"), {**target_labels(pod), "instance": pod})


@pytest.mark.parametrize("case", CASES, ids=lambda case: f"{case.alert}: {case.title}")
def test_an_alert_fires_only_when_it_should(case, tmp_path):
    name = f"Outlast{case.alert}"
    labels = {"alertname": name, "alertstate": "firing", "severity": "warning", "namespace": NAMESPACE}
    firing = [{"labels": selector("ALERTS", labels | (case.labels or {})), "value": 1}]
    checks = [
        {"expr": 'ALERTS{alertstate="firing"}', "eval_time": f"{minute}m", "exp_samples": samples}
        for minutes, samples in ((case.quiet, []), (case.firing, firing))
        for minute in minutes
    ]
    series = [{"series": scraped(name), "values": values} for name, values in case.series.items()]
    rules = write_rules(tmp_path / "rules.yaml", [shipped_alerts()[name]])
    test = {"interval": "1m", "input_series": series, "promql_expr_test": checks}
    (tmp_path / "test.yaml").write_text(yaml.safe_dump({"rule_files": [str(rules)], "tests": [test]}))
    promtool("test", "rules", tmp_path / "test.yaml")


def test_every_alert_has_a_case_in_which_it_fires_and_clears_and_a_row_in_the_manual(pytestconfig):
    tested = {f"Outlast{case.alert}" for case in CASES if case.firing and max(case.quiet) > max(case.firing)}
    documented = re.findall(r"^\| `(Outlast\w+)` \|", (pytestconfig.rootpath / "docs/monitoring.md").read_text(), re.M)
    assert tested == set(documented) == set(shipped_alerts())


def test_the_rules_and_the_dashboard_are_valid_and_name_only_metrics_that_exist(tmp_path):
    queries = [target["expr"] for target in dashboard_targets(rate_interval="5m")]
    rules = [*shipped_alerts().values(), *({"record": f"q{n}", "expr": query} for n, query in enumerate(queries))]
    promtool("check", "rules", "--lint-fatal", write_rules(tmp_path / "rules.yaml", rules))

    metrics = Metrics(Counter(), lambda: True)
    metrics.lead([], tuple)
    suffixes = {"counter": ["_total"], "histogram": ["_bucket", "_count", "_sum"], "gauge": [""]}
    exposed = {family.name + suffix for family in metrics.registry.collect() for suffix in suffixes[family.type]}
    used = {name for rule in rules for name in re.findall(r"(\w+){", rule["expr"])}
    assert len(used) > 10
    assert {name for name in used - exposed if not name.startswith("process_")} == set()  # those exist only on Linux
