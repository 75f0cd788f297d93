"""What the operator does to containers that really run, starting from the templates that it ships."""

import pytest

from testkit.clusters.client import ApiError, Client, write_kubeconfig
from testkit.clusters.images import WEB
from testkit.harness.traffic import RequestLoop
from testkit.harness.waiting import consistently, eventually

PROBED = {"image": WEB, "healthPort": 8080, "probePath": "/"}
TOKEN = "/var/run/secrets/kubernetes.io/serviceaccount/token"
WORKLOAD = """
    apiVersion: v1
    kind: Service
    metadata: {name: hello}
    spec: {selector: {app: hello}, ports: [{port: 80, targetPort: 8080}]}
    ---
    apiVersion: apps/v1
    kind: KIND
    metadata: {name: hello}
    spec:
      selector: {matchLabels: {app: hello}}
      template:
        metadata: {labels: {app: hello}}
        spec:
          securityContext: {runAsNonRoot: true, seccompProfile: {type: RuntimeDefault}}
          containers:
            - name: main
              image: IMAGE
              securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}
""".replace("IMAGE", WEB)


@pytest.fixture
def controller(cluster, create_operand, namespace):
    allowed = {"spec": {"allowedNamespaces": [namespace]}}
    eventually(lambda: cluster.patch("OperandTemplate", "controller-1.0.0", None, allowed))
    rules = [{"apiGroups": [""], "resources": ["configmaps"], "verbs": ["list"]}]
    operand = create_operand("controller", values={**PROBED, "rules": rules})
    operand.wait("Ready", timeout=60)
    return operand


@pytest.fixture
def as_pod(cluster, tmp_path):
    """A client with the token that the kubelet gave to a pod."""

    def as_pod(pod):
        name = pod["metadata"]["name"]
        token = cluster.kubectl("exec", "-n", pod["metadata"]["namespace"], name, "--", "cat", TOKEN)
        return Client(write_kubeconfig(tmp_path / name, cluster.server, cluster.certificate_authority, token))

    return as_pod


def test_the_namespace_refuses_a_pod_that_is_not_restricted(cluster, namespace):
    assert "violates PodSecurity" in cluster.kubectl("run", "-n", namespace, "plain", "--image", WEB, check=False)


def test_web_service_serves_its_files_and_rolls_when_they_change(cluster, namespace, serve):
    hello = serve(values={"files": {"index.html": "first"}, "filesPath": "/www"})
    assert eventually(lambda: cluster.fetch("hello", namespace)) == "first"
    pods = hello.pod_uids()

    hello.patch(values={"files": {"index.html": "second"}})
    hello.wait("Ready", timeout=60)

    assert hello.pod_uids().isdisjoint(pods)
    eventually(lambda: cluster.fetch("hello", namespace) == "second")


def test_a_controller_has_the_rights_that_it_asked_for_and_no_more(controller, namespace, as_pod):
    client = as_pod(controller.pods()[0])

    client.create({"apiVersion": "coordination.k8s.io/v1", "kind": "Lease", "metadata": {"name": "lead"}}, namespace)
    assert client.list("ConfigMap", namespace)
    with pytest.raises(ApiError, match="403"):
        client.list("Secret", namespace)


def test_a_deleted_service_account_returns_and_its_pods_roll_once(cluster, controller, namespace, as_pod):
    old = controller.pod_uids()

    cluster.kubectl("delete", "serviceaccount", "-n", namespace, controller.name, "--wait=false")

    eventually(lambda: controller.pod_uids().isdisjoint(old) and controller.is_ready(), 60)
    new = controller.restarts()
    assert all(as_pod(pod).list("ConfigMap", namespace) for pod in controller.pods())
    controller.reconcile()
    consistently(lambda: controller.restarts() == new)
    assert len(cluster.list("ReplicaSet", namespace)) == 2


@pytest.mark.parametrize("kind", ["Deployment", "StatefulSet", "DaemonSet"])
def test_a_deleted_workload_returns_with_the_same_containers(cluster, namespace, serve, publish, kind):
    hello = serve(publish(WORKLOAD.replace("KIND", kind)))
    uid, containers = hello.object(kind)["metadata"]["uid"], container_ids(hello)

    with RequestLoop(cluster, "hello", namespace) as requests:
        cluster.kubectl("delete", kind, "-n", namespace, "hello", "--wait=false")
        eventually(lambda: hello.object(kind)["metadata"]["uid"] != uid and hello.is_ready())
        consistently(lambda: container_ids(hello) == containers)

    assert requests.failures == []
    # They are adopted, not merely left running: the new workload replaces one that goes.
    cluster.kubectl("delete", "pod", "-n", namespace, hello.pods()[0]["metadata"]["name"], "--now")
    eventually(lambda: len(container_ids(hello)) == len(containers) and len(container_ids(hello) - containers) == 1)


def test_node_agent_runs_on_every_node_even_a_cordoned_one(cluster, nodes, create_operand):
    nodes.allow(nodes.names[0])
    agent = create_operand("node-agent", values=PROBED)
    agent.wait("Ready", timeout=60)

    assert set(nodes.of(agent)) >= set(nodes.names)
    assert {cluster.http_get(pod["status"]["podIP"], 8080) for pod in agent.pods()} == {f"Hello from {WEB}\n"}
    assert agent.objects("PodDisruptionBudget") == []


def container_ids(operand):
    return {pod["status"]["containerStatuses"][0]["containerID"] for pod in operand.pods()}
