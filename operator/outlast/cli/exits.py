"""Exit codes. Scripts depend on them, so a number never changes its meaning."""

from enum import IntEnum

from outlast.api.errors import OutlastError


class Exit(IntEnum):
    OK = 0
    NO = 1  # the command worked and the answer is no: a difference, a finding, a failed rollout, a declined prompt
    ERROR = 2  # bad usage or input, or a refusal
    UNREACHABLE = 3
    FORBIDDEN = 4
    TIMEOUT = 5
    INTERRUPTED = 130
    BROKEN_PIPE = 141


class Failure(OutlastError):
    """An error with an exit code of its own."""

    def __init__(self, message: str, code: Exit) -> None:
        super().__init__(message)
        self.code = code
