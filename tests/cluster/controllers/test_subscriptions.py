"""Operands that are OLM operators. The tests stand in for OLM's controllers."""

from dataclasses import dataclass

import pytest

from outlast.authoring.folder import load_template, locate_template, template_object
from testkit.harness import olm_crds
from testkit.harness.handles import Operand
from testkit.harness.waiting import eventually

V1, V2, V3 = "db.v1", "db.v2", "db.v3"
SUBSCRIPTION = """
apiVersion: operators.coreos.com/v1alpha1
kind: Subscription
metadata: {name: hello}
spec: {name: db, source: catalog, sourceNamespace: olm, installPlanApproval: Automatic}
"""


@dataclass
class StandInOlm:
    operand: Operand

    def _create(self, kind, name, spec, **metadata):
        body = {"apiVersion": "operators.coreos.com/v1alpha1", "kind": kind, "metadata": {"name": name, **metadata}}
        self.operand.cluster.apply({**body, "spec": spec}, self.operand.namespace)

    def _status(self, kind, name, status):
        self.operand.cluster.patch(kind, name, self.operand.namespace, {"status": status}, subresource="status")

    def subscription(self, **status):
        self._status("Subscription", "hello", {"lastUpdated": "2026-01-01T00:00:00Z", **status})

    def plan(self, name, *csvs, phase="RequiresApproval", current=True, owned=True):
        owner = eventually(lambda: self.operand.object("Subscription"))
        reference = {key: owner[key] for key in ("apiVersion", "kind")} | {
            "name": "hello",
            "uid": owner["metadata"]["uid"],
        }
        spec = {"approval": "Manual", "approved": False, "clusterServiceVersionNames": csvs}
        self._create("InstallPlan", name, spec, ownerReferences=[reference] if owned else [])
        if phase:
            self.phase(name, phase)
        if current:
            self.subscription(installPlanRef={"name": name, "namespace": self.operand.namespace})

    def phase(self, name, phase, **more):
        self._status("InstallPlan", name, {"catalogSources": [], "phase": phase, **more})

    def install(self, csv, phase="Succeeded"):
        self._create("ClusterServiceVersion", csv, {"displayName": csv, "install": {"strategy": "deployment"}})
        self._status("ClusterServiceVersion", csv, {"phase": phase})
        self.subscription(installedCSV=csv)

    def approved(self):
        plans = self.operand.cluster.list("InstallPlan", self.operand.namespace)
        return [plan["metadata"]["name"] for plan in plans if plan["spec"]["approved"]]


@pytest.fixture
def subscribe(cluster, publish, create_operand):
    olm_crds.install(cluster)

    def subscribe(*approved, installed=None):
        hello = create_operand(publish(SUBSCRIPTION), approvedCSVs=approved)
        eventually(lambda: hello.object("Subscription"))
        olm = StandInOlm(hello)
        if installed:
            olm.install(installed)
            hello.wait()
        return hello, olm

    return subscribe


def test_a_listed_version_is_approved_and_the_operand_is_ready_when_it_has_succeeded(subscribe):
    hello, olm = subscribe(V1)
    assert hello.object("Subscription")["spec"]["installPlanApproval"] == "Manual"
    hello.wait("InstallPlans", True, "NoInstallPlansFound")
    olm.plan("one", V1, phase=None)
    [listed] = eventually(lambda: hello.status().get("installPlans"))
    assert (listed["name"], listed["phase"], listed["clusterServiceVersions"]) == ("one", "Unknown", [V1])
    olm.phase("one", "RequiresApproval")
    hello.wait("InstallPlans", True, "InstallPlanApproved")
    assert olm.approved() == ["one"]
    olm.phase("one", "Installing")
    hello.wait("InstallPlans", True, "InstallPlansInstalling")
    olm.phase("one", "Complete")
    olm.install(V1, "Installing")
    hello.wait("Ready", False, message="phase Installing")
    olm.install(V1)
    hello.wait()
    assert hello.matching("InstallPlans", True, "NoInstallPlansRequiringApproval")
    olm.install(V1, "Failed")
    hello.wait("Ready", False, "Unhealthy", V1)


def test_the_shipped_template_subscribes_to_an_operator(cluster, package, namespace, create_operand):
    olm_crds.install(cluster)
    shipped = load_template(locate_template("olm-operator"))
    cluster.create(template_object(shipped.model_copy(update={"package": package, "allowed_namespaces": [namespace]})))
    hello = create_operand(package, values={"package": "db", "source": "catalog"}, approvedCSVs=[V1])
    olm = StandInOlm(hello)
    olm.plan("one", V1)
    eventually(lambda: olm.approved() == ["one"])
    olm.install(V1)
    hello.wait()
    assert hello.object("OperatorGroup")
    assert hello.object("Subscription")["spec"]["name"] == "db"


def test_a_plan_is_approved_only_if_every_csv_in_it_is_listed(subscribe):
    hello, olm = subscribe(V1)
    olm.plan("foreign", V1, current=False, owned=False)
    olm.plan("one", V1, "other.v9")
    hello.wait("Ready", False, "InstallPlanRequiresApproval", "not in spec.approvedCSVs: other.v9")
    assert olm.approved() == []
    hello.patch(approvedCSVs=[V1, "other.v9"])
    eventually(lambda: olm.approved() == ["one"])


def test_an_upgrade_that_waits_leaves_the_operand_ready_and_several_that_qualify_get_no_approval(subscribe):
    hello, olm = subscribe(V1, installed=V1)
    olm.plan("two", V2)
    olm.plan("three", V3)
    hello.wait("InstallPlans", True, "InstallPlanRequiresApproval", f"{V2}, {V3}")
    hello.patch(approvedCSVs=[V1, V2, V3])
    hello.wait("InstallPlans", True, "InstallPlanRequiresApproval", "several plans qualify")
    assert olm.approved() == []
    assert hello.is_ready()


def test_only_the_current_plan_can_fail_the_operand(subscribe):
    hello, olm = subscribe(V1, V2, installed=V1)
    olm.plan("old", V2, phase="Failed", current=False)
    eventually(lambda: hello.status()["installPlans"][0]["phase"] == "Failed")
    assert hello.is_ready()
    olm.plan("new", V2, phase=None)
    olm.phase("new", "Failed", message="bundle is broken")
    hello.wait("Ready", False, "InstallPlanFailed", "bundle is broken")


def test_a_subscription_that_cannot_be_resolved_says_why(subscribe):
    hello, olm = subscribe(V1)
    olm.subscription(conditions=[{"type": "ResolutionFailed", "status": "True", "message": "no package db"}])
    hello.wait("Ready", False, "ResolutionFailed", "no package db")


def test_a_suspended_operand_approves_nothing(subscribe):
    hello, olm = subscribe(V1, V2, installed=V1)
    hello.patch(suspend=True)
    hello.wait(status=None)
    olm.plan("two", V2)
    hello.wait("InstallPlans", True, "InstallPlanRequiresApproval", "suspended")
    assert olm.approved() == []
    hello.patch(suspend=False)
    eventually(lambda: olm.approved() == ["two"])


def test_without_a_list_approval_is_left_to_olm(subscribe):
    hello, olm = subscribe(installed=V1)
    olm.plan("two", V2)
    hello.next_pass()
    assert olm.approved() == [] and hello.is_ready()
    assert hello.object("Subscription")["spec"]["installPlanApproval"] == "Automatic"
    assert hello.condition("InstallPlans") is None


@pytest.mark.exclusive
def test_on_a_cluster_without_olm_the_operand_says_so_and_recovers(cluster, publish, create_operand):
    olm_crds.remove(cluster)
    hello = create_operand(publish(SUBSCRIPTION), approvedCSVs=[V1])
    hello.wait("Ready", False, "ApplyFailed", "OLM")
    olm_crds.install(cluster)
    olm = StandInOlm(hello)
    olm.plan("one", V1)
    eventually(lambda: olm.approved() == ["one"])
    olm.install(V1)
    hello.wait()
