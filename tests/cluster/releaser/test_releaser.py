"""The releaser. No pod runs here, so it and the operator are local processes, each with its own pod's identity."""

import base64
import sys

import pytest

from outlast.installers.manager import deployment
from testkit.harness.installation import NAMESPACE, STATE_NAMESPACE
from testkit.harness.packages import admission_objects, listed
from testkit.harness.waiting import consistently, eventually

pytestmark = pytest.mark.exclusive

NAME = "outlast-releaser"
USER = f"system:serviceaccount:{STATE_NAMESPACE}:{NAME}"
KINDS = ("ClusterRole", "ClusterRoleBinding", "Role", "RoleBinding", "ServiceAccount", "Secret", "Deployment")
TOLERATION = {"key": "dedicated", "operator": "Exists"}
WORKLOADS = "\n---\n".join(
    f"""
apiVersion: apps/v1
kind: {kind}
metadata: {{name: "{{{{ operand.name }}}}"}}
spec:
  selector: {{matchLabels: {{app: "{{{{ operand.name }}}}", is: {kind}}}}}
  template:
    metadata: {{labels: {{app: "{{{{ operand.name }}}}", is: {kind}}}}}
    spec: {{containers: [{{name: main, image: app}}]}}
"""
    for kind in ("Deployment", "StatefulSet", "DaemonSet")
)


class Installation:
    def __init__(self, cluster, operator):
        self.cluster, self.operator = cluster, operator
        self.process = cluster.workspace.daemon("releaser")
        self.env = {}

    def deploy(self, image="outlast:1", annotations=None, env=()):
        """The shipped Deployment, whose pod the local operator then takes for its own."""
        manifest = deployment(NAMESPACE, image)
        template = manifest["spec"]["template"]
        template["spec"] |= {"imagePullSecrets": [{"name": "pull"}], "tolerations": [TOLERATION]}
        template["metadata"]["annotations"] = annotations or {}
        template["spec"]["containers"][0]["env"] += env
        uid = self.cluster.apply(manifest)["metadata"]["uid"]

        def pod():
            sets = self.cluster.list("ReplicaSet", NAMESPACE)
            own = {each["metadata"]["uid"] for each in sets if each["metadata"]["ownerReferences"][0]["uid"] == uid}
            return next(
                each["metadata"]["name"]
                for each in self.cluster.list("Pod", NAMESPACE)
                if each["metadata"]["ownerReferences"][0]["uid"] in own
                if each["spec"]["containers"][0]["image"] == image
            )

        self.env = {"POD_NAMESPACE": NAMESPACE, "POD_NAME": eventually(pod)}

    def start_operator(self):
        self.operator.restart(env=self.env)
        eventually(self.pod_spec)

    def set_pull_secret(self, text):
        self.cluster.apply(
            {"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "pull"}, "stringData": {"key": text}}, NAMESPACE
        )

    def copied_pull_secret(self):
        (named,) = self.pod_spec()["imagePullSecrets"]
        return base64.b64decode(self.cluster.get("Secret", named["name"], STATE_NAMESPACE)["data"]["key"]).decode()

    def pod_spec(self):
        return self.cluster.get("Deployment", NAME, STATE_NAMESPACE)["spec"]["template"]["spec"]

    def objects(self):
        return [each for kind in KINDS for each in self.cluster.list(kind, labels="outlast.dev/component=releaser")]

    def start_releaser(self):
        self.since = self.cluster.audit.position()
        arguments = self.pod_spec()["containers"][0]["args"]
        kubeconfig = self.cluster.kubeconfig_for(NAME, STATE_NAMESPACE)
        self.process.start([sys.executable, "-m", "outlast", *arguments, "--kubeconfig", kubeconfig])
        eventually(lambda: any(request.verb == "watch" for request in self.requests()))

    def requests(self):
        return [request for request in self.cluster.audit.requests(self.since) if request.user == USER]

    def writes(self):
        return [request for request in self.requests() if request.is_write]

    def uninstall(self):
        self.cluster.delete("Deployment", "outlast-operator", NAMESPACE)

    def has_left(self):
        return not self.objects() and not self.process.running


@pytest.fixture
def installed(cluster, operator):
    installation = Installation(cluster, operator)
    installation.set_pull_secret("first")
    installation.deploy()
    installation.start_operator()
    yield installation
    installation.process.stop()
    operator.stop()
    if cluster.get("Deployment", "outlast-operator", NAMESPACE):
        cluster.patch("Deployment", "outlast-operator", NAMESPACE, {"metadata": {"finalizers": None}})
    installation.uninstall()
    cluster.delete("ClusterRole", NAME)
    eventually(lambda: not installation.objects())


@pytest.fixture
def hello(installed, publish, create_operand):
    operand = create_operand(publish(WORKLOADS))
    operand.wait("Ready")
    assert len(finalized(operand)) == 4
    return operand


def finalized(operand):
    objects = [operand.object(kind) for kind in ("Deployment", "StatefulSet", "DaemonSet")]
    if operand.cluster.get("CustomResourceDefinition", "operands.outlast.dev"):
        objects.append(operand.get())
    return [
        each["kind"] for each in objects if each and "outlast.dev/lifecycle" in each["metadata"].get("finalizers", ())
    ]


def test_it_follows_the_operators_pod_and_costs_no_writes_at_rest(installed, cluster, operator):
    assert TOLERATION in installed.pod_spec()["tolerations"]
    assert installed.copied_pull_secret() == "first"
    eventually(lambda: cluster.list("Pod", STATE_NAMESPACE))  # so it meets the restricted level
    operator.settle()
    installed.start_operator()
    eventually(lambda: sum("releaser" in r.uri and r.verb == "watch" for r in operator.requests()) >= len(KINDS))
    consistently(lambda: not operator.writes())

    installed.set_pull_secret("second")
    eventually(lambda: installed.copied_pull_secret() == "second")
    cluster.delete("Secret", "pull", NAMESPACE)
    installed.deploy("outlast:2")
    installed.start_operator()
    eventually(lambda: installed.pod_spec()["containers"][0]["image"] == "outlast:2")
    assert installed.copied_pull_secret() == "second"


def test_one_that_removed_itself_or_was_scaled_down_comes_back(installed, cluster):
    before = {each["metadata"]["uid"] for each in installed.objects()}
    cluster.delete("ClusterRole", NAME)

    def is_whole():
        owner = cluster.get("ClusterRole", NAME)["metadata"]["uid"]
        owned = [each for each in installed.objects() if each["kind"] != "ClusterRole"]
        account = cluster.get("ServiceAccount", NAME, STATE_NAMESPACE)["metadata"]["uid"]
        template = cluster.get("Deployment", NAME, STATE_NAMESPACE)["spec"]["template"]
        assert owner not in before and len(owned) == len(before) - 1
        assert {ref["uid"] for each in owned for ref in each["metadata"]["ownerReferences"]} == {owner}
        return account in template["metadata"]["annotations"].values()

    eventually(is_whole)
    cluster.kubectl("scale", "deployment", NAME, "-n", STATE_NAMESPACE, "--replicas=0")
    eventually(lambda: cluster.get("Deployment", NAME, STATE_NAMESPACE)["spec"]["replicas"] == 1 and is_whole())


def test_under_olm_the_operator_binds_the_role_for_further_kinds(installed, cluster):
    assert cluster.get("ClusterRoleBinding", "outlast-operator-extra-olm") is None
    installed.deploy("outlast:olm", {"outlast.dev/bind-extra-rights": "true"})
    installed.start_operator()
    binding = eventually(lambda: cluster.get("ClusterRoleBinding", "outlast-operator-extra-olm"))
    assert binding["roleRef"]["name"] == "outlast-operator-extra"
    assert binding["subjects"] == [{"kind": "ServiceAccount", "name": "outlast-operator", "namespace": NAMESPACE}]

    public = ("ClusterRoleBinding", "outlast-package-view-olm")
    assert eventually(lambda: cluster.get(*public))["subjects"][0]["name"] == "system:authenticated"
    private = [{"name": "OUTLAST_PRIVATE_CATALOG", "value": "true"}]
    installed.deploy("outlast:private", {"outlast.dev/bind-extra-rights": "true"}, private)
    installed.start_operator()
    eventually(lambda: cluster.get(*public) is None)


def test_it_may_do_little_but_its_job(installed, cluster):
    def may(*what):
        return cluster.kubectl("auth", "can-i", *what, "--as", USER, check=False).startswith("yes")

    assert may("delete", f"clusterrole/{NAME}")
    assert not may("delete", "clusterrole/admin")
    assert not may("get", "secrets", "-n", STATE_NAMESPACE)
    assert not may("delete", "deployments", "-n", "default")
    assert not may("delete", "operands", "-n", "default")
    assert not may("update", "lease/outlast", "-n", "default")


def test_it_waits_in_silence_and_then_lets_everything_go(installed, hello, cluster, operator, namespace):
    pods = hello.pod_uids()
    installed.start_releaser()
    eventually(lambda: listed(cluster, hello.get()["spec"]["package"]) and admission_objects(cluster))
    operator.stop()
    cluster.kubectl("scale", "deployment", "outlast-operator", "-n", NAMESPACE, "--replicas=0")
    hello.cluster.patch(
        "Operand", hello.name, namespace, {"metadata": {"finalizers": ["a.example/b", "outlast.dev/lifecycle"]}}
    )
    cluster.patch("DaemonSet", hello.name, namespace, {"metadata": {"labels": {"outlast.dev/operand": None}}})
    consistently(lambda: not installed.writes())

    installed.uninstall()
    eventually(installed.has_left)
    assert not finalized(hello)
    assert hello.get()["metadata"]["finalizers"] == ["a.example/b"]
    assert hello.matching("Ready", "Unknown", "OperatorUninstalled") and hello.matching("Installed")
    assert {pod["metadata"]["uid"] for pod in cluster.list("Pod", namespace)} == pods
    assert operator.lease_holder() is None
    assert admission_objects(cluster) == cluster.list("OperandPackage") == []
    order = [request.resource for request in installed.writes() if request.namespace == namespace]
    assert order == ["deployments", "statefulsets", "daemonsets", "operands", "operands"]
    assert not [request for request in installed.requests() if request.code == 403]
    cluster.patch("Operand", hello.name, namespace, {"metadata": {"finalizers": None}})


def test_nothing_is_left_saying_stalled_or_reconciling(installed, operator, publish, create_operand):
    stalled = create_operand("no-such-package", "stalled", timeout="1s")
    busy = create_operand(publish(WORKLOADS.replace("image: app", "image: slow")), "busy")
    stalled.wait("Stalled")
    busy.wait("Reconciling")
    operator.stop()
    installed.start_releaser()
    installed.uninstall()
    eventually(installed.has_left)
    for operand in (stalled, busy):
        assert operand.condition("Ready")["reason"] == "OperatorUninstalled"
        assert operand.condition("Stalled") is operand.condition("Reconciling") is None


def test_a_deployment_that_is_stuck_terminating_counts_as_gone(installed, hello, cluster, operator):
    cluster.patch("Deployment", "outlast-operator", NAMESPACE, {"metadata": {"finalizers": ["a.example/stuck"]}})
    installed.start_releaser()
    operator.stop()
    cluster.delete("Deployment", "outlast-operator", NAMESPACE, "Foreground")
    eventually(installed.has_left)
    assert not finalized(hello)


def test_it_yields_to_an_operator_that_still_leads_or_comes_back(installed, hello, operator):
    installed.start_releaser()
    installed.uninstall()
    eventually(lambda: any(request.resource == "leases" for request in installed.requests()))
    installed.deploy()
    eventually(lambda: "an operator is back" in installed.process.log.read_text().splitlines()[-1])
    operator.stop()
    consistently(lambda: not installed.writes())
    assert len(finalized(hello)) == 4

    installed.uninstall()
    eventually(installed.has_left)


def test_it_lets_a_terminating_crd_finish(installed, hello, cluster, operator):
    pods = hello.pod_uids()
    operator.stop()
    installed.start_releaser()
    cluster.delete("CustomResourceDefinition", "operands.outlast.dev")
    eventually(lambda: "deletionTimestamp" in hello.get()["metadata"])
    installed.uninstall()
    eventually(lambda: installed.has_left() and not cluster.get("CustomResourceDefinition", "operands.outlast.dev"))
    assert not finalized(hello)
    assert hello.pod_uids() == pods


def test_it_frees_workloads_when_the_crd_has_gone(installed, hello, cluster, operator):
    operator.stop()
    cluster.patch("Operand", hello.name, hello.namespace, {"metadata": {"finalizers": None}})
    cluster.kubectl("delete", "crd", "operands.outlast.dev")
    installed.uninstall()
    installed.start_releaser()
    eventually(installed.has_left)
    assert not finalized(hello)


def test_one_object_that_refuses_holds_up_no_other(installed, hello, cluster, operator, token):
    operator.stop()
    cluster.apply(f"""
        apiVersion: admissionregistration.k8s.io/v1
        kind: ValidatingAdmissionPolicy
        metadata: {{name: {token}}}
        spec:
          matchConstraints:
            resourceRules: [{{apiGroups: [apps], apiVersions: [v1], operations: [UPDATE], resources: [deployments]}}]
          validations: [{{expression: "request.namespace != '{hello.namespace}'", message: frozen}}]
    """)
    cluster.apply(f"""
        apiVersion: admissionregistration.k8s.io/v1
        kind: ValidatingAdmissionPolicyBinding
        metadata: {{name: {token}}}
        spec: {{policyName: {token}, validationActions: [Deny]}}
    """)
    touch = ("annotate", "deployment", hello.name, "a=b", "-n", hello.namespace, "--dry-run=server")
    eventually(lambda: "frozen" in cluster.kubectl(*touch, check=False))
    installed.start_releaser()
    installed.uninstall()
    eventually(lambda: f"cannot release Deployment {hello.namespace}/hello" in installed.process.log.read_text())
    assert finalized(hello) == ["Deployment"]

    cluster.delete("ValidatingAdmissionPolicyBinding", token)
    eventually(installed.has_left)
    assert not finalized(hello)


def test_by_hand_it_refuses_while_an_operator_leads(installed, hello, cluster, operator):
    refused = cluster.outlast("release", check=False)
    assert (refused.returncode, len(finalized(hello))) == (2, 4)
    assert f"{operator.lease_holder()} is running" in refused.stderr

    operator.stop()
    assert "released 1 Operand and 3 workloads" in cluster.outlast("release").stdout
    assert installed.objects()
    installed.uninstall()
    assert "released 0 Operands and 0 workloads" in cluster.outlast("release").stdout
    eventually(lambda: not installed.objects())
