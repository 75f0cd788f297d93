"""Where in a YAML file the field is that a message names."""

import re
from collections.abc import Iterator

import yaml

from outlast.api import limits
from outlast.api.errors import OutlastError
from outlast.manifests.files import decode

_FIELD = re.compile(r"(?:spec\.)?([\w$]+(?:\.[-\w$]+|\[[0-9]+\])*)")


def line_of(data: bytes, message: str, root: list[str]) -> int:
    """The line of the field that a message starts with, or of as much of its path as the file has."""
    field = _FIELD.match(message)
    wanted = [*root, *re.findall(r"[^.\[\]]+", field[1] if field else "")]
    line, reached = 1, 0
    try:
        text = decode(data, "")
    except OutlastError:
        return line  # the finding is that the file cannot be read
    for path, at in paths_in(text):
        if len(path) > reached and list(map(str, path)) == wanted[: len(path)]:
            line, reached = at + 1, len(path)
    return line


def paths_in(text: str) -> Iterator[tuple[tuple[str | int, ...], int]]:
    """Each key and item with its line, counted from 0, for as long as the text is YAML."""
    open_: list[str | int | None] = []  # in each collection, the next index or the current key; None before a key
    try:
        for event in yaml.parse(text, yaml.CSafeLoader):
            if isinstance(event, yaml.NodeEvent) and open_ and not isinstance(open_[-1], str):
                is_key = open_[-1] is None
                if is_key:
                    open_[-1] = getattr(event, "value", "")
                yield tuple(step for step in open_ if step is not None), getattr(event.start_mark, "line", 0)
                if is_key and not isinstance(event, yaml.CollectionStartEvent):
                    continue
            if isinstance(event, yaml.CollectionStartEvent):
                open_.append(None if isinstance(event, yaml.MappingStartEvent) else 0)
                if len(open_) > limits.YAML_DEPTH:
                    return
            elif isinstance(event, yaml.NodeEvent | yaml.CollectionEndEvent):
                del open_[len(open_) - isinstance(event, yaml.CollectionEndEvent) :]
                if open_:
                    open_[-1] = open_[-1] + 1 if isinstance(open_[-1], int) else None
    except yaml.YAMLError:
        return
