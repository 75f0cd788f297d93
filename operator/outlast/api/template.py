"""The OperandTemplate: one version of a package."""

import re
from typing import Annotated, Any

from pydantic import ConfigDict, Field, WithJsonSchema, field_validator
from pydantic_core import PydanticCustomError

from outlast.api import limits
from outlast.api.base import SEMVER, Duration, Glob, Model, Name, Pointer, Status, validations
from outlast.api.rules import Rules

_BAD_VERSION = 'must be a SemVer version in quotes, such as "1.2.0" or "1.3.0-rc.1"'
_PERCENT = "^([1-9][0-9]?|100)%$"
_OPTIONAL = ("description", "parameters", "manifests", "manifestsGzip", "patchable")
_DEFAULTED = ("__package__", "version", "clusterScoped", "targetNamespaces", "rollback", "conditionRules")


def _frozen(field: str) -> tuple[str, str]:
    same = f"self.{field} == oldSelf.{field}"
    if field in _OPTIONAL:
        same = f"(has(self.{field}) ? has(oldSelf.{field}) && {same} : !has(oldSelf.{field}))"
    editable = "" if field in ("__package__", "version") else "oldSelf.version.matches('^[0-9.]+-') || "
    return editable + same, f"{field.strip('_')} is immutable in a release; publish a new version"


class Rollout(Model):
    """Paces all Operands that move to this version. The first moves alone."""

    max_concurrent: Annotated[
        Annotated[int, Field(ge=1)] | Annotated[str, Field(pattern=_PERCENT)],
        WithJsonSchema(
            {
                "x-kubernetes-int-or-string": True,
                **validations(
                    (
                        f"type(self) == int ? self >= 1 : self.matches('{_PERCENT}')",
                        'must be a number from 1, or a percentage such as "25%"',
                    )
                ),
            }
        ),
    ] = "25%"
    """How many may move at once: a number, or a percentage of those that want this version."""
    max_failures: int = Field(0, ge=0)
    """How many may fail before the rollout halts."""
    timeout: Duration | None = None
    """How long each has to become healthy, by the template's rules, before it counts as failed."""


class TemplateSpec(Model):
    """A release is immutable but for `allowedNamespaces` and `rollout`. A pre-release may be edited."""

    model_config = ConfigDict(
        json_schema_extra=validations(
            ("has(self.manifests) != has(self.manifestsGzip)", "give either manifests or manifestsGzip"),
            *map(_frozen, (*_DEFAULTED, *_OPTIONAL)),
        )
    )

    package: Name
    """The application that this is a version of."""
    version: str = Field(max_length=128, json_schema_extra=validations((f"self.matches('{SEMVER}')", _BAD_VERSION)))
    """A SemVer version."""
    description: str | None = Field(None, max_length=4096)
    """What the package is."""
    parameters: dict[str, Any] | None = None
    """A JSON Schema for the values, with defaults. Unknown values are refused."""
    manifests: str | None = Field(None, max_length=limits.TEMPLATE_BYTES)
    """The objects, as YAML with Jinja."""
    manifests_gzip: str | None = Field(None, max_length=limits.STORED_TEMPLATE_BYTES)
    """The same, gzipped and in base64, for large bundles."""
    cluster_scoped: bool = False
    """It may render cluster-scoped objects. This makes it privileged."""
    target_namespaces: list[Glob] = Field([], max_length=64)
    """Namespaces besides the Operand's that it may render into. Any makes it privileged."""
    allowed_namespaces: list[Glob] | None = Field(None, max_length=1024)
    """Globs of the namespaces that may use it. Absent: all, or none if it is privileged."""
    patchable: list[Pointer] | None = Field(None, max_length=128)
    """JSON pointers that tenants may patch; * matches one step. Absent: scheduling, resources and pull secrets."""
    rollback: bool = True
    """False for a release that cannot be undone."""
    rollout: Rollout | None = None
    """Absent: all Operands move at once, and failures halt nothing."""
    condition_rules: Rules = []
    """Conditions to derive from each Operand's objects."""

    @field_validator("version", mode="before")
    @classmethod
    def _semver(cls, version: object) -> object:
        if not isinstance(version, str) or not re.fullmatch(SEMVER, version):
            raise PydanticCustomError("version", _BAD_VERSION)
        return version

    @property
    def privileged(self) -> bool:
        return self.cluster_scoped or bool(self.target_namespaces)

    def content(self) -> dict[str, Any]:
        """What a release freezes."""
        return self.model_dump(by_alias=True, exclude_none=True, exclude={"allowed_namespaces", "rollout"})


class TemplateStatus(Status):
    """Whether the template is usable, and how far its Operands have come."""

    updated: int | None = None
    """Operands that run this version."""
    updating: int | None = None
    """Operands that are moving to it."""
    waiting: int | None = None
    """Operands that wait for their turn."""
    failed: int | None = None
    """Operands on which it failed."""
    halted: bool | None = None
    """Whether failures have halted the rollout."""


def template_name(package: str, version: str) -> str:
    """The name that outlast gives an OperandTemplate. Object names allow neither + nor capitals."""
    return f"{package}-{version}".replace("+", "-").lower().rstrip("-")
