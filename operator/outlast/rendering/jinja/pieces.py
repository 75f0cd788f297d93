"""What a template puts out: the author's text and the results of expressions, kept apart until the YAML is parsed."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple, Self

from jinja2 import Undefined
from jinja2.runtime import Macro

from outlast.api.errors import RenderFailed
from outlast.manifests.scalars import as_text

Place = tuple[str, int]  # a file and a line


class Piece(NamedTuple):
    """A part of a template's output: the author's text, or a result. Compiled templates yield these as bare tuples."""

    place: Place
    authored: bool
    content: Any


class Fragment(str):
    """The output of a macro or block. Printed as it is, it is YAML with holes; any use as a string makes it a value."""

    pieces: list[Piece]

    @classmethod
    def of(cls, pieces: Iterable[Piece], text: str | None = None) -> Self:
        flat = list(flatten(pieces))
        fragment = cls("".join(as_text(piece.content) for piece in flat) if text is None else text)
        fragment.pieces = flat
        return fragment


class Serialised(str):
    """The result of `tojson` or `toyaml`: text in a string, and its data where it stands alone, as in Helm."""

    data: Any


class Indented(str):
    """A value after `indent`, whose width counts from the file's margin, which means nothing once that is parsed."""

    original: Any


def failure(place: Place, problem: str) -> RenderFailed:
    return RenderFailed(f"{place[0]}:{place[1]}: {problem}")


def flatten(pieces: Iterable[Piece]) -> Iterator[Piece]:
    for place, authored, content in pieces:
        if type(content) is Fragment:
            yield from (piece if piece.place[0] else piece._replace(place=place) for piece in content.pieces)
        elif authored or type(content) in (str, Serialised, Indented):
            yield Piece(place, authored, content)
        else:
            try:
                yield Piece(place, False, plain(content))
            except UnusableValue as error:
                raise failure(place, str(error)) from None


class UnusableValue(Exception):
    pass


def plain(value: Any) -> Any:
    """An expression's result as JSON data."""
    if isinstance(value, Undefined):
        raise UnusableValue(value._undefined_message)
    if isinstance(value, str):
        return str.__str__(value)
    if isinstance(value, int | float) and not -(2**63) <= value < 2**64:
        raise UnusableValue("the result is a number that JSON cannot hold")
    if value is None or isinstance(value, int | float):
        return value
    if isinstance(value, Mapping):
        return {as_text(plain(key)): plain(item) for key, item in value.items()}
    if isinstance(value, Macro) or callable(value):
        raise UnusableValue("the result is a function; call it, with ()")
    if isinstance(value, bytes | set | frozenset) or not isinstance(value, Iterable):
        raise UnusableValue(f"the result, of type {type(value).__name__}, is not data")
    return [plain(item) for item in value]
