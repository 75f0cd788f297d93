"""The OperandPolicy: the platform team's rules for many Operands."""

from typing import Annotated, Any, Literal

from pydantic import ConfigDict, Field

from outlast.api.base import Glob, Model, Status, Target, validations
from outlast.api.operand import Operation
from outlast.api.template import Rollout
from outlast.api.windows import Freeze, Windows

_REPOSITORY = r"^[A-Za-z0-9]([-A-Za-z0-9.]*[A-Za-z0-9])?(:[0-9]+)?(/[a-z0-9]([-a-z0-9._]*[a-z0-9])?)*/?$"
NEEDS_VALUES = "In and NotIn need values; Exists and DoesNotExist take none"
_SECRET_NAME = r"^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$"


class Requirement(Model):
    model_config = ConfigDict(
        json_schema_extra=validations(
            (
                "(self.operator in ['In', 'NotIn']) == (has(self.values) && size(self.values) > 0)",
                NEEDS_VALUES,
            )
        )
    )

    key: str = Field(min_length=1, max_length=317)
    """The label."""
    operator: Literal["In", "NotIn", "Exists", "DoesNotExist"]
    """How it is tested."""
    values: list[Annotated[str, Field(max_length=63)]] | None = Field(None, max_length=1024)
    """The values, for In and NotIn."""


class Selector(Model):
    match_labels: dict[str, str] | None = None
    """Labels that must all be present, with these values."""
    match_expressions: list[Requirement] | None = Field(None, max_length=64)
    """Requirements that must all hold."""


class Match(Model):
    packages: list[Glob] | None = Field(None, max_length=1024)
    """Globs of packages. Absent: all."""
    namespaces: list[Glob] | None = Field(None, max_length=1024)
    """Globs of namespaces. Absent: all."""
    namespace_selector: Selector | None = None
    """Selects namespaces by their labels. Absent: all."""


class PolicyPatch(Model):
    target: Target
    """The rendered objects to patch. An Operand that has none is passed over."""
    patch: list[Operation] = Field(max_length=64)
    """JSON Patch operations, on any path."""


class Mirror(Model):
    from_: str = Field(alias="from", pattern=_REPOSITORY, max_length=255)
    """A registry, such as docker.io, or a path in one, such as ghcr.io/acme."""
    to: str = Field(pattern=_REPOSITORY, max_length=255)
    """What takes its place, such as mirror.example.org/hub."""


class PolicySpec(Model):
    """Several policies apply in the order of their names."""

    match: Match = Field(default_factory=Match, json_schema_extra={"default": {}})
    """The Operands that it applies to: those that meet every field given."""
    values: dict[str, Any] = {}
    """Values over a template's defaults and under the tenant's. Names that a template lacks are passed over."""
    patches: list[PolicyPatch] = Field([], max_length=64)
    """Changes to the rendered objects, after the tenant's."""
    images: list[Mirror] = Field([], max_length=256)
    """Mirrors for the images of pods. The longest `from` that fits is used."""
    image_pull_secrets: list[Annotated[str, Field(pattern=_SECRET_NAME, max_length=253)]] = Field([], max_length=32)
    """Names of Secrets to add to every pod. Each namespace must have them."""
    windows: Windows = []
    """When new versions and changes to policies may begin. Absent: at any time."""
    freezes: list[Freeze] = Field([], max_length=256)
    """When they may not begin, whatever the windows say."""
    rollout: Rollout = Field(default_factory=Rollout, json_schema_extra={"default": {}})
    """The pace of changes to this policy, and of its deletion."""
    validation: Literal["Warn", "Deny"] = "Warn"
    """Whether admission warns of an Operand that cannot work, or refuses it."""


class PolicyStatus(Status):
    """Whether the policy is usable, and how far its Operands have come."""

    matched: int | None = None
    """Operands that it matches."""
    updated: int | None = None
    """Operands that have it as it is now."""
    updating: int | None = None
    """Operands that are taking a change to it."""
    waiting: int | None = None
    """Operands that wait for their turn, or for a window."""
    failed: int | None = None
    """Operands on which the change failed, or which it does not fit."""
    halted: bool | None = None
    """Whether failures have halted the rollout."""
