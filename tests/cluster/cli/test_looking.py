"""list, status, diff and preflight, none of which may write."""

import base64
import json
import os
import sys
from pathlib import Path

import pytest

from testkit.clusters.tools import tool
from testkit.harness.looking import secret_value
from testkit.harness.waiting import eventually
from testkit.sample import CONFIGURED_APP, PARAMETERS, job
from tests.cluster.cli.subjects import operand_file, tenant

pytestmark = pytest.mark.usefixtures("operator")

LEAKY = CONFIGURED_APP.replace(
    "readinessProbe:", "args: [\"--password={{ secret('password', 24) }}\"]\n        readinessProbe:"
)


def diff(cluster, text, *flags):
    finished = cluster.outlast("diff", "-", "-o", "json", *flags, input=text, check=False)
    assert finished.returncode in (0, 1), finished.stderr
    (report,) = json.loads(finished.stdout)["items"]
    assert report["differs"] == bool(finished.returncode)
    changes = {change["object"].split()[0]: change for change in report["changes"]}
    return changes, {kind: change["action"] for kind, change in changes.items()}


def test_list_and_status_name_the_cause_to_anyone_who_may_view(cluster, namespace, publish, create_operand):
    template = publish(CONFIGURED_APP, parameters=PARAMETERS)
    create_operand(template, "fine").wait()
    create_operand(template, "broken", values={"image": "[red]crash"}).wait("Ready", False, message="exit code 3")
    left = create_operand(template, "left", deletionPolicy="Orphan")
    left.wait()
    left.delete(wait=True)

    for who in ([], [tenant(cluster, namespace, "view")]):
        rows = json.loads(cluster.outlast(*who, "list", "-n", namespace, "-o", "json").stdout)["items"]
        assert [(row["name"], row["health"], row["orphan"]) for row in rows] == [
            ("broken", "Unhealthy", False),
            ("fine", "Healthy", False),
            ("left", "Healthy", True),
        ]
        tree = cluster.outlast(*who, "status", "broken", "-n", namespace).stdout
        assert any("Pod broken-" in line and "exit code 3, on" in line for line in tree.splitlines()), tree
    table = cluster.outlast("list", "--orphans", "-n", namespace).stdout.splitlines()
    assert [line.split() for line in table[1:]] == [["left", template.package, "1.0.0", "-", "Healthy", "Orphaned"]]


def test_kubectl_runs_and_completes_the_plugin(cluster, namespace, package, create_operand):
    create_operand(package).wait("Ready", False)
    env = {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}

    def kubectl(*words):
        return cluster.run([tool("kubectl"), *words], env=env).stdout.splitlines()

    assert kubectl("outlast", "list", "-n", namespace)[1].split()[-1] == "TemplateNotFound"
    assert kubectl("__complete", "outlast", "status", "-n", namespace, "he") == ["hello", ":4"]


def test_diff_foretells_what_the_operator_then_does(cluster, namespace, publish, create_operand):
    package = publish(CONFIGURED_APP + job(), parameters=PARAMETERS).package
    _, actions = diff(cluster, operand_file(package, namespace))
    assert set(actions.values()) == {"create"}
    assert cluster.list("Deployment", namespace) == []
    hello = create_operand(package, values={"extra": "x"})
    hello.wait()
    pods = hello.pod_uids()
    assert diff(cluster, operand_file(package, namespace, values={"extra": "x"})) == ({}, {})

    scaled = operand_file(package, namespace, values={"replicas": 3})
    changes, actions = diff(cluster, scaled)
    assert actions == {"Operand": "change", "Deployment": "change", "ConfigMap": "prune"}
    assert not changes["Deployment"]["restarts"]
    assert "-  replicas: 2\n+  replicas: 3" in changes["Deployment"]["diff"]
    hello.patch(values={"replicas": 3, "extra": None})
    hello.wait()
    assert pods < hello.pod_uids()
    eventually(lambda: hello.object("ConfigMap", "hello-extra") is None)

    changes, actions = diff(cluster, operand_file(package, namespace, values={"replicas": 3, "image": "web:2"}))
    assert actions == {"Operand": "change", "Deployment": "change", "Job": "replace"}
    assert set(changes["Deployment"]["pods"]) == {pod["metadata"]["name"] for pod in hello.pods()}


def test_diff_shows_no_secret(cluster, namespace, publish, create_operand, tmp_path):
    template = publish(LEAKY, parameters=PARAMETERS)
    metadata = {"name": "words", "namespace": namespace, "labels": {"outlast.dev/watch": "true"}}
    words = {"old": "first-secret-words", "new": "second-secret-words"}
    cluster.create({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "stringData": words})

    def source(key):
        return [{"kind": "Secret", "name": "words", "key": key, "path": "greeting"}]

    hello = create_operand(template, valuesFrom=source("old"))
    hello.wait()
    spec = template.get()["spec"] | {"version": "1.1.0"}
    spec["manifests"] = (
        spec["manifests"].replace("--password", "--pass").replace("secret('token', 24)", "'plain-token'")
    )
    (tmp_path / "next.json").write_text(json.dumps({"kind": "OperandTemplate", "spec": spec}))

    text = operand_file(template.package, namespace, valuesFrom=source("new"))
    finished = cluster.outlast("diff", "-", "--template", tmp_path / "next.json", input=text, check=False)

    assert finished.returncode == 1, finished.stderr
    for expected in ("--pass=<hidden>", "+  token: <hidden> (changed)", "+  greeting: <hidden> (changed)", "-> 1.1.0"):
        assert expected in finished.stdout
    for secret in (secret_value(hello, "password"), secret_value(hello, "token"), "plain-token", *words.values()):
        assert secret not in finished.stdout + finished.stderr
        assert base64.b64encode(secret.encode()).decode() not in finished.stdout


@pytest.mark.parametrize("env", [[], [{"name": "OLD", "value": "1"}]], ids=["the same", "with a field to drop"])
def test_diff_knows_whether_adopting_restarts(cluster, namespace, publish, create_operand, env):
    def deployment(container):
        pod = {"metadata": {"labels": {"app": "a"}}, "spec": {"containers": [container]}}
        spec = {"selector": {"matchLabels": {"app": "a"}}, "template": pod}
        return json.dumps({"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": "hello"}, "spec": spec})

    container = {"name": "main", "image": "web:1"}
    cluster.kubectl("apply", "-n", namespace, "-f", "-", input=deployment(container | ({"env": env} if env else {})))
    before = cluster.get("Deployment", "hello", namespace)["spec"]["template"]
    package = publish(deployment(container).replace("}}", "} }").replace("}}", "} }")).package

    refused = cluster.outlast("diff", "-", input=operand_file(package, namespace), check=False)
    assert (refused.returncode, "set spec.adopt" in refused.stderr) == (2, True)
    changes, actions = diff(cluster, operand_file(package, namespace, adopt=True))
    hello = create_operand(package, adopt=True)
    hello.wait()

    assert actions["Deployment"] == "adopt"
    assert changes["Deployment"]["restarts"] == (hello.object("Deployment")["spec"]["template"] != before) == bool(env)


def test_preflight_names_what_would_hang_break_or_stop(cluster, namespace, publish, create_operand):
    create_operand(publish(CONFIGURED_APP, parameters=PARAMETERS), "sturdy").wait()
    assert cluster.outlast("preflight", "-n", namespace).stdout.count("would harm nothing (1 operand") == 2

    metadata = {"name": "installed", "namespace": namespace, "labels": {"outlast.dev/component": "operator"}}
    cluster.create({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": metadata})
    manifests = CONFIGURED_APP.replace("      containers:", "      serviceAccountName: installed\n      containers:")
    frail = create_operand(publish(manifests, parameters=PARAMETERS), "frail", values={"replicas": 1})
    frail.wait()
    frail.wait("Independent", False)
    cluster.patch("Service", "frail", namespace, {"metadata": {"finalizers": ["example.org/hold"]}})
    finished = cluster.outlast("preflight", "-n", namespace, "-o", "json", check=False)
    cluster.patch("Service", "frail", namespace, {"metadata": {"finalizers": None}})

    assert finished.returncode == 1
    assert {
        (f["operand"], f["check"], f["reason"]) for f in json.loads(finished.stdout)["findings"] if f["harmful"]
    } == {
        (f"{namespace}/frail", "uninstall", "NeedsInstallerObject"),
        (f"{namespace}/frail", "uninstall", "OwnFinalizer"),
        (f"{namespace}/frail", "drain", "SingleReplica"),
    }
