"""OperandPolicies on a real API server. tests/decisions/operand/test_policies.py has their rollouts over hours."""

import json
from datetime import UTC, datetime, timedelta

import pytest

from outlast.api.crds import KINDS
from testkit.charts import chart
from testkit.clusters.client import ApiError
from testkit.harness import installation
from testkit.harness.looking import history, image_of, runs
from testkit.harness.waiting import consistently, eventually
from testkit.sample import PARAMETERS, app, config, workload
from tests.cluster.cli.subjects import operand_file

CRD = ("CustomResourceDefinition", "operandpolicies.outlast.dev")
PAUSE = 5  # before a deletion is believed
MIRROR = [{"from": "docker.io", "to": "mirror.example.org/hub"}]
MIRRORED = "mirror.example.org/hub/library/app:1"


def patch(kind="Deployment", op="add", path="/spec/template/spec/nodeSelector", value=None):
    return {
        "target": {"kind": kind},
        "patch": [{"op": op, "path": path, "value": value or {"kubernetes.io/os": "linux"}}],
    }


def shut():
    """A window that opens in half a day."""
    return [{"schedule": f"0 {(datetime.now(UTC).hour + 12) % 24} * * *", "duration": "1h"}]


def counts(policy):
    return [policy.status().get(count) for count in ("matched", "updated", "updating", "waiting", "failed")]


def ready(*operands):
    for operand in operands:
        operand.wait()
    return operands


@pytest.fixture
def template(publish):
    return publish(app(), parameters=PARAMETERS)


@pytest.mark.parametrize("form", ["jinja", "wrapped chart", "open chart"])
def test_a_policy_shapes_an_operand_and_its_deletion_undoes_that(
    form, namespace, publish, create_operand, create_policy
):
    if form == "jinja":
        template = publish(workload(image="app:1"), parameters=PARAMETERS)
    else:
        manifests = workload(name="hello", image="app:1", replicas="{{ .Values.replicas }}")
        wrapper = "replicas: {{ values.replicas }}" if form == "wrapped chart" else None
        own = {"parameters": PARAMETERS} if wrapper else {"allowedNamespaces": [namespace]}
        template = publish(None, chart=chart(manifests, {"replicas": 2}, wrapper=wrapper), **own)
    (hello,) = ready(create_operand(template))
    before = hello.object("Deployment")["spec"]

    policy = create_policy(values={"replicas": 1, "other": 1}, patches=[patch()], images=MIRROR, imagePullSecrets=["m"])
    eventually(lambda: counts(policy) == [1, 1, 0, 0, 0] and hello.is_ready())
    spec = hello.object("Deployment")["spec"]
    pod = spec["template"]["spec"]
    assert (spec["replicas"], image_of(hello), pod["imagePullSecrets"]) == (1, MIRRORED, [{"name": "m"}])
    assert pod["nodeSelector"] and hello.status()["policies"] == [policy.name] and policy.is_ready()

    policy.delete(wait=True)
    eventually(lambda: hello.object("Deployment")["spec"] == before and "policies" not in hello.status())


def test_a_change_halts_and_rolls_back_and_passes_over_those_that_it_leaves_the_same(
    cluster, template, create_operand, create_policy
):
    policy = create_policy(values={"image": "app:2"})
    policy.wait()
    own = create_operand(template, "a", values={"image": "own"})
    first, second = create_operand(template, "b"), create_operand(template, "c")
    ready(own, first, second)
    assert (image_of(second), len(history(second))) == ("app:2", 1)
    untouched = own.object("Deployment")["metadata"]["resourceVersion"]

    policy.patch(values={"image": "crash"}, rollout={"timeout": "2s"})
    policy.wait("Ready", False, "RolloutHalted", "/b")
    first.wait("Ready", False, "RolledBack")
    second.wait("UpgradePending", True, "RolloutHalted", policy.name)
    eventually(lambda: counts(policy) == [3, 1, 0, 1, 1] and image_of(first) == "app:2")
    assert (len(history(second)), own.object("Deployment")["metadata"]["resourceVersion"]) == (1, untouched)

    cluster.outlast("resume", f"policy/{policy.name}")
    second.wait("Ready", False, "RolledBack")
    policy.patch(values={"image": "app:3"}, rollout={"timeout": None})
    eventually(lambda: counts(policy) == [3, 3, 0, 0, 0] and policy.is_ready())
    assert [image_of(each) for each in ready(own, first, second)] == ["own", "app:3", "app:3"]


def test_a_bad_policy_is_refused_or_reported_and_changes_nothing(template, create_operand, create_policy):
    (hello,) = ready(create_operand(template))
    window = {"schedule": "0 2 * * *", "duration": "1h"}
    for refused, why in (
        ({"windows": [window | {"schedule": "at two"}]}, "five cron fields"),
        ({"windows": [window | {"duration": "0s"}]}, "more than zero"),
        ({"freezes": [{"from": "2027-02-01T00:00:00Z", "until": "2027-01-01T00:00:00Z"}]}, "after from"),
        ({"images": [{"from": "docker.io", "to": "https://mirror.example.org"}]}, "images"),
        ({"match": {"namespaceSelector": {"matchExpressions": [{"key": "a", "operator": "In"}]}}}, "need values"),
    ):
        with pytest.raises(ApiError, match=why):
            create_policy(**refused)

    policy = create_policy(windows=[window | {"timeZone": "Europe/Bonn"}], images=MIRROR)
    policy.wait("Ready", False, "InvalidPolicy", "Europe/Bonn")
    policy.patch(windows=None, values={"replicas": "three"})
    policy.wait("Ready", False, "PolicyDoesNotFit", "values.replicas")
    (late,) = ready(create_operand(template, "late"))
    policy.patch(values=None, patches=[patch("StatefulSet")])
    policy.wait("Ready", False, "PolicyDoesNotFit", "has a StatefulSet")
    policy.patch(patches=[patch(op="replace", path="/spec/nothing")])
    policy.wait("Ready", False, "PolicyDoesNotFit", "/spec/nothing")
    for operand in (hello, late):
        operand.next_pass()
        assert (operand.is_ready(), len(history(operand)), image_of(operand)) == (True, 1, "app:1")


def test_a_namespace_comes_under_a_policy_by_its_labels(cluster, token, template, create_operand, create_policy):
    (hello,) = ready(create_operand(template))
    policy = create_policy(match={"namespaceSelector": {"matchLabels": {"tier": token}}}, images=MIRROR)
    eventually(lambda: counts(policy) == [0, 0, 0, 0, 0])
    cluster.patch("Namespace", hello.namespace, None, {"metadata": {"labels": {"tier": token}}})
    eventually(lambda: image_of(hello) == MIRRORED)
    cluster.patch("Namespace", hello.namespace, None, {"metadata": {"labels": {"tier": None}}})
    eventually(lambda: image_of(hello) == "app:1" and counts(policy) == [0, 0, 0, 0, 0])


def test_windows_and_freezes_hold_back_only_what_the_tenant_did_not_ask_for(
    cluster, publish, create_operand, create_policy
):
    template = publish(app(more=config(data='{greeting: "{{ values.greeting }}"}')), parameters=PARAMETERS)
    policy = create_policy(windows=shut())
    (hello,) = ready(create_operand(template, version="1.x"))
    template.release("1.1.0")
    hello.wait("UpgradePending", True, "AwaitingWindow", "it opens at 20")
    hello.patch(values={"greeting": "hi"})
    eventually(lambda: hello.object("ConfigMap")["data"] == {"greeting": "hi"} and runs(hello, "1.0.0"))
    cluster.outlast("reconcile", "hello", "-n", hello.namespace, "--now")
    eventually(lambda: runs(hello, "1.1.0"))

    def freeze(seconds):
        until = (datetime.now(UTC) + timedelta(seconds=seconds)).isoformat(timespec="seconds")
        policy.patch(windows=None, freezes=[{"from": "2020-01-01T00:00:00Z", "until": until, "reason": "Sale"}])
        policy.wait()

    freeze(3600)
    template.release("1.2.0")
    hello.wait("UpgradePending", True, "Frozen", "Sale")
    freeze(2)
    eventually(lambda: runs(hello, "1.2.0"))


def test_diff_shows_what_the_policies_add_and_what_they_have_yet_to_change(
    cluster, template, create_operand, create_policy
):
    def diff(name):
        text = operand_file(template.package, hello.namespace, name)
        done = cluster.outlast("diff", "-", "-o", "json", input=text, check=False)
        assert done.returncode in (0, 1), done.stderr
        return json.loads(done.stdout)["items"][0]

    policy = create_policy(images=MIRROR, windows=shut())
    policy.wait()
    (hello,) = ready(create_operand(template))
    assert not diff("hello")["differs"] and MIRRORED in str(diff("new")["changes"])
    policy.patch(imagePullSecrets=["pending"])
    hello.wait("UpgradePending", True, "AwaitingWindow", policy.name)
    report = diff("hello")
    assert "name: pending" in str(report["changes"]) and policy.name in str(report["remarks"])


def test_restoring_an_orphan_does_not_bring_a_deleted_policy_back_over_others(
    cluster, template, create_operand, create_policy
):
    policy = create_policy(images=MIRROR)
    policy.wait()
    (orphan,) = ready(create_operand(template, "orphan", deletionPolicy="Orphan"))
    orphan.delete(wait=True)
    policy.delete(wait=True)
    ready(create_operand(template))
    done = cluster.outlast("restore", "orphan", "-n", orphan.namespace)
    assert f"{policy.name} was deleted" in done.stderr and policy.is_gone()


@pytest.mark.exclusive
def test_an_uninstall_that_reaches_the_policies_first_restarts_nothing_and_restore_brings_them_back(
    cluster, operator, template, create_operand, create_policy
):
    policy = create_policy(images=MIRROR, freezes=[{"from": "2020-01-01T00:00:00Z", "until": "2020-02-01T00:00:00Z"}])
    policy.wait()
    (hello,) = ready(create_operand(template))
    pods, spec, operand = hello.pod_uids(), policy.get()["spec"], hello.get()["spec"]
    assert image_of(hello) == MIRRORED

    policy.delete(wait=True)
    cluster.kubectl("delete", *CRD)
    consistently(lambda: image_of(hello) == MIRRORED, PAUSE + 1)
    # This is also how an operator starts that was upgraded without the CRD.
    operator.restart()
    (other,) = ready(create_operand(template, "other"))
    assert image_of(other) == "app:1"

    cluster.kubectl("delete", "crd", "--ignore-not-found", *(f"{kind.plural}.outlast.dev" for kind in KINDS))
    installation.install_crds(cluster)
    restored = cluster.outlast("restore", "hello", "-n", hello.namespace, "--wait")
    assert f"operandpolicy/{policy.name} restored" in restored.stdout
    assert (policy.get()["spec"], hello.get()["spec"]) == (spec, operand)
    eventually(lambda: counts(policy) == [1, 1, 0, 0, 0])
    assert (hello.settled_pod_uids(), len(history(hello))) == (pods, 1)
