"""The TemplateSource: an OCI repository that templates are published from."""

import hashlib
from typing import Annotated

from pydantic import ConfigDict, Field

from outlast.api.base import Duration, Glob, Model, Name, Status, VersionRange, validations


class SecretRef(Model):
    namespace: Name
    """The Secret's namespace."""
    name: str = Field(min_length=1, max_length=253)
    """Its name."""


class Verify(Model):
    public_keys: list[Annotated[str, Field(max_length=8192)]] = Field(min_length=1, max_length=16)
    """cosign public keys, as PEM. A signature by any one suffices."""


class SourceSpec(Model):
    """Where to fetch a package from, and whose signature it needs."""

    model_config = ConfigDict(
        json_schema_extra=validations(
            ("self.__package__ == oldSelf.__package__", "package cannot change; create another TemplateSource"),
            ("duration(self.interval) >= duration('1s')", "interval must be at least 1s"),
        )
    )

    package: Name
    """The one package that it may publish. That package then resolves from this source alone."""
    url: str = Field(pattern="^oci://[^/@ ]+/[^:@ ]+$", max_length=512)
    """The repository, with no tag, such as oci://example.org/templates/greeter."""
    version: VersionRange = "*"
    """The range of versions to publish."""
    interval: Duration = "5m"
    """How often to look for new tags."""
    insecure: bool = False
    """Use plain HTTP."""
    secret_ref: SecretRef | None = None
    """A Secret with .dockerconfigjson, ca.crt or both."""
    verify: Verify | None = None
    """Publish only what is signed."""
    allowed_namespaces: list[Glob] | None = Field(None, max_length=1024)
    """Set on what it publishes. An artifact's own list is ignored."""
    suspend: bool = False
    """Stop fetching."""


class SourceStatus(Status):
    """What has been published."""

    latest_version: str | None = None
    """The highest version that it offers."""
    published: int | None = None
    """How many versions it offers."""


def key_fingerprint(pem: str) -> str:
    """Names a public key in the annotation outlast.dev/verified-by."""
    return hashlib.sha256("".join(pem.split()).encode()).hexdigest()[:24]
