"""From an Operand to running objects."""

import pytest

from testkit.harness.looking import record_of, uid
from testkit.harness.waiting import consistently, eventually
from testkit.sample import APP, PARAMETERS, config, workload


def test_an_operand_becomes_ready_with_an_identity_of_its_own(publish, create_operand):
    hello = create_operand(publish(APP, parameters=PARAMETERS), values={"replicas": 3})
    hello.wait("Ready")
    assert hello.installed_version() == "1.0.0"
    assert len(hello.pods()) == 3
    assert {pod["spec"]["serviceAccountName"] for pod in hello.pods()} == {"hello"}
    kinds = {entry["kind"] for entry in hello.status()["objects"]}
    assert kinds == {
        "ConfigMap",
        "Deployment",
        "PodDisruptionBudget",
        "Role",
        "RoleBinding",
        "Service",
        "ServiceAccount",
    }
    for kind in kinds:
        (obj,) = hello.objects(kind)
        assert "ownerReferences" not in obj["metadata"]
        assert obj["metadata"]["annotations"]["outlast.dev/version"] == "1.0.0"
    eventually(lambda: "Ready" in {event["reason"] for event in hello.events()})


def test_the_record_and_grants_outside_the_namespace_belong_to_the_namespace(
    cluster, publish, create_operand, namespace, token
):
    role = f"apiVersion: rbac.authorization.k8s.io/v1\nkind: ClusterRole\nmetadata: {{name: {token}}}\n"
    hello = create_operand(publish(role, clusterScoped=True, allowedNamespaces=[namespace]))
    hello.wait("Ready")
    for owned in (cluster.get("ClusterRole", token), record_of(hello)):
        assert [owner["uid"] for owner in owned["metadata"]["ownerReferences"]] == [
            uid(cluster.get("Namespace", namespace))
        ]


def test_at_rest_it_writes_nothing(operator, publish, create_operand, namespace):
    init = "{name: init, image: a, args: [], resources: {limits: {cpu: 1000m, memory: 1024Mi} } }"
    awkward = workload(pod=f"volumes: []\ninitContainers: [{init}]")
    hello = create_operand(publish(awkward, parameters=PARAMETERS))
    hello.wait("Ready")
    assert (
        hello.object("Deployment")["spec"]["template"]["spec"]["initContainers"][0]["resources"]["limits"]["cpu"] == "1"
    )
    operator.settle(namespace)
    managers = len(hello.object("Deployment")["metadata"]["managedFields"])
    hello.cluster.patch("Deployment", "hello", namespace, {"metadata": {"labels": {"seen": "yes"}}}, manager="another")
    consistently(lambda: operator.writes(namespace) == [])
    assert len(hello.object("Deployment")["metadata"]["managedFields"]) == managers + 1


@pytest.mark.exclusive
def test_a_restart_writes_nothing(operator, publish, create_operand):
    hello = create_operand(publish(APP, parameters=PARAMETERS))
    hello.wait("Ready")
    operator.settle()
    operator.restart()
    eventually(lambda: operator.metrics()['outlast_operands{condition="Ready",status="True"}'] == 1)
    consistently(lambda: operator.writes() == [], seconds=3)


def test_any_text_reaches_the_cluster_unchanged(publish, create_operand):
    text = "a\x7fb\x85c\u2028d\ufeff 😀\n---\n{{ 7*7 }}\t"
    template = publish(
        config(data='{text: "{{ values.text }}"}'), parameters={"properties": {"text": {"type": "string"}}}
    )
    hello = create_operand(template, values={"text": text})
    hello.wait("Ready")
    assert hello.object("ConfigMap")["data"] == {"text": text}


def test_the_second_operand_to_render_an_object_is_refused_and_harms_nothing(publish, create_operand):
    template = publish(config(name="shared", data='{owner: "{{ operand.name }}"}'))
    first = create_operand(template, name="first")
    first.wait("Ready")
    shared = first.object("ConfigMap", "shared")
    second = create_operand(template, name="second", adopt=True)
    second.wait("Ready", "False", "OwnershipConflict", "belongs to Operand")
    second.delete(wait=True)
    assert first.object("ConfigMap", "shared") == shared


def test_an_object_of_nobodys_is_not_taken_without_adopt(cluster, publish, create_operand, namespace):
    cluster.apply(config(name="hello", data="{mine: 'yes'}"), namespace)
    before = cluster.get("ConfigMap", "hello", namespace)
    hello = create_operand(publish(config()))
    hello.wait("Ready", "False", "OwnershipConflict", "spec.adopt")
    hello.delete(wait=True)
    assert cluster.get("ConfigMap", "hello", namespace) == before


def test_an_operand_named_edit_neither_takes_nor_binds_the_built_in_role(cluster, publish, create_operand, namespace):
    manifests = """
        apiVersion: rbac.authorization.k8s.io/v1
        kind: RoleBinding
        metadata: {name: grant}
        roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: "{{ operand.name }}"}
        subjects: [{kind: ServiceAccount, name: default}]
        ---
        apiVersion: rbac.authorization.k8s.io/v1
        kind: ClusterRole
        metadata: {name: "{{ operand.name }}"}
    """
    template = publish(manifests, clusterScoped=True, allowedNamespaces=[namespace])
    for name, adopt in (("edit", True), ("view", False)):
        create_operand(template, name=name, adopt=adopt).wait(
            "Ready", "False", "OwnershipConflict", f"ClusterRole {name}"
        )
        assert "outlast.dev/operand" not in cluster.get("ClusterRole", name)["metadata"]["labels"]
        assert cluster.list("RoleBinding", namespace) == []


def test_a_kind_without_rights_says_how_to_grant_them_and_holds_up_no_deletion(publish, create_operand):
    forbidden = (
        "apiVersion: v1\nkind: PodTemplate\nmetadata: {name: x}\ntemplate: {spec: {containers: [{name: a, image: a}]}}"
    )
    hello = create_operand(publish(forbidden))
    hello.wait("Applied", "False", "ApplyFailed", "outlast.dev/aggregate-to-operator")
    hello.delete(wait=True)


def test_the_shipped_templates_are_published(cluster, operator):
    shipped = {"web-service", "controller", "admission-controller", "node-agent", "olm-operator"}

    def usable():
        templates = cluster.list("OperandTemplate")
        return {
            t["spec"]["package"] for t in templates if t["status"].get("conditions", [{}])[0].get("status") == "True"
        }

    eventually(lambda: shipped <= usable())
