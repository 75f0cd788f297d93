"""The shipped Argo CD health check, run by a real Lua interpreter on statuses that the real summary made."""

import json
import subprocess
from pathlib import Path

import pytest
import yaml

from outlast.api.conditions import OPERAND, POLICY, SOURCE, TEMPLATE, Condition, Report
from testkit.clusters.tools import tool

PATCH = Path(__file__).parents[2] / "config/argocd/argocd-cm.yaml"
TABLES = {"Operand": OPERAND, "TemplateSource": SOURCE, "OperandTemplate": TEMPLATE, "OperandPolicy": POLICY}


def lua(value):
    if isinstance(value, dict):
        return "{" + ",".join(f"[{lua(key)}]={lua(item)}" for key, item in value.items()) + "}"
    return "{" + ",".join(map(lua, value)) + "}" if isinstance(value, list) else json.dumps(value)


def health(obj):
    script = yaml.safe_load(PATCH.read_text())["data"][f"resource.customizations.health.outlast.dev_{obj['kind']}"]
    program = f"""
        local result = assert(load([==[{script}]==], "health", "t", {{obj = {lua(obj)}, ipairs = ipairs}}))()
        io.write(result.status, "\\n", result.message)
    """
    done = subprocess.run([tool("lua"), "-"], input=program, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return tuple(done.stdout.split("\n"))


def resource(kind, *facts, generation=2, **spec):
    report = Report(TABLES[kind])
    for fact in facts:
        report.add(Condition(*fact))
    status = {"observedGeneration": 2, "conditions": report.summarise(2, "2026-01-01T00:00:00Z", "all is well")}
    return {"kind": kind, "metadata": {"generation": generation}, "spec": spec, "status": status}


@pytest.mark.parametrize("kind", TABLES)
def test_a_ready_resource_is_healthy_only_for_the_generation_that_was_checked(kind):
    assert health(resource(kind)) == ("Healthy", "all is well")
    assert health(resource(kind, generation=3))[0] == "Progressing"


@pytest.mark.parametrize("rest", [{}, {"status": {"observedGeneration": -1}}])
def test_a_new_resource_is_progressing(rest):
    assert health({"kind": "Operand", "metadata": {"generation": 1}, **rest})[0] == "Progressing"


@pytest.mark.parametrize(
    ("kind", "fact", "expected"),
    [
        ("Operand", ("Healthy", "False", "Progressing"), "Progressing"),
        ("Operand", ("Applied", "False", "DependencyNotReady"), "Progressing"),
        ("Operand", ("Installed", "Unknown", "LookupFailed"), "Progressing"),
        ("Operand", ("Healthy", "False", "Unhealthy"), "Degraded"),
        ("Operand", ("Resolved", "False", "TemplateNotFound"), "Degraded"),
        ("Operand", ("Applied", "False", "ApplyFailed"), "Degraded"),
        ("Operand", ("Applied", "False", "RolledBack"), "Degraded"),
        ("Operand", ("Approved", "False", "UnapprovedVersion"), "Degraded"),
        ("Operand", ("Healthy", "Unknown", "OperatorUninstalled"), "Unknown"),
        ("TemplateSource", ("FetchFailed", "True", "Unreachable"), "Degraded"),
        ("OperandTemplate", ("Valid", "False", "InvalidTemplate"), "Degraded"),
        ("OperandPolicy", ("Valid", "False", "InvalidPolicy"), "Degraded"),
        ("OperandPolicy", ("Valid", "False", "PolicyDoesNotFit"), "Degraded"),
        ("OperandPolicy", ("Halted", "True", "RolloutHalted"), "Degraded"),
    ],
)
def test_the_first_cause_is_shown(kind, fact, expected):
    assert health(resource(kind, (*fact, "why"))) == (expected, f"{fact[2]}: why")


def test_an_operand_whose_template_may_be_on_its_way_is_progressing():
    assert health(resource("Operand", ("Resolved", "False", "TemplateNotFound", "why", False)))[0] == "Progressing"


def test_a_suspended_operand_is_suspended():
    assert health(resource("Operand", suspend=True))[0] == "Suspended"
