"""The checker of statuses accepts what is right and names each way of being wrong."""

import pytest

from testkit.harness.findings import Findings
from testkit.harness.invariants import violations

GOOD = dict.fromkeys(("Ready", "Resolved", "Rendered", "Applied", "Installed", "Healthy"), "True Succeeded")
FAILING = {"Ready": "False Unhealthy", "Reconciling": "True Unhealthy", "Healthy": "False Unhealthy"}


def operand(spec=None, time="then", generation=2, **changes):
    conditions = [
        {"type": type, "status": said.split()[0], "reason": said.split()[1], "message": ""}
        | {"lastTransitionTime": time, "observedGeneration": generation}
        for type, said in {**GOOD, **changes}.items()
        if said
    ]
    status = {"observedGeneration": 2, "installedVersion": "1.0.0", "conditions": conditions}
    return {"kind": "Operand", "metadata": {"generation": 2}, "spec": spec or {}, "status": status}


@pytest.mark.parametrize(
    "subject",
    [
        operand(),
        operand(**FAILING),
        operand(Drifted="True Edited", Migrated="False ConditionRuleEvaluated"),
        operand(Ready="False Evaluated", Reconciling="True Evaluated", Migrated="False Evaluated"),
        operand(Ready="Unknown OperatorUninstalled"),
    ],
)
def test_a_true_status_passes(subject):
    assert violations(subject, operand()) == []


def test_an_unhealthy_operand_may_not_claim_to_run_as_before():
    subject = operand(**FAILING)
    subject["status"]["conditions"][0]["message"] = "version 2 was rolled back, and 1 runs as before: it crashed"
    assert any("runs as before" in complaint for complaint in violations(subject))


@pytest.mark.parametrize(
    ("subject", "complaint"),
    [
        (operand(Ready=None), "no Ready"),
        (operand(Healthy="False Unhealthy"), "first failure, Healthy"),
        (operand({"approvedVersions": ["2.0.0"]}, **FAILING, Approved="False Unapproved"), "first failure, Approved"),
        (operand(Installed="Unknown LookupFailed"), "hides that Installed is Unknown"),
        (operand(**FAILING, Stalled="True Unhealthy"), "both True"),
        (operand(Ready="False Stale", Stalled="True Stale"), "no condition is its cause"),
        (operand(Reconciling="True Progressing"), "exactly when"),
        (operand(Approved="True Succeeded"), "without spec.approvedVersions"),
        (operand({"conditionRules": [{"condition": "Up", "gatesReady": True}]}, Up="False No"), "Up gates it"),
        (operand(generation=1), "Ready has observedGeneration 1"),
        (operand(Installed="False RenderFailed"), "for the reason RenderFailed"),
        (operand(time="now"), "moved although its status held"),
        (operand(Ready="False Absent", Stalled="True Absent", Installed="False Absent"), "stopped being True"),
    ],
)
def test_a_false_status_is_named(subject, complaint):
    assert complaint in "; ".join(violations(subject, operand()))


def test_a_traceback_goes_once_to_the_test_that_it_names(tmp_path):
    findings = Findings(tmp_path)
    for token in ("t111", "t222"):
        findings.begin(token)
    (tmp_path / "operator.log").write_text(
        '{"operand": "a-t222/x", "error": "Traceback (most recent call last):\\nKeyError"}\n'
        "fine\nTraceback (most recent call last):\n  File x\nValueError\nfine\n"
    )
    assert [finding.splitlines()[-1] for finding in findings.claim("t111")] == ["ValueError"]
    assert ["KeyError" in finding for finding in findings.claim("t222")] == [True]
    assert findings.claim() == []
