"""The OperandPackage: what tenants may know of a package's templates."""

from typing import Any, Literal

from outlast.api.base import Model


class OutputSummary(Model):
    name: str
    """The `key` under which `valuesFrom` finds it."""
    description: str | None = None
    """What it is."""
    sensitive: bool | None = None
    """Whether it is kept out of the Operand's status."""


class Interface(Model):
    """What a version takes and gives."""

    description: str | None = None
    """What the package is."""
    parameters: dict[str, Any] | None = None
    """The JSON Schema of the values. For an open chart it is made from values.schema.json."""
    chart_values: str | None = None
    """The values.yaml of an open chart. Absent for any other template."""
    outputs: list[OutputSummary] | None = None
    """What other Operands of the namespace can take from it."""


class PackageVersion(Model):
    version: str
    """The template's version."""
    digest: str
    """A hash of the template's content."""
    allowed_namespaces: list[str]
    """Globs of the namespaces that may use it."""
    offered: bool
    """False if only the Operands that already run it may use it."""
    interface: Interface | None = None
    """What it takes and gives. Absent under `sameAs` or `omitted`."""
    same_as: str | None = None
    """The digest of the higher version whose interface it shares."""
    omitted: str | None = None
    """Why its interface is not given."""


class PackageSpec(Model):
    """The operator writes it, and undoes any edit."""

    latest_version: str | None = None
    """The highest release on offer."""
    versions: list[PackageVersion]
    """One for each OperandTemplate, highest first."""

    def interface_of(self, version: PackageVersion) -> Interface | None:
        holders = (each for each in self.versions if each.digest == (version.same_as or version.digest))
        return next((each.interface for each in holders if each.interface), None)


class PackageStatus(Model):
    """How far `kubectl apply` checks the values of this package's Operands."""

    observed_generation: int = -1
    """The generation that this status describes."""
    checked: Literal["Fully", "Partly", "No"] | None = None
    """Partly, if a limit keeps the admission policies from some checks. The operator itself always checks all."""
    message: str | None = None
    """What they leave out, and why."""
    digest: str | None = None
    """A hash of the admission policies and of all that they were made from."""
