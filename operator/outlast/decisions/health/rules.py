"""Condition rules, apart from CEL itself: which are allowed, the well-known one, and the aggregate."""

from collections.abc import Sequence

from outlast.api import objects
from outlast.api.conditions import Condition
from outlast.api.objects import Obj, Ref, dig, group_kind, ref_of
from outlast.api.rules import RESERVED, ConditionRule
from outlast.decisions.health.builtin import job_outcome

EVALUATED = "ConditionRuleEvaluated"
EXPRESSION_ERROR = "ConditionRuleExpressionError"
INTERNAL_ERROR = "ConditionRuleInternalError"

# A refused rule cannot report under its own name, which belongs to the template or to outlast.
REFUSED = "RulesAccepted"

_ONLY_JOBS_AND_PODS = "the one well-known condition is Complete, for Jobs and Pods"


def check_rules(rules: Sequence[ConditionRule], *, template: bool) -> list[str]:
    return [
        f"conditionRules[{index}]: {problem}"
        for index, rule in enumerate(rules)
        if (problem := _forbidden(rule, template=template) or _malformed(rule))
    ]


def merge(
    template_rules: Sequence[ConditionRule], own_rules: Sequence[ConditionRule]
) -> tuple[list[ConditionRule], list[Condition]]:
    """The rules in force, the template's first so that a tenant's cannot spend their budget, and what was refused."""
    taken = {rule.condition for rule in template_rules}
    rules, problems = list(template_rules), []
    for index, rule in enumerate(own_rules):
        problem = _forbidden(rule, template=False)
        if problem is None and rule.condition in taken:
            problem = f"the template defines {rule.condition}; choose another name"
        if problem is None:
            rules.append(rule)
        else:
            problems.append(f"spec.conditionRules[{index}] is ignored: {problem}")
    return rules, [Condition(REFUSED, "False", EXPRESSION_ERROR, "; ".join(problems))] if problems else []


def _forbidden(rule: ConditionRule, *, template: bool) -> str | None:
    if rule.condition in RESERVED or rule.condition == REFUSED:
        return f"{rule.condition} is a built-in condition; choose another name"
    if rule.condition == "Healthy" and not template:
        return "only a template may define Healthy; choose another name, and set gatesReady"
    return "a rule may not target a Secret" if rule.target.kind == "Secret" else None


def _malformed(rule: ConditionRule) -> str | None:
    if rule.type == "CEL":
        return None if rule.cel_expressions else "a CEL rule needs celExpressions"
    return None if rule.condition == "Complete" and rule.target.kind in ("Job", "Pod") else _ONLY_JOBS_AND_PODS


def needs_cel(rule: ConditionRule) -> bool:
    return rule.type == "CEL" or rule.message_expression is not None


def well_known(rule: ConditionRule, obj: Obj) -> Condition:
    """Evaluate the built-in rule Complete. It means success, since a failed migration must not open a gate."""
    kind = group_kind(obj)
    if rule.condition != "Complete" or kind not in (objects.JOB, objects.POD):
        return Condition(rule.condition, "False", EXPRESSION_ERROR, f"{ref_of(obj)}: {_ONLY_JOBS_AND_PODS}")
    outcome = job_outcome(obj) if kind == objects.JOB else dig(obj, "status", "phase")
    text = {"Complete": "has succeeded", "Succeeded": "has succeeded", "Failed": "has failed"}.get(outcome or "")
    message = rule.message or f"{ref_of(obj)} {text or 'has not finished'}"
    return Condition(rule.condition, "True" if outcome in ("Complete", "Succeeded") else "False", EVALUATED, message)


def aggregate(rule_type: str, results: list[tuple[Ref, Condition]]) -> Condition:
    """Sum up a rule's results by the worst: False before Unknown before True, and an error before a plain False."""
    if not results:
        return Condition(rule_type, "Unknown", EVALUATED, f"no object matches the target of the rule {rule_type}")
    order = ("False", "Unknown", "True")
    ref, worst = min(results, key=lambda r: (order.index(r[1].status), r[1].reason == EVALUATED, r[0]))
    message = worst.message
    if len(results) > 1:
        alike = sum(condition.status == worst.status for _, condition in results) - 1
        message = message if message.startswith(str(ref)) else f"{ref}: {message}"
        message += f" (and {alike} more)" if alike else ""
    return Condition(rule_type, worst.status, worst.reason, message)
