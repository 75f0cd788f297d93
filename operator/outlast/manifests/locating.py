"""Where in a YAML file the field is that a message names."""

import re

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
    path: list[str | int | None] = []  # in each open collection, the next index or the current key; None before a key
    try:
        for event in yaml.parse(decode(data, ""), yaml.CSafeLoader):
            if isinstance(event, yaml.NodeEvent) and path:
                is_key = path[-1] is None
                if is_key:
                    path[-1] = getattr(event, "value", "")
                if len(path) > reached and list(map(str, path)) == wanted[: len(path)] and event.start_mark:
                    line, reached = event.start_mark.line + 1, len(path)
                if is_key:
                    continue
            if isinstance(event, yaml.CollectionStartEvent):
                path.append(None if isinstance(event, yaml.MappingStartEvent) else 0)
                if len(path) > limits.YAML_DEPTH:
                    break
            elif isinstance(event, yaml.NodeEvent | yaml.CollectionEndEvent):
                del path[len(path) - isinstance(event, yaml.CollectionEndEvent) :]
                if path:
                    path[-1] = path[-1] + 1 if isinstance(path[-1], int) else None
    except (yaml.YAMLError, OutlastError):
        pass  # the finding is that the file cannot be read
    return line
