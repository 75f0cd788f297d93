"""Parsed YAML with holes where Jinja expressions stood. A part without holes is plain data."""

import re
from dataclasses import dataclass
from typing import Any

# Unicode noncharacters: YAML reads them as ordinary letters, and no real text holds them.
OPEN, CLOSE = "\ufdd0", "\ufdd1"
PLACEHOLDER = re.compile(f"{OPEN}([0-9]+){CLOSE}")


class TextError(Exception):
    """A fault at a line of some text. Whoever knows the text's name adds it."""

    def __init__(self, line: int, problem: str) -> None:
        super().__init__(problem)
        self.line, self.problem = line, problem


@dataclass(slots=True, eq=False)
class Hole:
    """An expression that is a whole unquoted scalar, and so keeps its type."""

    index: int


@dataclass(slots=True, eq=False)
class Text:
    """A string with expressions in it."""

    parts: list[str | int]
    block: bool


@dataclass(slots=True, eq=False)
class Sequence:
    items: list[Any]


@dataclass(slots=True, eq=False)
class Mapping:
    entries: dict[str | Hole | Text, Any]
    merged: list[Any]  # what `<<` names; the first wins, and entries win over all


NODES = frozenset({Hole, Text, Sequence, Mapping})


def literal(node: Any, *path: str) -> Any:
    """The node under nested keys that the author wrote out, or None."""
    for key in path:
        if isinstance(node, Mapping):
            sources = (node.entries, *node.merged)
            node = next((found for source in sources if (found := literal(source, key)) is not None), None)
        else:
            node = node.get(key) if isinstance(node, dict) else None
    return node
