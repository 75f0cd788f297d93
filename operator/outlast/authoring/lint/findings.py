"""What a check reports."""

from typing import Literal, NamedTuple

from outlast.api.objects import Ref
from outlast.rendering.request import Path

Level = Literal["error", "warning", "note"]  # a note never changes the exit code


class Finding(NamedTuple):
    file: str
    line: int
    level: Level
    message: str


class Remark(NamedTuple):
    """A finding that has no line yet: about a field of a rendered object, or with no `ref`, of the template's spec."""

    ref: Ref | None
    path: Path
    level: Level
    problem: str
    certain: bool = False  # it is a mistake whatever the values, so it counts under made-up ones too
