"""Parsing a file's output with a placeholder for each result, and then putting the results into the tree."""

import re
from collections.abc import Callable
from functools import lru_cache
from typing import Any

from outlast.api import labels, limits
from outlast.api.objects import Obj, dig
from outlast.manifests import tree
from outlast.manifests.parser import Document, parse, parse_objects
from outlast.manifests.scalars import as_text, type_name
from outlast.manifests.tree import NODES, Hole, Mapping, Sequence, Text, TextError
from outlast.rendering.jinja.pieces import Indented, Piece, Place, Serialised, failure, plain

_CACHED_CHARS = 64 * limits.KIB
_MAPS_OF_TEXT = ("data", "stringData", "annotations", "labels")
_LISTS_OF_TEXT = ("args", "command")
_MARGIN = re.compile(r"(?: |- )*")
_ALONE = re.compile(rf"\s*{tree.PLACEHOLDER.pattern}\s*")
_ALONE_ADVICE = (
    "; an expression gives one value, never lines of YAML: merge a mapping with `<<: {{ x }}`, "
    "and add to a list with a for loop"
)


@lru_cache(maxsize=64)
def _parse_cached(text: str) -> list[Document]:
    """Operands of one template differ in their values, and so mostly not in this text."""
    return parse_objects(text, holes=True)


def build(pieces: list[Piece]) -> list[tuple[Place, Obj]]:
    """The objects in a file's output. They share data with a cache, so copy them before changing them."""
    documents, results = _parsed(pieces, _objects)
    places = _places(pieces, [document.line for document in documents])
    return [(at, _Filler(results, at).object(document.root)) for at, document in zip(places, documents, strict=True)]


def build_mapping(pieces: list[Piece]) -> Obj:
    """The one mapping in a file's output, which may be empty. It shares data with the pieces."""
    documents, results = _parsed(pieces, lambda text: parse(text, holes=True))
    if not documents:
        return {}
    place = _places(pieces, [documents[-1].line])[0]
    mapping = _Filler(results, place).value(documents[0].root)
    if len(documents) > 1 or not isinstance(mapping, dict):
        raise failure(place, "expected one mapping of values")
    return mapping


def _objects(text: str) -> list[Document]:
    return _parse_cached(text) if len(text) <= _CACHED_CHARS else parse_objects(text, holes=True)


def _parsed(pieces: list[Piece], read: Callable[[str], list[Document]]) -> tuple[list[Document], list[Piece]]:
    results: list[Piece] = []
    parts = []
    for piece in pieces:
        if piece.authored:
            parts.append(piece.content)
        else:
            parts.append(f"{tree.OPEN}{len(results)}{tree.CLOSE}")
            results.append(piece)
    text = "".join(parts)
    if len(text) > limits.RENDERED_BYTES:
        raise failure(pieces[-1].place, f"the output is larger than {limits.RENDERED_BYTES // limits.MIB} MiB")
    try:
        return read(text), results
    except TextError as error:
        near = text.split("\n")[max(error.line - 2, 0) : error.line]
        advice = _ALONE_ADVICE if "invalid YAML" in error.problem and any(map(_ALONE.fullmatch, near)) else ""
        problem = tree.PLACEHOLDER.sub("{{ ... }}", error.problem)
        raise failure(_places(pieces, [error.line])[0], problem + advice) from None


def _places(pieces: list[Piece], lines: list[int]) -> list[Place]:
    """Where each of these ascending lines of output was written: where the first thing on it was."""
    found: list[Place] = []
    line, last = 1, ("", 1)
    for (name, start), authored, content in pieces:
        breaks = content.count("\n") if authored else 0
        blank_end = authored and not content[content.rfind("\n") + 1 :].strip()
        while len(found) < len(lines) and lines[len(found)] <= line + breaks - blank_end:
            found.append((name, start + max(lines[len(found)] - line, 0)))
        if len(found) == len(lines):
            break
        line, last = line + breaks, (name, start + breaks - blank_end)
    return found + [last] * (len(lines) - len(found))


class _Filler:
    def __init__(self, results: list[Piece], place: Place) -> None:
        self._results, self._place = results, place

    def value(self, root: Any) -> Any:
        return self._fill(root, "", "")

    def object(self, root: Any) -> Obj:
        obj: Obj = self._fill(root, "", "")
        if isinstance(root, Mapping):
            for field in ("labels", "annotations"):
                found = dig(obj, "metadata", field)
                for key in found if isinstance(found, dict) else ():
                    if key.startswith(f"{labels.GROUP}/") and tree.literal(root, "metadata", field, key) is None:
                        raise failure(self._place, f"metadata.{field}: a value may not add {key}, which steers outlast")
        return obj

    def _fill(self, node: Any, parent: str, key: str) -> Any:
        kind = type(node)
        if kind is Mapping:
            return self._mapping(node, key)
        if kind is Sequence:
            return [self._fill(item, key, "-") if type(item) in NODES else item for item in node.items]
        if kind is Text:
            return self._text(node)
        if kind is not Hole:
            return node
        value = self._whole(node.index)
        if type(value) is not Serialised:
            return value
        only_text = parent in _MAPS_OF_TEXT or parent in _LISTS_OF_TEXT or (parent, key) == ("-", "value")
        return plain(value) if only_text and not isinstance(value.data, str) else value.data

    def _whole(self, index: int) -> Any:
        if index >= len(self._results):
            raise failure(self._place, f"the character U+{ord(tree.OPEN):X} is reserved")
        value = self._results[index].content
        return value.original if type(value) is Indented else value

    def _text(self, node: Text) -> str:
        text = ""
        for part in node.parts:
            if isinstance(part, str):
                text += part
                continue
            original, result = as_text(self._whole(part)), self._results[part].content
            if type(result) is Indented and node.block:
                margin = _MARGIN.match(text, text.rfind("\n") + 1)
                text += re.sub(r"\n(?=.)", "\n" + " " * len(margin[0] if margin else ""), original)
            else:
                text += as_text(result)
        return text

    def _mapping(self, node: Mapping, parent: str) -> Obj:
        filled: Obj = {}
        for name, value in node.entries.items():
            key = name if isinstance(name, str) else plain(as_text(self._fill(name, "", "")))
            if key in filled:
                raise failure(self._place, f"the key {key!r} appears twice once values are put in")
            filled[key] = self._fill(value, parent, key) if type(value) in NODES else value
        for source in node.merged:
            merged = self._fill(source, "", parent)
            if not isinstance(merged, dict | None):
                raise failure(self._results[source.index].place, f"<< takes a mapping, got {type_name(merged)}")
            filled = {**(merged or {}), **filled}
        return filled
