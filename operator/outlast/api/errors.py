"""The errors that users see. One raised by a step of a pass names the condition and reason that report it."""

from typing import ClassVar


class OutlastError(Exception):
    """Its message names the cause and holds no secret, so it may be shown as it is."""


class StepError(OutlastError):
    condition: ClassVar[str]
    retry: ClassVar[bool] = False  # whether trying again can help when no watched input changes

    @property
    def reason(self) -> str:
        """The name of the class that states the condition, so a subclass that only adds detail keeps it."""
        return next(kind.__name__ for kind in type(self).__mro__ if "condition" in vars(kind))


class UnapprovedVersion(StepError):
    condition = "Approved"


class TemplateNotFound(StepError):
    condition = "Resolved"


class NoMatchingVersion(StepError):
    condition = "Resolved"


class AmbiguousVersion(StepError):
    condition = "Resolved"


class NamespaceNotAllowed(StepError):
    condition = "Resolved"


class InvalidValues(StepError):
    condition = "Rendered"


class RenderFailed(StepError):
    condition = "Rendered"


class RecordLost(StepError):
    condition = "Rendered"


class DependencyNotReady(StepError):
    condition = "Applied"


class ApplyFailed(StepError):
    condition = "Applied"
    retry = True


class OwnershipConflict(StepError):
    condition = "Applied"
    retry = True  # the other object may carry no label of ours, so no watch shows it going


class RolledBack(StepError):
    condition = "Applied"


class VerificationFailed(StepError):
    condition = "SourceVerified"


class AuthenticationFailed(StepError):
    condition = "FetchFailed"
    retry = True


class NotFound(StepError):
    condition = "FetchFailed"
    retry = True


class Unreachable(StepError):
    condition = "FetchFailed"
    retry = True


class InvalidTemplate(StepError):
    condition = "Published"


class VersionConflict(StepError):
    condition = "Published"
