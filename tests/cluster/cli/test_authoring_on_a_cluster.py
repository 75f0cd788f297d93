"""What an author does with a cluster: `lint --cluster`, `test --cluster`, and the comparison in `publish`."""

import json
import subprocess
import sys

import pytest

from outlast.authoring.folder import shipped_folder
from testkit.harness.waiting import eventually

APP = """
apiVersion: apps/v1
kind: Deployment
metadata: {name: web}
spec:
  replicas: {{ values.COUNT }}
  selector: {matchLabels: {app: web}}
  template:
    metadata: {labels: {app: web}}
    spec: {containers: [{name: main, image: "{{ values.image }}"}]}
"""
OLD = {"properties": {"image": {"default": "web:1"}, "replicas": {"type": "integer", "default": 1}}}
RENAMED = {"properties": {"image": {"default": "web:2"}, "count": {"default": 1, "x-renamed-from": "replicas"}}}


@pytest.fixture
def folder(tmp_path, package):
    def write(version, parameters, manifests, values=None, **spec):
        fields = {"package": package, "version": version, "parameters": parameters, **spec}
        (tmp_path / "template.yaml").write_text(json.dumps(fields))
        (tmp_path / "app.yaml.j2").write_text(manifests)
        operand = {"apiVersion": "outlast.dev/v1alpha1", "kind": "Operand", "metadata": {"name": "shop"}}
        (tmp_path / "examples").mkdir(exist_ok=True)
        example = operand | {"spec": {"package": package, "values": values or {}, "deletionPolicy": "Orphan"}}
        (tmp_path / "examples/shop.yaml").write_text(json.dumps(example))
        return tmp_path

    return write


def nothing_is_left(cluster, prefix):
    found = [obj["metadata"] for kind in ("OperandTemplate", "Namespace") for obj in cluster.list(kind)]
    return not [m["name"] for m in found if m["name"].startswith(f"{prefix}-test-") and "deletionTimestamp" not in m]


def test_lint_knows_the_clusters_own_kinds(cluster, operator, folder):
    manifests = "{apiVersion: outlast.dev/v1alpha1, kind: Operand, metadata: {name: a}, spec: {pakage: a}}\n---"
    manifests += APP.replace("COUNT", "replicas").replace("name: main", "name: main, resources: {limits: {cpu: 1}}")
    path = folder("1.0.0", OLD, manifests.replace("image:", "imge:"))
    said = cluster.outlast("lint", path, "--cluster", check=False).stdout.splitlines()
    assert [line.removeprefix(f"{path}/app.yaml.j2:") for line in said] == [
        "1: error: Operand a: spec.pakage: unknown field; did you mean package?",
        "11: error: Deployment web: spec.template.spec.containers[0].imge: unknown field; did you mean image?",
    ]


def test_an_example_is_installed_and_upgraded_to_and_nothing_else_is_touched(
    cluster, publish, create_operand, package, folder, token
):
    running = create_operand(publish(APP.replace("COUNT", "replicas"), package=package, parameters=OLD), version="*")
    running.wait("Ready")
    kept = f"---\n{{apiVersion: v1, kind: Namespace, metadata: {{name: kept-{token}}}}}"
    path = folder("1.1.0", RENAMED, APP.replace("COUNT", "count") + kept, {"count": 2}, clusterScoped=True)
    done = cluster.outlast("test", path, "--cluster", "--timeout", "60s", check=False)
    assert "2 passed, 0 failed\n" in done.stderr, done.stdout + done.stderr
    assert "upgrades from 1.0.0" in done.stdout
    assert (running.installed_version(), len(running.status()["history"])) == ("1.0.0", 1)
    assert cluster.get("Namespace", f"kept-{token}") is None
    assert nothing_is_left(cluster, package)


def test_an_upgrade_that_the_cluster_refuses_fails_though_the_install_passes(
    cluster, operator, publish, package, folder
):
    claim = "{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: data}, spec: {accessModes: [MODE], "
    claim += "resources: {requests: {storage: 1Gi}}}}"
    publish(claim.replace("MODE", "ReadWriteOnce"), package=package)
    path = folder("1.1.0", {}, claim.replace("MODE", "ReadWriteMany"))
    done = cluster.outlast("test", path, "--cluster", "--timeout", "60s", check=False)
    assert (done.returncode, "1 passed, 1 failed" in done.stderr) == (1, True), done.stdout + done.stderr
    assert "PersistentVolumeClaim" in done.stdout.partition("upgrades from 1.0.0")[2]
    assert nothing_is_left(cluster, package)


# olm-operator needs OLM, which this cluster lacks.
@pytest.mark.parametrize("name", sorted({folder.name for folder in shipped_folder().iterdir()} - {"olm-operator"}))
def test_the_example_of_each_shipped_template_installs(cluster, operator, name):
    done = cluster.outlast("test", name, "--cluster", "--timeout", "60s", check=False)
    assert (done.returncode, ": installs " in done.stdout) == (0, True), done.stdout + done.stderr
    eventually(lambda: nothing_is_left(cluster, name))


def test_publish_counts_the_operands_that_each_change_holds_back(
    cluster, publish, create_operand, package, folder, namespace
):
    manifests = "{apiVersion: v1, kind: ConfigMap, metadata: {name: '{{ operand.name }}'}}"
    old = {"size": {"type": "integer"}, "colour": {}, "legacy": {}, "token": {}, "name": {}}
    template = publish(manifests, package=package, parameters={"properties": old})
    secret = {"name": "token", "namespace": namespace, "labels": {"outlast.dev/watch": "true"}}
    cluster.create({"apiVersion": "v1", "kind": "Secret", "metadata": secret, "stringData": {"token": "hunter2"}})
    source = {"kind": "Secret", "name": "token", "key": "token", "path": "token"}
    operands = {
        name: create_operand(template, name=name, **spec)
        for name, spec in {
            "large": {"version": "*", "values": {"size": 9, "colour": "red"}},
            "small": {"version": "*", "values": {"size": 1, "name": "n"}},
            "secret": {"version": "1.x", "values": {"size": 6}, "valuesFrom": [source]},
            "pinned": {"values": {"size": 9, "colour": "red"}},
        }.items()
    }
    for operand in operands.values():
        operand.wait("Ready")
    new = {"size": {"type": "integer", "maximum": 5}, "token": {"minLength": 8}, "title": {"x-renamed-from": "name"}}
    path = folder("1.1.0", {"properties": new}, manifests)
    expected = [
        f"values.size was narrowed: maximum is 5; this would hold back 2 Operands: "
        f"{namespace}/large, {namespace}/secret",
        f"values.colour was removed; this would hold back 1 Operand: {namespace}/large",
        "values.legacy was removed; this would hold back 0 Operands",
        f"values.token was narrowed: minLength is 8; this would hold back 1 Operand: {namespace}/secret",
    ]

    expected.sort()
    refused = cluster.outlast("publish", path, "--strict", check=False)
    assert (refused.returncode, cluster.get("OperandTemplate", f"{package}-1.1.0")) == (2, None)
    assert refused.stderr.splitlines()[1:] == [f"  since 1.0.0, {line}" for line in expected]
    assert cluster.outlast("publish", path).stderr.splitlines() == [f"warning: since 1.0.0, {e}" for e in expected]

    for name in ("large", "secret"):
        operands[name].wait("UpgradePending", "True", "ValuesDoNotFit")
    small, warning = operands["small"], "values.name is now called values.title"
    eventually(lambda: small.installed_version() == "1.1.0")
    told = eventually(lambda: [event for event in small.events() if event["reason"] == "DeprecatedValues"])
    assert [(event["type"], event["message"]) for event in told] == [("Warning", warning)]
    unchanged = json.dumps(small.get())
    for command in (["diff", "-"], ["render", "-", "--template", path]):
        assert warning in cluster.outlast(*command, input=unchanged).stderr


def test_a_misspelt_package_gets_a_suggestion_only_if_the_namespace_may_use_it(publish, create_operand, package):
    publish("", package=package, allowedNamespaces=["elsewhere"])
    slip = create_operand(package[1:], name="slip")
    assert f"did you mean {package}?" not in slip.wait("Resolved", "False")["message"]
    publish("", version="1.1.0", package=package)
    slip.reconcile()
    slip.wait("Resolved", "False", message=f"did you mean {package}?")


@pytest.mark.parametrize(
    ("image", "code", "said"), [("check:1", 0, "1 test hook passed"), ("crash:1", 1, "exit code 3")]
)
def test_a_charts_test_hooks_run(cluster, operator, package, tmp_path, image, code, said):
    hook = "{apiVersion: v1, kind: Pod, metadata: {name: check, annotations: {helm.sh/hook: test}}, "
    hook += "spec: {restartPolicy: Never, containers: [{name: main, image: {{ .Values.image | quote }} }]}}"
    operand = {"apiVersion": "outlast.dev/v1alpha1", "kind": "Operand", "metadata": {"name": "shop"}}
    files = {
        "Chart.yaml": f"{{apiVersion: v2, name: {package}, version: 1.0.0}}",
        "templates/config.yaml": "{apiVersion: v1, kind: ConfigMap, metadata: {name: shop}}",
        "templates/tests/check.yaml": hook,
        "examples/shop.yaml": json.dumps(operand | {"spec": {"package": package, "values": {"image": image}}}),
    }
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    done = cluster.outlast("test", tmp_path, "--cluster", "--timeout", "60s", check=False)
    assert (done.returncode, said in done.stdout) == (code, True), done.stdout + done.stderr
    assert nothing_is_left(cluster, package)


def test_a_run_that_is_cancelled_cleans_up(cluster, operator, package, folder):
    path = folder("1.0.0", OLD, APP.replace("COUNT", "replicas"), {"image": "slow:1"})
    command = [sys.executable, "-m", "outlast", "test", path, "--cluster", "--kubeconfig", cluster.kubeconfig]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as running:
        try:
            scratch = running.stderr.readline().split()[-1]
            eventually(lambda: cluster.get("Deployment", "web", scratch))
        finally:
            running.terminate()
        assert running.wait(90) == 130
    assert (cluster.list("Operand", scratch), nothing_is_left(cluster, package)) == ([], True)
