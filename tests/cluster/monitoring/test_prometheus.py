"""A real Prometheus scrapes a leader and a standby, and each shipped alert fires for a real cause and then clears.

Only durations differ from the chart's rules. tests/installers/test_alerts.py checks those, and the thresholds.
An API server that is slow and fails is a proxy in front of the real one.
"""

import itertools
import re
from datetime import timedelta

import pytest

from testkit.certificates import HOST, self_signed
from testkit.charts import chart
from testkit.harness.handles import Operand, Policy
from testkit.harness.operator import Operator
from testkit.harness.prometheus import Prometheus, dashboard_targets, shipped_alerts
from testkit.harness.proxy import Proxy, Refuse
from testkit.harness.waiting import eventually
from testkit.sample import PARAMETERS, app, config

MINUTE = 250  # milliseconds
PATIENCE = 90
SECRET = "apiVersion: v1\nkind: Secret\nmetadata: {name: hello}\n"
JINJA_TLS = f'{{% set tls = certificate("serving", "{HOST}") %}}\n{SECRET}' + (
    "stringData: {tls.crt: {{ tls.cert }}, tls.key: {{ tls.key }}, ca.crt: {{ tls.ca }} }"
)
CHART_TLS = f'{{{{- $tls := genSelfSignedCert "web" nil (list "{HOST}") 365 }}}}\n{SECRET}' + (
    "data: {tls.crt: {{ $tls.Cert | b64enc }}, tls.key: {{ $tls.Key | b64enc }} }"
)


def shortened(rule):
    """The window that bridges a change of leader stays as it is, since that takes real seconds."""
    windows = r"(last_over_time\(.*?\])|\[(\d+)m\]"
    expression = re.sub(windows, lambda found: found[1] or f"[{int(found[2]) * MINUTE}ms]", rule["expr"])
    expression = re.sub(r"\* 60\b", f"* {MINUTE / 1000}", expression)
    return {**rule, "expr": expression, "for": f"{int(rule['for'].removesuffix('m')) * MINUTE}ms"}


def named(labels):
    """An alert's name, and the values of the labels that tell it from others of that name."""
    common = ("__name__", "alertname", "alertstate", "severity", "namespace", "job")
    return labels["alertname"], *(value for name, value in sorted(labels.items()) if name not in common)


class Alerts:
    def __init__(self, prometheus):
        self.prometheus, self.caused = prometheus, set()

    def active(self):
        return {named(alert["labels"]) for alert in self.prometheus.alerts()}

    def have_fired(self):
        return {named(each["metric"]) for each in self.prometheus.history('ALERTS{alertstate="firing"}')}

    def wait_for(self, *expected, meanwhile=lambda: None):
        def fired():
            meanwhile()
            missing = set(expected) - self.have_fired()
            assert not missing, f"{missing} did not fire"
            return True

        eventually(fired, PATIENCE)
        self.caused |= {name for name, *_ in expected}

    def wait_until_clear(self):
        def cleared():
            assert not (active := self.active()), f"{active} did not clear"
            return True

        eventually(cleared, PATIENCE)


@pytest.fixture
def prometheus(cluster, token):
    with Prometheus(cluster.workspace.child(token), list(map(shortened, shipped_alerts().values()))) as prometheus:
        yield prometheus


@pytest.fixture
def proxy(cluster):
    with Proxy(cluster) as proxy:
        yield proxy
        Operator(cluster, "operator-second").kill()


@pytest.fixture
def install(cluster, namespace):
    """As `create_operand`, which would start an operator."""

    def install(template, name, namespace=namespace, **spec):
        return Operand.create(cluster, {"name": name, "namespace": namespace}, {"package": template.package, **spec})

    return install


@pytest.fixture
def adopt_old_certificate(cluster, create_namespace, publish, install):
    """Its renewal would take ten minutes, if the Operand were not suspended meanwhile."""

    def adopt(manifests, **spec):
        metadata = {"name": "hello", "namespace": (namespace := create_namespace())}
        data = self_signed(age=timedelta(days=360), left=timedelta(days=5))
        cluster.create({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "stringData": data})
        return install(publish(manifests, allowedNamespaces=[namespace], **spec), "hello", namespace, adopt=True)

    return adopt


@pytest.mark.exclusive
def test_every_alert_fires_and_clears_and_the_dashboard_shows_it(
    cluster, new_package, prometheus, proxy, publish, install, adopt_old_certificate, create_policy, token
):
    alerts = Alerts(prometheus)
    alerts.wait_for(("OutlastHasNoLeader",))
    first = Operator(cluster).install().start()
    second = first.replica(server=proxy.url, wait=False)
    prometheus.scrape({"first": first.port, "second": second.port})
    eventually(lambda: prometheus.query('outlast_leader{pod="first"}'))  # or it might miss the rise of a counter

    release, shaped = (publish(app(), parameters=PARAMETERS, rollout={"timeout": "1s"}) for _ in range(2))
    upgraded, reshaped = install(release, "upgraded", version="*"), install(shaped, "reshaped")
    edited = install(publish(config()), "edited")
    certified = adopt_old_certificate(JINJA_TLS), adopt_old_certificate(None, chart=chart(CHART_TLS))
    for operand in (upgraded, reshaped, edited, *certified):
        operand.wait()
    for operand in certified:
        operand.patch(suspend=True)
    bad = release.release("2.0.0", app("crash"))
    policy = create_policy(match={"packages": [shaped.package]}, values={"image": "crash"}, rollout={"timeout": "1s"})
    lasting = {
        ("OutlastOperandsStalled",),
        ("OutlastOperandsNotReady",),
        ("OutlastRolloutHalted", "OperandTemplate", bad.name),
        ("OutlastRolloutHalted", "OperandPolicy", policy.name),
        *(("OutlastCertificateNearExpiry", "hello", operand.namespace) for operand in certified),
    }

    def edit(data="mine"):
        cluster.patch("ConfigMap", "edited", edited.namespace, {"data": {"greeting": data}}, manager="kubectl-edit")

    alerts.wait_for(*lasting, ("OutlastRolledBack",), ("OutlastKeepsRepairing", "ConfigMap"), meanwhile=edit)
    edit("hello")
    summaries = " ".join(alert["annotations"]["summary"] for alert in prometheus.alerts())
    assert f"{certified[0].namespace}/hello has not been renewed, and expires in 4d 23h" in summaries
    assert f"rollout of OperandPolicy {policy.name}." in summaries

    # The standby adds nothing to the leader's figures. When it takes over, no alert clears or starts again.
    def reporters():
        figures = 'outlast_operands or {__name__=~"outlast_(rollout|certificate|contested|queue)_.*"}'
        return {each["metric"]["pod"] for each in prometheus.query(figures)}

    def began():
        return {named(each["labels"]): each["activeAt"] for each in prometheus.alerts()}

    eventually(lambda: second.is_ready() and len(prometheus.query("outlast_leader")) == 2 and reporters())
    assert eventually(reporters) == {"first"}
    before = began()
    first.stop()
    eventually(lambda: prometheus.query('outlast_operands{pod="second"}'), PATIENCE)

    # Each pass over these waits 5.5 s for its refusal, and they are more than their queue takes at once.
    proxy.rule = lambda call: Refuse(503, delay=5.5) if call.is_write and call.name.startswith("slow-") else None
    match = {"match": {"packages": [new_package()]}}
    numbers, slow = itertools.count(), []

    def add_policies():
        while len(slow) < 150 and second.metrics()['outlast_queue_depth{queue="policies"}'] < 8:
            slow.append(Policy.create(cluster, {"name": f"slow-{next(numbers)}-{token}"}, match))

    failing = ("OutlastQueueBacklog", "policies"), ("OutlastSlowPasses", "OperandPolicy"), ("OutlastRequestsFail",)
    alerts.wait_for(*failing, meanwhile=add_policies)
    after = began()
    assert {alert: after.get(alert) for alert in lasting} == {alert: before[alert] for alert in lasting}

    proxy.heal()
    release.release("2.0.1", app("app:2"), rollout={})
    policy.patch(values={"image": "app:2"}, rollout={"timeout": None})
    certified[0].patch(suspend=False)
    certified[0].annotate({"outlast.dev/rotate": '{"serving": "1"}'})
    certified[1].delete()
    alerts.wait_until_clear()
    eventually(
        lambda: prometheus.query('outlast_operands{condition="Ready",status="True"} == 4')
    )  # it is still scraped
    assert bad.status()["halted"]

    assert alerts.caused == set(shipped_alerts()), "cause every alert in this test"
    assert not prometheus.history('count({exported_namespace!=""} or {exported_pod!=""} or {exported_job!=""})')
    for target in dashboard_targets(rate_interval="3s"):
        found = prometheus.history(target["expr"])
        assert any(value != "NaN" for each in found for _, value in each["values"]), target["expr"]
        assert set(re.findall(r"{{(\w+)}}", target["legendFormat"])) == set(found[0]["metric"]), target["expr"]
