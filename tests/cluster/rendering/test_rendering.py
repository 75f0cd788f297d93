"""Values, patches, privileges and bad input, from the Operand to the API server."""

import base64
import json

import pytest

from testkit.harness.waiting import eventually

WATCHED = {"outlast.dev/watch": "true"}
PARAMETERS = {
    "properties": {
        "replicas": {"type": "integer", "default": 1},
        "data": {"type": "object", "default": {}},
        "password": {"type": "string", "maxLength": 10, "default": ""},
        "policy": {"type": "string", "default": "Always"},
    }
}
APP = """\
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ operand.name }}
data: {{ values.data }}
---
apiVersion: v1
kind: Secret
metadata:
  name: {{ operand.name }}
stringData:
  password: {{ values.password }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ operand.name }}
spec:
  replicas: {{ values.replicas }}
  selector: {matchLabels: {app: web}}
  template:
    metadata: {labels: {app: web}}
    spec:
      containers:
      - name: main
        image: web
        imagePullPolicy: {{ values.policy }}
        envFrom:
        - secretRef: {name: "{{ operand.name }}"}
        - secretRef: {name: external, optional: true}
"""
LOOP = "{% for a in range(99999) %}{% for b in range(99999) %}{% endfor %}{% endfor %}"


@pytest.fixture
def app(publish):
    return publish(APP, parameters=PARAMETERS)


@pytest.fixture
def put(cluster, namespace):
    def put(kind, name, labels=WATCHED, **data):
        metadata = {"name": name, "labels": labels}
        field = "stringData" if kind == "Secret" else "data"
        cluster.apply([{"apiVersion": "v1", "kind": kind, "metadata": metadata, field: data}], namespace)

    return put


def source(kind, name, key):
    return {"kind": kind, "name": name, "key": key, "path": key}


def versions(operand):
    """What any write to its objects would change."""
    configuration = [operand.object(kind)["metadata"]["resourceVersion"] for kind in ("ConfigMap", "Secret")]
    return configuration, operand.object("Deployment")["metadata"]["generation"], operand.pod_uids()


def shown(operand, operator):
    return json.dumps([operand.status(), operand.events()]) + str(operator.logs())


@pytest.mark.parametrize(
    ("change", "condition", "reason", "message"),
    [
        (
            {"values": {"replica": 2}},
            "Rendered",
            "InvalidValues",
            "values.replica: unknown value; did you mean replicas",
        ),
        ({"values": {"data": {"port": 80}}}, "Rendered", "RenderFailed", "manifests:1: ConfigMap hello: data.port"),
        ({"values": {"policy": "Maybe", "data": {"a": "b"}}}, "Applied", "ApplyFailed", "imagePullPolicy"),
        (
            {"patches": [{"target": {"kind": "Deployment"}, "patch": [{"op": "remove", "path": "/spec/template"}]}]},
            "Rendered",
            "RenderFailed",
            "/spec/template is not patchable",
        ),
    ],
    ids=["misspelt", "wrong type", "refused by the server", "patch"],
)
def test_a_bad_change_is_named_and_touches_nothing(app, create_operand, change, condition, reason, message):
    hello = create_operand(app)
    hello.wait()
    before = versions(hello)
    hello.patch(change)
    hello.wait(condition, False, reason, message)
    assert hello.matching("Installed")
    assert versions(hello) == before
    hello.patch(dict.fromkeys(change))
    hello.wait()
    assert versions(hello) == before


@pytest.mark.parametrize(
    ("addition", "message"),
    [
        ("{% if %}", "manifests:32: invalid Jinja"),
        ("a: b: c", "manifests:32: invalid YAML"),
        ("a: {{ values.nope }}", "manifests:32: 'nope' is undefined"),
        ("{apiVersion: example.org/v1, kind: Unheard, metadata: {name: a}}", "Unheard"),
        (LOOP, "manifests:32: stopped at the limit"),
    ],
    ids=["jinja", "yaml", "undefined", "unknown kind", "runaway"],
)
def test_a_bad_release_is_named_and_touches_nothing(app, create_operand, addition, message):
    hello = create_operand(app, version="*")
    hello.wait()
    before = versions(hello)
    app.release("1.1.0", APP.replace("image: web", "image: newer") + f"---\n{addition}\n")
    hello.wait("Ready", False, message=message)
    assert (hello.installed_version(), versions(hello)) == ("1.0.0", before)


def test_values_come_from_labelled_objects_and_follow_them(app, create_operand, put):
    put("Secret", "db", password="first")
    put("ConfigMap", "size", replicas="2")
    hello = create_operand(
        app, valuesFrom=[source("Secret", "db", "password"), source("ConfigMap", "size", "replicas")]
    )
    hello.wait()
    pods = hello.pod_uids()
    assert len(pods) == 2
    put("Secret", "db", password="second")
    eventually(lambda: base64.b64decode(hello.object("Secret")["data"]["password"]) == b"second")
    eventually(lambda: hello.pod_uids().isdisjoint(pods))


def test_nothing_of_a_secret_is_shown_whoever_refuses_it(app, create_operand, put, operator):
    secret = "hunter2-is-too-long"
    put("Secret", "db", labels={}, password=secret, policy=secret)
    hello = create_operand(app, valuesFrom=[source("Secret", "db", "password")])
    hello.wait("Rendered", False, "InvalidValues", "outlast.dev/watch")
    put("Secret", "db", password=secret, policy=secret)
    hello.wait("Rendered", False, "InvalidValues", "values.password: expected a length of at most 10")
    assert "hunter2" not in shown(hello, operator)
    hello.patch(valuesFrom=[source("Secret", "db", "policy")])
    hello.wait("Applied", False, "ApplyFailed", 'Unsupported value: "<hidden>"')
    assert "hunter2" not in shown(hello, operator)


def test_pods_roll_for_a_secret_only_while_it_is_watched(app, create_operand, put):
    put("Secret", "external", labels={}, a="1")
    hello = create_operand(app)
    hello.wait()
    pods = hello.pod_uids()
    put("Secret", "external", labels={}, a="2")
    assert hello.settled_pod_uids() == pods
    for value in "34":
        put("Secret", "external", a=value)
        eventually(lambda pods=pods: hello.pod_uids().isdisjoint(pods) and hello.is_ready())
        pods = hello.pod_uids()
    put("Secret", "external", labels={**WATCHED, "other": "label"}, a="4")
    assert hello.settled_pod_uids() == pods


def test_a_patch_reaches_the_pods_and_leaves_with_its_entry(app, create_operand):
    toleration = {"key": "gpu", "operator": "Exists"}
    operation = {"op": "add", "path": "/spec/template/spec/tolerations", "value": [toleration]}
    hello = create_operand(app, patches=[{"target": {"kind": "Deployment"}, "patch": [operation]}])
    hello.wait()
    assert toleration in hello.pods()[0]["spec"]["tolerations"]
    hello.patch(patches=None)
    eventually(lambda: "tolerations" not in hello.object("Deployment")["spec"]["template"]["spec"])


def test_templates_see_the_real_cluster(cluster, publish, create_operand):
    hello = create_operand(
        publish("""
        apiVersion: v1
        kind: ConfigMap
        metadata: {name: hello}
        data:
          version: {{ cluster.version }}
          apis: {{ ["v1", "apps/v1/Deployment", "no.example/v1"] | select("in", cluster.apis) | join(" ") }}
        """)
    )
    hello.wait()
    version = cluster.request("GET", "/version")["gitVersion"]
    assert hello.object("ConfigMap")["data"] == {"version": version, "apis": "v1 apps/v1/Deployment"}


def test_a_kind_that_turns_out_to_be_cluster_scoped_gets_no_pass(cluster, publish, create_operand, grant, token):
    group = f"{token}.example.org"
    grant(group, "wides")
    hello = create_operand(publish(f"{{apiVersion: {group}/v1, kind: Wide, metadata: {{name: a}}}}"))
    hello.wait("Applied", False, message="Wide")
    version = {"name": "v1", "served": True, "storage": True, "schema": {"openAPIV3Schema": {"type": "object"}}}
    spec = {"group": group, "scope": "Cluster", "names": {"kind": "Wide", "plural": "wides"}, "versions": [version]}
    crd = {"apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition", "spec": spec}
    cluster.create(crd | {"metadata": {"name": f"wides.{group}"}})
    hello.wait("Ready", False, message="cluster-scoped", timeout=60)
    assert cluster.list(f"Wide.{group}") == []
    cluster.delete("CustomResourceDefinition", f"wides.{group}")


def test_an_operand_with_a_kept_claim_comes_back_with_the_same_password(publish, create_operand):
    template = publish("""
        {apiVersion: v1, kind: Secret, metadata: {name: hello}, stringData: {password: {{ secret("db") }} }}
        ---
        apiVersion: v1
        kind: PersistentVolumeClaim
        metadata: {name: hello}
        spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}
        """)
    hello = create_operand(template)
    hello.wait("Installed")
    data = hello.object("Secret")["data"]
    hello.delete(wait=True)
    create_operand(template).wait("Installed")
    assert hello.object("Secret")["data"] == data


def test_plain_manifests_with_foreign_braces_are_applied_as_written(cluster, create_operand, package, tmp_path):
    data = {"alert": "{{ $labels.instance }} is down {% if"}
    items = [{"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name}, "data": data} for name in "ab"]
    (tmp_path / "template.yaml").write_text(f"package: {package}\nversion: 1.0.0\n")
    (tmp_path / "list.yaml").write_text(json.dumps({"apiVersion": "v1", "kind": "List", "items": items}))
    cluster.outlast("publish", str(tmp_path))
    hello = create_operand(package)
    hello.wait()
    assert [obj["data"] for obj in hello.objects("ConfigMap")] == [data, data]
