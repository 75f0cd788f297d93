"""What `preflight` and `lint` say of a drain."""

import pytest

from outlast.decisions.drain import Neighbours, drain_risks

LABELS = {"app": "web"}
CONTAINER = {"name": "main", "readinessProbe": {"tcpSocket": {}}, "lifecycle": {"preStop": {"sleep": {}}}}
TAINT = {"key": "gpu", "value": "yes", "effect": "NoSchedule"}
APART = {"topologyKey": "kubernetes.io/hostname", "labelSelector": {"matchLabels": LABELS}}
REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"


def budget(name="web", allowed=1, healthy=2, **spec):
    status = {"observedGeneration": 1, "disruptionsAllowed": allowed, "currentHealthy": healthy}
    return {"metadata": {"name": name}, "spec": {"selector": {"matchLabels": LABELS}, **spec}, "status": status}


def node(name, **spec):
    return {"metadata": {"name": name, "labels": {"name": name, "size": name[-1]}}, "spec": spec}


def affinity(operator, *values):
    rule = {"key": "size", "operator": operator, "values": list(values)}
    return {"affinity": {"nodeAffinity": {REQUIRED: {"nodeSelectorTerms": [{"matchExpressions": [rule]}]}}}}


def risks(kind="Deployment", replicas=2, pod=None, on=("n1", "n2"), budgets=None, nodes=None, served=True):
    template = {"metadata": {"labels": LABELS}, "spec": {"containers": [CONTAINER], **(pod or {})}}
    spec = {"replicas": replicas, "selector": {"matchLabels": LABELS}, "template": template}
    around = Neighbours(
        pods=[{"metadata": {"labels": LABELS}, "spec": {"nodeName": name}} for name in on],
        budgets=[budget()] if budgets is None else budgets,
        services=[{"spec": {"selector": LABELS if served else {"app": "other"}}}],
        nodes=nodes or [node("n1"), node("n2")],
    )
    found = drain_risks({"apiVersion": "apps/v1", "kind": kind, "spec": spec}, around)
    return [risk.reason if risk.harmful else risk.reason.lower() for risk in found]


@pytest.mark.parametrize(
    ("case", "expected"),  # in lower case where it is only a note
    [
        ({}, []),
        ({"replicas": 1}, ["SingleReplica"]),
        ({"replicas": 0, "budgets": []}, []),
        ({"kind": "DaemonSet", "replicas": 1, "budgets": []}, []),
        ({"kind": "DaemonSet", "replicas": 1}, ["budgetondaemonset"]),
        ({"budgets": [budget(minAvailable="51%") | {"status": {}}]}, ["BudgetBlocks"]),
        ({"budgets": [budget(maxUnavailable=0) | {"status": {}}]}, ["BudgetBlocks"]),
        ({"budgets": [budget(minAvailable="50%") | {"status": {}}]}, []),
        ({"on": ("n1", "n1")}, []),
        ({"on": ("n1", "n1"), "budgets": []}, ["OneNode"]),
        ({"budgets": []}, ["nobudget"]),
        ({"budgets": [budget(), budget("own")]}, ["SeveralBudgets"]),
        ({"budgets": [budget(allowed=0)]}, ["BudgetBlocks"]),
        ({"budgets": [budget(allowed=0, healthy=1)]}, ["BudgetSpent"]),
        ({"budgets": [budget(allowed=0, healthy=0, unhealthyPodEvictionPolicy="AlwaysAllow")]}, []),
        ({"pod": {"containers": [{"name": "main"}]}}, ["NoReadinessProbe", "NoPreStop"]),
        ({"pod": {"containers": [{"name": "main"}]}, "served": False}, []),
        ({"pod": {"volumes": [{"emptyDir": {}}]}}, ["localdata"]),
        ({"pod": {"nodeSelector": {"name": "n1"}}}, ["NowhereToGo"]),
        ({"pod": affinity("Gt", "1")}, ["NowhereToGo"]),
        ({"pod": affinity("In", "1", "2")}, []),
        ({"nodes": [node("n1"), node("n2", unschedulable=True)]}, ["NowhereToGo"]),
        ({"nodes": [node("n1"), node("n2", taints=[TAINT])]}, ["NowhereToGo"]),
        ({"nodes": [node("n1"), node("n2", taints=[TAINT])], "pod": {"tolerations": [TAINT]}}, []),
        ({"pod": {"affinity": {"podAntiAffinity": {REQUIRED: [APART]}}}}, ["nosparenode"]),
    ],
)
def test_risks(case, expected):
    assert risks(**case) == expected
