"""Soaks, withdrawals, `outlast rollback` and `outlast history`, for a Jinja template and for a chart."""

import json

import pytest

from testkit.clusters.pod_stand_in import BEHAVIOUR
from testkit.harness.installation import STATE_NAMESPACE
from testkit.harness.looking import history, image_of, runs, secret_value
from testkit.harness.waiting import eventually
from testkit.sample import CONFIGURED_APP, PARAMETERS, app
from testkit.sample_chart import app_chart
from tests.cluster.cli.subjects import tenant

pytestmark = pytest.mark.usefixtures("operator")


@pytest.fixture(params=["jinja", "chart"])
def release(request, publish, package):
    def release(version, image, **spec):
        if request.param == "chart":
            return publish(None, version, package, chart=app_chart(version, image), **spec)
        return publish(app(image), version, package, parameters=PARAMETERS, **spec)

    return release


def crash(operand):
    for pod in operand.pods():
        patch = {"metadata": {"annotations": {BEHAVIOUR: "crash"}}}
        operand.cluster.patch("Pod", pod["metadata"]["name"], operand.namespace, patch)


def test_a_release_that_crashes_during_its_soak_reaches_one_tenant(release, create_operand):
    first = release("1.0.0", "app:1")
    a, b = (create_operand(first, name, version="*") for name in "ab")
    a.wait(), b.wait()
    second = release("1.1.0", "app:2", rollout={"maxConcurrent": 1, "soak": "1h"})
    eventually(lambda: runs(a, "1.1.0") and a.status().get("soakingUntil"))
    crash(a)
    a.wait("Ready", False, "RolledBack", "did not stay healthy for 1h")
    b.wait("UpgradePending", True, "RolloutHalted")
    assert (image_of(a), len(history(b))) == ("app:1", 1)
    eventually(lambda: (second.status()["failed"], second.status()["waiting"]) == (1, 1))


def test_a_withdrawn_release_is_left_by_all_but_the_pinned(cluster, release, create_operand):
    first = release("1.0.0", "app:1")
    free = create_operand(first, "free", version="*")
    free.wait()
    second = release("1.1.0", "app:2", rollout={"maxConcurrent": 1})
    pinned = create_operand(first, "pinned", version="1.1.0")
    eventually(lambda: runs(free, "1.1.0") and runs(pinned, "1.1.0"))
    crash(free)
    eventually(lambda: (second.status().get("updated"), second.status().get("failed")) == (1, 1))

    said = cluster.outlast("rollback", f"template/{second.name}", "--wait", check=False)
    assert (said.returncode, "pinned: Pinned: version 1.1.0 is withdrawn" in said.stderr) == (1, True), said.stderr
    assert (free.installed_version(), image_of(free), runs(pinned, "1.1.0")) == ("1.0.0", "app:1", True)
    refused = cluster.outlast("rollback", "free", "-n", free.namespace, check=False)
    assert (refused.returncode, "which is withdrawn" in refused.stderr) == (1, True), refused.stderr
    create_operand(first, "late", version="1.1.0").wait("Resolved", False, message="1.1.0 is withdrawn")


def test_a_tenant_rolls_back_and_a_viewer_reads_why(cluster, operator, namespace, publish, create_operand):
    def set_secret(text):
        metadata = {"name": "db", "namespace": namespace, "labels": {"outlast.dev/watch": "true"}}
        body = {"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "stringData": {"note": text}}
        cluster.kubectl("apply", "--server-side", "--field-manager=vault", "-f", "-", input=json.dumps(body))

    def reaches(revision):
        eventually(lambda: (hello.status()["history"][0]["revision"], hello.is_ready()) == (revision, True))

    set_secret("first-secret")
    template = publish(CONFIGURED_APP, parameters=PARAMETERS)
    sources = [{"kind": "Secret", "name": "db", "key": "note", "path": "extra"}]
    (hello := create_operand(template, values={"replicas": 1, "greeting": "one"}, valuesFrom=sources)).wait()
    password = secret_value(hello, "password")
    set_secret("second-secret")
    reaches(2)
    cluster.patch("Operand", "hello", namespace, {"spec": {"values": {"greeting": "two"}}}, manager="argocd")
    reaches(3)

    generation = hello.get()["metadata"]["generation"]
    cluster.outlast("rollback", "hello", "--to", "1", "--wait", "-n", namespace, tenant(cluster, namespace, "edit"))
    hello.wait("Ready", False, "RolledBack", "revision 1 (version 1.0.0) on request")
    assert (hello.object("ConfigMap")["data"]["greeting"], secret_value(hello, "password")) == ("one", password)
    assert hello.get()["metadata"]["generation"] == generation
    operator.settle(namespace)

    said = cluster.outlast("history", "hello", "-n", namespace, "-o", "json", tenant(cluster, namespace, "view")).stdout
    back, edit, secret, _ = json.loads(said)["items"]
    assert (back["triggers"], back["outcome"]) == (["Rollback"], "Healthy")
    assert (secret["changes"], secret["changedBy"]) == ([{"what": "values.extra from Secret db"}], ["vault"])
    assert (edit["changes"], edit["changedBy"]) == (
        [{"what": "values.greeting", "from": '"one"', "to": '"two"'}],
        ["argocd"],
    )
    eventually(lambda: any('greeting: "one" -> "two" (by argocd)' in event["message"] for event in hello.events()))
    assert "-secret" not in said + json.dumps(hello.events())

    past = ("Secret", f"past.{namespace}.hello", STATE_NAMESPACE)
    assert cluster.get(*past)
    hello.delete(wait=True)
    assert cluster.get(*past) is None
