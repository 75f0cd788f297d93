"""restore, remove and eject, with an operator and without."""

import base64
import json

import pytest
import yaml

from testkit.harness import installation
from testkit.harness.looking import record_of, secret_value
from testkit.harness.waiting import eventually
from testkit.sample import CONFIGURED_APP, PARAMETERS
from tests.cluster.cli.subjects import tenant

MORE = """
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: store}
spec:
  selector: {matchLabels: {app: store}}
  template:
    metadata: {labels: {app: store}, annotations: {own: "yes"}}
    spec: {containers: [{name: main, image: "db:1", envFrom: [{secretRef: {name: "{{ operand.name }}"}}]}]}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: data}
spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: "{{ operand.namespace }}"}
rules: []
---
apiVersion: batch/v1
kind: Job
metadata: {name: farewell, annotations: {outlast.dev/hook: teardown}}
spec:
  template: {spec: {restartPolicy: Never, containers: [{name: main, image: "job:1"}]}}
"""
KINDS = (
    *("Deployment", "StatefulSet", "ReplicaSet", "ControllerRevision", "Pod", "Service", "EndpointSlice"),
    *("ConfigMap", "Secret", "ServiceAccount", "PodDisruptionBudget", "PersistentVolumeClaim"),
)


@pytest.fixture
def large(cluster, namespace, publish, create_operand):
    template = publish(CONFIGURED_APP + MORE, parameters=PARAMETERS, clusterScoped=True, allowedNamespaces=[namespace])
    operand = create_operand(template)
    operand.wait()
    yield operand
    cluster.delete("ClusterRole", namespace)


def everything(cluster, namespace):
    return [*(obj for kind in KINDS for obj in cluster.list(kind, namespace)), cluster.get("ClusterRole", namespace)]


def traces(cluster, namespace):
    """The checksum is the one trace that eject says it leaves."""
    texts = {f"{obj['kind']} {obj['metadata']['name']}": json.dumps(obj) for obj in everything(cluster, namespace)}
    return {name: text for name, text in texts.items() if "outlast" in text.replace("outlast.dev/config-checksum", "")}


def pods(cluster, namespace):
    return {pod["metadata"]["uid"] for pod in cluster.list("Pod", namespace)}


def templates(cluster, namespace):
    workloads = (obj for kind in ("Deployment", "StatefulSet") for obj in cluster.list(kind, namespace))
    return [(obj["metadata"]["uid"], obj["spec"]["template"]) for obj in workloads]


def orphaned(operand):
    operand.wait()
    operand.patch(deletionPolicy="Orphan")
    operand.delete(wait=True)
    return operand


def test_eject_leaves_no_trace_and_restarts_nothing(cluster, namespace, large):
    before = pods(cluster, namespace), templates(cluster, namespace)
    assert cluster.get("ClusterRole", namespace)["metadata"]["ownerReferences"]
    declined = cluster.outlast("eject", "hello", "-n", namespace, input="n\n", check=False)
    assert (declined.returncode, declined.stdout, large.is_ready()) == (1, "", True)

    ejected = cluster.outlast("eject", "hello", "-n", namespace, input="y\n")

    assert large.is_gone()
    assert record_of(large) is None
    eventually(lambda: traces(cluster, namespace) == {})
    assert "ownerReferences" not in cluster.get("ClusterRole", namespace)["metadata"]
    assert "outlast" not in ejected.stdout
    assert "outlast.dev/config-checksum" in ejected.stderr
    assert "Job" not in {manifest["kind"] for manifest in yaml.safe_load_all(ejected.stdout)}
    cluster.kubectl("apply", "--server-side", "-f", "-", input=ejected.stdout)
    cluster.kubectl(
        "apply", "--server-side", "-f", "-", input=ejected.stdout.replace("greeting: hello", "greeting: hi")
    )
    cluster.kubectl("apply", "-f", "-", input=ejected.stdout)
    cluster.kubectl("rollout", "status", "deployment/hello", "-n", namespace)
    assert (pods(cluster, namespace), templates(cluster, namespace)) == before
    assert traces(cluster, namespace) == {}


def test_remove_tears_down_an_orphan_and_only_that(cluster, namespace, large):
    refused = cluster.outlast("remove", "hello", "-n", namespace, "--yes", check=False)
    assert (refused.returncode, "is no orphan" in refused.stderr) == (2, True)
    orphaned(large)
    editor = tenant(cluster, namespace, "edit")
    assert cluster.outlast(editor, "remove", "hello", "-n", namespace, "--yes", check=False).returncode == 4
    unasked = cluster.outlast("remove", "hello", "-n", namespace, check=False)
    assert (unasked.returncode, len(large.pods())) == (1, 3)
    assert f"keep    PersistentVolumeClaim {namespace}/data" in unasked.stderr

    removed = cluster.outlast("remove", "hello", "-n", namespace, "--yes")

    assert f"waiting for Job {namespace}/farewell to finish" in removed.stderr
    assert {obj["kind"] for kind in KINDS for obj in large.objects(kind)} == {"PersistentVolumeClaim", "Secret"}
    assert (cluster.get("ClusterRole", namespace), record_of(large), pods(cluster, namespace)) == (
        None,
        None,
        set(),
    )


@pytest.mark.parametrize(
    ("patch", "message"),
    [
        ({"data": {"data": base64.b64encode(b"noise").decode()}}, "is damaged"),
        ({"metadata": {"annotations": {"outlast.dev/format": "99"}}}, "needs a newer outlast"),
    ],
    ids=["damaged", "newer"],
)
def test_an_unreadable_record_is_reported_and_left(cluster, namespace, publish, create_operand, patch, message):
    template = publish(CONFIGURED_APP, parameters=PARAMETERS)
    hello, other = create_operand(template), create_operand(template, "other")
    orphaned(hello), orphaned(other)
    record = cluster.patch("Secret", record_of(hello)["metadata"]["name"], "outlast-state", patch)
    before = hello.pod_uids()

    for command in (["remove", "hello", "--yes"], ["eject", "hello", "--yes"], ["restore", "--all"]):
        finished = cluster.outlast(*command, "-n", namespace, check=False)
        assert (finished.returncode, message in finished.stderr) == (2, True), finished.stderr

    assert (record_of(hello), hello.pod_uids(), hello.get()) == (record, before, None)
    other.wait()


@pytest.mark.exclusive
def test_with_no_operator_and_no_crds_all_is_seen_and_restored(cluster, operator, namespace, publish, create_operand):
    template = publish(CONFIGURED_APP, parameters=PARAMETERS, allowedNamespaces=[namespace])
    hello = create_operand(template, labels={"outlast.dev/wave": "2"}, values={"greeting": "kept"})
    doomed = create_operand(template, "doomed")
    hello.wait(), doomed.wait()
    spec, published, before = hello.get()["spec"], template.get()["spec"], hello.pod_uids()
    password = secret_value(hello, "password")
    operator.stop()
    assert "FinalizersLeft" in cluster.outlast("preflight", "-n", namespace, check=False).stdout
    cluster.outlast("release")
    viewer = tenant(cluster, namespace, "view")
    cluster.delete("ClusterRole", "outlast-view")  # as an uninstall does

    def as_viewer():
        return cluster.outlast(viewer, "list", "-n", namespace).stdout.splitlines()[-1].split()

    eventually(lambda: as_viewer() == ["hello", "-", "1.0.0", "-", "Healthy", "Unknown"])
    cluster.kubectl(
        "delete", "crd", *(f"{kind}s.outlast.dev" for kind in ("operand", "operandtemplate", "templatesource"))
    )

    cluster.make_pods("crash", namespace, "app=doomed")
    eventually(lambda: not doomed.object("Deployment")["status"].get("readyReplicas"))
    rows = {row["name"]: row for row in json.loads(cluster.outlast("list", "-A", "-o", "json").stdout)["items"]}
    assert (rows["hello"]["health"], rows["doomed"]["health"]) == ("Healthy", "Unhealthy")
    assert "exit code 3" in cluster.outlast("status", "doomed", "-n", namespace).stdout
    assert as_viewer()[-1] == "Orphaned"
    cluster.outlast("remove", "doomed", "-n", namespace, "--yes")
    assert doomed.object("Deployment") is None
    assert "outlast install" in cluster.outlast("restore", "--all", check=False).stderr

    installation.install_crds(cluster)
    installation.grant_access(cluster)
    operator.start()
    cluster.outlast("restore", "--all", "-n", namespace, "--wait")

    assert (hello.get()["spec"], template.get()["spec"]) == (spec, published)
    assert hello.get()["metadata"]["labels"] == {"outlast.dev/wave": "2"}
    assert (hello.is_ready(), hello.pod_uids(), secret_value(hello, "password")) == (True, before, password)


@pytest.mark.exclusive
def test_eject_needs_no_operator_and_waits_for_one_that_holds_the_lease(cluster, operator, namespace, large):
    before, marked = pods(cluster, namespace), traces(cluster, namespace).keys()
    operator.freeze()
    held = cluster.outlast("eject", "hello", "-n", namespace, "--yes", "--timeout=2s", check=False)
    assert (held.returncode, large.is_gone(), traces(cluster, namespace).keys()) == (5, False, marked)
    operator.kill()
    cluster.patch("Lease", "outlast", "outlast-state", {"spec": {"leaseDurationSeconds": 1}})

    cluster.outlast("eject", "--all", "-n", namespace, "--yes")

    assert large.is_gone()
    eventually(lambda: traces(cluster, namespace) == {})
    assert (pods(cluster, namespace), record_of(large)) == (before, None)
    assert not cluster.get("Lease", "outlast", "outlast-state")["spec"].get("holderIdentity")
