"""Condition rules, which templates and Operands both carry."""

from typing import Annotated, Literal

from pydantic import ConfigDict, Field

from outlast.api import conditions, limits
from outlast.api.base import Model, Target, validations

RESERVED = tuple(name for name in (*conditions.SUMMARY, *conditions.OPERAND) if name != "Healthy")

Expression = Annotated[str, Field(min_length=1, max_length=limits.EXPRESSION_CHARS)]


class ConditionRule(Model):
    """Derives a condition from the Operand's own objects."""

    model_config = ConfigDict(
        json_schema_extra=validations(
            (
                f"!(self.condition in {list(RESERVED)})",
                f"condition may not be a built-in one: {', '.join(RESERVED)}",
            ),
            ("self.target.kind != 'Secret'", "a rule may not target a Secret"),
            ("self.type != 'CEL' || has(self.celExpressions)", "a CEL rule needs celExpressions"),
            (
                "self.type == 'CEL' || self.condition == 'Complete'",
                "the one well-known condition is Complete, for Jobs and Pods",
            ),
        )
    )

    condition: str = Field(pattern="^[A-Za-z][A-Za-z0-9]*$", max_length=63)
    """The condition's type. On a template, Healthy replaces the built-in health check of the targets."""
    target: Target
    """The objects to look at. In a template, the name is rendered."""
    type: Literal["CEL", "WellKnownConditions"] = "CEL"
    """WellKnownConditions gives Complete, for Jobs and Pods, without expressions."""
    cel_expressions: list[Expression] | None = Field(None, min_length=1, max_length=16)
    """CEL over `object`. All must be true."""
    message: str | None = Field(None, max_length=limits.MESSAGE_CHARS)
    """The condition's message."""
    message_expression: Expression | None = None
    """CEL over `object` and `result` that gives the message."""
    gates_ready: bool = False
    """Whether the condition counts toward Ready, phases and rollback."""


Rules = Annotated[list[ConditionRule], Field(max_length=limits.RULES)]
