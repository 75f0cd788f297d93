"""Addressing a part of an object by the keys of managedFields, which find it again in another copy of the object."""

from collections.abc import Iterable, Mapping
from typing import Any

from outlast.api.objects import Obj, clone
from outlast.decisions import fields
from outlast.decisions.fields import Node

Place = tuple[str, ...]  # such as ("f:spec", "f:ports", 'k:{"port":80,"protocol":"TCP"}', "f:targetPort")


def of_fields(*names: str) -> Place:
    return tuple(f"f:{name}" for name in names)


def names(place: Place) -> tuple[str, ...]:
    """The names of the fields along a place, without its list elements."""
    return tuple(key[2:] for key in place if key.startswith("f:"))


def overlap(first: Place, second: Place) -> bool:
    """Whether one is the other, or lies within it."""
    return first[: len(second)] == second[: len(first)]


def value_at(obj: Any, place: Place) -> Any:
    """The value at a place, or None if there is none."""
    for key in place:
        if (step := fields.locate(key, obj)) is None:
            return None
        obj = obj[step]
    return obj


def without(obj: Obj, places: Iterable[Place], rendered: Obj) -> Obj:
    """A copy that lacks those places, and also what they leave empty unless that is rendered."""
    obj = clone(obj)
    for place in places:
        while place:
            parent = value_at(obj, place[:-1])
            if (step := fields.locate(place[-1], parent)) is None:
                break
            del parent[step]
            place = place[:-1]
            if parent or value_at(rendered, place) is not None:
                break
    return obj


def with_values(obj: Obj, values: Mapping[Place, Any]) -> Obj:
    """The object with those fields set. One within a list element that the object lacks is left out."""
    obj = clone(obj) if values else obj
    for place, value in values.items():
        parent = obj
        for depth, key in enumerate(place[:-1], start=1):
            if value_at(parent, (key,)) is None and all(step.startswith("f:") for step in place[depth - 1 :]):
                parent[key[2:]] = {}
            if (parent := value_at(parent, (key,))) is None:
                break
        else:
            if place[-1].startswith("f:"):
                parent[place[-1][2:]] = value
    return obj


def as_node(place: Place) -> Node:
    """The field set that holds only this place."""
    return {place[0]: as_node(place[1:])} if place else {}


def node_without(node: Node, place: Place) -> Node:
    """A field set less a place. A field that is left with nothing in it goes too; a list element stays."""
    key, rest = place[0], place[1:]
    if key not in node or (rest and not node[key]):
        return node
    inner = node_without(node[key], rest) if rest else {}
    if inner == node[key] and rest:
        return node
    if inner.keys() - {"."} or (inner and not key.startswith("f:")):
        return {**node, key: inner}
    return {name: child for name, child in node.items() if name != key}
