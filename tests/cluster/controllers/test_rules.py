"""Condition rules, on templates and on Operands."""

import pytest

from outlast.api.limits import MESSAGE_CHARS
from testkit.clusters.client import ApiError
from testkit.harness.looking import image_of, runs
from testkit.harness.waiting import eventually
from testkit.sample import PARAMETERS, app

ERROR = "ConditionRuleExpressionError"
CONFIG = "{apiVersion: v1, kind: ConfigMap, metadata: {name: a}}"
TWO = f"{CONFIG}\n---\n{CONFIG.replace('name: a', 'name: b')}"
LATER = "{apiVersion: v1, kind: ServiceAccount, metadata: {name: later, annotations: {outlast.dev/phase: '1'}}}"
JOB = """
apiVersion: batch/v1
kind: Job
metadata: {name: "{{ operand.name }}-migrate"}
spec: {template: {spec: {restartPolicy: Never, containers: [{name: main, image: slow}]}}}
"""
IS_OPEN = "has(object.data) && 'open' in object.data"


def rule(*expressions, condition="Open", kind="ConfigMap", name=None, **more):
    target = {"kind": kind, **({"name": name} if name else {})}
    return {"condition": condition, "target": target, "celExpressions": list(expressions), **more}


@pytest.fixture
def open_up(cluster, namespace):
    return lambda name: cluster.patch("ConfigMap", name, namespace, {"data": {"open": "yes"}})


def per_object(operand, type):
    objects = operand.status()["objects"]
    return {o["name"]: c["status"] for o in objects for c in o.get("conditions", []) if c["type"] == type}


def test_each_object_has_its_result_and_the_operand_their_aggregate(publish, create_operand, open_up):
    hello = create_operand(publish(TWO), conditionRules=[rule("true", IS_OPEN)])
    hello.wait("Open", False, "ConditionRuleEvaluated")
    hello.wait()
    open_up("a")
    eventually(lambda: per_object(hello, "Open") == {"a": "True", "b": "False"})
    assert hello.matching("Open", False, message="/b")
    open_up("b")
    hello.wait("Open", True, "ConditionRuleEvaluated")
    hello.patch(conditionRules=[])
    eventually(lambda: hello.is_ready() and hello.condition("Open") is None)
    assert per_object(hello, "Open") == {}


def test_rules_on_a_job(cluster, namespace, publish, create_operand):
    migrated = rule(
        "hasConditions(object.status)",
        "has(object.status.succeeded) && object.status.succeeded > 0",
        condition="Migrated",
        kind="Job",
        name="{{ operand.name }}-migrate",
        messageExpression="result ? 'done' : 'waiting'",
    )
    complete = {"condition": "Complete", "type": "WellKnownConditions", "target": {"kind": "Job"}}
    hello = create_operand(publish(JOB, conditionRules=[migrated]), conditionRules=[complete])
    assert hello.wait("Migrated", False)["message"] == "waiting"
    hello.wait("Complete", False)
    eventually(lambda: cluster.list("Pod", namespace))
    cluster.release_pods(namespace)
    assert hello.wait("Migrated")["message"] == "done"
    hello.wait("Complete")
    hello.wait()
    cluster.delete("Job", "hello-migrate", namespace)  # as its time to live would
    hello.reconcile()
    assert hello.matching("Migrated")
    assert hello.matching("Complete")


def test_a_rule_sees_only_the_operands_own_objects_and_no_match_is_unknown(cluster, namespace, publish, create_operand):
    cluster.apply(CONFIG.replace("name: a", "name: foreign"), namespace)
    hello = create_operand(publish(CONFIG), conditionRules=[rule("true", name="foreign", gatesReady=True)])
    hello.wait("Open", "Unknown")
    hello.wait("Ready", "Unknown", message="no object matches")


@pytest.mark.parametrize("expression", ["1 +", "object.kind", "object.nothing"])
def test_a_bad_rule_is_reported_and_causes_no_apply_or_retry(operator, namespace, publish, create_operand, expression):
    hello = create_operand(publish(CONFIG))
    hello.wait()
    operator.settle(namespace)
    hello.patch(conditionRules=[rule(expression)])
    hello.wait("Open", False, ERROR)
    hello.next_pass()
    assert hello.is_ready()
    writes = [(w.resource, w.subresource) for w in operator.writes(namespace) if w.resource != "events"]
    assert writes == [("operands", "status")] * 3  # the rule's condition, and two for next_pass


ALLOCATES = "['x']" + ".map(x, x+x+x+x+x+x+x+x)" * 12 + "[0].upperAscii() == ''"


def test_a_tenants_runaway_rule_does_not_fail_the_templates(publish, create_operand):
    template = publish(CONFIG, conditionRules=[rule("true", condition="Sound", gatesReady=True)])
    hello = create_operand(template, conditionRules=[rule(ALLOCATES)])
    hello.wait("Open", False, ERROR)
    assert hello.matching("Sound")


def test_a_message_is_cut(publish, create_operand):
    hello = create_operand(publish(CONFIG), conditionRules=[rule("true", messageExpression=f"'{'x' * 3000}'")])
    assert len(hello.wait("Open")["message"]) == MESSAGE_CHARS


def test_a_gate_holds_back_ready_and_later_phases(publish, create_operand, open_up):
    hello = create_operand(publish(f"{CONFIG}\n---\n{LATER}", conditionRules=[rule(IS_OPEN, gatesReady=True)]))
    hello.wait("Open", False)
    hello.next_pass()
    assert hello.object("ServiceAccount", "later") is None and not hello.is_ready()
    open_up("a")
    hello.wait()
    assert hello.object("ServiceAccount", "later")


def test_a_gate_on_a_later_phase_does_not_hold_back_that_phase(publish, create_operand):
    gate = rule("true", kind="ServiceAccount", name="later", gatesReady=True)
    create_operand(publish(f"{CONFIG}\n---\n{LATER}", conditionRules=[gate])).wait()


def test_an_upgrade_that_fails_a_gate_rolls_back(publish, create_operand):
    gate = rule("object.spec.template.spec.containers[0].image != 'app:2'", kind="Deployment", gatesReady=True)
    template = publish(app(), parameters=PARAMETERS, conditionRules=[gate])
    hello = create_operand(template, version="*", timeout="2s")
    eventually(lambda: runs(hello, "1.0.0"))
    template.release("1.1.0", app("app:2"))
    hello.wait("Ready", False, "RolledBack")
    eventually(lambda: image_of(hello) == "app:1")


def test_a_templates_healthy_rule_replaces_built_in_health(publish, create_operand, open_up):
    rules = [rule("true", condition="Healthy", kind="Deployment"), rule(IS_OPEN, condition="Healthy", message="shut")]
    hello = create_operand(publish(app("crash", CONFIG), parameters=PARAMETERS, conditionRules=rules))
    hello.wait("Healthy", False, message="shut")
    open_up("a")
    hello.wait()


@pytest.mark.parametrize("condition", ["Open", "Healthy"])
def test_a_tenant_cannot_redefine_a_condition(publish, create_operand, condition):
    template = publish(app("crash", CONFIG), parameters=PARAMETERS, conditionRules=[rule("false")])
    hello = create_operand(template, conditionRules=[rule("true", condition=condition, kind="Deployment")])
    hello.wait("RulesAccepted", False, ERROR, condition)
    hello.wait(condition, False)


@pytest.mark.parametrize(
    ("bad", "why"), [(rule("true", condition="Installed"), "built-in"), (rule("true", kind="Secret"), "Secret")]
)
def test_the_api_server_refuses_a_built_in_name_and_a_secret(publish, package, create_operand, bad, why):
    with pytest.raises(ApiError, match=why):
        create_operand(package, conditionRules=[bad])
    with pytest.raises(ApiError, match=why):
        publish(CONFIG, conditionRules=[bad])


def test_a_template_with_a_rule_that_does_not_compile_is_not_ready(operator, publish):
    publish(CONFIG, conditionRules=[rule("1 +")]).wait("Ready", False, "InvalidTemplate", "celExpressions[0]")
