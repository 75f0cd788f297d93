"""The OperandTemplate: one version of a package."""

import base64
import re
from typing import Annotated, Any

from pydantic import ConfigDict, Field, WithJsonSchema, field_validator
from pydantic_core import PydanticCustomError

from outlast.api import limits
from outlast.api.base import SEMVER, Duration, Glob, Model, Name, Pointer, Status, validations
from outlast.api.errors import InvalidTemplate
from outlast.api.outputs import Outputs
from outlast.api.rules import Rules

_BAD_VERSION = 'must be a SemVer version in quotes, such as "1.2.0" or "1.3.0-rc.1"'
_PERCENT = "^([1-9][0-9]?|100)%$"
TERMS = ("allowedNamespaces", "rollout", "withdrawn")  # what may change in a release
_OPTIONAL = ("description", "parameters", "manifests", "manifestsGzip", "patchable", "chart", "outputs")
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
    soak: Duration | None = None
    """How long each must then stay healthy to count as a success. It keeps its place, and rolls back if it fails."""


class Chart(Model):
    """A Helm chart with its dependencies, so that rendering needs no network."""

    model_config = ConfigDict(
        json_schema_extra=validations(
            ("has(self.archive) != has(self.parts)", "give either archive or parts"),
            ("!self.open || !has(self.values)", "an open chart takes its values from each Operand; leave out values"),
        )
    )

    name: str = Field(min_length=1, max_length=253)
    """The chart's own name, from its Chart.yaml."""
    version: str = Field(min_length=1, max_length=limits.VERSION_CHARS)
    """The chart's own version, from its Chart.yaml."""
    open: bool = False
    """An Operand's values are the chart's, as with Helm. This makes it privileged, and lets it render anywhere."""
    values: str | None = Field(None, max_length=limits.VALUES_BYTES)
    """The values of a chart that is not open, as YAML with Jinja. Absent: the chart's defaults."""
    # Only the API server limits it: in memory it holds a chart of any allowed size.
    archive: str | None = Field(None, repr=False, json_schema_extra={"maxLength": limits.STORED_TEMPLATE_BYTES})
    """The chart's .tgz, in base64."""
    parts: list[Annotated[str, Field(pattern="^[0-9a-f]{64}$", max_length=64)]] | None = Field(
        None, min_length=1, max_length=16
    )
    """For a larger .tgz, the SHA-256 of each piece. `outlast publish` stores those as ConfigMaps in outlast-state."""

    def packed(self) -> bytes:
        """The chart's .tgz. A chart in parts must first have been read by `records.charts.whole`."""
        if self.archive is None:
            raise InvalidTemplate("its chart is stored in parts on a cluster; name the chart itself")
        try:
            return base64.b64decode(self.archive)
        except ValueError:
            raise InvalidTemplate("chart.archive is not base64") from None


_IS_OPEN = "has(self.chart) && self.chart.open"
_HAS_OWN = "has(self.parameters) || has(self.manifests) || has(self.manifestsGzip)"
OPEN_ALONE = "an open chart takes no parameters, values or manifests from its template; a wrapped one does"


class TemplateSpec(Model):
    """A release is immutable but for `allowedNamespaces`, `rollout` and `withdrawn`. A pre-release may be edited."""

    model_config = ConfigDict(
        json_schema_extra=validations(
            (
                "has(self.manifests) ? !has(self.manifestsGzip) : has(self.manifestsGzip) || has(self.chart)",
                "give either manifests or manifestsGzip; beside a chart, both may be left out",
            ),
            (f"!({_IS_OPEN}) || !({_HAS_OWN})", OPEN_ALONE),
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
    chart: Chart | None = None
    """A Helm chart to render, besides any manifests."""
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
    withdrawn: bool | None = None
    """It is no longer offered, and the Operands that run it go back to the release that they had, at its pace."""
    condition_rules: Rules = []
    """Conditions to derive from each Operand's objects."""
    outputs: Outputs | None = None
    """Values, by name, that other Operands of the namespace can take. Publishing a sensitive one grants it to them."""

    @field_validator("version", mode="before")
    @classmethod
    def _semver(cls, version: object) -> object:
        if not isinstance(version, str) or not re.fullmatch(SEMVER, version):
            raise PydanticCustomError("version", _BAD_VERSION)
        return version

    @property
    def is_open_chart(self) -> bool:
        return self.chart is not None and self.chart.open

    @property
    def privileged(self) -> bool:
        return self.is_open_chart or self.cluster_scoped or bool(self.target_namespaces)

    def content(self) -> dict[str, Any]:
        """What a release freezes."""
        return self.model_dump(by_alias=True, exclude_none=True, exclude={"allowed_namespaces", "rollout", "withdrawn"})


class TemplateStatus(Status):
    """Whether the template is usable, and how far its Operands have come."""

    updated: int | None = None
    """Operands that run this version."""
    updating: int | None = None
    """Operands that are moving to it or soaking; if it is withdrawn, moving back."""
    waiting: int | None = None
    """Operands that wait for their turn."""
    failed: int | None = None
    """Operands on which it failed, or which it has updated and are failing now."""
    halted: bool | None = None
    """Whether failures have halted the rollout."""


def template_name(package: str, version: str) -> str:
    """The name that outlast gives an OperandTemplate. Object names allow neither + nor capitals."""
    return f"{package}-{version}".replace("+", "-").lower().rstrip("-")
