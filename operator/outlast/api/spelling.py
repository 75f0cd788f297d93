"""Guessing which name someone meant."""

import re
from collections.abc import Iterable
from difflib import SequenceMatcher

_NEAR = 0.7
_LONGEST = 253  # no name is longer, and comparing takes quadratic time


def near_names(name: str, known: Iterable[str]) -> list[str]:
    """The known names that `name` could be a slip for, the likeliest first."""
    if len(name) > _LONGEST:
        return []
    scores = {candidate: _likeness(_letters(name), _letters(candidate)) for candidate in known if candidate != name}
    return sorted((candidate for candidate in scores if scores[candidate] >= _NEAR), key=lambda c: (-scores[c], c))


def did_you_mean(name: str, known: Iterable[str]) -> str:
    """The end of a message, which is empty unless a name is near."""
    return "".join(f"; did you mean {near}?" for near in near_names(name, known)[:1])


def _letters(name: str) -> str:
    return re.sub("[-_]", "", name).lower()


def _likeness(first: str, second: str) -> float:
    ratio = SequenceMatcher(None, first, second).ratio()
    return max(ratio, _NEAR) if ratio > 0.6 and sorted(first) == sorted(second) else ratio  # swapped, in a short name
