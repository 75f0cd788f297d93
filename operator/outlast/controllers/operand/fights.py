"""Backing off when something undoes each repair."""

import time

from outlast.api import limits
from outlast.api.objects import Key, Ref

_FREE_REPAIRS = 5
_CALM = 3.0  # a repair that holds this long ends the fight
_LONGEST_PAUSE = 300.0


class Fights:
    def __init__(self) -> None:
        self._rounds: dict[Key, dict[Ref, tuple[int, float]]] = {}  # how many repairs in a row, and when the last was

    def may_repair(self, key: Key, ref: Ref) -> bool:
        """Asked on finding drift. If so, the repair is counted."""
        now, rounds = time.monotonic(), self._rounds.setdefault(key, {})
        if len(rounds) > 2 * limits.OBJECTS:  # most are of objects that no revision has any more
            rounds.clear()
        count, last = rounds.get(ref, (0, now))
        if now < last + _pause(count):
            return False
        rounds[ref] = (1 if now > last + _pause(count) + _CALM else count + 1), now
        return True

    def next_repair(self, key: Key, ref: Ref) -> float | None:
        """In seconds from now, or None where there is no fight."""
        count, last = self._rounds.get(key, {}).get(ref, (0, 0.0))
        return max(last + _pause(count) - time.monotonic(), 0.5) if _pause(count) else None

    def forget(self, key: Key) -> None:
        self._rounds.pop(key, None)


def _pause(count: int) -> float:
    return 0.0 if count < _FREE_REPAIRS else min(2.0 ** min(count - _FREE_REPAIRS + 1, 10), _LONGEST_PAUSE)
