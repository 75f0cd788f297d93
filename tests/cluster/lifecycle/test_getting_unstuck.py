"""Rollbacks and prunes that meet an obstacle go as far as they can, and say what is left."""

import json

from testkit.harness.looking import image_of, runs
from testkit.harness.waiting import eventually
from testkit.sample import CLAIM, PARAMETERS, app, config, workload


def crd(group, field):
    spec = {"type": "object", "properties": {field: {"type": "integer"}}}
    version = {"name": "v1", "served": True, "storage": True}
    version["schema"] = {"openAPIV3Schema": {"type": "object", "properties": {"spec": spec}}}
    names = {"kind": "Dial", "plural": "dials"}
    return (
        "---\n"
        + json.dumps(
            {
                "apiVersion": "apiextensions.k8s.io/v1",
                "kind": "CustomResourceDefinition",
                "metadata": {"name": f"dials.{group}"},
                "spec": {"group": group, "scope": "Namespaced", "names": names, "versions": [version]},
            },
            indent=1,
        )
        + "\n"
    )


def dial(group, field, metadata=""):
    return f"---\napiVersion: {group}/v1\nkind: Dial\nmetadata: {{name: a, {metadata} }}\nspec: {{ {field}: 1 }}\n"


def test_a_grown_claim_stays_and_is_named_while_the_rest_goes_back(
    cluster, operator, namespace, token, publish, create_operand
):
    growing = {"provisioner": "stand-in.outlast.dev", "allowVolumeExpansion": True}
    cluster.create({"apiVersion": "storage.k8s.io/v1", "kind": "StorageClass", "metadata": {"name": token}, **growing})
    claim = CLAIM.replace("spec: {", f"spec: {{storageClassName: {token}, ")
    template = publish(app() + claim, parameters=PARAMETERS)
    hello = create_operand(template, version="*")
    hello.wait()
    eventually(lambda: hello.object("PersistentVolumeClaim")["status"]["phase"] == "Bound")
    template.release("1.1.0", app("crash") + claim.replace("1Gi", "2Gi") + config())
    eventually(lambda: image_of(hello) == "crash")
    hello.patch(timeout="1s")
    said = hello.wait("Ready", False, "RolledBack", f"PersistentVolumeClaim {namespace}/hello could not go back")
    assert "runs as before" not in said["message"]
    eventually(lambda: image_of(hello) == "app:1" and hello.matching("Healthy") and hello.object("ConfigMap") is None)
    operator.settle(namespace)
    hello.next_pass()
    assert {write.subresource for write in operator.writes(namespace)} == {"status"}
    hello.patch(version="1.0.0", timeout=None)
    hello.wait("Ready", False, "ApplyFailed", "PersistentVolumeClaim")
    cluster.delete("StorageClass", token)


def test_the_workload_goes_back_past_a_resource_whose_field_was_renamed(
    namespace, token, grant, publish, create_operand
):
    group = f"{token}.example.org"
    grant(group, "dials")
    privileges = {"clusterScoped": True, "allowedNamespaces": [namespace]}
    template = publish(dial(group, "size") + crd(group, "size") + app(), parameters=PARAMETERS, **privileges)
    hello = create_operand(template, version="*")
    hello.wait()
    template.release("1.1.0", dial(group, "level") + crd(group, "level") + app("crash"))
    eventually(lambda: image_of(hello) == "crash")
    hello.patch(timeout="1s")
    said = hello.wait("Ready", False, "RolledBack", f"Dial {namespace}/a could not go back")["message"]
    assert f"dials.{group} could not go back" in said and "runs as before" not in said
    eventually(lambda: image_of(hello) == "app:1" and hello.matching("Healthy"))


def test_a_stateful_set_whose_first_image_was_broken_takes_the_correction(publish, create_operand):
    template = publish(workload("StatefulSet", spec="serviceName: db"), parameters=PARAMETERS)
    hello = create_operand(template, values={"image": "missing:1"})
    hello.wait("Ready", False, "Unhealthy", "cannot pull")
    hello.patch(values={"image": "app:1"})
    hello.wait()


def test_a_dropped_controller_stays_until_its_resource_has_gone(
    cluster, namespace, token, grant, publish, create_operand
):
    group = f"{token}.example.org"
    grant(group, "dials")
    cluster.apply(crd(group, "size"))
    held = dial(group, "size", 'annotations: {outlast.dev/phase: "1"}, finalizers: [example.org/tidy]')
    template = publish(app() + held + config(), parameters=PARAMETERS)
    hello = create_operand(template, version="*")
    hello.wait()
    template.release("2.0.0", config(name="other"))
    hello.wait("Reconciling", True, "Progressing", f"Dial {namespace}/a to go, which the finalizer example.org/tidy")
    assert "deletionTimestamp" not in hello.object("Deployment")["metadata"]
    assert hello.object("ServiceAccount") and hello.object("ConfigMap")
    cluster.patch(f"Dial.{group}", "a", namespace, {"metadata": {"finalizers": None}})
    eventually(lambda: runs(hello, "2.0.0"))
    assert hello.objects("Deployment") == hello.objects("ServiceAccount") == []
