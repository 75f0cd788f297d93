"""Finding the line of a template's source at which a field of a rendered object is written."""

import re
from collections.abc import Mapping
from typing import NamedTuple

from outlast.manifests.locating import paths_in
from outlast.rendering.request import Path

_OF_GO = r"\{\{-?\s*(?:/\*.*?\*/|(?:if|else|end|range|with|define)\b.*?|\$\w+\s*:?=.*?)\s*-?\}\}"  # in a chart
_STATEMENT = re.compile(rf"\{{%.*?%\}}|\{{#.*?#\}}|{_OF_GO}", re.DOTALL)
_EXPRESSION = re.compile(r"\{\{.*?\}\}", re.DOTALL)
_ALONE = re.compile(r"(?m)^[ \t]*(\0[ \t]*)+$")


class Place(NamedTuple):
    file: str
    line: int
    written: bool  # the field stands there, rather than only what holds it


def locate(sources: Mapping[str, str], file: str, start: int, path: Path) -> Place:
    """Find the line at which a field of a rendered object is written.

    `file` and `start` are where the object begins. The field may also stand in a macro of any of the sources.
    """
    lines = sources.get(file, "").split("\n")[start - 1 :]
    end = next((number for number, line in enumerate(lines) if number and line.startswith("---")), len(lines))
    document = "\n".join(lines[:end])
    reached, line = deepest(_without_expressions(document), path)
    if reached == len(path):
        return Place(file, start + line, True)
    key = next(step for step in reversed(path) if isinstance(step, str))
    written = re.compile(rf"""(?m)(^[ \t-]*|[{{,]\s*|%\}}\s*|\}}\}}\s*)["']?(?P<key>{re.escape(key)})["']?:""")
    if not reached and (found := list(written.finditer(document))):  # the document is no YAML without its values
        return Place(file, start + document.count("\n", 0, found[0].start("key")), True)
    anywhere = [(name, text, match) for name, text in sources.items() for match in written.finditer(text)]
    if len(anywhere) == 1 and "{" in document:
        name, text, match = anywhere[0]
        return Place(name, text.count("\n", 0, match.start("key")) + 1, True)
    return Place(file, start + line, False)


def _without_expressions(text: str) -> str:
    """The text as YAML, with all branches taken, and each line where it was."""
    text = _STATEMENT.sub(lambda found: "\n" * found[0].count("\n"), text)
    text = _EXPRESSION.sub(lambda found: "\0" + "\n" * found[0].count("\n"), text)
    return re.sub(r"(?<=[\"'\]}])[ \t]*\0+$", "", _ALONE.sub("", text), flags=re.MULTILINE).replace("\0", "x")


def deepest(text: str, path: Path) -> tuple[int, int]:
    """How many steps of a path some YAML has, and the line of the last, counted from 0.

    Loops and conditions shift the items of a list, so any item will do where the right one lacks the field.
    """
    best, line = (0, 0), 0
    for found, at in paths_in(text):
        if len(found) <= len(path):
            pairs = list(zip(found, path, strict=False))
            if all(a == b or (isinstance(a, int) and isinstance(b, int)) for a, b in pairs):
                score = len(found), sum(a == b for a, b in pairs)
                best, line = (score, at) if score > best else (best, line)
    return best[0], line
