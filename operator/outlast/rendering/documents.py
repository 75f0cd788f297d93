"""Whole documents of values, which `valuesFrom` reads where its path is "."."""

import re
from collections.abc import Iterable, Iterator, Sequence
from functools import reduce
from typing import Any

from outlast.api.errors import InvalidValues
from outlast.api.objects import Obj, clone
from outlast.manifests.parser import parse
from outlast.manifests.tree import TextError
from outlast.rendering.request import SourcedValue

WHOLE = "."
_SECRET_KEY = re.compile(r"pass|pwd|secret|token|key|credential|salt|cookie|pin$", re.IGNORECASE)
_PUBLIC_KEY = re.compile(
    r"^existing|(image|registry|repository|tag|version|name|namespace|class|policy|type|kind|host|cpu|memory)s?$",
    re.IGNORECASE,
)
_GUESSABLE = 8  # a shorter text is likelier to be in a message by chance than to be a secret


def underlaid(given: Obj, sourced: Iterable[SourcedValue], sensitive: list[str]) -> Obj:
    """The documents, each over the one before, and `given` over them all, as `helm -f` merges files.

    Adds to `sensitive` what may be secret in a document from a Secret.
    """
    values: Obj = {}
    for index, source in enumerate(sourced):
        if source.path == WHOLE:
            document = _read(source, index)
            if source.secret:
                sensitive.extend(secrets_in(document, ""))
            values = merged(values, document)
    return merged(values, given) if values else given


def merged(below: Obj, above: Obj) -> Obj:
    both = (key for key in above if isinstance(above[key], dict) and isinstance(below.get(key), dict))
    return below | above | {key: merged(below[key], above[key]) for key in both}


def read_file(text: str, name: str) -> Obj:
    """The values in a file that a user names."""
    try:
        roots = [root for _, root in parse(text)]
    except TextError as error:
        raise InvalidValues(f"{name}:{error.line}: {error.problem}") from None
    if not all(isinstance(root, dict) for root in roots):
        raise InvalidValues(f"{name} must hold a YAML mapping of values")
    return clone(reduce(merged, roots, {}))


def _read(source: SourcedValue, index: int) -> Obj:
    where = f'valuesFrom[{index}]: with the path "{WHOLE}", it must hold a YAML mapping of values'
    try:
        documents = parse(source.text.removeprefix("\ufeff"))
    except TextError as error:
        raise InvalidValues(
            f"{where}; see its line {error.line}" + f": {error.problem}" * (not source.secret)
        ) from None
    values: Obj = {}
    for _, root in documents:
        if not isinstance(root, dict):
            raise InvalidValues(where)
        values = merged(values, root)
    return values


def names_a_secret(path: Sequence[str]) -> bool:
    """Whether the names that lead to a value suggest that it is a secret."""
    return any(_SECRET_KEY.search(name) for name in path) and not _PUBLIC_KEY.search(path[-1])


def secrets_in(value: Any, key: str) -> Iterator[str]:
    """The texts in a value that may be secrets, going by their keys and lengths.

    Hiding every string would leave no image, name or number in any message or diff.
    """
    if isinstance(value, dict):
        for name, child in value.items():
            yield from secrets_in(child, name)
    elif isinstance(value, list):
        for child in value:
            yield from secrets_in(child, key)
    elif isinstance(value, str | int) and not isinstance(value, bool):
        text = str(value)
        is_public = _PUBLIC_KEY.search(key) and not re.search(r"://.*@", text)
        if not is_public and (_SECRET_KEY.search(key) or len(text) >= _GUESSABLE):
            yield text
