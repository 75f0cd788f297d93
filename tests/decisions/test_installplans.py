import pytest

from outlast.decisions.health.installplans import judge, overall, plan_status, related, subscription_health


def subscription(current=None, **status):
    metadata = {"name": "s", "namespace": "ns", "uid": "u"}
    status = {"installPlanRef": {"name": current}, **status}
    return {
        "apiVersion": "operators.coreos.com/v1alpha1",
        "kind": "Subscription",
        "metadata": metadata,
        "status": status,
    }


def plan(name, csvs, phase="RequiresApproval", approved=False, owner="u"):
    return {
        "metadata": {"name": name, "namespace": "ns", "ownerReferences": [{"kind": "Subscription", "uid": owner}]},
        "spec": {"clusterServiceVersionNames": csvs.split(), "approved": approved},
        "status": {"phase": phase},
    }


FIRST, UPGRADE = subscription("a"), subscription("a", installedCSV="v0")
UNRESOLVED = [{"type": "ResolutionFailed", "status": "True", "message": "no such package"}]


@pytest.mark.parametrize(
    ("subject", "plans", "status", "reason", "approves"),
    [
        (FIRST, [], "True", "NoInstallPlansFound", None),
        (FIRST, [plan("a", "v1 v2")], "True", "InstallPlanApproved", "a"),
        (FIRST, [plan("a", "v1 v3")], "False", "InstallPlanRequiresApproval", None),
        (FIRST, [plan("a", "")], "False", "InstallPlanRequiresApproval", None),
        (FIRST, [plan("a", "v1", phase=None)], "True", "NoInstallPlansRequiringApproval", None),
        (UPGRADE, [plan("a", "v3")], "True", "InstallPlanRequiresApproval", None),
        (UPGRADE, [plan("a", "v1"), plan("b", "v2")], "True", "InstallPlanRequiresApproval", None),
        (UPGRADE, [plan("a", "v3"), plan("b", "v2")], "True", "InstallPlanApproved", "b"),
        (FIRST, [plan("a", "v1", approved=True)], "True", "InstallPlanApproved", None),
        (FIRST, [plan("a", "v1", "Installing", True)], "True", "InstallPlansInstalling", None),
        (UPGRADE, [plan("a", "v1", "Failed", True)], "False", "InstallPlanFailed", None),
        (
            UPGRADE,
            [plan("a", "v2", "Complete"), plan("b", "v1", "Failed")],
            "True",
            "NoInstallPlansRequiringApproval",
            None,
        ),
        (subscription(conditions=UNRESOLVED), [], "False", "ResolutionFailed", None),
        (subscription(conditions=UNRESOLVED, installedCSV="v1"), [], "True", "ResolutionFailed", None),
    ],
)
def test_the_verdict(subject, plans, status, reason, approves):
    verdict = judge(subject, plans, ["v1", "v2"], act=True)
    assert (verdict.condition.status, verdict.condition.reason) == (status, reason)
    assert (verdict.approve and verdict.approve["metadata"]["name"]) == approves


def test_nothing_is_approved_without_a_list_or_while_suspended():
    assert judge(FIRST, [plan("a", "v1")], [], act=True).approve is None
    assert judge(FIRST, [plan("a", "v1")], ["v1"], act=False).approve is None


def test_a_plan_is_related_by_owner_or_by_reference():
    plans = [plan("a", "v1", owner="other"), plan("b", "v1"), plan("c", "v1", owner="other")]
    assert related(FIRST, plans) == plans[:2]
    assert plan_status(plan("a", "v1", phase=None))["phase"] == "Unknown"


def test_a_failing_subscription_speaks_for_the_operand():
    harmless = judge(subscription(conditions=UNRESOLVED, installedCSV="v1"), [], ["v1"], act=True).condition
    failing = judge(FIRST, [plan("a", "v3")], ["v1"], act=True).condition
    assert overall([harmless, failing]) == failing


def test_a_subscription_is_as_healthy_as_its_installed_csv():
    csvs = [None, *({"status": {"phase": phase}} for phase in ("Installing", "Failed", "Succeeded"))]
    states = [subscription_health(UPGRADE, csv).state for csv in csvs]
    assert states == ["Progressing", "Progressing", "Unhealthy", "Healthy"]
