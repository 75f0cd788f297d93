"""What an old object must give up before a new one can work, and what a rollback gives back to it."""

import pytest

from testkit.harness.waiting import eventually
from tests.cluster.upgrades import builders as b
from tests.cluster.upgrades.installs import documents

SLOW = {"image": "example.org/slow"}
ADMISSION = "admissionregistration.k8s.io/v1"


def fail(hello):
    """Have the revision that is under way time out."""
    hello.patch(timeout="1s")
    hello.wait("Ready", "False", "RolledBack")


def node_port(hello, name):
    return hello.object("Service", name)["spec"]["ports"][0]["nodePort"]


def test_a_renamed_service_takes_the_node_port_and_a_rollback_returns_it(install):
    hello, upgrade = install([b.deployment(), b.node_port_service("old", 30080)])
    before = hello.object("Service", "old")["spec"]
    upgrade([b.deployment(main=SLOW), b.node_port_service("new", 30080)], wait=False)
    eventually(lambda: node_port(hello, "new") == 30080)
    meanwhile = hello.object("Service", "old")["spec"]  # the old pods still call it
    assert (meanwhile["clusterIP"], meanwhile["ports"][0]["name"]) == (before["clusterIP"], "http")
    fail(hello)
    eventually(lambda: hello.object("Service", "old")["spec"] == before and hello.object("Service", "new") is None)


def test_a_node_port_that_a_stranger_holds_is_not_taken_and_nothing_is_replaced(cluster, install, namespace):
    cluster.apply(documents([b.node_port_service("stranger", 30081)], "hello"), namespace)
    hello, upgrade = install([b.service(annotations=b.REPLACE)])
    before = hello.object("Service")
    upgrade([b.service(annotations=b.REPLACE, type="NodePort", ports=[b.port(nodePort=30081)])], wait=False)
    hello.wait("Ready", "False", "ApplyFailed", "already allocated; choose another")
    assert (hello.object("Service"), node_port(hello, "stranger")) == (before, 30081)


def _daemons(name, **main):
    return [
        b.daemon_set(name=name, select={"app": name}, main={"ports": [{"containerPort": 80, "hostPort": 80}], **main})
    ]


def _writers(name, **main):
    volumes = [{"name": "data", "persistentVolumeClaim": {"claimName": "NAME"}}]
    return [b.claim(), b.deployment(name=name, select={"app": name}, main=main, pod={"volumes": volumes})]


@pytest.mark.parametrize(("kind", "manifests"), [("DaemonSet", _daemons), ("Deployment", _writers)])
def test_a_renamed_workload_gets_its_host_port_or_volume_and_a_rollback_returns_it(install, kind, manifests):
    hello, upgrade = install(manifests("old"))
    upgrade(manifests("new", **SLOW), wait=False)
    hello.wait("Healthy", "False")
    assert hello.object(kind, "new") and hello.object(kind, "old") is None
    fail(hello)
    eventually(lambda: hello.object(kind, "old") and hello.object(kind, "new") is None)


def test_a_renamed_workload_that_needs_nothing_of_the_old_one_starts_beside_it(install):
    hello, upgrade = install([b.deployment(name="old", select={"app": "old"})])
    upgrade([b.deployment(name="new", select={"app": "new"}, main=SLOW)], wait=False)
    hello.wait("Healthy", "False")
    assert hello.object("Deployment", "new") and hello.object("Deployment", "old")


@pytest.fixture
def one_ingress_for_each_host(cluster, namespace, token):
    """A stand-in for the webhook of ingress-nginx, which refuses an Ingress whose route another one has."""
    same_host = "params.spec.rules[0].host == object.spec.rules[0].host"
    rules = [{"apiGroups": ["*"], "apiVersions": ["*"], "operations": ["CREATE", "UPDATE"], "resources": ["ingresses"]}]
    policy = {
        "paramKind": {"apiVersion": "networking.k8s.io/v1", "kind": "Ingress"},
        "matchConstraints": {"resourceRules": rules},
        "validations": [
            {
                "expression": f"params.metadata.name == object.metadata.name || !({same_host})",
                "message": "already defined",
            }
        ],
    }
    binding = {
        "policyName": token,
        "validationActions": ["Deny"],
        "paramRef": {"selector": {}, "parameterNotFoundAction": "Allow"},
        "matchResources": {"namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": namespace}}},
    }
    kinds = {"ValidatingAdmissionPolicy": policy, "ValidatingAdmissionPolicyBinding": binding}
    cluster.apply(b.manifest(ADMISSION, kind, token, spec=spec) for kind, spec in kinds.items())
    yield
    for kind in kinds:
        cluster.delete(kind, token)


def test_a_renamed_ingress_takes_its_route_where_two_may_not_share_one(cluster, install, one_ingress_for_each_host):
    hello, upgrade = install([b.ingress("old")])
    rival = documents([b.ingress("new")], "hello")
    trial = ("create", "--dry-run=server", "-n", hello.namespace, "-f", "-")
    eventually(lambda: "already defined" in cluster.kubectl(*trial, input=rival, check=False))
    upgrade([b.ingress("new")])
    assert [each["metadata"]["name"] for each in hello.objects("Ingress")] == ["new"]


def test_a_dropped_autoscaler_leaves_no_count_behind(install):
    hello, upgrade = install([b.deployment(), b.autoscaler(minReplicas=2)])
    eventually(lambda: len(hello.pods()) == 2)
    upgrade([b.deployment()])
    assert hello.object("Deployment")["spec"]["replicas"] == 1


def test_a_revision_that_may_replace_an_object_may_be_rolled_back(install):
    hello, upgrade = install([b.deployment(), b.service()])
    upgrade([b.deployment(main=SLOW), b.service(annotations=b.REPLACE, clusterIP="None")], wait=False)
    eventually(lambda: hello.object("Service")["spec"]["clusterIP"] == "None")
    fail(hello)
    eventually(lambda: hello.object("Service")["spec"]["clusterIP"] != "None")


def test_a_replaced_stateful_sets_claims_grow_or_are_said_to_stay(cluster, install, token):
    def keeping(size):
        claims = [b.claim_template("data", size=size, storageClassName=token), b.claim_template("logs", size=size)]
        return [b.stateful_set(annotations=b.REPLACE, volumeClaimTemplates=claims)]

    def size(name):
        return hello.object("PersistentVolumeClaim", name)["spec"]["resources"]["requests"]["storage"]

    fields = {"provisioner": "stand-in.outlast.dev", "allowVolumeExpansion": True}
    cluster.apply(b.manifest("storage.k8s.io/v1", "StorageClass", token, **fields))
    hello, upgrade = install(keeping("1Gi"))
    eventually(
        lambda: {c["status"]["phase"] for c in cluster.list("PersistentVolumeClaim", hello.namespace)} == {"Bound"}
    )
    upgrade(keeping("2Gi"))
    assert (size("data-hello-0"), size("logs-hello-0")) == ("2Gi", "1Gi")
    eventually(
        lambda: [e for e in hello.events() if e["type"] == "Warning" and "logs-hello-0 keeps its size" in e["message"]]
    )
    cluster.delete("StorageClass", token)
