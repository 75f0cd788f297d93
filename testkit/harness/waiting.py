"""Waiting for a condition instead of for a time."""

import contextlib
import inspect
import time
from collections.abc import Callable
from typing import TypeVar

from testkit.clusters.client import ApiError

T = TypeVar("T")

TIMEOUT = 120.0  # all workers share one operator, which the catalogue of upgrades can keep busy for a minute
# What a check raises when it looks at something that is not there yet.
NOT_YET = (AssertionError, ApiError, LookupError, OSError, TypeError, ValueError, StopIteration)


def eventually(check: Callable[[], T], timeout: float = TIMEOUT) -> T:
    """Return the first truthy result. A check that makes assertions ends with `return True`."""
    __tracebackhide__ = True
    deadline = time.monotonic() + timeout
    pause = 0.05
    while True:
        cause = None
        try:
            if result := check():
                return result
            last = f"it returned {result!r}"
        except NOT_YET as error:
            cause, last = error, f"it raised {type(error).__name__}: {error}"
        if time.monotonic() > deadline:
            raise AssertionError(f"not true within {timeout:g} s; {last}\n{_describe(check)}") from cause
        time.sleep(pause)
        pause = min(pause * 1.3, 0.4)


def consistently(check: Callable[[], object], seconds: float = 2) -> None:
    """For what must not happen. First wait for a sign that the operator has had its chance."""
    __tracebackhide__ = True
    start = time.monotonic()
    while True:
        result, elapsed = check(), time.monotonic() - start
        if not result:
            raise AssertionError(f"not true after {elapsed:.1f} s; it returned {result!r}\n{_describe(check)}")
        if elapsed > seconds:
            return
        time.sleep(0.2)


def _describe(check: Callable[[], object]) -> str:
    """The present status of each handle that the check is bound to or closes over."""
    subjects = [getattr(check, "__self__", None)]
    with contextlib.suppress(TypeError, ValueError):
        subjects += inspect.getclosurevars(check).nonlocals.values()
    with contextlib.suppress(ApiError, OSError):
        return "\n".join(subject.describe() for subject in subjects if hasattr(type(subject), "describe"))
    return ""
