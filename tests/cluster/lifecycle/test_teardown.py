"""Deleting an Operand."""

from testkit.harness.looking import record_of
from testkit.harness.waiting import eventually
from testkit.sample import APP, CLAIM, PARAMETERS, PASSWORD, config, job, workload

KINDS = ("Deployment", "Service", "Role", "RoleBinding", "ConfigMap", "ServiceAccount", "PodDisruptionBudget")


def test_everything_goes_but_the_rights_only_after_the_pods(cluster, publish, create_operand, namespace):
    hello = create_operand(publish(APP, parameters=PARAMETERS))
    hello.wait("Ready")
    pod = hello.pods()[0]["metadata"]["name"]
    cluster.patch("Pod", pod, namespace, {"metadata": {"finalizers": ["example.org/slow-to-stop"]}})
    hello.delete()
    hello.wait("Ready", "False", "TearingDown", "waiting for Deployment")
    hello.next_pass()
    assert hello.object("RoleBinding") and hello.object("ServiceAccount")
    cluster.patch("Pod", pod, namespace, {"metadata": {"finalizers": None}})
    eventually(hello.is_gone)
    assert [kind for kind in KINDS if hello.objects(kind)] == []
    assert record_of(hello) is None


def test_an_orphan_keeps_running_and_the_same_operand_takes_it_back(publish, create_operand):
    template = publish(APP + PASSWORD, parameters=PARAMETERS)
    hello = create_operand(template, deletionPolicy="Orphan")
    hello.wait("Ready")
    pods, password = hello.pod_uids(), hello.object("Secret")["data"]
    hello.delete(wait=True)
    assert "finalizers" not in hello.object("Deployment")["metadata"]
    template.release("1.1.0")
    again = create_operand(template)
    again.wait("Ready")
    assert (again.pod_uids(), again.object("Secret")["data"], again.installed_version()) == (pods, password, "1.0.0")
    assert again.object("Deployment")["metadata"]["finalizers"] == ["outlast.dev/lifecycle"]


def test_a_kept_claim_and_its_password_outlive_the_operand(publish, create_operand):
    kept = config(annotations='{outlast.dev/keep: "true"}')
    template = publish(workload() + CLAIM + PASSWORD + kept, parameters=PARAMETERS)
    hello = create_operand(template)
    hello.wait("Ready")
    password = hello.object("Secret")["data"]
    hello.delete(wait=True)
    assert hello.object("PersistentVolumeClaim") and hello.object("ConfigMap")
    assert hello.object("Deployment") is None
    create_operand(template).wait("Ready")
    assert hello.object("Secret")["data"] == password


def test_a_teardown_job_runs_after_the_webhook_goes_and_before_the_workloads_do(
    cluster, publish, create_operand, namespace, token
):
    webhook = f"""---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata: {{name: {token}}}
webhooks:
- {{name: a.example.org, sideEffects: None, admissionReviewVersions: [v1], rules: [],
   clientConfig: {{service: {{name: hello, namespace: {namespace}}}}}}}
"""
    hook = job("cleanup", image="slow", annotations="{outlast.dev/hook: teardown}")
    template = publish(
        workload() + webhook + hook, parameters=PARAMETERS, clusterScoped=True, allowedNamespaces=[namespace]
    )
    hello = create_operand(template, values={"image": "slow"})
    hello.wait("Applied", "False", message=f"ValidatingWebhookConfiguration {token} waits for Deployment")
    assert cluster.get("ValidatingWebhookConfiguration", token) is None
    eventually(lambda: len(hello.pods()) == 2)
    cluster.release_pods(namespace)
    hello.wait("Ready")
    assert cluster.get("ValidatingWebhookConfiguration", token) and hello.object("Job", "cleanup") is None
    hello.delete()
    hello.wait("Ready", "False", "TearingDown", "cleanup to finish")
    assert cluster.get("ValidatingWebhookConfiguration", token) is None
    assert "deletionTimestamp" not in hello.object("Deployment")["metadata"]
    eventually(lambda: cluster.list("Pod", namespace, "job-name=cleanup"))
    cluster.release_pods(namespace)
    eventually(hello.is_gone)
    assert hello.objects("Job") == hello.objects("Deployment") == []


def test_a_failed_teardown_job_is_reported_and_holds_nothing_up(publish, create_operand):
    hello = create_operand(
        publish(config() + job("cleanup", image="crash", annotations="{outlast.dev/hook: teardown}"))
    )
    hello.wait("Ready")
    hello.delete(wait=True)
    eventually(lambda: "TeardownJobFailed" in {event["reason"] for event in hello.events()})


def test_a_namespace_with_an_operand_can_be_deleted(cluster, publish, create_operand, namespace):
    hook = job("cleanup", annotations="{outlast.dev/hook: teardown}")
    hello = create_operand(publish(APP + hook, parameters=PARAMETERS))
    hello.wait("Ready")
    cluster.delete("Namespace", namespace)
    eventually(lambda: cluster.get("Namespace", namespace) is None, timeout=90)
    assert record_of(hello) is None
