"""What others change is undone, and what other controllers own is left alone."""

import pytest

from testkit.harness.waiting import eventually
from testkit.sample import APP, PARAMETERS, workload

AUTOSCALER = """
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata: {name: hello}
spec: {maxReplicas: 9, scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: hello}}
"""


@pytest.fixture
def template(publish):
    return publish(APP, parameters=PARAMETERS)


@pytest.fixture
def hello(template, create_operand):
    operand = create_operand(template)
    operand.wait("Ready")
    return operand


def kubectl(hello, *arguments):
    hello.cluster.kubectl("-n", hello.namespace, *arguments)


def pod_spec(hello):
    return hello.object("Deployment")["spec"]["template"]["spec"]


@pytest.mark.parametrize(
    "command",
    [
        "set image deployment/hello main=other",
        "set env deployment/hello DEBUG=1",
        "set env deployment/hello GREETING-",
        "scale deployment/hello --replicas=5",
        'patch deployment/hello -p {"spec":{"template":{"spec":{"nodeSelector":{"a":"b"}}}}}',
    ],
)
def test_an_edit_by_hand_is_undone(hello, command):
    spec = hello.object("Deployment")["spec"]
    kubectl(hello, *command.split())
    eventually(lambda: hello.object("Deployment")["spec"] == spec)
    eventually(lambda: any(event["reason"] == "Repaired" and "/spec/" in event["message"] for event in hello.events()))


def test_kinds_without_a_generation_are_repaired(hello):
    kubectl(hello, "patch", "configmap/hello", "-p", '{"data":{"greeting":"bye","more":"x"}}')
    kubectl(
        hello, "patch", "role/hello", "--type=json", "-p", '[{"op":"add","path":"/rules/0/verbs/-","value":"delete"}]'
    )
    eventually(lambda: hello.object("ConfigMap")["data"] == {"greeting": "hello"})
    eventually(lambda: hello.object("Role")["rules"][0]["verbs"] == ["get"])


def test_stripped_labels_are_restored(hello):
    pods = hello.pod_uids()
    kubectl(
        hello, "label", "deployment/hello", "serviceaccount/hello", "outlast.dev/operand-", "outlast.dev/namespace-"
    )
    hello.cluster.patch("ConfigMap", "hello", hello.namespace, {"metadata": {"labels": None, "annotations": None}})
    for kind in ("Deployment", "ServiceAccount", "ConfigMap"):
        eventually(lambda kind=kind: hello.objects(kind))
    hello.wait("Ready")
    assert hello.pod_uids() == pods


def test_rollout_restart_gives_exactly_one_rollout(hello):
    pods = hello.pod_uids()
    kubectl(hello, "rollout", "restart", "deployment/hello")
    eventually(lambda: hello.pod_uids().isdisjoint(pods) and hello.is_ready())
    pods = hello.pod_uids()
    kubectl(hello, "annotate", "deployment/hello", "note=provokes-an-apply")
    eventually(lambda: "note" not in hello.object("Deployment")["metadata"]["annotations"])
    assert hello.settled_pod_uids() == pods
    assert len(hello.cluster.list("ReplicaSet", hello.namespace)) == 2


def test_an_autoscalers_replicas_are_left_alone_also_across_an_upgrade(cluster, template, hello):
    cluster.apply(AUTOSCALER, hello.namespace)
    hello.patch(version="*")
    hello.wait("Ready")
    cluster.patch("Deployment", "hello", hello.namespace, {"spec": {"replicas": 4}}, subresource="scale", manager="hpa")
    template.release("1.1.0", workload(image="app:2"))
    eventually(lambda: hello.installed_version() == "1.1.0")
    assert hello.object("Deployment")["spec"]["replicas"] == 4


def test_what_other_controllers_inject_is_kept_without_a_fight(cluster, operator, hello):
    sidecar = {"spec": {"template": {"spec": {"containers": [{"name": "proxy", "image": "proxy"}]}}}}
    cluster.patch("Deployment", "hello", hello.namespace, sidecar, type="strategic", manager="injector")
    cluster.patch(
        "ServiceAccount", "hello", hello.namespace, {"imagePullSecrets": [{"name": "pull"}]}, manager="injector"
    )
    hello.patch(values={"image": "app:2"})
    hello.wait("Ready")
    assert {container["image"] for container in pod_spec(hello)["containers"]} == {"proxy", "app:2"}
    assert hello.object("ServiceAccount")["imagePullSecrets"] == [{"name": "pull"}]
    assert hello.condition("Drifted")["status"] == "False"


def test_an_injected_ca_bundle_is_kept(cluster, publish, create_operand, namespace, token):
    webhook = f"""
        apiVersion: admissionregistration.k8s.io/v1
        kind: ValidatingWebhookConfiguration
        metadata: {{name: {token}}}
        webhooks:
        - {{name: a.example.org, sideEffects: None, admissionReviewVersions: [v1], timeoutSeconds: 5,
           clientConfig: {{caBundle: "", service: {{name: hello, namespace: {namespace}}}}}}}
    """
    create_operand(publish(webhook, clusterScoped=True, allowedNamespaces=[namespace])).wait("Ready")
    kind = "ValidatingWebhookConfiguration"
    inject = [{"op": "add", "path": "/webhooks/0/clientConfig/caBundle", "value": "Y2E="}]
    cluster.patch(kind, token, None, inject, manager="cainjector")
    cluster.patch(kind, token, None, [{"op": "add", "path": "/webhooks/0/timeoutSeconds", "value": 9}])
    eventually(lambda: cluster.get(kind, token)["webhooks"][0]["timeoutSeconds"] == 5)
    assert cluster.get(kind, token)["webhooks"][0]["clientConfig"]["caBundle"] == "Y2E="


def test_report_mode_names_object_field_and_manager_and_changes_nothing(hello):
    hello.patch(drift={"mode": "Report"})
    hello.wait("Ready")
    kubectl(hello, "set", "image", "deployment/hello", "main=other")
    message = hello.wait("Drifted", "True")["message"]
    assert (
        message == f"Deployment {hello.namespace}/hello: /spec/template/spec/containers/0/image changed by kubectl-set"
    )
    assert pod_spec(hello)["containers"][0]["image"] == "other"
    hello.patch(drift={"mode": "Repair"})
    hello.wait("Drifted", "False")
    assert pod_spec(hello)["containers"][0]["image"] == "app:1"


def test_an_ignored_field_keeps_its_live_value_through_a_new_revision(hello):
    hello.patch(drift={"ignore": [{"kind": "Deployment", "paths": ["/spec/replicas"]}]})
    hello.wait("Ready")
    kubectl(hello, "scale", "deployment/hello", "--replicas=1")
    hello.patch(values={"image": "app:2"})
    hello.wait("Ready")
    assert hello.object("Deployment")["spec"]["replicas"] == 1


def test_a_suspended_operand_reports_drift_and_repairs_on_resume(hello):
    hello.patch(suspend=True, values={"replicas": 1})
    hello.wait("Ready", "False", "Suspended")
    kubectl(hello, "patch", "configmap/hello", "-p", '{"data":{"greeting":"bye"}}')
    hello.wait("Drifted", "True", message="/data/greeting")
    assert (hello.object("ConfigMap")["data"]["greeting"], len(hello.pods())) == ("bye", 2)
    hello.patch(suspend=False)
    hello.wait("Ready")
    assert (hello.object("ConfigMap")["data"]["greeting"], len(hello.pods())) == ("hello", 1)


def test_a_fight_is_slowed_and_names_the_other_manager(cluster, hello):
    def revert():
        cluster.patch("ConfigMap", "hello", hello.namespace, {"data": {"greeting": "mine"}}, manager="rival")
        return hello.matching("Drifted", "True", "Contested", "changed by rival")

    eventually(revert)
    hello.wait("Drifted", "False")
    assert hello.object("ConfigMap")["data"] == {"greeting": "hello"}
