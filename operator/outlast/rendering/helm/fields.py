"""An object as its single fields, for comparing two renders of it."""

import base64
from collections.abc import Iterator
from typing import Any

from outlast.api.objects import Obj
from outlast.rendering.request import Path


def fields(node: Any, path: Path = ()) -> Iterator[tuple[Path, Any]]:
    """Each scalar, empty list and empty mapping, by its keys and indexes."""
    if not node or not isinstance(node, dict | list):
        yield path, node
        return
    for step, child in node.items() if isinstance(node, dict) else enumerate(node):
        yield from fields(child, (*path, step))


def by_name(obj: Obj) -> dict[Path, tuple[Path, Any]]:
    """Each field's path and value, under a path that names a list's item where it can, since indexes shift."""
    found: dict[Path, tuple[Path, Any]] = {}

    def walk(node: Any, named: Path, path: Path) -> None:
        if isinstance(node, dict):
            for key, child in node.items():
                walk(child, (*named, key), (*path, key))
        elif isinstance(node, list):
            names = [child.get("name") if isinstance(child, dict) else None for child in node]
            distinct = all(isinstance(name, str) for name in names) and len(set(names)) == len(names)
            for index, child in enumerate(node):
                walk(child, (*named, str(names[index]) if distinct else index), (*path, index))
        else:
            found[named] = path, node

    walk(obj, (), ())
    return found


def put(obj: Obj, path: Path, value: Any) -> None:
    node: Any = obj
    for step in path[:-1]:
        node = node[step]
    node[path[-1]] = value


def is_secret_data(obj: Obj, path: Path) -> bool:
    return obj.get("kind") == "Secret" and path[:1] == ("data",)


def decoded(text: str) -> str | None:
    """The text that this is the base64 of, if it is that."""
    try:
        return base64.b64decode(text, validate=True).decode()
    except ValueError:
        return None
