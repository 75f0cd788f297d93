"""The Operand: one tenant's installation of a package."""

from typing import Annotated, Any, Literal

from pydantic import ConfigDict, Field

from outlast.api.base import (
    Conditions,
    Duration,
    ExactVersion,
    Model,
    Name,
    Pointer,
    Status,
    Target,
    VersionRange,
    validations,
)
from outlast.api.rules import Rules
from outlast.api.windows import Windows

DEFAULT_TIMEOUT = "10m"


class ValueSource(Model):
    """One value from the Operand's namespace. A Secret or ConfigMap must be labelled outlast.dev/watch: "true"."""

    kind: Literal["Secret", "ConfigMap", "Operand"]
    """Where the value is. Taking it from an Operand implies `dependsOn`."""
    name: str = Field(min_length=1, max_length=253)
    """The object's name."""
    key: str = Field(min_length=1, max_length=253)
    """The key in its data, or the name of the Operand's output."""
    path: str = Field(min_length=1, max_length=253)
    """The value that it sets, such as db.password. It overrides `values`. With ".", a whole YAML document of values,
    which `values` overrides."""


class Operation(Model):
    """A JSON Patch operation."""

    op: Literal["add", "remove", "replace", "move", "copy", "test"]
    """What to do."""
    path: str = Field(max_length=512)
    """A JSON pointer to the field."""
    value: Any = None
    """The value, for add, replace and test."""
    from_: str | None = Field(None, alias="from", max_length=512)
    """A JSON pointer to the source, for move and copy."""


class Patch(Model):
    target: Target
    """The rendered objects to patch."""
    patch: list[Operation] = Field(max_length=64)
    """JSON Patch operations, within the template's `patchable` paths."""


class Dependency(Model):
    name: Name
    """An Operand in the same namespace."""


class Ignore(Target):
    paths: list[Pointer] = Field(min_length=1, max_length=64)
    """JSON pointers to fields that keep their live value once the object exists."""


class Drift(Model):
    mode: Literal["Repair", "Report"] = "Repair"
    """Report names edits in the condition Drifted and leaves them. A deleted object returns in both modes."""
    ignore: list[Ignore] = Field([], max_length=64)
    """Fields that others may change."""


class Availability(Model):
    spread: bool = True
    """Spread pods over nodes and zones, where the template does not."""
    disruption_budget: bool = True
    """Let a drain take one pod at a time, where no other budget selects the pods."""
    pre_stop_sleep: int = Field(5, ge=0, le=300)
    """Seconds that a pod behind a Service serves on after it is told to stop; 0 for none."""


class OperandSpec(Model):
    """What to install, and how to look after it."""

    model_config = ConfigDict(
        json_schema_extra=validations(
            ("self.__package__ == oldSelf.__package__", "package cannot change; create another Operand"),
        )
    )

    package: Name
    """The package of the templates to install from."""
    version: VersionRange | None = None
    """A version or range, such as ">=1.2 <2"; "*" follows releases. Absent: the highest at first install, for good."""
    approved_versions: list[ExactVersion] = Field([], max_length=256)
    """The exact versions that may be rolled out. Absent or empty approves all."""
    approved_csvs: list[Annotated[str, Field(max_length=253)]] = Field([], alias="approvedCSVs", max_length=256)
    """The ClusterServiceVersions that rendered OLM Subscriptions may install. Absent or empty leaves that to OLM."""
    values: dict[str, Any] = {}
    """Values for the template's parameters."""
    values_from: list[ValueSource] = Field([], max_length=64)
    """Values from Secrets, ConfigMaps and the outputs of other Operands."""
    patches: list[Patch] = Field([], max_length=64)
    """Changes to the rendered objects."""
    depends_on: list[Dependency] = Field([], max_length=32)
    """Operands that must be Ready before a new revision is applied."""
    windows: Windows = []
    """When new versions and changes to policies may begin. A policy's windows must be open too. Absent: at any time."""
    timeout: Duration = DEFAULT_TIMEOUT
    """How long a revision may take to become healthy."""
    rollback: bool = True
    """Go back to the last healthy revision when a new one fails."""
    suspend: bool = False
    """Stop applying, repairing and rolling back. Status and deletions go on."""
    adopt: bool = False
    """Take over objects that no Operand or controller owns. Outside the Operand's namespace, only those of the Helm
    release of the same name, and those annotated outlast.dev/adoptable-by: NAMESPACE/NAME. While it is set, only
    someone with the rights of the role edit may change or delete the Operand."""
    deletion_policy: Literal["Delete", "Orphan"] = "Delete"
    """Whether deleting the Operand tears its objects down or leaves them running."""
    drift: Drift = Field(default_factory=Drift, json_schema_extra={"default": {}})
    """What to do about changes made by others."""
    availability: Availability = Field(default_factory=Availability, json_schema_extra={"default": {}})
    """What is added to Deployments and StatefulSets so that they ride out node maintenance."""
    condition_rules: Rules = []
    """Conditions to derive from the Operand's objects, besides the template's."""


class ObjectStatus(Model):
    api_version: str
    """The object's API version."""
    kind: str
    """Its kind."""
    namespace: str | None = None
    """Its namespace."""
    name: str
    """Its name."""
    conditions: Conditions = None
    """The results of the condition rules that target it."""


class HistoryChange(Model):
    what: str
    """The value or other input that changed."""
    from_: str | None = Field(None, alias="from")
    """What it was. Absent if it was unset, or may be a secret."""
    to: str | None = None
    """What it became. Absent if it is unset, or may be a secret."""


class RollbackStatus(Model):
    revisions: list[int] | None = None
    """The earlier healthy revisions that are kept, newest first."""
    request: str | None = None
    """The last value of the annotation outlast.dev/rollback that was answered."""
    refusal: str | None = None
    """Why that request was refused."""


class HistoryEntry(Model):
    revision: int
    """Counts up from 1."""
    version: str
    """The template's version."""
    started_at: str = Field(json_schema_extra={"format": "date-time"})
    """When it was recorded."""
    outcome: Literal["Progressing", "Healthy", "Failed", "RolledBack", "Superseded"]
    """How it went."""
    cause: str | None = None
    """Why it failed."""
    triggers: list[str] | None = None
    """What brought it about, such as Version, Values, Secret, Policy, Rotation or Rollback."""
    changes: list[HistoryChange] | None = None
    """How its inputs differ from those of the revision before."""
    changed_by: list[str] | None = None
    """The field managers that made those changes."""


class InstallPlanStatus(Model):
    namespace: str
    """The InstallPlan's namespace."""
    name: str
    """Its name."""
    phase: str
    """Its phase, or Unknown."""
    approved: bool
    """Whether it is approved."""
    cluster_service_versions: list[str]
    """What it installs."""


class OperandStatus(Status):
    """What is deployed, and how it is doing."""

    installed_version: str | None = None
    """The version that is deployed. An upgrade that can still roll back changes it once it is healthy."""
    available_version: str | None = None
    """The highest newer release."""
    policies: list[str] | None = None
    """The OperandPolicies in force."""
    objects: list[ObjectStatus] | None = None
    """The objects of the current revision."""
    history: list[HistoryEntry] | None = None
    """The last few revisions, newest first."""
    rollback: RollbackStatus | None = None
    """What `outlast rollback` can go back to, and how its last request went."""
    soaking_until: str | None = Field(None, json_schema_extra={"format": "date-time"})
    """While a rollout watches this Operand: when it counts as a success, if it stays healthy."""
    outputs: dict[str, str] | None = None
    """The template's outputs that are not sensitive, as of the last healthy revision."""
    install_plans: list[InstallPlanStatus] | None = None
    """The OLM InstallPlans of rendered Subscriptions."""
