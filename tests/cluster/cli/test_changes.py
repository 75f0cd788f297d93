"""publish, approve, suspend, resume, reconcile and rotate, and waiting for them."""

import json

import pytest

from testkit.harness.looking import secret_value
from testkit.harness.waiting import eventually
from testkit.sample import CONFIGURED_APP, IMAGE, PARAMETERS
from tests.cluster.cli.subjects import tenant

pytestmark = pytest.mark.usefixtures("operator")


@pytest.fixture
def folder(tmp_path, package):
    def write(version, manifests=CONFIGURED_APP, **spec):
        fields = {"package": package, "version": version, "parameters": PARAMETERS, **spec}
        (tmp_path / "template.yaml").write_text(json.dumps(fields))
        (tmp_path / "app.yaml.j2").write_text(manifests)
        return tmp_path

    return write


def test_a_release_is_published_once_and_never_changed(cluster, package, folder):
    def stored():
        return cluster.get("OperandTemplate", f"{package}-1.0.0")

    assert "published (dry run)" in cluster.outlast("publish", folder("1.0.0"), "--dry-run").stdout
    assert stored() is None
    assert "published" in cluster.outlast("publish", folder("1.0.0"), "--allow-namespace", "team-*").stdout

    assert "unchanged" in cluster.outlast("publish", folder("1.0.0", CONFIGURED_APP.replace("\n", "\r\n"))).stdout
    refused = cluster.outlast("publish", folder("1.0.0", CONFIGURED_APP + "# more\n", rollback=False), check=False)
    assert refused.returncode == 2
    assert "already published, and differs in app.yaml.j2, rollback" in refused.stderr
    assert stored()["metadata"]["generation"] == 1

    cluster.outlast("publish", folder("1.0.0"), "--allow-namespace", "ops")
    assert stored()["spec"]["allowedNamespaces"] == ["team-*", "ops"]
    assert "every namespace may use it" in cluster.outlast("publish", folder("1.1.0")).stderr


def test_a_pre_release_may_be_edited_but_not_broken(cluster, package, folder):
    assert "no namespace may use it" in cluster.outlast("publish", folder("2.0.0-dev", clusterScoped=True)).stderr
    assert "updated" in cluster.outlast("publish", folder("2.0.0-dev", CONFIGURED_APP + "# edited\n")).stdout
    refused = cluster.outlast("publish", folder("2.0.0-dev", "a: 1\nb: {{ oops\n"), check=False)
    assert (refused.returncode, "app.yaml.j2:2" in refused.stderr) == (2, True), refused.stderr
    assert "# edited" in cluster.get("OperandTemplate", f"{package}-2.0.0-dev")["spec"]["manifests"]


def test_publish_follows_a_fleet_to_its_end_or_its_halt(cluster, package, folder, create_operand):
    rollout = {"maxConcurrent": 1}
    cluster.outlast("publish", folder("1.0.0"))
    fleet = [create_operand(package, name, version="*", values={"replicas": 1}) for name in ("a", "b")]
    pinned = create_operand(package, "pinned", version="1.0.0", values={"replicas": 1})
    for operand in (*fleet, pinned):
        operand.wait()

    good = cluster.outlast(
        "publish", folder("1.1.0", CONFIGURED_APP.replace("8080", "8081"), rollout=rollout), "--wait"
    )
    assert "2 of 2 Operands updated" in good.stdout
    assert "1 Operand on another version" in good.stdout
    assert [operand.installed_version() for operand in (*fleet, pinned)] == ["1.1.0", "1.1.0", "1.0.0"]

    broken = CONFIGURED_APP.replace(IMAGE, "{{ 'crash:1' if operand.name == 'a' else 'web:2' }}")
    rollout["timeout"] = "15s"  # which a waits out, and within which b must be healthy
    bad = cluster.outlast("publish", folder("1.2.0", broken, rollout=rollout), "--wait", check=False)
    assert bad.returncode == 1
    assert f"outlast resume template/{package}-1.2.0" in bad.stderr
    assert "halted" in cluster.outlast("status", f"template/{package}-1.2.0").stdout

    resumed = cluster.outlast("resume", f"template/{package}-1.2.0", "--wait", check=False)
    assert (resumed.returncode, "1 of 2 Operands updated, 1 failed" in resumed.stderr) == (1, True), resumed.stderr
    assert "exit code 3" in resumed.stderr
    assert [operand.installed_version() for operand in fleet] == ["1.1.0", "1.2.0"]


def test_a_tenant_approves_a_version_and_waits_for_it(cluster, namespace, publish, create_operand):
    template = publish(CONFIGURED_APP, parameters=PARAMETERS)
    hello = create_operand(template, version="*", approvedVersions=["1.0.0"])
    hello.wait()
    template.release("1.1.0", CONFIGURED_APP.replace("8080", "8081"))
    hello.wait("UpgradePending", reason="AwaitingApproval")
    editor = tenant(cluster, namespace, "edit")

    assert "outlast approve hello 1.1.0" in cluster.outlast(editor, "-n", namespace, "status", "hello").stdout
    approved = cluster.outlast(editor, "approve", "hello", "v1.1.0", "-n", namespace, "--wait", "-o", "json")

    result = json.loads(approved.stdout)
    assert (result["spec"]["approvedVersions"], result["status"]["installedVersion"]) == (["1.0.0", "1.1.0"], "1.1.0")
    viewer = tenant(cluster, namespace, "view")
    assert cluster.outlast(viewer, "approve", "hello", "1.2.0", "-n", namespace, check=False).returncode == 4


def test_the_first_approval_keeps_the_running_version_approved(cluster, namespace, publish, create_operand):
    hello = create_operand(publish(CONFIGURED_APP, parameters=PARAMETERS))
    hello.wait()
    assert "spec.version is not set" in cluster.outlast("approve", "hello", "1.1.0", "-n", namespace).stderr
    assert hello.get()["spec"]["approvedVersions"] == ["1.0.0", "1.1.0"]
    hello.wait("Approved")
    assert "did you mean hello?" in cluster.outlast("approve", "helo", "1.1.0", "-n", namespace, check=False).stderr


def test_resume_shows_the_edits_that_it_undoes(cluster, namespace, publish, create_operand):
    hello = create_operand(publish(CONFIGURED_APP, parameters=PARAMETERS))
    hello.wait()
    cluster.outlast("suspend", "--all", "-n", namespace, "--wait")
    cluster.kubectl("set", "env", "deployment/hello", "DEBUG=1", "-n", namespace)
    cluster.kubectl("patch", "configmap", "hello", "-n", namespace, "-p", '{"data": {"greeting": "edited"}}')
    hello.wait("Drifted", message="greeting")

    as_tenant = cluster.outlast(tenant(cluster, namespace, "edit"), "resume", "hello", "-n", namespace, "--dry-run")
    assert "Resuming undoes" in as_tenant.stdout
    assert hello.get()["spec"]["suspend"]
    shown = cluster.outlast("resume", "hello", "-n", namespace, "--wait").stdout

    assert "-  greeting: edited\n+  greeting: hello" in shown
    assert any(line.startswith("-") and "DEBUG" in line for line in shown.splitlines())
    assert "The pods of Deployment" in shown
    assert hello.object("ConfigMap")["data"] == {"greeting": "hello"}
    assert "DEBUG" not in str(hello.object("Deployment")["spec"])


def test_rotate_changes_one_value(cluster, namespace, publish, create_operand):
    hello = create_operand(publish(CONFIGURED_APP, parameters=PARAMETERS))
    hello.wait()
    password, token, pods = secret_value(hello, "password"), secret_value(hello, "token"), hello.pod_uids()

    refused = cluster.outlast("rotate", "hello", "pasword", "-n", namespace, check=False)
    assert (refused.returncode, "did you mean password?" in refused.stderr) == (2, True)
    cluster.outlast(tenant(cluster, namespace, "edit"), "rotate", "hello", "password", "-n", namespace, "--wait")

    assert secret_value(hello, "password") != password
    assert secret_value(hello, "token") == token
    eventually(lambda: hello.pod_uids().isdisjoint(pods))


def test_waiting_ends_on_a_stall_or_a_timeout_with_the_cause(cluster, namespace, publish, create_operand):
    template = publish(CONFIGURED_APP, parameters=PARAMETERS)
    create_operand(template, "typo", values={"replica": 1})
    create_operand(template, "slow", values={"image": "missing:1"}).wait("Ready", False, message="cannot pull")

    stalled = cluster.outlast("reconcile", "typo", "-n", namespace, "--wait", check=False)
    late = cluster.outlast("status", "slow", "-n", namespace, "--wait", "--timeout=1s", check=False)

    assert (stalled.returncode, "InvalidValues" in stalled.stderr) == (1, True)
    assert (late.returncode, "cannot pull image missing:1" in late.stderr) == (5, True)
