"""The installers against a real API server. e2e/uninstall runs what they install."""

import json
import re
from pathlib import Path

import pytest
import yaml

from outlast.api.crds import KINDS
from testkit.harness import olm_crds
from testkit.harness.olm import OLM_V1_MARKS, read_bundle
from testkit.harness.waiting import eventually
from tools.generate.monitoring import alert_rules

ROOT = Path(__file__).resolve().parents[3]
CRD = "CustomResourceDefinition"
OURS = "outlast.dev/component=operator"


@pytest.fixture
def uninstalled(cluster):
    yield
    for each in cluster.list("Deployment", labels=OURS):
        cluster.delete("Deployment", each["metadata"]["name"], each["metadata"]["namespace"])


def test_the_schema_of_olm_takes_the_bundle(cluster, namespace):
    olm_crds.install(cluster)
    csv, others = read_bundle()
    strictly = {"dryRun": "All", "fieldValidation": "Strict"}
    eventually(lambda: cluster.request("POST", cluster.path(csv["kind"], None, namespace), csv, **strictly))
    dry_run = ("apply", "--server-side", "--force-conflicts", "--dry-run=server", "-n", namespace, "-f", "-")
    examples = json.loads(csv["metadata"]["annotations"]["alm-examples"])
    cluster.kubectl(*dry_run, input=yaml.safe_dump_all([*others, *examples]))


def test_the_samples_work(cluster, operator, namespace):
    cluster.kubectl("apply", "-k", ROOT / "config/samples", "-n", namespace)
    greeting = eventually(lambda: cluster.get("ConfigMap", "hello", namespace))
    cluster.kubectl("delete", "-k", ROOT / "config/samples", "-n", namespace, "--wait=false")
    assert greeting["data"] == {"greeting": "Good morning"}


def test_tenants_get_operands_with_view_and_edit_and_nothing_more(cluster, operator, namespace):
    def may(user, *what):
        return cluster.kubectl("auth", "can-i", *what, "-n", namespace, "--as", user, check=False).startswith("yes")

    for role in ("view", "edit"):
        cluster.kubectl("create", "rolebinding", role, "--clusterrole", role, "--user", role, "-n", namespace)
    eventually(lambda: may("view", "list", "operands") and may("edit", "create", "operands"))
    assert not may("view", "create", "operands")
    assert not may("edit", "patch", "operands", "--subresource=status")
    assert not may("edit", "create", "operandtemplates")


def test_the_alerts_use_only_metrics_that_the_operator_serves(operator):
    served = set(re.findall(r"^# TYPE (\w+)", operator.http("/metrics").data.decode(), re.M))
    (group,) = alert_rules("any")["spec"]["groups"]
    used = {name for rule in group["rules"] for name in re.findall(r"outlast_\w+", rule["expr"])}
    assert len(used) >= 5
    assert {name.removesuffix("_bucket") for name in used} <= served


@pytest.mark.exclusive
def test_install_and_uninstall_leave_only_the_crds(cluster, token, uninstalled):
    assert f"starting in {token}" in cluster.outlast("install", "-n", token, "--image", "example.org/outlast:7").stdout
    assert cluster.get("Namespace", token)["metadata"]["labels"]["pod-security.kubernetes.io/enforce"] == "restricted"
    eventually(lambda: len(cluster.list("Pod", token)) == 2)
    assert "not elsewhere" in cluster.outlast("install", "-n", "elsewhere", check=False).stderr
    assert cluster.get("ClusterRoleBinding", "outlast-package-view")
    for options in (["--private-catalog"], []):  # an upgrade keeps the choice
        cluster.outlast("install", "--image", "example.org/outlast:7", *options)
        assert cluster.get("ClusterRoleBinding", "outlast-package-view") is None

    cluster.outlast("uninstall")
    assert not [each for kind in ("ClusterRole", "ClusterRoleBinding") for each in cluster.list(kind, labels=OURS)]
    eventually(lambda: cluster.get("Namespace", token) is None)
    assert len(cluster.list(CRD, labels=OURS)) == len(KINDS)

    assert cluster.outlast("uninstall", "--crds", input="n\n", check=False).returncode == 1
    assert len(cluster.list(CRD, labels=OURS)) == len(KINDS)
    cluster.outlast("uninstall", "--crds", "--yes")
    assert not cluster.list(CRD, labels=OURS)

    cluster.outlast("install", "--crds-only")
    assert cluster.request("GET", "/apis/outlast.dev/v1alpha1/operands")["items"] == []
    assert not cluster.list("Deployment", labels=OURS)


@pytest.mark.exclusive
def test_uninstall_keeps_a_namespace_that_holds_something_else(cluster, token, uninstalled):
    cluster.outlast("install", "-n", token)
    cluster.kubectl("create", "secret", "generic", "mine", "-n", token)
    assert f"kept: it holds Secret {token}/mine" in cluster.outlast("uninstall").stdout
    assert "deletionTimestamp" not in cluster.get("Namespace", token)["metadata"]


@pytest.mark.exclusive
def test_install_says_why_the_operator_does_not_start(cluster, token, uninstalled):
    waited = cluster.outlast("install", "-n", token, "--image", "missing:1", "--wait", "--timeout", "4s", check=False)
    assert waited.returncode == 5
    assert "outlast-operator is not available" in waited.stderr
    assert "missing:1" in waited.stderr


@pytest.mark.exclusive
@pytest.mark.parametrize(
    ("mark", "advice"),
    [
        ({"annotations": {"meta.helm.sh/release-name": "ours"}}, "with helm"),
        ({"labels": {"olm.owner": "x"}}, "through OLM"),
        (OLM_V1_MARKS, "through OLM"),
    ],
)
def test_what_another_installer_owns_is_left_to_it(cluster, namespace, uninstalled, mark, advice):
    cluster.outlast("install", "-n", namespace)
    cluster.patch("Deployment", "outlast-operator", namespace, {"metadata": mark})
    for command in ("install", "uninstall"):
        refused = cluster.outlast(command, check=False)
        assert refused.returncode == 2
        assert advice in refused.stderr
    assert cluster.get("Deployment", "outlast-operator", namespace)
