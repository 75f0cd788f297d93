"""Promise 4: a deleted object is back at once, a deleted workload with the same pods."""

import pytest

from testkit.harness.looking import uid
from testkit.harness.waiting import eventually
from testkit.sample import APP, PARAMETERS, workload


def returns(hello, kind, old):
    eventually(lambda: uid(hello.object(kind)) != uid(old))


@pytest.mark.parametrize("kind", ["Deployment", "StatefulSet", "DaemonSet"])
def test_a_deleted_workload_returns_with_the_same_pods(cluster, publish, create_operand, kind):
    hello = create_operand(publish(workload(kind), parameters=PARAMETERS))
    hello.wait("Ready")
    pods, old = hello.pod_uids(), hello.object(kind)
    cluster.kubectl("delete", kind, "hello", "-n", hello.namespace, "--wait=false")
    returns(hello, kind, old)
    eventually(lambda: hello.object(kind)["status"]["observedGeneration"] and hello.is_ready())
    assert hello.settled_pod_uids() == pods


def test_its_successor_keeps_restarted_at_and_autoscaled_replicas(cluster, publish, create_operand, namespace):
    hello = create_operand(publish(workload(), parameters=PARAMETERS))
    hello.wait("Ready")
    before = hello.pod_uids()
    cluster.patch("Deployment", "hello", namespace, {"spec": {"replicas": 3}}, subresource="scale", manager="scaler")
    cluster.kubectl("rollout", "restart", "deployment/hello", "-n", namespace)
    eventually(lambda: len(hello.pod_uids()) == 3 and hello.pod_uids().isdisjoint(before) and hello.is_ready())
    pods, old = hello.pod_uids(), hello.object("Deployment")
    cluster.apply(
        "apiVersion: autoscaling/v2\nkind: HorizontalPodAutoscaler\nmetadata: {name: hello}\n"
        "spec: {maxReplicas: 9, scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: hello}}",
        namespace,
    )
    cluster.delete("Deployment", "hello", namespace)
    returns(hello, "Deployment", old)
    assert hello.settled_pod_uids() == pods


def test_after_a_foreground_delete_it_is_back_with_new_pods(cluster, publish, create_operand):
    hello = create_operand(publish(workload(), parameters=PARAMETERS))
    hello.wait("Ready")
    pods, old = hello.pod_uids(), hello.object("Deployment")
    cluster.delete("Deployment", "hello", hello.namespace, propagation="Foreground")
    returns(hello, "Deployment", old)
    eventually(lambda: hello.pod_uids().isdisjoint(pods) and hello.is_ready())


@pytest.mark.exclusive
def test_the_pods_survive_a_second_delete_while_the_collector_is_down(cluster, publish, create_operand):
    hello = create_operand(publish(workload(), parameters=PARAMETERS))
    hello.wait("Ready")
    pods, old = hello.pod_uids(), hello.object("Deployment")
    cluster.stop_controllers()
    for _ in range(2):
        cluster.delete("Deployment", "hello", hello.namespace)
        eventually(lambda: "orphan" in hello.object("Deployment")["metadata"]["finalizers"])
    cluster.start_controllers()
    eventually(lambda: uid(hello.object("Deployment")) != uid(old), timeout=90)
    assert hello.settled_pod_uids() == pods


def test_any_other_deleted_object_returns_even_without_the_template(cluster, publish, create_operand):
    template = publish(APP, parameters=PARAMETERS)
    hello = create_operand(template)
    hello.wait("Ready")
    template.delete()
    hello.wait("Resolved", "False", "TemplateNotFound")
    for kind in ("Service", "Role", "RoleBinding", "ConfigMap", "PodDisruptionBudget"):
        old = hello.object(kind)
        cluster.delete(kind, "hello", hello.namespace)
        returns(hello, kind, old)


def test_a_deleted_service_account_returns_and_its_pods_roll_once(cluster, publish, create_operand):
    hello = create_operand(publish(workload(), parameters=PARAMETERS))
    hello.wait("Ready")
    pods = hello.pod_uids()
    cluster.delete("ServiceAccount", "hello", hello.namespace)
    eventually(lambda: hello.pod_uids().isdisjoint(pods) and hello.is_ready())
    hello.reconcile()
    hello.next_pass()
    hello.wait()
    assert len(cluster.list("ReplicaSet", hello.namespace)) == 2


def test_a_suspended_operands_workload_can_be_deleted_and_returns_on_resume(cluster, publish, create_operand):
    hello = create_operand(publish(workload(), parameters=PARAMETERS))
    hello.wait("Ready")
    hello.patch(suspend=True)
    hello.wait("Ready")
    cluster.delete("Deployment", "hello", hello.namespace)
    eventually(lambda: hello.object("Deployment") is None)
    hello.wait("Ready", "False", "Suspended", "Deployment")
    hello.patch(suspend=False)
    hello.wait("Ready")
    assert hello.object("Deployment")
