"""Status tells the truth. The harness checks the summary's invariants on every status that these tests cause."""

import json

import pytest

from outlast.api.times import epoch_of
from testkit.harness.looking import runs
from testkit.harness.waiting import eventually
from testkit.sample import CLAIM, PARAMETERS, app, config, workload

STATEFUL = workload("StatefulSet", replicas=1, spec="serviceName: db")


@pytest.fixture
def template(publish):
    return publish(app(), parameters=PARAMETERS)


def test_installed_holds_through_every_failure_that_leaves_the_operand_deployed(template, create_operand):
    hello = create_operand(template, version="1.x", timeout="2s")
    eventually(lambda: runs(hello, "1.0.0"))
    since, pods = hello.condition("Installed")["lastTransitionTime"], hello.pod_uids()

    def fails_with(reason):
        hello.wait("Ready", False, reason)
        installed = hello.condition("Installed")
        assert (installed["status"], installed["lastTransitionTime"]) == ("True", since)
        assert hello.installed_version() == "1.0.0"
        assert pods <= hello.pod_uids()

    hello.patch(version="7.x")
    fails_with("NoMatchingVersion")
    hello.patch(version="1.x", values={"image": 7})
    fails_with("InvalidValues")
    hello.patch(values={"image": None})
    bad = template.release("1.1.0", app("crash"))
    fails_with("RolledBack")
    bad.delete()
    template.delete()
    fails_with("TemplateNotFound")


def test_an_operand_without_a_template_is_absent_until_one_comes(publish, package, create_operand):
    hello = create_operand(package)
    hello.wait("Reconciling", True, "TemplateNotFound", package)
    hello.patch(timeout="1s")
    hello.wait("Stalled", True, "TemplateNotFound", package)
    hello.patch(timeout="1m")
    hello.wait("Reconciling", True, "TemplateNotFound", package)
    assert hello.matching("Installed", False, "Absent")
    assert hello.installed_version() is None
    publish(app(), package=package, parameters=PARAMETERS)
    hello.wait()
    assert hello.condition("Stalled") is hello.condition("Reconciling") is None
    assert {c["observedGeneration"] for c in hello.status()["conditions"]} == {3}


def test_a_false_bipolar_condition_outranks_all_and_never_lingers(template, create_operand):
    hello = create_operand(template, approvedVersions=["1.0.0"])
    hello.wait("Approved")
    hello.wait()
    hello.patch(approvedVersions=["2.0.0"], version="7.x")
    hello.wait("Ready", False, "UnapprovedVersion")
    assert hello.matching("Resolved", False, "NoMatchingVersion")
    hello.patch(approvedVersions=None)
    hello.wait("Ready", False, "NoMatchingVersion")
    assert hello.condition("Approved") is None


@pytest.mark.parametrize(
    ("image", "reason", "cause"),
    [
        ("missing:1", "Unhealthy", "cannot pull image missing:1"),
        ("crash", "Unhealthy", "exit code 3"),
        ("unschedulable", "Progressing", "Insufficient cpu"),
    ],
)
def test_kubectl_get_names_the_pod_and_the_cause(
    cluster, operator, namespace, template, create_operand, image, reason, cause
):
    hello = create_operand(template, values={"image": image})
    hello.wait("Healthy", False, reason, cause)
    row = cluster.kubectl("get", "operands", "-n", namespace, "--no-headers")
    assert cause in row
    assert hello.pods()[0]["metadata"]["name"] in row
    operator.settle(namespace)


@pytest.mark.parametrize("manifests", [app(), STATEFUL], ids=["Deployment", "StatefulSet"])
def test_a_quota_is_named(cluster, namespace, publish, create_operand, manifests):
    hard = {"hard": {"pods": "0"}}
    cluster.apply({"apiVersion": "v1", "kind": "ResourceQuota", "metadata": {"name": "tiny"}, "spec": hard}, namespace)
    cluster.patch("ResourceQuota", "tiny", namespace, {"status": {**hard, "used": {"pods": "0"}}}, subresource="status")
    create_operand(publish(manifests, parameters=PARAMETERS)).wait("Ready", False, "Unhealthy", "exceeded quota: tiny")


def test_a_later_crash_is_reported_and_so_is_the_recovery(cluster, namespace, template, create_operand):
    hello = create_operand(template)
    hello.wait()
    cluster.make_pods("crash", namespace)
    hello.wait("Ready", False, "Unhealthy", "exit code 3")
    assert hello.matching("Installed")
    cluster.make_pods("ready", namespace)
    hello.wait()


def test_a_cause_that_comes_while_the_workload_is_unchanged_is_seen(cluster, namespace, template, create_operand):
    hello = create_operand(template, values={"image": "slow"})
    hello.wait("Reconciling", True, "Progressing", "not ready")
    cluster.make_pods("crash", namespace)
    hello.wait("Ready", False, "Unhealthy", "exit code 3")


@pytest.fixture
def gauges(cluster, token, grant):
    """A custom kind that has a status, and the manifest of one object of it."""
    group, kind = f"{token}.example.org", f"Gauge{token}"
    cluster.apply(f"""
        apiVersion: apiextensions.k8s.io/v1
        kind: CustomResourceDefinition
        metadata: {{name: gauges.{group}}}
        spec:
          group: {group}
          scope: Namespaced
          names: {{kind: {kind}, plural: gauges}}
          versions:
          - name: v1
            served: true
            storage: true
            subresources: {{status: {{}}}}
            schema: {{openAPIV3Schema: {{type: object, x-kubernetes-preserve-unknown-fields: true}}}}
    """)
    grant(group, "gauges")
    return kind, f"{{apiVersion: {group}/v1, kind: {kind}, metadata: {{name: g}} }}\n"


@pytest.fixture
def gauge(cluster, namespace, gauges, publish, create_operand):
    """An Operand of one object of a custom kind, and that kind."""
    kind, manifest = gauges
    hello = create_operand(publish(manifest))
    hello.wait("Healthy", False, "Progressing", "is waiting for its controller")
    cluster.patch(kind, "g", namespace, {"status": {"observedGeneration": 1}}, subresource="status")
    hello.wait()
    return hello, kind


@pytest.mark.exclusive
def test_installed_is_unknown_while_what_is_deployed_cannot_be_read(cluster, operator, token, grant, gauge):
    hello, _ = gauge
    operator.stop()
    cluster.delete("ClusterRole", f"grant-{token}-0")
    eventually(lambda: token not in str([role.get("rules") for role in cluster.list("ClusterRole")]))
    operator.start()
    hello.wait("Installed", "Unknown", "LookupFailed")
    assert hello.installed_version() == "1.0.0"
    grant(f"{token}.example.org", "gauges")
    hello.wait()


def test_the_next_phase_waits_a_little_for_a_first_status_that_never_comes(gauges, publish, create_operand):
    kind, manifest = gauges
    hello = create_operand(publish(manifest + config(annotations='{outlast.dev/phase: "1"}')), timeout="8s")
    hello.wait()
    first, second = (epoch_of(hello.objects(each)[0]["metadata"]["creationTimestamp"]) for each in (kind, "ConfigMap"))
    assert second - first >= 4


def test_an_operand_waits_for_the_secret_that_its_values_come_from(template, create_operand):
    source = {"kind": "Secret", "name": "later", "key": "image", "path": "image"}
    create_operand(template, valuesFrom=[source]).wait("Reconciling", True, "InvalidValues", "later does not exist")


def test_a_custom_kind_is_judged_by_kstatus(cluster, namespace, gauge):
    hello, kind = gauge
    for type, status, reason in [("Stalled", "True", "Unhealthy"), ("Ready", "False", "Progressing")]:
        conditions = [{"type": type, "status": status, "message": f"{type} says so"}]
        cluster.patch(kind, "g", namespace, {"status": {"conditions": conditions}}, subresource="status")
        hello.wait("Healthy", False, reason, f"{type} says so")
    cluster.patch(kind, "g", namespace, {"status": {"conditions": None}}, subresource="status")
    hello.wait()


def test_status_gives_no_tick_to_a_claim_that_nothing_can_bind(cluster, namespace, publish, create_operand):
    create_operand(publish(CLAIM.replace("spec: {", "spec: {storageClassName: missing, "))).wait("Applied")
    eventually(lambda: cluster.list("Event", namespace))
    assert " PersistentVolumeClaim hello  is not bound" in (
        shown := cluster.outlast("status", "hello", "-n", namespace).stdout
    )
    assert "✓ PersistentVolumeClaim" not in shown


def test_a_warning_of_the_api_server_is_one_event_and_is_shown_by_diff(
    cluster, namespace, template, create_operand, tmp_path
):
    cluster.patch(
        "Namespace", namespace, None, {"metadata": {"labels": {"pod-security.kubernetes.io/warn": "restricted"}}}
    )
    hello = create_operand(template, version="*")
    hello.wait()
    template.release("1.1.0", app("app:2"))
    eventually(lambda: runs(hello, "1.1.0") and any(event["reason"] == "Revised" for event in hello.events()))
    [warning] = [event for event in hello.events() if event["reason"] == "APIWarning"]
    assert warning["message"].startswith(f"Deployment {namespace}/hello: would violate PodSecurity")
    edited = {key: hello.get()[key] for key in ("apiVersion", "kind", "spec")} | {"metadata": {"name": "hello"}}
    edited["spec"]["values"] = {"image": "app:3"}
    (tmp_path / "hello.json").write_text(json.dumps(edited))
    shown = cluster.outlast("diff", tmp_path / "hello.json", "-n", namespace, check=False)
    assert (shown.stdout + shown.stderr).count("would violate PodSecurity") == 1
