"""Reading `metadata.managedFields`.

A node of a field set maps "f:NAME" (a field), "k:{KEY}" (an element of a keyed list) and "v:VALUE" (a member of a set)
to further nodes. "." stands for the node itself. An empty node is a leaf, which may be a whole atomic list or map.
"""

from collections.abc import Hashable
from typing import Any

import orjson

from outlast.api import limits
from outlast.api.labels import MANAGER
from outlast.api.memo import cached_property
from outlast.api.objects import Obj

Node = dict[str, Any]
Path = tuple[str, ...]

_Names = tuple[str, ...] | None  # of the fields that make up the key of a list's elements; None in a set

_KEY_DEFAULTS = {"protocol": "TCP"}
_MOST_FORMS = 16  # of the keys of one list, and names in one. A real list has a few, but managedFields can be forged
_MOST_PAIRS = 4096  # of a missing element and a stranger that are compared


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


class Finder:
    """Finds the elements of lists by their keys. It indexes each list once, so none may change while it is in use."""

    def __init__(self) -> None:
        self._indexes: dict[int, tuple[list[Any], dict[_Names, dict[Hashable, int]]]] = {}

    def locate(self, key: str, value: Any) -> str | int | None:
        """The field's name or the element's index that a key of a node stands for, if the value has it."""
        if isinstance(value, dict):
            return key[2:] if key.startswith("f:") and key[2:] in value else None
        return self.index_of(key, value) if isinstance(value, list) else None

    def index_of(self, key: str, items: list[Any]) -> int | None:
        if not key.startswith(("k:", "v:")):
            return None
        return self.find(_names(key), _decode(key), items)

    def find(self, names: _Names, like: Any, items: list[Any]) -> int | None:
        """The first element that has the same values for these names or, with None, that is the same."""
        indexes = self._indexes.setdefault(id(items), (items, {}))[1]
        if names not in indexes:
            if len(indexes) >= _MOST_FORMS:
                return None
            indexes[names] = {_identity(names, item): index for index, item in reversed(list(enumerate(items)))}
        return indexes[names].get(_identity(names, like))


class Owners:
    """Who owns what at one place in an object. What it works out about the list there serves for every element."""

    def __init__(self, ours: Node | None, others: tuple[tuple[str, Node], ...]) -> None:
        self.ours = ours
        self.others = others
        self._children: list[str] | None = None
        self._edits: tuple[list[Any], list[Any], dict[int, int]] | None = None

    @classmethod
    def of(cls, live: Obj) -> "Owners":
        ours, others = None, []
        for entry in entries(live):
            if is_ours(entry):
                ours = entry.get("fieldsV1")
            elif entry.get("fieldsV1"):
                others.append((entry.get("manager", ""), entry["fieldsV1"]))
        return cls(ours, tuple(others[-limits.FIELD_MANAGERS :]))

    def step(self, key: str) -> "Owners":
        ours = self.ours.get(key) if self.ours else None
        return Owners(ours, tuple((manager, node[key]) for manager, node in self.others if key in node))

    def children(self) -> list[str]:
        if self._children is None:
            nodes = (self.ours or {}, *(node for _, node in self.others))
            self._children = list(dict.fromkeys(key for node in nodes for key in node if key != "."))
        return self._children

    @property
    def whole(self) -> bool:
        """Whether this is owned as one piece."""
        return (self.ours is not None or bool(self.others)) and not self.children()

    @cached_property
    def finder(self) -> Finder:
        return Finder()

    @cached_property
    def _keys(self) -> dict[_Names, dict[Hashable, int]]:
        """The position of each child that stands for an element."""
        keys: dict[_Names, dict[Hashable, int]] = {}
        for position, key in enumerate(self.children()):
            if key.startswith(("k:", "v:")) and ((names := _names(key)) in keys or len(keys) < _MOST_FORMS):
                keys.setdefault(names, {}).setdefault(_identity(names, _decode(key)), position)
        return keys

    @cached_property
    def _key_names(self) -> list[str]:
        return sorted({name for names in self._keys for name in names or ()})

    def element(self, item: Any) -> "Owners":
        """The owners of one element of the live list that is here."""
        found = (positions.get(_identity(names, item)) for names, positions in self._keys.items())
        first = min((position for position in found if position is not None), default=None)
        return Owners(None, ()) if first is None else self.step(self.children()[first])

    def counterpart(self, item: Any, live: list[Any]) -> int | None:
        """Where a rendered element is in the live list that is here, if that is a keyed list or a set."""
        keys = self.children()
        if not keys or not keys[0].startswith("k:") or not isinstance(item, dict):
            return self.finder.find(None, item, live)
        names = tuple(name for name in self._key_names if item.get(name, _KEY_DEFAULTS.get(name)) is not None)
        return self.finder.find(names, item, live)

    def edits(self, rendered: list[Any], live: list[Any]) -> dict[int, int]:
        """For each rendered element whose key someone has changed, its position and its index in the live list.

        To the server that is one element removed and another added. What tells it from an unrelated addition is that
        at least half of its other fields are the same or, if it has no others, that it is in the same position.
        """
        if self._edits is None or self._edits[0] is not rendered or self._edits[1] is not live:
            self._edits = rendered, live, self._paired(rendered, live)
        return self._edits[2]

    def _paired(self, rendered: list[Any], live: list[Any]) -> dict[int, int]:
        indexes = [self.counterpart(item, live) for item in rendered]
        missing = [at for at, item in enumerate(rendered) if indexes[at] is None and isinstance(item, dict)]
        keys = (key for key in (self.children() if missing else ()) if key.startswith("k:"))
        theirs = {self.finder.index_of(key, live) for key in keys if key not in (self.ours or ())} - set(indexes)
        strangers = sorted(index for index in theirs if index is not None)
        found: dict[int, int] = {}
        for position in missing[: _MOST_PAIRS // max(len(strangers), 1) or 1]:
            item = rendered[position]
            for index in strangers:
                same = [_covers(live[index].get(name), item[name]) for name in item.keys() - self._key_names]
                if 2 * sum(same) >= len(same) if same else index == position:
                    found[position] = index
                    strangers.remove(index)
                    break
        return found


def _covers(live: Any, rendered: Any) -> bool:
    """Whether a live value is the rendered one, but for the fields that the server may have added."""
    if isinstance(live, dict) and isinstance(rendered, dict):
        return all(_covers(live.get(name), value) for name, value in rendered.items())
    if isinstance(live, list) and isinstance(rendered, list):
        return len(live) == len(rendered) and all(map(_covers, live, rendered))
    return bool(live == rendered)


def _decode(key: str) -> Any:
    return orjson.loads(key[2:])


def _names(key: str) -> _Names:
    return tuple(sorted(_decode(key)))[:_MOST_FORMS] if key.startswith("k:") else None


def _identity(names: _Names, item: Any) -> Hashable:
    """What is the same for the elements that one key stands for."""
    if names is None:
        return _hashable(item)
    if not isinstance(item, dict):
        return None
    return tuple([_hashable(item.get(name, _KEY_DEFAULTS.get(name))) for name in names])


def _hashable(value: Any) -> Hashable:
    return orjson.dumps(value, option=orjson.OPT_SORT_KEYS) if isinstance(value, dict | list) else value


def extract(value: Any, node: Node) -> Any:
    """The part of a live value that a node covers."""
    if not node or not isinstance(value, dict | list):
        return value
    finder = Finder()
    found = [(place, child) for key, child in node.items() if (place := finder.locate(key, value)) is not None]
    if isinstance(value, dict):
        return {name: extract(value[name], child) for name, child in found}
    return [extract(value[int(index)], child) for index, child in sorted(found, key=lambda pair: int(pair[0]))]


def union(*nodes: Node | None) -> Node:
    """All that these field sets hold. None is no set at all, and an empty node is a leaf."""
    present = [node for node in nodes if node is not None]
    if len(present) == 1 or not any(present):
        return present[0] if present else {}
    below: dict[str, list[Node]] = {} if all(present) else {".": [{}]}
    for node in present:
        for key, child in node.items():
            below.setdefault(key, []).append(child)
    return {key: union(*children) for key, children in below.items()}
