"""Keeping one namespace from filling the log."""

import logging
import time
from collections.abc import Callable
from dataclasses import dataclass

from outlast.api import limits

_REMEMBERED = 1000  # namespaces, those that were logged about last


@dataclass
class _Account:
    lines: float
    since: float
    dropped: int = 0


class NamespaceLimit(logging.Filter):
    """Drops the lines about a namespace that are past its rate. The next one to pass says how many went."""

    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        super().__init__()
        self._clock = clock
        self._accounts: dict[str, _Account] = {}

    def filter(self, record: logging.LogRecord) -> bool:
        if not (namespace := str(getattr(record, "key", "")).partition("/")[0]):
            return True
        now = self._clock()
        known = self._accounts.pop(namespace, None)
        account = self._accounts[namespace] = known or _Account(limits.LOG_LINES, now)
        if len(self._accounts) > _REMEMBERED:
            del self._accounts[next(iter(self._accounts))]
        earned = (now - account.since) * limits.LOG_LINES_PER_SECOND
        account.lines, account.since = min(account.lines + earned, limits.LOG_LINES), now
        if account.lines < 1:
            account.dropped += 1
            return False
        account.lines -= 1
        if account.dropped:
            record.dropped, account.dropped = account.dropped, 0
        return True
