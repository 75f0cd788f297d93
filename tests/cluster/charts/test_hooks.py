"""A chart's hooks. The API server's audit log shows what was made and deleted, and in which order."""

import json

import pytest

from outlast.api import labels
from testkit.charts import chart, hook, hook_job, write_chart
from testkit.clusters.pod_stand_in import BEHAVIOUR
from testkit.clusters.tools import tool
from testkit.harness.installation import STATE_NAMESPACE
from testkit.harness.looking import history, image_of, record_of, uid
from testkit.harness.operator import Operator
from testkit.harness.waiting import eventually

WEB = """
apiVersion: apps/v1
kind: Deployment
metadata: {name: hello}
spec:
  selector: {matchLabels: {app: web}}
  template:
    metadata: {labels: {app: web}}
    spec:
      serviceAccountName: {{ .Values.account }}
      containers: [{name: web, image: "{{ .Values.image }}", envFrom: [{configMapRef: {name: mine, optional: true}}]}]
"""
VALUES = {"image": "app:1", "job": "job:1", "account": "default"}
JOB = "{{ .Values.job }}"
CHANGES = "pre-install,pre-upgrade"
AROUND = f"{CHANGES},post-install,post-upgrade"
TIDY = "before-hook-creation,hook-succeeded"


@pytest.fixture
def install(publish, namespace, create_operand):
    def install(hooks, files=None, **spec):
        offered = chart(WEB + hooks, VALUES, files=files)
        return create_operand(publish(None, chart=offered, allowedNamespaces=[namespace]), **spec)

    return install


@pytest.fixture
def happened(cluster, namespace, operator):
    """Returns what the operator made (+) and deleted (-) in the namespace since the last call."""
    audit, told = Operator(cluster), []
    audit.mark()

    def happened():
        writes = [
            w for w in audit.writes(namespace) if w.resource not in ("events", "poddisruptionbudgets") and not w.dry_run
        ]
        marks = ((w, "+" if w.code == 201 else "-" if w.verb == "delete" and w.code < 300 else "") for w in writes)
        news = [f"{mark}{w.name}" for w, mark in marks if mark and w.namespace == namespace][len(told) :]
        told.extend(news)
        return " ".join(news)

    return happened


def let_it_end(operand, job, behaviour="ready"):
    [pod] = eventually(lambda: operand.cluster.list("Pod", operand.namespace, f"job-name={job}"))
    patch = {"metadata": {"annotations": {BEHAVIOUR: behaviour}}}
    operand.cluster.patch("Pod", pod["metadata"]["name"], operand.namespace, patch)


def test_hooks_run_in_order_once_a_revision_and_all_go_at_teardown(cluster, namespace, operator, install, happened):
    cluster.create(
        {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "mine", "labels": {labels.WATCH: "true"}}},
        namespace,
    )
    hello = install(
        hook_job("z-first", CHANGES, weight=-1, policy="hook-succeeded", pod="serviceAccountName: rights,")
        + hook("ServiceAccount", "rights", AROUND, weight=-5, policy=TIDY)
        + hook("Secret", "once", "pre-install")
        + hook_job("after", "post-install,post-upgrade", pod="serviceAccountName: rights,")
        + hook("Pod", "goodbye", "pre-delete", "spec: {restartPolicy: Never, containers: [{name: a, image: a}]}")
        + hook_job("sweep", "post-delete")
        + hook_job("probe", "test")
    )
    hello.wait("Ready")
    assert happened() == "+rights +z-first +once -z-first -rights +hello +rights +after -rights"
    assert hello.object("Job", "after")["metadata"]["labels"][labels.OPERAND] == "hello"

    pods = hello.pod_uids()
    cluster.delete("Job", "after", namespace, propagation="Background")
    hello.reconcile()
    cluster.patch("ConfigMap", "mine", namespace, {"data": {"a": "b"}})
    eventually(lambda: len(history(hello)) == 2 and hello.is_ready() and not hello.pod_uids() & pods)
    cluster.delete("Secret", record_of(hello)["metadata"]["name"], STATE_NAMESPACE)
    eventually(lambda: record_of(hello))
    hello.next_pass()
    hello.wait("Ready")
    assert happened() == "" and hello.condition("Drifted")["status"] == "False"

    hello.patch(values={"image": "app:2"})
    hello.wait("Ready")
    assert happened() == "+rights +z-first -z-first -rights +rights +after -rights"
    operator.mark()
    hello.next_pass()
    assert {write.subresource for write in operator.writes(namespace) if write.resource != "events"} == {"status"}

    hello.delete(wait=True)
    first, *together, sweep, swept, last = happened().split()
    assert (first, sweep, swept, last) == ("+goodbye", "+sweep", "-sweep", "-once")
    assert sorted(together) == ["-after", "-goodbye", "-hello"]


def test_a_failed_hook_rolls_back_and_what_runs_is_repaired_while_one_is_awaited(cluster, install, happened):
    hello = install(
        hook("ConfigMap", "script", "pre-upgrade", weight=-1, policy="hook-succeeded")
        + hook_job("migrate", "pre-upgrade", JOB)
        + hook_job("never", "pre-upgrade,post-upgrade", weight=1)
        + hook_job("undo", "pre-rollback", policy="hook-succeeded")
        + hook_job("undone", "post-rollback")
    )
    hello.wait("Ready")
    pods, first = hello.pod_uids(), uid(hello.object("Deployment"))
    hello.patch(values={"image": "app:2", "job": "slow"})
    hello.wait("Ready", "False", "Progressing", "waiting for the pre-upgrade hook Job migrate")
    cluster.delete("Deployment", "hello", hello.namespace)
    eventually(lambda: (live := hello.object("Deployment")) and uid(live) != first)
    assert image_of(hello) == "app:1"
    happened()

    let_it_end(hello, "migrate", "crash")
    message = hello.wait("Ready", "False", "RolledBack")["message"]
    assert f"the pre-upgrade hook Job {hello.namespace}/migrate (app/templates/app.yaml:" in message
    assert "exit" in message
    eventually(lambda: history(hello)[0] == ("1.0.0", "Healthy"))
    hello.next_pass()
    assert happened() == "-script +undo -undo +undone" and hello.pod_uids() == pods


def test_a_failed_install_hook_holds_all_back_until_the_next_try(install, happened):
    hello = install(hook_job("prepare", "pre-install", JOB, policy="hook-failed"), values={"job": "crash"})
    hello.wait("Ready", "False", "HookFailed", f"the pre-install hook Job {hello.namespace}/prepare")
    hello.next_pass()
    assert happened() == "+prepare -prepare" and history(hello) == [("1.0.0", "Failed")]
    assert hello.condition("Stalled")["status"] == "True" and hello.condition("Installed")["status"] == "False"

    hello.patch(values={"job": "missing"})
    hello.wait("Ready", "False", None, "cannot pull image missing")
    hello.patch(values={"job": "job:2"})
    hello.wait("Ready")
    assert happened().endswith("-prepare +prepare +hello")


def test_crds_come_first_and_a_job_that_expires_at_once_runs_once(cluster, token, install, happened):
    group = f"{token}.example.org"
    crd = f"""
        apiVersion: apiextensions.k8s.io/v1
        kind: CustomResourceDefinition
        metadata: {{name: widgets.{group}}}
        spec:
          group: {group}
          scope: Namespaced
          names: {{kind: Widget, plural: widgets}}
          versions: [{{name: v1, served: true, storage: true, schema: {{openAPIV3Schema: {{type: object}}}}}}]
    """
    hooks = hook_job("brief", "pre-install", "slow", spec="ttlSecondsAfterFinished: 0,")
    hello = install(hooks, files={"crds/widget.yaml": crd})
    job = eventually(lambda: hello.object("Job", "brief"))
    try:
        assert cluster.get("CustomResourceDefinition", f"widgets.{group}") and not hello.object("Deployment")
        assert "ttlSecondsAfterFinished" not in job["spec"]
        let_it_end(hello, "brief")
        hello.wait("Ready")
        eventually(lambda: not hello.object("Job", "brief"))
        hello.next_pass()
        assert happened() == "+brief +hello"
    finally:
        hello.patch(suspend=True)
        hello.next_pass()
        cluster.delete("CustomResourceDefinition", f"widgets.{group}")


def test_no_hook_runs_against_a_helm_release_or_at_its_adoption(cluster, namespace, install, happened, tmp_path):
    hooks = hook("ServiceAccount", "runner", CHANGES) + hook("ConfigMap", "script", AROUND)
    cluster.run([tool("helm"), "install", "hello", write_chart(tmp_path, WEB + hooks, VALUES), "-n", namespace])
    hello = install(hooks)
    hello.wait("Ready", "False", "OwnershipConflict", f"Deployment {namespace}/hello exists already")
    hello.patch(adopt=True)
    hello.wait("Ready")
    assert happened() == ""

    hello.patch(adopt=False, values={"image": "app:2", "account": "runner"})
    hello.wait("Ready")
    assert happened() == "-script +script -script +script"  # the account stays, since the pods' tokens would die


def test_a_hook_takes_no_object_of_someone_else(cluster, namespace, install):
    theirs = cluster.create({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "theirs"}}, namespace)
    hello = install(hook("ConfigMap", "theirs", "pre-install,pre-delete", policy=f"{TIDY},hook-failed"))
    hello.wait("Ready", "False", "OwnershipConflict", f"the pre-install hook ConfigMap {namespace}/theirs exists")
    hello.delete(wait=True)
    assert hello.object("ConfigMap", "theirs") == theirs


def test_a_deletion_finishes_though_its_hooks_fail_or_hang(install):
    hello = install(hook_job("fails", "pre-delete", "crash") + hook_job("hangs", "post-delete", "slow"))
    hello.wait("Ready")
    hello.patch(timeout="15s")  # within which the first Job must have been seen to fail
    hello.delete(wait=True)

    def warnings():
        return " ".join(event["message"] for event in hello.events() if event["reason"] == "TeardownJobFailed")

    eventually(
        lambda: (
            "/fails (app/templates/app.yaml:" in warnings()
            and "gave up waiting for the post-delete hook Job hangs" in warnings()
        )
    )
    assert not hello.objects("Job") and not hello.objects("Deployment")


def test_diff_render_and_eject_say_what_becomes_of_hooks(cluster, namespace, install, tmp_path):
    hooks = hook_job("migrate", "pre-upgrade", JOB) + hook("ConfigMap", "once", "pre-install")
    hello = install(hooks)
    hello.wait("Ready")
    wanted, folder = hello.get(), write_chart(tmp_path / "app", WEB + hooks, VALUES)
    wanted = {key: wanted[key] for key in ("apiVersion", "kind", "spec")} | {"metadata": {"name": "hello"}}

    def outlast(*arguments, **spec):
        (tmp_path / "hello.json").write_text(json.dumps(wanted | {"spec": wanted["spec"] | spec}))
        return cluster.outlast(*arguments, tmp_path / "hello.json", "-n", namespace, "-o", "json", check=False)

    assert outlast("diff").returncode == 0
    [report] = json.loads(outlast("diff", values={"job": "job:2"}).stdout)["items"]
    [change] = report["changes"][1:]
    assert (change["action"], change["object"]) == ("hook", f"Job {namespace}/migrate")
    assert "job:2" in change["diff"] and report["remarks"] == [f"pre-upgrade hooks: Job {namespace}/migrate"]

    rendered = json.loads(outlast("render", "-t", folder, package="app").stdout)["items"]
    assert [obj["metadata"]["name"] for obj in rendered[-2:]] == ["migrate", "once"]

    ejected = cluster.outlast("eject", "hello", "-n", namespace, "--yes")
    assert "helm.sh/hook" not in ejected.stdout and "hooks are left out" in ejected.stderr
    assert labels.OPERAND not in hello.object("ConfigMap", "once")["metadata"].get("labels", {})
