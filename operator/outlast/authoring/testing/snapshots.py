"""Stored copies of what a case renders, which are the same on every run though secrets and certificates are not."""

import base64
import difflib
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from outlast.api import labels
from outlast.api.objects import SECRET, Obj, clone, group_kind
from outlast.authoring.reading import read_documents
from outlast.authoring.testing.layout import SNAPSHOT, SNAPSHOTS, TESTS
from outlast.manifests.files import dump_documents
from outlast.rendering import generated

_VARIES = "<generated>"
_DIFF_LINES = 200


def readable(obj: Obj) -> Obj:
    """A Secret with its text under `stringData`, and any other object as it is."""
    if group_kind(obj) != SECRET:
        return obj
    texts = {
        key: base64.b64decode(value).decode(errors="backslashreplace") for key, value in obj.get("data", {}).items()
    }
    return {field: value for field, value in obj.items() if field != "data"} | {"stringData": texts}


def named(objects: list[Obj], values: Mapping[str, str]) -> list[Obj]:
    """The objects with each generated value replaced by its name, and without what every new version changes."""
    found = [clone(readable(obj)) for obj in generated.refresh(objects, values, {id: f"<{id}>" for id in values})]
    for metadata in (obj["metadata"] for obj in found):
        for annotation in (labels.VERSION, labels.GENERATED):
            metadata.get("annotations", {}).pop(annotation, None)
        if metadata.get("annotations") == {}:
            del metadata["annotations"]
    return found


def common(first: Any, second: Any) -> Any:
    """What two renders agree on. The rest, such as the hash of a password or a chart's random text, is masked."""
    if first == second:
        return first
    if isinstance(first, dict) and isinstance(second, dict) and first.keys() == second.keys():
        return {key: common(value, second[key]) for key, value in first.items()}
    if isinstance(first, list) and isinstance(second, list) and len(first) == len(second):
        return [common(*pair) for pair in zip(first, second, strict=True)]
    if isinstance(first, str) and isinstance(second, str) and "\n" in first and "-----BEGIN" not in first:
        lines = common(first.split("\n"), second.split("\n"))
        return "\n".join(lines) if isinstance(lines, list) else _VARIES
    return _VARIES


def difference(file: Path, objects: list[Obj]) -> str | None:
    """How the objects differ from their snapshot, or None.

    They are compared as data, so the file's comments, line ends and order of keys do not count.
    """
    if not file.exists():
        return f"there is no {file}; --update writes it"
    if (stored := read_documents(file)) == objects:
        return None
    before, after = (dump_documents(each).splitlines() for each in (stored, objects))
    lines = list(difflib.unified_diff(before, after, str(file), "rendered", lineterm=""))
    more = [f"and {len(lines) - _DIFF_LINES} more lines"] if len(lines) > _DIFF_LINES else []
    return "\n".join(["it differs from its snapshot; if that is meant, run with --update", *lines[:_DIFF_LINES], *more])


def store(file: Path, objects: list[Obj]) -> bool:
    """Write a snapshot, and return whether the file changed."""
    data = dump_documents(objects).encode()
    if file.exists() and file.read_bytes() == data:
        return False
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_bytes(data)
    return True


def unused(folder: Path, used: Iterable[Path]) -> list[Path]:
    return sorted(set((folder / TESTS / SNAPSHOTS).rglob(f"*{SNAPSHOT}")) - set(used))
