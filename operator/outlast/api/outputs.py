"""Outputs: the values that a template publishes for other Operands of the same namespace."""

from typing import Annotated

from pydantic import ConfigDict, Field

from outlast.api import limits
from outlast.api.base import Model, Target, validations

_EITHER = "give either value, or both target and cel"
_NO_SECRET = "an output may not target a Secret; give its value with secret()"


class Output(Model):
    """One value that other Operands can take through `valuesFrom`."""

    model_config = ConfigDict(
        json_schema_extra=validations(
            ("has(self.value) ? !has(self.target) && !has(self.cel) : has(self.target) && has(self.cel)", _EITHER),
            ("!has(self.target) || self.target.kind != 'Secret'", _NO_SECRET),
        )
    )

    description: str | None = Field(None, max_length=limits.MESSAGE_CHARS)
    """What it is."""
    value: str | None = Field(None, max_length=limits.OUTPUT_CHARS)
    """Text with Jinja, rendered along with the manifests."""
    target: Target | None = None
    """The live object to read it from. The name is rendered."""
    cel: str | None = Field(None, min_length=1, max_length=limits.EXPRESSION_CHARS)
    """CEL over `object`. A result that is not a string becomes JSON."""
    sensitive: bool = False
    """It is shown nowhere, and other Operands take it as they would a value from a Secret."""


Outputs = Annotated[dict[str, Output], Field(max_length=limits.OUTPUTS)]
