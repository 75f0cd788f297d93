"""The reasons that errors put into conditions are part of the API: none that has been released may change."""

import importlib
import pkgutil

import pytest

import outlast
from outlast.api.errors import ApplyFailed, StepError

RELEASED = {
    ("Approved", "UnapprovedVersion"),
    ("Resolved", "TemplateNotFound"),
    ("Resolved", "NoMatchingVersion"),
    ("Resolved", "AmbiguousVersion"),
    ("Resolved", "NamespaceNotAllowed"),
    ("Rendered", "InvalidValues"),
    ("Rendered", "RenderFailed"),
    ("Rendered", "RecordLost"),
    ("Applied", "DependencyNotReady"),
    ("Applied", "ApplyFailed"),
    ("Applied", "OwnershipConflict"),
    ("Applied", "RolledBack"),
    ("Applied", "Suspended"),
    ("SourceVerified", "VerificationFailed"),
    ("FetchFailed", "AuthenticationFailed"),
    ("FetchFailed", "NotFound"),
    ("FetchFailed", "Unreachable"),
    ("Published", "InvalidTemplate"),
    ("Published", "VersionConflict"),
}


def descendants(kind):
    return [each for child in kind.__subclasses__() for each in (child, *descendants(child))]


def test_every_released_reason_is_still_reported_under_its_condition():
    for module in pkgutil.walk_packages(outlast.__path__, "outlast."):
        if module.name.split(".")[1] in ("controllers", "decisions", "lifecycle"):
            importlib.import_module(module.name)
    errors = [kind for kind in descendants(StepError) if kind.__module__.startswith("outlast.")]
    assert {(kind.condition, kind.reason) for kind in errors} >= RELEASED


def test_the_name_of_a_class_does_not_reach_the_condition():
    class Renamed(ApplyFailed):
        condition = "Applied"

    assert Renamed("it failed").reason == "ApplyFailed"


def test_an_error_without_a_reason_cannot_be_defined():
    with pytest.raises(TypeError, match="Nameless must state the condition and the reason"):

        class Nameless(StepError):
            condition = "Applied"
