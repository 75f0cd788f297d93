"""Tracebacks and broken invariants in a cluster's logs, each reported once, to the test that caused it."""

import contextlib
import hashlib
import re
from collections.abc import Iterator
from pathlib import Path

from testkit.harness.status_watch import MARK

_FINDING = re.compile(
    rf"^{MARK}.*|^(?:.*\n)?Traceback \(most recent.*(?:\n .*)*\n.*|^.*Traceback \(most recent.*", re.M
)


class Findings:
    """Finds tracebacks and broken invariants in the logs, and assigns each to one test.

    A test is known by its token, which is part of the name of every namespace and package that it makes.
    """

    def __init__(self, directory: Path) -> None:
        self._directory = directory
        self._running = directory / "running-tests"
        self._claimed = directory / "claimed-findings"
        self._running.mkdir(exist_ok=True)
        self._claimed.mkdir(exist_ok=True)

    def begin(self, token: str) -> None:
        (self._running / token).touch()

    def other_tokens(self, token: str) -> list[str]:
        return [file.name for file in self._running.iterdir() if file.name != token]

    def claim(self, token: str = "") -> list[str]:
        """End a test, and return each finding that is unclaimed and names no other test that is still running."""
        others = self.other_tokens(token)
        mine = []
        for identity, text in self._all():
            if not any(other in text for other in others):
                with contextlib.suppress(FileExistsError):
                    (self._claimed / identity).touch(exist_ok=False)
                    mine.append(text.replace("\\n", "\n"))
        if token:
            (self._running / token).unlink(missing_ok=True)
        return mine

    def _all(self) -> Iterator[tuple[str, str]]:
        for log in [*self._directory.glob("status-watch.log"), *self._directory.glob("operator*.log")]:
            text = log.read_text(errors="replace")
            if MARK in text or "Traceback" in text:
                for match in _FINDING.finditer(text):
                    yield hashlib.sha256(f"{log.name}:{match.start()}".encode()).hexdigest(), match[0]
