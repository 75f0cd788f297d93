"""Evaluating rules and outputs. CEL bounds no memory, so the operator runs this only in the sandbox's worker."""

import re
import time
from collections.abc import Mapping
from functools import cache, lru_cache
from typing import Any

import orjson
from cel_expr_python import cel

from outlast.api import limits
from outlast.api.conditions import Condition, printable
from outlast.api.objects import SECRET, Obj, group_kind, ref_of
from outlast.api.rules import ConditionRule
from outlast.decisions.health.rules import EVALUATED, EXPRESSION_ERROR, INTERNAL_ERROR, well_known


class _BadExpression(Exception):
    pass


class _Budget:
    """The engine counts iterations only within one expression. Processor time is what they can share."""

    def __init__(self) -> None:
        self._left = limits.RULE_CPU_SECONDS

    def run(self, program: Any, data: Obj) -> Any:
        if self._left <= 0:
            raise _BadExpression("the Operand's rules have spent their cost budget")
        started = time.thread_time()
        try:
            return program.eval(data=data)
        except RuntimeError as error:
            if "budget exceeded" not in str(error):
                raise
            raise _BadExpression("it has spent its cost budget of 10,000 iterations") from None
        finally:
            self._left -= time.thread_time() - started


def evaluate(work: list[tuple[ConditionRule, Obj]]) -> list[Condition]:
    """Evaluate one Operand's rules, with a result for each item. They share a budget, in the order given."""
    budget = _Budget()
    return [_evaluate(rule, obj, budget) for rule, obj in work]


def read(work: list[tuple[str, Obj]]) -> list[tuple[str | None, str]]:
    """For each expression and its object, the result as text, or None and why there is none. They share a budget."""
    budget = _Budget()

    def text_of(expression: str, obj: Obj) -> tuple[str | None, str]:
        try:
            if isinstance(program := _compile_any(expression, False), str):
                raise _BadExpression(program)
            value = budget.run(program, {"object": _without_managed_fields(obj)})
            if value.type() == cel.Type.ERROR:
                raise _BadExpression(plain_error(value.value()))
            if (result := value.plain_value()) is None:
                raise _BadExpression("the result is null")
            text = result if isinstance(result, str) else orjson.dumps(result, option=orjson.OPT_SORT_KEYS).decode()
            if len(text) > limits.OUTPUT_CHARS:
                raise _BadExpression(f"the result is longer than {limits.OUTPUT_CHARS} characters")
        except (_BadExpression, RuntimeError, TypeError, ValueError) as error:
            return None, printable(f"{ref_of(obj)}: {plain_error(error)}")
        return text, ""

    return [text_of(expression, obj) for expression, obj in work]


def compile_error(expression: str) -> str | None:
    """Why an expression over `object`, with a result of any type, is not valid."""
    return outcome if isinstance(outcome := _compile_any(expression, False), str) else None


def compile_errors(rule: ConditionRule) -> list[str]:
    expressions = [(f"celExpressions[{i}]", text, False) for i, text in enumerate(rule.cel_expressions or ())]
    if rule.message_expression:
        expressions.append(("messageExpression", rule.message_expression, True))
    return [
        f"{field}: {outcome}"
        for field, text, message in expressions
        if isinstance(outcome := _compile(text, message), str)
    ]


def _evaluate(rule: ConditionRule, obj: Obj, budget: _Budget) -> Condition:
    ref, field = ref_of(obj), "target"
    seen = _without_managed_fields(obj)
    try:
        if group_kind(obj) == SECRET:
            raise _BadExpression("a rule may not target a Secret")
        if rule.type == "CEL":
            result, message = True, f"{ref} meets the rule {rule.condition}"
            for index, text in enumerate(rule.cel_expressions or ()):
                field = f"celExpressions[{index}]"
                if not _value(text, {"object": seen}, budget) and result:
                    result, message = False, f"{ref} does not meet {text}"
        else:
            known = well_known(rule, obj)
            if known.reason != EVALUATED:
                return known
            result, message = known.status == "True", known.message
        if rule.message_expression:
            field = "messageExpression"
            message = _value(rule.message_expression, {"object": seen, "result": result}, budget)
        elif rule.message:
            message = rule.message
    except _BadExpression as error:
        return Condition(rule.condition, "False", EXPRESSION_ERROR, printable(f"{ref}: {field}: {error}"))
    except (RuntimeError, TypeError, ValueError) as error:
        return Condition(rule.condition, "Unknown", INTERNAL_ERROR, printable(f"{ref}: {field}: {plain_error(error)}"))
    return Condition(rule.condition, "True" if result else "False", EVALUATED, printable(message))


def _value(text: str, data: Obj, budget: _Budget) -> Any:
    message = "result" in data
    program = _compile(text, message)
    if isinstance(program, str):
        raise _BadExpression(program)
    value = budget.run(program, data)
    if value.type() == cel.Type.ERROR and "status" not in data["object"]:
        # A custom resource has no status at first, which `hasConditions(object.status)` should not trip over. It is
        # supplied only now so that `has(object.status)` stays a true guard.
        value = budget.run(program, {**data, "object": {**data["object"], "status": {}}})
    if value.type() == cel.Type.ERROR:
        raise _BadExpression(plain_error(value.value()))
    if problem := _mistyped(value.type(), message):
        raise _BadExpression(problem)
    return value.value()


def _without_managed_fields(obj: Obj) -> Obj:
    return {**obj, "metadata": {key: value for key, value in obj["metadata"].items() if key != "managedFields"}}


def _compile(text: str, message: bool) -> Any:
    """The program of a rule's test or message, or why there is none."""
    program = _compile_any(text, message)
    if isinstance(program, str) or program.return_type() == cel.Type.DYN:
        return program
    return _mistyped(program.return_type(), message) or program


@lru_cache(maxsize=2048)
def _compile_any(text: str, message: bool) -> Any:
    try:
        try:
            return _environment(message, extended=False).compile(text)
        except RuntimeError:
            return _environment(message, extended=True).compile(text)
    except RuntimeError as error:
        return plain_error(error)


def _mistyped(found: Any, message: bool) -> str | None:
    if found == (cel.Type.STRING if message else cel.Type.BOOL):
        return None
    return f"expected {'a string' if message else 'a boolean'}, got {found.name().lower()}"


@cache
def _environment(message: bool, *, extended: bool) -> Any:
    extensions = []
    if extended:  # each is a library of several MiB, which most rules never need
        from cel_expr_python.ext import ext_optional, ext_strings

        extensions = [ext_optional.ExtOptional(), ext_strings.ExtStrings()]
    status = cel.Type.Map(cel.Type.STRING, cel.Type.DYN)
    overload = cel.Overload("hasConditions_map", cel.Type.BOOL, [status], impl=_has_conditions)
    return cel.NewEnv(
        variables={"object": cel.Type.DYN, **({"result": cel.Type.BOOL} if message else {})},
        functions=[cel.FunctionDecl("hasConditions", [overload])],
        extensions=extensions,
    )


def _has_conditions(status: object) -> bool:
    conditions = status.get("conditions") if isinstance(status, Mapping) else None
    return isinstance(conditions, list) and len(conditions) > 0


def plain_error(error: object) -> str:
    """The engine's first line, without its status codes."""
    return re.sub(r"^[A-Z_]+: (ERROR: <input>:)?| \[[A-Z_]+\]$", "", str(error).partition("\n")[0])
