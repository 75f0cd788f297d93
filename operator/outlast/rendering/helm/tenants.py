"""Keeping a tenant's value a value in a wrapped chart, which pastes strings into YAML and may pass them to `tpl`."""

import re
from collections.abc import Callable, Container, Iterator
from contextlib import suppress
from typing import Any

from outlast.api import labels
from outlast.api.errors import InvalidValues
from outlast.api.objects import Obj
from outlast.manifests.parser import parse
from outlast.manifests.tree import TextError
from outlast.rendering.helm.fields import decoded, fields, is_secret_data
from outlast.rendering.helm.output import Manifest
from outlast.rendering.helm.pieces import gaps
from outlast.rendering.parameters.schema import dotted
from outlast.rendering.request import Path

STAND_IN, OTHER_STAND_IN = "qzpzq", "qzxxzq"
_STAND_IN = re.compile(STAND_IN, re.IGNORECASE)
# What can end a scalar or start something else, in any of YAML's styles.
_PUNCTUATION = re.compile(
    r"""[\x00-\x1f\x7f-\x9f\u2028\u2029\ufeff"'\\,\[\]{}]|:(?!\S)|(?<!\S)#|^\s*(?:[&*!|>%@`]|[-?.]+(?!\S)|<<)|^ """
)
_STEERING = (f"{labels.GROUP}/", "helm.sh/")
_NAMED = 3


def strings(value: Any, path: Path = ()) -> Iterator[tuple[Path, str]]:
    """Each string in some values, keys too. A key comes with the path of its mapping."""
    if isinstance(value, str):
        yield path, value
    elif isinstance(value, dict | list):
        for step, child in value.items() if isinstance(value, dict) else enumerate(value):
            yield from strings(step, path)
            yield from strings(child, (*path, step))


def given(inline: Obj, sourced: list[str]) -> set[str]:
    """The strings that the tenant gave. Any other among the values is one of the defaults, which are the author's."""
    found = {text for _, text in strings(inline)} | set(sourced)
    for text in sourced:
        with suppress(TextError):
            found.update(text for document in parse(text.removeprefix("\ufeff")) for _, text in strings(document.root))
    return found


def suspects(values: Obj, given: Container[str], hidden: Container[str]) -> list[str]:
    """The names of the tenant's values that hold punctuation. Raises InvalidValues for what is never allowed."""
    found = []
    for path, text in strings(values):
        if text not in given:
            continue
        name = dotted(path[: next((depth for depth, step in enumerate(path) if step in hidden), len(path))])
        if "{{" in text or text.rstrip().endswith("{"):  # the next value may start with the other brace
            raise InvalidValues(f"{name}: a value may not hold {{{{ or end with {{, which the chart could run as code")
        if _PUNCTUATION.sub("", text).lstrip().startswith(_STEERING):  # YAML would drop quotes around it
            raise InvalidValues(f"{name}: a value may not start with {' or '.join(_STEERING)}, which steer outlast")
        if _PUNCTUATION.search(text):
            found.append(name)
    return list(dict.fromkeys(found))


def harmless(value: Any, stand_in: str, given: Container[str] | None) -> Any:
    """Values with letters for the punctuation in the strings that were `given`, or in all."""
    if isinstance(value, dict):
        return {harmless(key, stand_in, given): harmless(child, stand_in, given) for key, child in value.items()}
    if isinstance(value, list):
        return [harmless(child, stand_in, given) for child in value]
    return _PUNCTUATION.sub(stand_in, value) if isinstance(value, str) and (given is None or value in given) else value


def in_the_shape_of(real: Any, safe: Any, stand_in: str) -> Any:
    """Give `safe`, the chart's values as made from harmless ones, the same lists and mappings as `real`.

    The wrapper's Jinja may split a value at its punctuation, which is no injection.
    """
    if isinstance(real, list) and isinstance(safe, list) and len(safe) == len(real):
        return [in_the_shape_of(a, b, stand_in) for a, b in zip(real, safe, strict=True)]
    if isinstance(real, dict) and isinstance(safe, dict) and len(safe) == len(real):
        pairs = zip(real.values(), safe.items(), strict=True)
        return {key: in_the_shape_of(a, b, stand_in) for a, (key, b) in pairs}
    if isinstance(real, str) and isinstance(safe, str) and (real == safe or stand_in in safe.lower()):
        return safe
    return harmless(real, stand_in, None)


def opened_actions(values: Obj) -> int:
    return sum(text.count("{{") for _, text in strings(values))


def difference(real: list[Manifest], safe: list[Manifest], other: Callable[[], list[Manifest]]) -> str | None:
    """What the punctuation changed, besides the strings that hold it.

    `safe` is the render with STAND_IN for the punctuation. A field that differs with `other`, a render with
    OTHER_STAND_IN, is computed from the value, as a checksum is.
    """
    if [(each.source, each.obj.get("kind")) for each in real] != [(each.source, each.obj.get("kind")) for each in safe]:
        return "which objects the chart renders"
    for index, (ours, model) in enumerate(zip(real, safe, strict=True)):
        if ours.obj is model.obj:
            continue
        found, expected = list(fields(ours.obj)), list(fields(model.obj))
        if len(found) != len(expected) or ours.duplicates != model.duplicates:
            return f"the fields of what {ours.source} renders"
        left = dict(found)
        for path, value in expected:
            # A key may hold punctuation too, and then sorts differently.
            at = path if path in left else next((each for each in left if _fits_path(each, path)), None)
            if at is None:
                return f"the fields of what {ours.source} renders"
            actual = left.pop(at)
            if not _fits(actual, value, is_secret_data(model.obj, path)) and not (
                _is_computed(actual, value) and dict(fields(_at(other(), index))).get(path, value) != value
            ):
                return f"another part of what {ours.source} renders"
    return None


def refusal(names: list[str], changed: str) -> InvalidValues:
    named = ", ".join(names[:_NAMED]) + (f" or {len(names) - _NAMED} more" if len(names) > _NAMED else "")
    return InvalidValues(
        f"{named}: a line break or other YAML punctuation in the value would change {changed}, "
        "because the chart does not quote it"
    )


def _at(manifests: list[Manifest], index: int) -> Obj:
    return manifests[index].obj if index < len(manifests) else {}


def _is_computed(actual: Any, model: Any) -> bool:
    return not isinstance(actual, dict | list) and not (isinstance(model, str) and _STAND_IN.search(model))


def _fits_path(actual: Path, model: Path) -> bool:
    return len(actual) == len(model) and all(_fits(a, b, False) for a, b in zip(actual, model, strict=True))


def _fits(actual: Any, model: Any, encoded: bool) -> bool:
    """All but the punctuation is there, so the value has not cut off what the chart wrote after it."""
    if not isinstance(actual, str) or not isinstance(model, str) or actual == model:
        return bool(actual == model)
    if encoded:
        actual, model = decoded(actual) or actual, decoded(model) or model
    literals = _STAND_IN.split("".join(model.split()))  # YAML folds and indents lines
    return len(literals) > 1 and gaps("".join(actual.split()), literals) is not None
