"""The errors that users see. One raised by a step of a pass names the condition and reason that report it."""

from typing import ClassVar


class OutlastError(Exception):
    """An error for the user. Its message names the cause and holds no secret, so it may be shown as it is."""


class StepError(OutlastError):
    """A failure that is reported as a condition.

    Users' alerts and scripts match on the reason, so it is spelled out and does not follow the name of the class. A
    subclass that only adds detail inherits both the condition and the reason.
    """

    condition: ClassVar[str]
    reason: ClassVar[str]
    retry: ClassVar[bool] = False  # whether trying again can help when no watched input changes
    awaited: ClassVar[bool] = False  # whether what is missing may be on its way, in the same sync as the Operand

    def __init_subclass__(cls) -> None:
        if not (hasattr(cls, "condition") and hasattr(cls, "reason")):
            raise TypeError(f"{cls.__name__} must state the condition and the reason that report it")


class UnapprovedVersion(StepError):
    condition = "Approved"
    reason = "UnapprovedVersion"


class TemplateNotFound(StepError):
    condition = "Resolved"
    reason = "TemplateNotFound"
    awaited = True


class NoMatchingVersion(StepError):
    condition = "Resolved"
    reason = "NoMatchingVersion"
    awaited = True


class InvalidRange(NoMatchingVersion):
    awaited = False


class AmbiguousVersion(StepError):
    condition = "Resolved"
    reason = "AmbiguousVersion"


class NamespaceNotAllowed(StepError):
    condition = "Resolved"
    reason = "NamespaceNotAllowed"


class InvalidValues(StepError):
    condition = "Rendered"
    reason = "InvalidValues"


class MissingValueSource(InvalidValues):
    """The Secret or ConfigMap that `valuesFrom` names, or its key, is not there."""

    awaited = True


class PolicyDoesNotFit(InvalidValues):
    """The template renders without this OperandPolicy, and not with it."""

    reason = "PolicyDoesNotFit"

    def __init__(self, message: str, policy: str = "") -> None:
        super().__init__(message)
        self.policy = policy


class LimitExceeded(StepError):
    """The Operand's namespace has no room for it, or for its edit."""

    condition = "Rendered"
    reason = "LimitExceeded"


class RenderFailed(StepError):
    condition = "Rendered"
    reason = "RenderFailed"


class RecordLost(StepError):
    condition = "Rendered"
    reason = "RecordLost"


class DependencyNotReady(StepError):
    condition = "Applied"
    reason = "DependencyNotReady"


class ApplyFailed(StepError):
    condition = "Applied"
    reason = "ApplyFailed"
    retry = True


class Refused(ApplyFailed):
    """The API server refused a rendered object."""

    def __init__(
        self,
        message: str,
        *,
        transient: bool = False,
        unserved: bool = False,
        denied: bool = False,
        unchangeable: bool = False,
    ) -> None:
        super().__init__(message)
        self.transient = transient
        self.unserved = unserved  # its kind may be only moments away
        self.denied = denied  # a server that has just started denies all, until it has read the roles
        self.unchangeable = unchangeable  # a new object could have this manifest, but the live one cannot


class Suspended(StepError):
    condition = "Applied"
    reason = "Suspended"


class AwaitsUpgrade(StepError):
    """The values fit only a version that the Operand is still waiting for."""

    condition = "Applied"
    reason = "Progressing"


class OwnershipConflict(StepError):
    condition = "Applied"
    reason = "OwnershipConflict"
    retry = True  # the other object may carry no label of ours, so no watch shows it going


class HookFailed(StepError):
    condition = "Applied"
    reason = "HookFailed"


class AwaitsHandover(OwnershipConflict):
    """An object that is to be adopted is still in use by another Operand of the namespace."""

    awaited = True


class RolledBack(StepError):
    condition = "Applied"
    reason = "RolledBack"


class VerificationFailed(StepError):
    condition = "SourceVerified"
    reason = "VerificationFailed"


class AuthenticationFailed(StepError):
    condition = "FetchFailed"
    reason = "AuthenticationFailed"
    retry = True


class NotFound(StepError):
    condition = "FetchFailed"
    reason = "NotFound"
    retry = True


class Unreachable(StepError):
    condition = "FetchFailed"
    reason = "Unreachable"
    retry = True


class InvalidTemplate(StepError):
    condition = "Published"
    reason = "InvalidTemplate"


class VersionConflict(StepError):
    condition = "Published"
    reason = "VersionConflict"
