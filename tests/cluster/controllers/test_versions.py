"""Which version an Operand runs, and who may change that."""

import pytest

from outlast.decisions.versions import parse_range
from testkit.clusters.client import ApiError
from testkit.harness.looking import image_of, runs
from testkit.harness.waiting import eventually
from testkit.sample import PARAMETERS, app


@pytest.fixture
def first(publish):
    return publish(app(), parameters=PARAMETERS)


def test_a_range_follows_releases_and_an_omitted_version_stays(first, create_operand):
    follower, stayer = create_operand(first, "follower", version="^1"), create_operand(first, "stayer")
    eventually(lambda: runs(follower, "1.0.0") and runs(stayer, "1.0.0"))
    for version in ("2.0.0", "1.11.0-rc.1", "1.10.0", "1.9.0"):
        first.release(version, app(f"app:{version}"))
    eventually(lambda: runs(follower, "1.10.0") and stayer.status().get("availableVersion") == "2.0.0")
    assert (image_of(follower), image_of(stayer)) == ("app:1.10.0", "app:1")
    assert "availableVersion" not in follower.status()
    assert runs(stayer, "1.0.0")


def test_deleting_a_template_causes_no_downgrade_but_asking_does(first, create_operand):
    hello = create_operand(first, version="1.x")
    second = first.release("1.1.0", app("app:2"))
    eventually(lambda: runs(hello, "1.1.0"))
    second.delete()
    hello.wait("Resolved", False, "TemplateNotFound", "1.1.0")
    assert (hello.installed_version(), image_of(hello)) == ("1.1.0", "app:2")
    hello.patch(version="1.x !=1.1.0")
    eventually(lambda: runs(hello, "1.0.0"))


def test_an_upgrade_waits_for_approval(cluster, namespace, first, create_operand):
    hello = create_operand(first, version="*", approvedVersions=["1.0.0"])
    hello.wait()
    first.release("1.1.0", app("app:2"))
    hello.wait("UpgradePending", True, "AwaitingApproval", "1.1.0")
    assert runs(hello, "1.0.0")
    assert (hello.status()["availableVersion"], image_of(hello)) == ("1.1.0", "app:1")
    cluster.outlast("approve", "hello", "1.1.0", "-n", namespace)
    eventually(lambda: runs(hello, "1.1.0"))
    assert not hello.matching("UpgradePending")


def test_nothing_is_installed_until_a_version_is_approved(first, create_operand):
    hello = create_operand(first, approvedVersions=["0.9.0"])
    hello.wait("Ready", False, "UnapprovedVersion", "1.0.0")
    assert hello.objects("Deployment") == []
    hello.patch(approvedVersions=["v1.0.0"])
    hello.wait()


def test_taking_the_running_version_off_the_list_reports_it_and_changes_nothing(
    operator, namespace, first, create_operand
):
    first.release("1.1.0", app("app:2"))
    hello = create_operand(first, version="*", approvedVersions=["1.0.0", "1.1.0"])
    eventually(lambda: runs(hello, "1.1.0"))
    operator.settle(namespace)
    hello.patch(approvedVersions=["1.0.0"])
    hello.wait("Ready", False, "UnapprovedVersion", "1.1.0")
    assert hello.installed_version() == "1.1.0"
    assert {write.resource for write in operator.writes(namespace)} <= {"operands", "events"}


def test_two_templates_of_one_version_are_ambiguous(cluster, first, create_operand):
    twin = {key: first.get()[key] for key in ("apiVersion", "kind", "spec")}
    cluster.create({**twin, "metadata": {"name": f"{first.name}-twin"}})
    hello = create_operand(first)
    hello.wait("Ready", False, "AmbiguousVersion", f"{first.name}-twin")
    cluster.delete("OperandTemplate", f"{first.name}-twin")
    hello.wait()


def test_an_edited_prerelease_is_rolled_out(publish, create_operand):
    candidate = publish(app(), "1.0.0-rc.1", parameters=PARAMETERS)
    hello = create_operand(candidate, version=">=1.0.0-0")
    hello.wait()
    candidate.patch(manifests=app("app:2"))
    eventually(lambda: image_of(hello) == "app:2")


def test_a_release_is_immutable_but_for_who_gets_it_and_how_fast(first):
    changes = {
        "manifests": app("app:2"),
        "version": "1.0.1",
        "package": "other",
        "parameters": None,
        "description": "new",
        "clusterScoped": True,
        "targetNamespaces": ["*"],
        "patchable": ["/spec"],
        "rollback": False,
        "conditionRules": [{"condition": "A", "target": {"kind": "Job"}, "celExpressions": ["true"]}],
    }
    for field, value in changes.items():
        with pytest.raises(ApiError, match=f"{field} is immutable"):
            first.patch({field: value})
    with pytest.raises(ApiError, match="parameters is immutable"):
        first.patch(parameters={"properties": {"image": {"default": "other"}}})
    first.patch(allowedNamespaces=["a"], rollout={"maxFailures": 1})
    assert first.get()["metadata"]["generation"] == 2


@pytest.fixture
def submit(cluster, namespace):
    def submit(kind, spec):
        text = (
            f"{{apiVersion: outlast.dev/v1alpha1, kind: {kind}, metadata: {{name: x}}, spec: {{package: p, {spec} }} }}"
        )
        return cluster.kubectl("create", "-n", namespace, "--dry-run=server", "-f", "-", input=text, check=False)

    return submit


def test_a_malformed_version_is_refused_with_an_example(submit):
    assert '">=1.2 <2"' in submit("Operand", "version: latest")
    assert '"1.2.3"' in submit("Operand", "approvedVersions: [1.x]")
    assert '"1.2.0"' in submit("OperandTemplate", "version: '1.2', manifests: ''")


def test_an_unquoted_version_is_never_read_as_a_number(submit):
    assert "must be of type string" in submit("Operand", "version: 1.10")
    assert "must be of type string" in submit("OperandTemplate", "version: 1.10, manifests: ''")


def test_the_api_server_accepts_the_ranges_that_the_operator_reads(submit):
    text = "1.x || ~1.2 || ^1 || >=1.2 <2 || >= v1.2, < 2 || 1.2 - 1.4 || * !=1.3.0 || ~> 1.2.3-rc.1+b"
    assert "created" in submit("Operand", f"version: '{text}'")
    assert parse_range(text).admits("1.0.0")
