import pytest

from outlast.api.conditions import Condition
from outlast.api.limits import MESSAGE_CHARS
from outlast.api.objects import Ref
from outlast.api.rules import ConditionRule
from outlast.decisions.health import cel
from outlast.decisions.health.rules import (
    EVALUATED,
    EXPRESSION_ERROR,
    INTERNAL_ERROR,
    aggregate,
    check_rules,
    merge,
    well_known,
)

NEW = {"apiVersion": "batch/v1", "kind": "Job", "metadata": {"name": "j", "namespace": "ns", "managedFields": []}}
DONE = {**NEW, "status": {"succeeded": 1, "conditions": [{"type": "Complete", "status": "True"}]}}
FAILED = {**NEW, "status": {"conditions": [{"type": "Failed", "status": "True"}]}}
LONG = {**NEW, "items": list(range(200)), "few": list(range(90))}


def rule(*expressions, condition="Migrated", kind="Job", **more):
    return ConditionRule(condition=condition, target={"kind": kind}, cel_expressions=list(expressions) or None, **more)


def result(checked, obj=DONE):
    return cel.evaluate([(checked, obj)])[0]


@pytest.mark.parametrize(
    ("expressions", "obj", "status"),
    [
        (["object.status.succeeded > 0", "object.kind == 'Job'"], DONE, "True"),
        (["true", "object.status.succeeded > 1"], DONE, "False"),
        (["hasConditions(object.status)"], DONE, "True"),
        (["hasConditions(object.status)"], {**NEW, "status": {"conditions": []}}, "False"),
        (["hasConditions(object.status)"], NEW, "False"),
        (["has(object.status) && object.status.succeeded > 0"], NEW, "False"),
        (["object.?status.?succeeded.orValue(0) == 1", "object.kind.lowerAscii() == 'job'"], DONE, "True"),
        (["has(object.metadata.managedFields)"], DONE, "False"),
    ],
)
def test_all_expressions_must_be_true(expressions, obj, status):
    found = result(rule(*expressions), obj)
    assert (found.type, found.status, found.reason) == ("Migrated", status, EVALUATED)


@pytest.mark.parametrize(
    ("bad", "why"),
    [
        (rule("false", "1 +"), "celExpressions[1]: 1:4: Syntax error"),
        (rule("result"), "undeclared reference"),
        (rule("object.kind"), "expected a boolean, got string"),
        (rule("object.nothing"), '"nothing"'),
        (rule("object.items.all(a, object.items.all(b, true))"), "budget"),
        (rule("true", message_expression="result"), "messageExpression: expected a string"),
    ],
)
def test_a_bad_rule_is_false_says_why_and_spares_the_next(bad, why):
    found, following = cel.evaluate([(bad, LONG), (rule("true"), LONG)])
    assert (found.status, found.reason, following.status) == ("False", EXPRESSION_ERROR, "True")
    assert why in found.message


def test_rules_share_one_budget():
    costly = rule(*["object.few.all(a, object.few.all(b, a + b >= 0))"] * 16)
    found = cel.evaluate([(costly, LONG)] * 1000)
    assert found[0].status == "True"
    assert (found[-1].reason, "budget" in found[-1].message) == (EXPRESSION_ERROR, True)


def test_a_failure_of_the_engine_is_unknown(monkeypatch):
    def fail(*_):
        raise RuntimeError("INTERNAL: out of order [INTERNAL]")

    monkeypatch.setattr(cel._Budget, "run", fail)
    assert (result(rule("true")).status, result(rule("true")).reason) == ("Unknown", INTERNAL_ERROR)


def test_the_message_sees_the_result_and_is_cut():
    told = rule("has(object.status)", message_expression="result ? 'done' : object.metadata.name")
    assert (result(told).message, result(told, NEW).message) == ("done", "j")
    assert result(rule("true", message="fixed")).message == "fixed"
    assert len(result(told, {**NEW, "metadata": {"name": "x" * 9999}}).message) == MESSAGE_CHARS


def test_an_expression_is_compiled_once():
    before = cel._compile_any.cache_info().misses
    cel.evaluate([(rule("'only here' != ''"), DONE)] * 5)
    assert cel._compile_any.cache_info().misses == before + 1


def test_a_secret_is_never_evaluated():
    secret = {"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "s"}, "data": {"k": "hunter2"}}
    found = result(rule("true", message_expression="object.data.k"), secret)
    assert (found.reason, "hunter2" in found.message) == (EXPRESSION_ERROR, False)


def test_compile_errors_name_the_field():
    assert cel.compile_errors(rule("object.a", message_expression="string(result)")) == []
    errors = cel.compile_errors(rule("true", "1", message_expression="("))
    assert [error.split(":")[0] for error in errors] == ["celExpressions[1]", "messageExpression"]


def test_complete_means_succeeded():
    complete = rule(condition="Complete", type="WellKnownConditions")
    pod = {**NEW, "apiVersion": "v1", "kind": "Pod", "status": {"phase": "Succeeded"}}
    assert [well_known(complete, obj).status for obj in (DONE, pod, NEW, FAILED)] == ["True", "True", "False", "False"]
    assert well_known(complete, {**NEW, "kind": "CronJob"}).reason == EXPRESSION_ERROR


def test_the_aggregate_is_false_before_unknown_before_true():
    def of(*statuses):
        results = [(Ref("", "Pod", "ns", f"p{i}"), Condition("X", s, EVALUATED, s)) for i, s in enumerate(statuses)]
        return aggregate("X", results)

    assert (of().status, of("True", "True").status, of("True", "Unknown").status) == ("Unknown", "True", "Unknown")
    assert of("Unknown", "False", "False") == Condition("X", "False", EVALUATED, "Pod ns/p1: False (and 1 more)")
    assert of("False").message == "False"


def test_a_tenant_may_not_redefine_a_rule_or_health():
    theirs, own = rule("false"), rule("true", condition="Mine")
    rules, [refusal] = merge([theirs], [rule("true"), rule("true", condition="Healthy"), own])
    assert rules == [theirs, own]
    assert "[0] is ignored: the template defines Migrated" in refusal.message
    assert "[1] is ignored: only a template may define Healthy" in refusal.message
    assert merge([theirs], [own])[1] == []


def test_a_template_may_define_healthy_but_no_other_built_in():
    assert check_rules([rule("true", condition="Healthy")], template=True) == []
    wrong_kind = rule(condition="Complete", kind="Deployment", type="WellKnownConditions")
    bad = [rule("true", condition="Installed"), rule("true", kind="Secret"), rule(), wrong_kind]
    assert len(check_rules(bad, template=True)) == len(bad)
