"""Saying what is wrong with values, without showing one that came from a Secret."""

from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import orjson
from jsonschema import ValidationError
from jsonschema.exceptions import best_match

from outlast.api import limits
from outlast.manifests.scalars import as_text, type_name
from outlast.rendering.parameters.schema import Path, dotted, is_within, types

_SHOWN_CHARS = 60
_ROOM = limits.MESSAGE_CHARS - 24  # the rest is for the count of what does not fit
_EXPECTED = {
    "const": "{}",
    "enum": "one of {}",
    "format": "the format {}",
    "pattern": "a match for {}",
    "minimum": "at least {}",
    "maximum": "at most {}",
    "exclusiveMinimum": "more than {}",
    "exclusiveMaximum": "less than {}",
    "multipleOf": "a multiple of {}",
    "minLength": "a length of at least {}",
    "maxLength": "a length of at most {}",
    "minItems": "at least {} items",
    "maxItems": "at most {} items",
    "minProperties": "at least {} keys",
    "maxProperties": "at most {} keys",
    "uniqueItems": "no item twice",
}
_TYPES = {"integer": "an integer", "array": "a list", "object": "a mapping", "null": "null"}


class Problem(NamedTuple):
    path: Path
    text: str

    def __str__(self) -> str:
        return f"{dotted(self.path)}: {self.text}"


def secret_around(path: Path, hidden: Iterable[Path]) -> Path | None:
    """The value from a Secret that a path leads into. Even the keys within it are secret."""
    return next((secret for secret in hidden if is_within(path, secret)), None)


def unknown(path: Path, name: str, known: list[str], near: list[str], hidden: list[Path]) -> Problem:
    if secret := secret_around(path, hidden):
        return Problem(secret, "the value from a Secret has a key that the template does not know")
    advice = "".join(f"; did you mean {each}?" for each in near) if known else "; the template takes none here"
    return Problem((*path, name), f"unknown value{advice}")


def explained(error: ValidationError, hidden: list[Path]) -> Iterator[Problem]:
    """Put an error in our words: jsonschema's own messages quote the value, and its neighbours too."""
    if error.context and len((best := best_match([error])).absolute_path) > len(error.absolute_path):
        error = best
    path: Path = tuple(error.absolute_path)
    instance: Any = error.instance
    rule: Any = error.validator_value
    if secret := secret_around(path, hidden):
        part = "the value" if path == secret else "a part of the value"
        yield Problem(secret, f"expected {expectation(error)}, which {part} from a Secret is not")
    elif error.validator == "required":
        yield from (Problem((*path, name), "required") for name in rule if name not in instance)
    elif error.validator in ("additionalProperties", "dependentRequired"):  # these messages name only keys
        yield Problem(path, error.message)
    else:
        quotable = error.validator == "type" and rule == "string" and isinstance(instance, int | float)
        yield Problem(path, f"expected {expectation(error)}, got {shown(instance)}" + "; put it in quotes" * quotable)


def summary(problems: list[Problem]) -> str:
    """All problems in one message that fits a condition. Where room is short, the last ones are only named."""
    texts = list(map(str, problems))
    if len(whole := "; ".join(texts)) <= limits.MESSAGE_CHARS or len(texts) == 1:
        return whole
    names = [dotted(problem.path) for problem in problems]
    full, used = 1, len(texts[0]) + len("; also wrong: ") + sum(len(name) + 2 for name in names[1:])
    while full < len(texts) - 1 and (used := used + len(texts[full]) - len(names[full])) <= _ROOM:
        full += 1
    message = "; ".join(texts[:full]) + f"; also wrong: {names[full]}"
    for index in range(full + 1, len(names)):
        if len(message) + len(names[index]) + 2 > _ROOM:
            return f"{message}; and {len(names) - index} more"
        message += f", {names[index]}"
    return message


def shown(value: Any) -> str:
    if isinstance(value, dict | list) and value:
        return type_name(value)
    text = orjson.dumps(value).decode()
    return text if len(text) <= _SHOWN_CHARS else f"{type_name(value)} of {len(value)} characters"


def expectation(error: ValidationError) -> str:
    keyword, rule = str(error.validator), error.validator_value
    if error.context and keyword != "type":
        return " or ".join(dict.fromkeys(map(expectation, error.context)))
    return expected(keyword, rule)


def expected(keyword: str, rule: Any) -> str:
    if keyword == "type":
        return " or ".join(_TYPES.get(name, f"a {name}") for name in types([{"type": rule}]))
    if keyword == "required":
        return f"the keys {as_text(rule)}"
    return _EXPECTED.get(keyword, f"what the schema's `{keyword}` allows").format(as_text(rule))
