"""Addressing a part of an object by the keys of managedFields, which find it again in another copy of the object."""

from collections.abc import Iterable, Mapping
from typing import Any

from outlast.api.objects import Obj, clone
from outlast.decisions.fields import Finder, Node

Place = tuple[str, ...]  # such as ("f:spec", "f:ports", 'k:{"port":80,"protocol":"TCP"}', "f:targetPort")
_Tree = dict[str, "_Tree | None"]  # places by their keys, with None where one ends


def of_fields(*names: str) -> Place:
    return tuple(f"f:{name}" for name in names)


def names(place: Place) -> tuple[str, ...]:
    """The names of the fields along a place, without its list elements."""
    return tuple(key[2:] for key in place if key.startswith("f:"))


def apart_from(candidates: Iterable[Place], others: Iterable[Place]) -> list[Place]:
    """The candidates that neither are one of the others, nor lie within one, nor hold one."""
    exact = set(others)
    around = {place[:length] for place in exact for length in range(len(place))}
    return [p for p in candidates if p not in around and exact.isdisjoint(p[:n] for n in range(len(p) + 1))]


def value_at(obj: Any, place: Place, finder: Finder | None = None) -> Any:
    """The value at a place, or None if there is none. To look up many, share a finder among the calls."""
    finder = finder or Finder()
    for key in place:
        if (step := finder.locate(key, obj)) is None:
            return None
        obj = obj[step]
    return obj


def without(obj: Obj, places: Iterable[Place], rendered: Obj) -> Obj:
    """A copy that lacks those places, and also what they leave empty unless that is rendered."""
    obj = clone(obj)
    _remove(obj, _tree(places), rendered, Finder())
    return obj


def _remove(value: Any, tree: _Tree, rendered: Any, finder: Finder) -> bool:
    """Returns whether it has taken anything out of this very map or list."""
    doomed = set()
    for key, below in tree.items():
        if (step := finder.locate(key, value)) is not None:
            inner = value_at(rendered, (key,), finder)
            if below is None or (_remove(value[step], below, inner, finder) and not value[step] and inner is None):
                doomed.add(step)
    for step in sorted(doomed, reverse=True):
        del value[step]
    return bool(doomed)


def _tree(places: Iterable[Place]) -> _Tree:
    root: _Tree = {}
    for place in filter(None, places):
        branch: _Tree | None = root
        for key in place[:-1]:
            branch = None if branch is None else branch.setdefault(key, {})
        if branch is not None:
            branch[place[-1]] = None
    return root


def with_values(obj: Obj, values: Mapping[Place, Any]) -> Obj:
    """The object with those fields set. One within a list element that the object lacks is left out."""
    obj, finder = clone(obj) if values else obj, Finder()
    for place, value in values.items():
        parent = obj
        for depth, key in enumerate(place[:-1], start=1):
            if value_at(parent, (key,), finder) is None and all(step.startswith("f:") for step in place[depth - 1 :]):
                parent[key[2:]] = {}
            if (parent := value_at(parent, (key,), finder)) is None:
                break
        else:
            if place[-1].startswith("f:"):
                parent[place[-1][2:]] = value
    return obj


def as_node(place: Place) -> Node:
    """The field set that holds only this place."""
    return {place[0]: as_node(place[1:])} if place else {}


def nodes_without(nodes: Iterable[Node], places: Iterable[Place]) -> list[Node]:
    """Each field set less those places. A field that is left with nothing in it goes too; a list element stays."""
    tree = _tree(places)
    return [_pruned(node, tree) for node in nodes]


def _pruned(node: Node, tree: _Tree) -> Node:
    kept = {}
    for key, child in node.items():
        if key not in tree:
            kept[key] = child
        elif (below := tree[key]) is not None:
            inner = _pruned(child, below)
            if inner == child or inner.keys() - {"."} or (inner and not key.startswith("f:")):
                kept[key] = inner
    return kept
