"""What the models of outlast's kinds share."""

from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError
from pydantic.alias_generators import to_camel

from outlast.api import limits
from outlast.api.objects import Obj
from outlast.api.times import DURATION

NAME = r"^[a-z0-9]([-a-z0-9]*[a-z0-9])?$"
_NUMBER = r"(0|[1-9][0-9]*)"
_IDENTIFIER = r"(0|[1-9][0-9]*|[0-9]*[A-Za-z-][0-9A-Za-z-]*)"
SEMVER = (
    rf"^{_NUMBER}[.]{_NUMBER}[.]{_NUMBER}(-{_IDENTIFIER}([.]{_IDENTIFIER})*)?([+][0-9A-Za-z-]+([.][0-9A-Za-z-]+)*)?$"
)
_BOUND = r"([<>!]?=?|~>?|\\^) *v?[0-9xX*]+([.][0-9xX*]+){0,2}([-+][0-9A-Za-z.+-]+)?"


def validations(*rules: tuple[str, str]) -> dict[str, Any]:
    """CEL rules for the API server, each with its message."""
    return {"x-kubernetes-validations": [{"rule": rule, "message": message} for rule, message in rules]}


Name = Annotated[str, Field(pattern=NAME, max_length=63)]
Duration = Annotated[str, Field(pattern=DURATION, max_length=48)]
Pointer = Annotated[str, Field(pattern="^/", max_length=512)]
Glob = Annotated[str, Field(min_length=1, max_length=63)]
ExactVersion = Annotated[
    str,
    Field(
        max_length=limits.VERSION_CHARS,
        json_schema_extra=validations(
            (f"self.matches('^v?{SEMVER[1:]}')", 'must be an exact version, such as "1.2.3"')
        ),
    ),
]
VersionRange = Annotated[
    str,
    Field(
        max_length=limits.RANGE_CHARS,
        json_schema_extra=validations(
            (
                f"self.matches('^ *{_BOUND}(( *(,|[|][|]) *| +- +| +){_BOUND})* *$')",
                'must be a version or a range, such as "1.2.3", "1.x", "~1.2" or ">=1.2 <2"',
            )
        ),
    ),
]


class Model(BaseModel):
    """Strict, so that a file which the API server would refuse is refused offline too.

    The docstring under a field becomes its description in the CRD.
    """

    model_config = ConfigDict(
        alias_generator=to_camel,
        populate_by_name=True,
        extra="forbid",
        strict=True,
        frozen=True,
        defer_build=True,
    )

    @classmethod
    def stored(cls, data: Obj) -> Self:
        """Read what a cluster holds, where a newer CRD may have added fields."""
        return cls.model_validate(data, extra="ignore")

    def wire(self) -> Obj:
        return self.model_dump(by_alias=True, exclude_none=True)


def explain(error: ValidationError, prefix: str = "spec") -> str:
    """A validation error as one line that names each field and quotes no value."""
    return "; ".join(
        f"{'.'.join(str(part) for part in (prefix, *problem['loc']) if part != '')}: {problem['msg']}"
        for problem in error.errors()
    )


class Target(Model):
    """Selects among an Operand's own objects."""

    kind: str = Field(min_length=1, max_length=63)
    """The objects' kind."""
    group: str | None = Field(None, max_length=253)
    """Their API group; "" is the core group. Absent: any."""
    name: str | None = Field(None, max_length=253)
    """Their name. Absent: all of the kind."""

    def matches(self, group: str, kind: str, name: str) -> bool:
        return self.kind == kind and self.group in (None, group) and self.name in (None, name)


class StoredCondition(Model):
    type: str
    """What the condition is about."""
    status: Literal["True", "False", "Unknown"]
    """Whether it holds."""
    reason: str
    """Why, in one word."""
    message: str | None = None
    """Why, in a sentence."""
    last_transition_time: str = Field(json_schema_extra={"format": "date-time"})
    """When the status last changed."""
    observed_generation: int | None = None
    """The generation that it was checked at."""


Conditions = Annotated[
    list[StoredCondition] | None,
    Field(json_schema_extra={"x-kubernetes-list-type": "map", "x-kubernetes-list-map-keys": ["type"]}),
]


class Status(Model):
    # Without the default, kstatus would call a resource that the operator has never seen current.
    observed_generation: int = -1
    """The generation that this status describes."""
    last_handled_reconcile_at: str | None = None
    """The last value of the annotation outlast.dev/requested-at that was acted on."""
    conditions: Conditions = None
    """The facts, and their summary in Ready, Reconciling and Stalled."""
