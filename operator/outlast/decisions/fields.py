"""Reading `metadata.managedFields`, and JSON pointers with wildcards.

A node of a field set maps "f:NAME" (a field), "k:{KEY}" (an element of a keyed list) and "v:VALUE" (a member of a set)
to further nodes. "." stands for the node itself. An empty node is a leaf, which may be a whole atomic list or map.
"""

from collections.abc import Iterable
from functools import lru_cache
from typing import Any, NamedTuple

import orjson

from outlast.api.labels import MANAGER
from outlast.api.objects import Obj

Node = dict[str, Any]
Path = tuple[str, ...]

_KEY_DEFAULTS = {"protocol": "TCP"}


class Paths(NamedTuple):
    """What is left of some pointers after walking down an object."""

    rest: tuple[Path, ...]

    @property
    def here(self) -> bool:
        return () in self.rest

    def step(self, name: str | int) -> "Paths":
        if not self.rest:
            return self
        return Paths(tuple(path[1:] for path in self.rest if not path or path[0] in ("*", str(name))))


@lru_cache(maxsize=1024)
def parse_pointers(pointers: tuple[str, ...]) -> Paths:
    return Paths(tuple(tuple(s.replace("~1", "/").replace("~0", "~") for s in p.split("/")[1:]) for p in pointers))


def pointer(path: Iterable[str]) -> str:
    return "".join("/" + step.replace("~", "~0").replace("/", "~1") for step in path)


def entries(live: Obj) -> list[Obj]:
    """The managers' entries, but for those of the status subresource."""
    return [e for e in live["metadata"].get("managedFields") or () if e.get("subresource") != "status"]


def is_ours(entry: Obj) -> bool:
    return entry.get("manager") == MANAGER and entry.get("operation") == "Apply"


def new_entry(api_version: str) -> Obj:
    """An entry for outlast, as yet without fields."""
    return {"manager": MANAGER, "operation": "Apply", "apiVersion": api_version, "fieldsType": "FieldsV1"}


def by_hand(manager: str) -> bool:
    return manager.startswith("kubectl")


class Owners(NamedTuple):
    """Who owns what at one place in an object."""

    ours: Node | None
    others: tuple[tuple[str, Node], ...]

    @classmethod
    def of(cls, live: Obj) -> "Owners":
        ours, others = None, []
        for entry in entries(live):
            if is_ours(entry):
                ours = entry.get("fieldsV1")
            elif entry.get("fieldsV1"):
                others.append((entry.get("manager", ""), entry["fieldsV1"]))
        return cls(ours, tuple(others))

    def step(self, key: str) -> "Owners":
        ours = self.ours.get(key) if self.ours else None
        return Owners(ours, tuple((manager, node[key]) for manager, node in self.others if key in node))

    def children(self) -> list[str]:
        nodes = (self.ours or {}, *(node for _, node in self.others))
        return list(dict.fromkeys(key for node in nodes for key in node if key != "."))

    @property
    def whole(self) -> bool:
        """Whether this is owned as one piece."""
        return (self.ours is not None or bool(self.others)) and not self.children()

    def element(self, item: Any) -> "Owners":
        """The owners of one element of the live list that is here."""
        key = next((key for key in self.children() if index_of(key, [item]) is not None), None)
        return self.step(key) if key else Owners(None, ())

    def counterpart(self, item: Any, live: list[Any]) -> int | None:
        """Where a rendered element is in the live list that is here, if that is a keyed list or a set."""
        keys = self.children()
        if not keys or not keys[0].startswith("k:") or not isinstance(item, dict):
            return live.index(item) if item in live else None
        names = {name for key in keys for name in _decode(key)}
        wanted = {name: value for name in names if (value := item.get(name, _KEY_DEFAULTS.get(name))) is not None}
        return _find(wanted, live)

    def edits(self, rendered: list[Any], live: list[Any]) -> dict[int, int]:
        """For each rendered element whose key someone has changed, its position and its index in the live list.

        To the server that is one element removed and another added. What tells it from an unrelated addition is that
        at least half of its other fields are the same or, if it has no others, that it is in the same position.
        """
        keys = [key for key in self.children() if key.startswith("k:")]
        indexes = [self.counterpart(item, live) for item in rendered]
        if None not in indexes:
            return {}
        names = {name for key in keys for name in _decode(key)}
        strangers = {index_of(key, live) for key in keys if self.step(key).ours is None} - set(indexes)
        found: dict[int, int] = {}
        for position, item in enumerate(rendered):
            for index in sorted(i for i in strangers if i is not None and i not in found.values()):
                if indexes[position] is None and position not in found and isinstance(item, dict):
                    same = [_covers(live[index].get(name), item[name]) for name in item.keys() - names]
                    if 2 * sum(same) >= len(same) if same else index == position:
                        found[position] = index
        return found


def _covers(live: Any, rendered: Any) -> bool:
    """Whether a live value is the rendered one, but for the fields that the server may have added."""
    if isinstance(live, dict) and isinstance(rendered, dict):
        return all(_covers(live.get(name), value) for name, value in rendered.items())
    if isinstance(live, list) and isinstance(rendered, list):
        return len(live) == len(rendered) and all(map(_covers, live, rendered))
    return bool(live == rendered)


@lru_cache(maxsize=4096)
def _decode(key: str) -> Any:
    return orjson.loads(key[2:])


def _find(key: Obj, items: list[Any]) -> int | None:
    for index, item in enumerate(items):
        if isinstance(item, dict) and all(item.get(k, _KEY_DEFAULTS.get(k)) == value for k, value in key.items()):
            return index
    return None


def index_of(key: str, items: list[Any]) -> int | None:
    if key.startswith("k:"):
        return _find(_decode(key), items)
    return items.index(_decode(key)) if key.startswith("v:") and _decode(key) in items else None


def locate(key: str, value: Any) -> str | int | None:
    """The field's name or the element's index that a key of a node stands for, if the value has it."""
    if isinstance(value, dict):
        return key[2:] if key.startswith("f:") and key[2:] in value else None
    return index_of(key, value) if isinstance(value, list) else None


def extract(value: Any, node: Node) -> Any:
    """The part of a live value that a node covers."""
    if not node or not isinstance(value, dict | list):
        return value
    found = [(place, child) for key, child in node.items() if (place := locate(key, value)) is not None]
    if isinstance(value, dict):
        return {name: extract(value[name], child) for name, child in found}
    return [extract(value[int(index)], child) for index, child in sorted(found, key=lambda pair: int(pair[0]))]


def union(first: Node | None, second: Node) -> Node:
    if first is None or first == second:
        return second
    if not first or not second:
        return {".": {}, **first, **second}
    return {**first, **{key: union(first.get(key), child) for key, child in second.items()}}
