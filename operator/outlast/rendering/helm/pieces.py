"""Telling the random pieces of one field from the text around them, by comparing it with the pinned render."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from difflib import SequenceMatcher
from itertools import takewhile

from outlast.api.objects import digest
from outlast.rendering.generated import encode
from outlast.rendering.helm.fields import decoded
from outlast.rendering.helm.pinning import MARKER

UNKNOWN = "?"  # a shape that matches any
_PEM = r"-----BEGIN [^-]+-----[^-]*-----END [^-]+-----"  # never taken apart
_TIME = r"\d{4}-\d\d-\d\d(?:[T ]\d\d:\d\d:\d\d)?"
_LINES = re.compile(rf"(?:{_PEM}|[^\n])++|\n")
_WORDS = re.compile(rf"{_PEM}|{_TIME}|[A-Za-z0-9+/]+(?:==?(?![A-Za-z0-9+/]))?|.", re.DOTALL)
_CONTEXT = 64


@dataclass(frozen=True, eq=False)
class Piece:
    text: str
    shape: str  # what it was made from: a piece is kept for as long as this stays the same
    context: str = ""  # the text before it, which tells the pieces of one field apart


@dataclass(frozen=True)
class Encoded:
    """Parts in base64."""

    parts: "list[Part]"


Part = str | Piece | Encoded


def split(real: str, pinned: str, *, encoded: bool = False, shape: str | None = None) -> list[Part]:
    """Parts that join to `real`. With `encoded`, the texts are known to be base64. `shape` is given to every piece."""
    return _in_context(_split(real, pinned, (_LINES, _WORDS), encoded), shape)


def pieces(parts: Sequence[Part]) -> Iterator[Piece]:
    for part in parts:
        if isinstance(part, Piece):
            yield part
        elif isinstance(part, Encoded):
            yield from pieces(part.parts)


def joined(parts: Sequence[Part], text_of: Callable[[Piece], str]) -> str:
    return "".join(
        part
        if isinstance(part, str)
        else text_of(part)
        if isinstance(part, Piece)
        else encode(joined(part.parts, text_of))
        for part in parts
    )


def has_marker(text: str, depth: int = 2) -> bool:
    if MARKER.search(text):
        return True
    return bool(depth and (inner := decoded(text)) and has_marker(inner, depth - 1))


def gaps(text: str, literals: Sequence[str]) -> list[str] | None:
    """What stands between these literals in a text that starts with the first and ends with the last."""
    first, *middle, last = literals
    position, end, found = len(first), len(text) - len(last), []
    if position > end or not text.startswith(first) or not text.endswith(last):
        return None
    for literal in middle:
        if (start := text.find(literal, position, end)) < 0:
            return None
        found.append(text[position:start])
        position = start + len(literal)
    return [*found, text[position:end]]


def matched(new: Sequence[Piece], old: Sequence[Piece]) -> dict[Piece, str]:
    """For each new piece the text of an old one with its shape: the one that follows the most similar text."""
    if [(each.shape, each.context) for each in new] == [(each.shape, each.context) for each in old]:
        return {piece: earlier.text for piece, earlier in zip(new, old, strict=True)}
    candidates = sorted(
        (-_common_end(piece.context, earlier.context), abs(i - j), i, j)
        for i, piece in enumerate(new)
        for j, earlier in enumerate(old)
        if piece.shape == earlier.shape or UNKNOWN in (piece.shape, earlier.shape)
    )
    found: dict[Piece, str] = {}
    taken = set()
    for _, _, i, j in candidates:
        if new[i] not in found and j not in taken:
            found[new[i]] = old[j].text
            taken.add(j)
    return found


def _common_end(one: str, other: str) -> int:
    pairs = zip(reversed(one), reversed(other), strict=False)
    return sum(1 for _ in takewhile(lambda pair: pair[0] == pair[1], pairs))


def _split(real: str, pinned: str, finer: tuple[re.Pattern[str], ...], encoded: bool = False) -> list[Part]:
    if real == pinned:
        return [real]
    inner, model = decoded(real), decoded(pinned)
    if inner and model and (encoded or has_marker(model) or "-----BEGIN " in model) and encode(inner) == real:
        return [Encoded(_split(inner, model, (_LINES, _WORDS)))]
    if parts := _at_markers(real, pinned):
        return parts
    if not finer or encoded:
        return [Piece(real, digest(pinned))]
    ours, theirs = finer[0].findall(real), finer[0].findall(pinned)
    return [part for pair in _aligned(ours, theirs) for part in _split(*pair, finer[1:])]


def _at_markers(real: str, pinned: str) -> list[Part] | None:
    markers, literals = MARKER.findall(pinned), MARKER.split(pinned)
    if not markers or (texts := gaps(real, literals)) is None:
        return None
    parts: list[Part] = [literals[0]]
    for marker, text, literal in zip(markers, texts, literals[1:], strict=True):
        parts += [Piece(text, digest(marker)), literal]
    return parts


def _aligned(ours: list[str], theirs: list[str]) -> Iterator[tuple[str, str]]:
    if len(ours) == len(theirs):
        yield from zip(ours, theirs, strict=True)
        return
    for _, a, b, c, d in SequenceMatcher(None, ours, theirs).get_opcodes():
        yield "".join(ours[a:b]), "".join(theirs[c:d])


def _in_context(parts: list[Part], shape: str | None, before: str = "") -> list[Part]:
    placed: list[Part] = []
    for part in parts:
        if isinstance(part, Piece):
            placed.append(Piece(part.text, shape or part.shape, before))
        else:
            placed.append(part if isinstance(part, str) else Encoded(_in_context(part.parts, shape, before)))
        before = (before + part)[-_CONTEXT:] if isinstance(part, str) else ""
    return placed
