"""The TemplateSource: an OCI repository or a chart repository that templates are published from."""

import hashlib
from typing import Annotated, Any

from pydantic import ConfigDict, Field

from outlast.api import limits
from outlast.api.base import Duration, Glob, Model, Name, Pointer, Status, VersionRange, validations
from outlast.api.outputs import Outputs
from outlast.api.rules import Rules
from outlast.api.template import Rollout


def _wraps(chart: str) -> str:
    return f"has({chart}.values) || has({chart}.parameters) || has({chart}.manifests)"


class SecretRef(Model):
    namespace: Name
    """The Secret's namespace."""
    name: str = Field(min_length=1, max_length=253)
    """Its name."""


class Verify(Model):
    public_keys: list[Annotated[str, Field(max_length=8192)]] = Field(min_length=1, max_length=16)
    """cosign public keys, as PEM. A signature by any one suffices."""


class SourceChart(Model):
    """With values, parameters or manifests it is a wrapper. Without, the chart is published open."""

    model_config = ConfigDict(
        json_schema_extra=validations(
            (
                f"{_wraps('self')} || !(has(self.clusterScoped) || has(self.targetNamespaces))",
                "clusterScoped and targetNamespaces are for a wrapper, which has values, parameters or manifests; "
                "an open chart may render anywhere",
            )
        )
    )

    name: str | None = Field(None, min_length=1, max_length=253)
    """The chart's name. Absent: the package's, or in a registry also the repository's."""
    values: str | None = Field(None, max_length=limits.VALUES_BYTES)
    """The chart's values, as YAML with Jinja."""
    parameters: dict[str, Any] | None = None
    """A JSON Schema for an Operand's values, with defaults."""
    manifests: str | None = Field(None, max_length=limits.VALUES_BYTES)
    """More objects, as YAML with Jinja."""
    cluster_scoped: bool | None = None
    """As on an OperandTemplate."""
    target_namespaces: list[Glob] | None = Field(None, max_length=64)
    """As on an OperandTemplate."""
    patchable: list[Pointer] | None = Field(None, max_length=64)
    """As on an OperandTemplate."""
    rollback: bool | None = None
    """As on an OperandTemplate."""
    rollout: Rollout | None = None
    """As on an OperandTemplate. A change reaches the versions that are published already."""
    condition_rules: Rules | None = None
    """As on an OperandTemplate."""
    outputs: Outputs | None = None
    """As on an OperandTemplate."""

    @property
    def is_wrapper(self) -> bool:
        return any(field is not None for field in (self.values, self.parameters, self.manifests))


class SourceSpec(Model):
    """Where to fetch a package from, and whose signature it needs."""

    model_config = ConfigDict(
        json_schema_extra=validations(
            ("self.__package__ == oldSelf.__package__", "package cannot change; create another TemplateSource"),
            ("duration(self.interval) >= duration('1s')", "interval must be at least 1s"),
            (
                "!has(self.verify) || self.url.startsWith('oci://')",
                "verify needs an oci:// url, since a chart repository holds no cosign signatures",
            ),
            # Or an edit that drops a wrapper would give its tenants an administrator's rights at the next version.
            (
                f"!(has(oldSelf.chart) && ({_wraps('oldSelf.chart')})) || has(self.chart) && ({_wraps('self.chart')})",
                "a wrapped chart cannot become an open one; create another TemplateSource",
            ),
        )
    )

    package: Name
    """The one package that it may publish. That package then resolves from this source alone."""
    url: str = Field(pattern="^(oci://[^/@ ]+/[^:@ ]+|https?://[^/@?# ]+(/[^?# ]*)?)$", max_length=512)
    """An OCI repository with no tag, such as oci://example.org/templates/greeter; or https://charts.example.org."""
    chart: SourceChart | None = None
    """For Helm charts: which one, and a wrapper for it. Absent: a chart is published open."""
    version: VersionRange = "*"
    """The range of versions to publish."""
    max_versions: int | None = Field(None, ge=1, le=limits.SOURCE_VERSIONS)
    """How many of the range's highest versions to fetch. Absent: 20 with charts, else 1,000."""
    interval: Duration = "5m"
    """How often to look for new versions."""
    insecure: bool = False
    """Use plain HTTP for an OCI registry."""
    secret_ref: SecretRef | None = None
    """A Secret with .dockerconfigjson, or username and password; with ca.crt; or with both."""
    verify: Verify | None = None
    """Publish only what is signed."""
    allowed_namespaces: list[Glob] | None = Field(None, max_length=1024)
    """Set on what it publishes. An artifact's own list is ignored."""
    suspend: bool = False
    """Stop fetching."""

    @property
    def is_chart_repository(self) -> bool:
        return not self.url.startswith("oci://")

    @property
    def chart_name(self) -> str | None:
        return self.chart.name if self.chart else None


class SourceStatus(Status):
    """What has been published."""

    latest_version: str | None = None
    """The highest version that it offers."""
    published: int | None = None
    """How many versions it offers."""


def key_fingerprint(pem: str) -> str:
    """Names a public key in the annotation outlast.dev/verified-by."""
    return hashlib.sha256("".join(pem.split()).encode()).hexdigest()[:24]
