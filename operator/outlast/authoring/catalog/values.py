"""The values that a version takes, one to a row."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from outlast.api import limits
from outlast.api.package import Interface
from outlast.manifests.scalars import as_text
from outlast.rendering.parameters.outline import Node, Outline
from outlast.rendering.parameters.renames import former_names
from outlast.rendering.parameters.schema import types

_NODES = 20_000


@dataclass(frozen=True)
class Value:
    name: str  # such as ports[].name
    type: str
    required: bool  # wherever its mapping is given
    default: list[Any]  # with one item if there is one
    description: str


def outline_of(interface: Interface) -> Outline:
    """Raises InvalidTemplate."""
    of_chart = interface.chart_values is not None
    parameters = interface.parameters or ({"additionalProperties": True} if of_chart else None)
    return Outline(parameters, of_chart=of_chart, nodes=_NODES, depth=limits.VALUES_DEPTH // 2)


def rows(node: Node, outer: frozenset[int] = frozenset()) -> Iterator[Value]:
    """All that lies within a value. A schema that refers to itself is followed once."""
    own = frozenset(id(schema) for schema in node.possible if "properties" in schema)
    if own & outer:
        return
    for name, child in node.properties.items():
        yield describe(child, required=name in node.required)
        yield from rows(child, outer | own)
    for each in (node.items, node.others):
        yield from rows(each, outer | own) if each else ()


def describe(node: Node, *, required: bool) -> Value:
    def first(keyword: str) -> list[Any]:
        return [schema[keyword] for schema in node.possible if keyword in schema][:1]

    notes = [" ".join(str(text).split()) for text in first("description") or first("title")]
    notes += (f"One of {', '.join(map(as_text, choices))}." for choices in first("enum"))
    notes += (f"Was called {old}." for old in former_names(node.possible))
    notes += ["Deprecated."] * (first("deprecated") == [True])
    return Value(node.label.removeprefix("values."), _type(node), required, first("default"), " ".join(notes))


def _type(node: Node) -> str:
    names = list(dict.fromkeys(types(node.possible))) or ["object" if node.properties else "any"]
    for kind, word, inner in (("array", "list", node.items), ("object", "map", node.others)):
        if kind in names and inner and not node.properties:
            names[names.index(kind)] = f"{word} of {_type(inner)}" if types(inner.possible) else word
    return " or ".join("list" if name == "array" else name for name in names)
