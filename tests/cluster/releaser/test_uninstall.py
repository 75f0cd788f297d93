"""What an uninstall may not do, as far as it shows without running pods. e2e/uninstall has the rest."""

import pytest

from outlast.api.crds import KINDS
from outlast.installers.access import cluster_role
from testkit.clusters.client import ApiError, Client
from testkit.harness import installation
from testkit.harness.handles import Operand, Template
from testkit.harness.olm import OLM_V1_MARKS
from testkit.harness.packages import CATALOG, admission_objects, listed
from testkit.harness.waiting import consistently, eventually
from testkit.sample import ACCOUNT, NAME, workload

CRD = ("CustomResourceDefinition", "operands.outlast.dev")
TEARDOWN_DELAY = 5
CLUSTER_ROLE = """---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: "{{ operand.namespace }}"}
rules: [{apiGroups: [""], resources: [nodes], verbs: [list]}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: "{{ operand.namespace }}"}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: "{{ operand.namespace }}"}
subjects: [{kind: ServiceAccount, name: "{{ operand.name }}", namespace: "{{ operand.namespace }}"}]
"""
CONTROLLER = ACCOUNT + CLUSTER_ROLE + workload(image="controller", replicas=1, pod=f'serviceAccountName: "{NAME}"')
# No server stands behind it, so it refuses every pod that it is asked about.
WEBHOOK = """
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata: {name: "{{ operand.namespace }}"}
webhooks:
- name: pods.example.org
  admissionReviewVersions: [v1]
  sideEffects: None
  failurePolicy: Fail
  clientConfig: {service: {name: "{{ operand.name }}", namespace: "{{ operand.namespace }}"}}
  objectSelector: {matchLabels: {app: hello}}
  rules: [{apiGroups: [""], apiVersions: [v1], operations: [CREATE, DELETE], resources: [pods]}]
---
"""


@pytest.fixture
def template(publish):
    return publish(CONTROLLER, clusterScoped=True, allowedNamespaces=["*"])


@pytest.fixture
def hello(template, create_operand):
    operand = create_operand(template)
    operand.wait("Ready")
    return operand


def is_held(operand):
    return bool(operand.object("Deployment")["metadata"].get("finalizers"))


def is_whole(operand, pods):
    objects = [
        each for kind in ("Deployment", "ServiceAccount", "ClusterRoleBinding") for each in operand.objects(kind)
    ]
    return len(objects) == 3 and not any(map(installation.is_terminating, objects)) and operand.pod_uids() == pods


@pytest.mark.exclusive
def test_an_operand_keeps_its_rights_when_the_installers_go(cluster, operator, hello):
    own = Client(cluster.kubeconfig_for(hello.name, hello.namespace))
    installers = Client(cluster.kubeconfig_for(installation.SERVICE_ACCOUNT, installation.NAMESPACE))
    operator.stop()
    cluster.outlast("uninstall")

    def is_refused():
        try:
            return not installers.request("GET", "/api/v1/nodes")
        except ApiError as error:
            return error.status in (401, 403)

    eventually(is_refused)
    assert own.request("GET", "/api/v1/nodes")["items"]
    pods = hello.pod_uids()
    cluster.delete("Pod", None, hello.namespace)
    eventually(lambda: hello.pod_uids() != pods)


@pytest.mark.exclusive
@pytest.mark.parametrize("state", ["running", "gone"])
def test_deleting_the_crds_finishes_and_leaves_the_workloads(cluster, operator, hello, state):
    pods = hello.pod_uids()
    eventually(lambda: listed(cluster, hello.get()["spec"]["package"]) and admission_objects(cluster))
    if state == "gone":
        operator.stop()
        cluster.outlast("release")
    crds = [f"{kind.plural}.outlast.dev" for kind in KINDS]
    cluster.kubectl("delete", "crd", *crds, timeout=60)
    assert not is_held(hello)
    consistently(lambda: is_whole(hello, pods), TEARDOWN_DELAY + 2 if state == "running" else 1)
    eventually(lambda: not admission_objects(cluster))


@pytest.mark.exclusive
def test_an_operator_that_finds_its_crd_half_deleted_tears_nothing_down(cluster, operator, hello):
    pods = hello.pod_uids()
    operator.stop()
    cluster.delete(*CRD)
    eventually(lambda: installation.is_terminating(hello.get()))
    consistently(lambda: cluster.get(*CRD), TEARDOWN_DELAY)
    operator.start()
    eventually(lambda: cluster.get(*CRD) is None)
    assert not is_held(hello)
    consistently(lambda: is_whole(hello, pods), TEARDOWN_DELAY + 2)


@pytest.mark.exclusive
def test_install_over_a_half_deleted_crd_gives_a_whole_one(cluster, operator, hello):
    pods, spec = hello.pod_uids(), hello.get()["spec"]
    operator.stop()
    cluster.delete(*CRD)
    eventually(lambda: installation.is_terminating(hello.get()))
    cluster.outlast("install")
    cluster.delete("Deployment", "outlast-operator", installation.NAMESPACE)
    assert not installation.is_terminating(cluster.get(*CRD))

    operator.start()
    Operand.create(cluster, {"name": hello.name, "namespace": hello.namespace}, spec).wait("Ready")
    assert is_whole(hello, pods) and is_held(hello)


@pytest.mark.exclusive
def test_a_namespace_deleted_afterwards_takes_its_grants_and_its_record(cluster, operator, hello):
    def traces():
        kinds = ("ClusterRole", "ClusterRoleBinding", "Secret")
        found = [each for kind in kinds for each in cluster.list(kind) if hello.namespace in str(each["metadata"])]
        return {each["kind"] for each in found}

    operator.stop()
    cluster.outlast("uninstall")
    assert len(traces()) == 3
    cluster.kubectl("delete", "namespace", hello.namespace, timeout=60)
    eventually(lambda: not traces())


def test_an_operand_whose_template_has_gone_is_repaired_and_torn_down(cluster, template, hello):
    template.delete(wait=True)
    hello.wait("Resolved", False, "TemplateNotFound")
    cluster.delete("ClusterRoleBinding", hello.namespace)
    eventually(lambda: cluster.get("ClusterRoleBinding", hello.namespace))
    hello.delete(wait=True)
    assert not [each for kind in ("Deployment", "ServiceAccount", "ClusterRole") for each in hello.objects(kind)]


@pytest.mark.exclusive
def test_a_fail_closed_webhook_comes_last_goes_first_and_spares_its_own_pods(
    cluster, operator, publish, create_operand, create_namespace
):
    manifests = WEBHOOK + CONTROLLER.replace('image: "controller"', "image: slow")
    hello = create_operand(publish(manifests, clusterScoped=True, allowedNamespaces=["*"]))
    eventually(hello.pods)
    hello.next_pass()
    assert not hello.objects("ValidatingWebhookConfiguration")
    cluster.release_pods(hello.namespace)
    hello.wait("Ready")

    other = ("run", "other", "--image=app", "--labels=app=hello", "--dry-run=server", "-n", create_namespace())
    eventually(lambda: "failed calling webhook" in cluster.kubectl(*other, check=False))
    pods = hello.pod_uids()
    cluster.delete("Pod", None, hello.namespace)
    eventually(lambda: hello.pod_uids() != pods)

    operator.mark()
    hello.delete(wait=True)
    deleted = [each.resource for each in operator.writes() if each.verb == "delete" and each.resource not in CATALOG]
    assert deleted[0] == "validatingwebhookconfigurations"
    assert deleted.index("deployments") < deleted.index("serviceaccounts")


def test_independent_names_the_installers_role(publish, create_operand):
    borrowing = CONTROLLER.replace(
        'kind: ClusterRole, name: "{{ operand.namespace }}"', "kind: ClusterRole, name: outlast-view"
    )
    borrower = create_operand(publish(borrowing, clusterScoped=True, allowedNamespaces=["*"]))
    borrower.wait("Independent", False, "NeedsInstallerObject", "needs ClusterRole outlast-view")
    borrower.wait("Ready")


def test_independent_names_the_role_that_olm_v1_made_for_the_operator(cluster, publish, create_operand, token):
    ours, other = f"outlast.v1.0.0-{token}", f"other.v1.0.0-{token}"
    for name in (ours, other):
        cluster.apply(cluster_role(name, OLM_V1_MARKS["labels"]))
    borrowers = {}
    for number, name in enumerate((ours, other)):
        borrowing = f"""
            apiVersion: rbac.authorization.k8s.io/v1
            kind: RoleBinding
            metadata: {{name: b{number}}}
            roleRef: {{apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {name}}}
        """
        borrowers[name] = create_operand(publish(borrowing, clusterScoped=True, allowedNamespaces=["*"]), f"b{number}")
    borrowers[ours].wait("Independent", False, "NeedsInstallerObject", f"needs ClusterRole {ours}", timeout=30)
    borrowers[other].wait("Independent")
    for name in (ours, other):
        cluster.delete("ClusterRole", name)


def test_an_operand_with_its_own_identity_is_independent(hello):
    assert hello.matching("Independent")


@pytest.mark.exclusive
def test_a_shipped_template_returns_with_the_namespaces_that_it_allowed(cluster, operator, create_operand, namespace):
    shipped = Template(cluster, "admission-controller-1.0.0")
    eventually(shipped.get)
    shipped.patch(allowedNamespaces=[namespace])
    hello = create_operand("admission-controller", values={"image": "app", "webhook": {"namespaceLabels": {"a": "b"}}})
    hello.wait("Ready")
    pods = hello.pod_uids()
    operator.stop()
    cluster.outlast("uninstall", "--crds", "--yes")

    operator.install().start()
    assert eventually(shipped.get)["spec"].get("allowedNamespaces") == [namespace]
    cluster.outlast("restore", hello.name, "-n", namespace)
    hello.wait("Ready")
    assert hello.pod_uids() == pods
    shipped.patch(allowedNamespaces=None)
