"""Putting the differences of one Operand into a few lines, and finding the Operands whose lines are the same."""

import difflib
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

import orjson

from outlast.admin.diff import Difference
from outlast.api import labels
from outlast.api.objects import Key

_VERBS = {"create": "is created", "prune": "is deleted", "replace": "is replaced", "adopt": "is adopted"}
_NOISE = ("spec", "template", "metadata", "containers")  # steps that every path has, and no reader needs
_CHARS = 100


def lines_of(difference: Difference) -> Iterator[str]:
    """Word a difference, as in "StatefulSet cache: redis.image redis:7.2 -> redis:7.4". It holds no secret."""
    subject = f"{difference.ref.kind} {difference.ref.name}"
    if verb := _VERBS.get(difference.action):
        yield f"{subject} {verb}"
    if difference.before and difference.after:
        for path, old, new in _changes(difference.before, difference.after, ()):
            name = ".".join([*(step for step in path[:-1] if step not in _NOISE), path[-1]])
            if path[-1] == labels.CHECKSUM or path[-1].startswith("checksum/"):
                yield f"{subject}: the configuration of its pods changes"
            elif isinstance(old, str) and isinstance(new, str) and "\n" in old + new:
                edits = difflib.unified_diff(old.splitlines(), new.splitlines(), n=0, lineterm="")
                yield from (f"{subject}: {name} {line}" for line in list(edits)[2:] if not line.startswith("@@"))
            else:
                yield f"{subject}: {name} {_text(old)} -> {_text(new)}"


def _changes(old: Any, new: Any, path: tuple[str, ...]) -> Iterator[tuple[tuple[str, ...], Any, Any]]:
    if old == new:
        return
    before, after = _by_name(old), _by_name(new)
    if before is None or after is None or not (before or after):
        yield path, old, new
        return
    found = [
        each
        for step in sorted({*before, *after})
        for each in _changes(before.get(step), after.get(step), (*path, step))
    ]
    yield from found or [(path, list(before), list(after))]  # only the order differs


def _by_name(value: Any) -> dict[str, Any] | None:
    """A mapping, or a list whose items have names of their own. None for anything else that is there."""
    if value is None or isinstance(value, dict):
        return value or {}
    if isinstance(value, list) and all(isinstance(item, dict) and "name" in item for item in value):
        named = {str(item["name"]): item for item in value}
        return named if len(named) == len(value) else None
    return None


def _text(value: Any) -> str:
    if value is None:
        return "unset"
    return value if isinstance(value, str) and value else orjson.dumps(value).decode()


def without_names(said: Sequence[tuple[Key, Sequence[str]]]) -> list[tuple[str, ...]]:
    """Each Operand's lines, with NAME and NAMESPACE for its own where that makes them the same as others'.

    An Operand called redis must not lose the name of the image redis:7, so each line takes its commonest form.
    """
    forms = [[_forms(line, key) for line in dict.fromkeys(lines)] for key, lines in said]
    counts = Counter(form for lines in forms for line in lines for form in line)
    return [tuple(max(line, key=counts.__getitem__) for line in lines) for lines in forms]


def _forms(line: str, key: Key) -> tuple[str, ...]:
    """A line as it is; with NAME and NAMESPACE in the object's name only; and with those everywhere."""
    subject, colon, rest = line.partition(": ")
    subject, anonymous = _anonymous(subject, key), _anonymous(rest, key)
    return tuple(dict.fromkeys((line, subject + colon + rest, subject + colon + anonymous)))


def _anonymous(text: str, key: Key) -> str:
    names = {key.namespace: "NAMESPACE", key.name: "NAME"}
    for name in sorted(names, key=len, reverse=True):
        *parts, last = text.split(name)
        text = ""
        for part, following in zip(parts, [*parts[1:], last], strict=False):
            is_word = not (re.match(r"[A-Za-z0-9]", following) or part[-1:].isalnum())
            text += part + (names[name] if is_word else name)
        text += last
    return text


def shortened(line: str) -> str:
    return line if len(line) <= 2 * _CHARS else f"{line[:_CHARS]} ... {line[-_CHARS:]}"
