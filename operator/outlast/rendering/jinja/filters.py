"""The filters and functions that outlast adds to Jinja, and those it must change."""

import base64
import hashlib
import re
from collections.abc import Callable
from typing import Any, NoReturn

import orjson
from jinja2.filters import do_indent

from outlast.manifests.files import dump
from outlast.manifests.scalars import as_text
from outlast.rendering.jinja.pieces import Fragment, Indented, Piece, Serialised, plain

_HERE = ("", 0)  # takes the place of the expression that prints it


class Refusal(Exception):
    """The template's author refuses the values."""


def fail(message: Any) -> NoReturn:
    raise Refusal(_text(message))


def _text(value: Any) -> str:
    return as_text(plain(value))


def _serialised(text: str, data: Any) -> Serialised:
    result = Serialised(text)
    result.data = data
    return result


def tojson(value: Any, indent: int | None = None) -> Serialised:
    data = plain(value)
    return _serialised(orjson.dumps(data, option=orjson.OPT_INDENT_2 if indent else 0).decode(), data)


def toyaml(value: Any) -> Serialised:
    data = plain(value)
    return _serialised(dump(data).removesuffix("\n"), data)


def b64encode(value: Any) -> str:
    return base64.b64encode(_text(value).encode()).decode()


def b64decode(value: Any) -> str:
    try:
        return base64.b64decode(_text(value), validate=True).decode()
    except ValueError:
        raise ValueError("b64decode needs UTF-8 text in base64") from None


def sha256(value: Any) -> str:
    return hashlib.sha256(_text(value).encode()).hexdigest()


def atleast(version: Any, minimum: Any) -> bool:
    """Compare a version with a minimum.

    `cluster.version is atleast "1.31"`. A suffix, such as a distribution's, does not count.
    """

    def numbers(text: Any) -> list[int]:
        if not isinstance(plain(text), str) or not (match := re.match(r"v?([0-9]+(\.[0-9]+){0,2})", text)):
            raise ValueError('atleast compares versions in quotes, such as "1.31"')
        return [*map(int, match[1].split(".")), 0, 0][:3]

    return numbers(version) >= numbers(minimum)


def _indented(value: Any, text: str) -> Indented:
    result = Indented(text)
    result.original = value.original if type(value) is Indented else value
    return result


def indent(value: Any, width: int = 4, first: bool = False, blank: bool = False) -> Fragment:
    if not isinstance(width, int):
        raise TypeError("indent takes a number of spaces")
    if type(value) is Fragment:
        pieces = value.pieces
    else:
        pieces = [Piece(_HERE, False, value if isinstance(value, Serialised) else plain(value))]
    margin = " " * width
    moved = [Piece(_HERE, True, margin)] if first else []
    for index, (place, authored, content) in enumerate(pieces, 1):
        if not authored:
            content = _indented(content, do_indent(_text(content), width, blank=blank))
        elif index == len(pieces) and content.endswith("\n"):
            content = content[:-1].replace("\n", "\n" + margin) + "\n"
        else:
            content = content.replace("\n", "\n" + margin)
        moved.append(Piece(place, authored, content))
    return Fragment.of(moved, do_indent(_text(value), width, first, blank))


def nindent(value: Any, width: int) -> Fragment:
    return Fragment.of([Piece(_HERE, True, "\n"), Piece(_HERE, False, indent(value, width, first=True))])


def trim(value: Any, chars: str | None = None) -> str:
    if type(value) is not Fragment or not value.pieces:
        return value if type(value) is Serialised else _text(value).strip(chars)
    pieces = list(value.pieces)
    for end, strip in ((0, str.lstrip), (-1, str.rstrip)):
        while pieces and pieces[end].authored and not strip(pieces[end].content, chars):
            del pieces[end]
        if pieces and type(pieces[end].content) is str:
            pieces[end] = pieces[end]._replace(content=strip(pieces[end].content, chars))
    return Fragment.of(pieces, value.strip(chars))


FILTERS: dict[str, Callable[..., Any]] = {
    **{function.__name__: function for function in (tojson, toyaml, b64encode, b64decode, sha256)},
    **{function.__name__: function for function in (indent, nindent, trim)},
    "string": _text,  # Jinja's would write True and None
    "quote": _text,
}
