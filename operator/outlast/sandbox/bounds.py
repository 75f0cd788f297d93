"""The limits that a worker sets on itself. Time is CPU time, so that a busy machine fails no good template."""

import contextlib
import resource
import signal
from collections.abc import Iterator
from types import FrameType

from outlast.api import limits

_CODE_BYTES = 48 * limits.MIB  # the interpreter and its libraries, which RLIMIT_DATA does not count
_GRACE_SECONDS = 0.25


class OutOfTime(BaseException):
    """Not an Exception, which Jinja and its filters catch in places."""


def _interrupt(number: int, frame: FrameType | None) -> None:
    raise OutOfTime


def confine() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent ends us
    signal.signal(signal.SIGVTALRM, _interrupt)
    signal.signal(signal.SIGPROF, signal.SIG_DFL)
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))  # a core file would hold secrets
    with contextlib.suppress(ValueError, OSError):  # macOS enforces no limit on memory
        size = limits.SANDBOX_BYTES - _CODE_BYTES
        resource.setrlimit(resource.RLIMIT_DATA, (size, size))


@contextlib.contextmanager
def cpu_limit(seconds: float) -> Iterator[None]:
    """Raises OutOfTime, whose traceback tells the template's line. Code that is stuck in C is killed soon after."""
    signal.setitimer(signal.ITIMER_VIRTUAL, seconds)
    signal.setitimer(signal.ITIMER_PROF, seconds + _GRACE_SECONDS)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        signal.setitimer(signal.ITIMER_PROF, 0)
