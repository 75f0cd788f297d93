"""A schema unfolded into a tree with a node for each value, as far as a budget allows."""

from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from outlast.api import limits
from outlast.api.objects import Obj
from outlast.rendering.parameters.renames import aliases, moves
from outlast.rendering.parameters.schema import Schema, children, declared, is_closed, subschemas
from outlast.rendering.values import Parameters

_REPEATED_WEIGHT = 3  # CEL for what lies in a list cannot be split up, and so costs more to compile


@dataclass
class Node:
    label: str  # such as values.ports[].name
    path: tuple[str, ...] | None  # None within a list, or under a name that the tenant chooses
    depth: int
    written: list[Any]  # the parts of the schema that stand at this place
    possible: list[Obj]  # those, and all that they refer to or offer as alternatives
    enforced: list[Obj]  # the parts that every accepted value meets
    known: list[str] | None = None  # for a mapping that refuses other names
    required: list[str] = field(default_factory=list)  # and not given by a default
    old_names: dict[str, str] = field(default_factory=dict)
    properties: dict[str, "Node"] = field(default_factory=dict)
    items: "Node | None" = None
    others: "Node | None" = None  # the values under names that are not declared

    def walk(self) -> Iterator["Node"]:
        yield self
        for child in (*self.properties.values(), self.items, self.others):
            yield from child.walk() if child else ()


class Outline:
    """The shallowest values come first, so a budget costs only detail. Raises InvalidTemplate.

    `of_chart` says that Helm checks the values, and not outlast.
    """

    def __init__(self, parameters: Obj | None, *, of_chart: bool, nodes: int, depth: int) -> None:
        self.parameters = Parameters(parameters)
        self.parameters.check()
        self.schema = Schema(parameters)
        root = self.schema.root
        self._of_chart = of_chart
        dialect = str(root.get("$schema", ""))
        self.is_old_draft = of_chart or "draft-0" in dialect  # in which a $ref hides its siblings
        self.has_const = "draft-04" not in dialect
        # Either changes how the rest is read.
        nested = any(path and ("$id" in part or "$schema" in part) for path, part in subschemas(root))
        self.is_readable = not nested and "draft-03" not in dialect
        self.moves = {} if of_chart else moves(self.schema)
        self.left_out: list[str] = []
        self.root = self._node("values", (), 0, [root], [root])
        self._left, self._depth = nodes, depth
        self._waiting = deque([self.root])
        while self._waiting:
            self._unfold(self._waiting.popleft())

    def enforced(self, schemas: list[Any], depth: int = 0) -> list[Obj]:
        found: list[Obj] = []
        for schema in schemas if depth <= limits.VALUES_DEPTH and self.is_readable else ():
            if isinstance(schema, dict):
                target = [self.schema.target(schema["$ref"])] if "$ref" in schema else []
                if target and self.is_old_draft:
                    found += self.enforced(target, depth + 1)
                else:
                    found += [schema, *self.enforced([*schema.get("allOf", ()), *target], depth + 1)]
        return found

    def _node(self, label: str, path: tuple[str, ...] | None, depth: int, written: list[Any], sure: list[Any]) -> Node:
        return Node(label, path, depth, written, self.schema.branches(written), self.enforced(sure))

    def _unfold(self, node: Node) -> None:
        possible, names = node.possible, declared(node.possible)
        plain = [schema for schema in node.enforced if not schema.get("patternProperties")]
        if not self._of_chart:
            node.old_names = aliases(self.schema, possible)
        forbids_others = any(schema.get("additionalProperties") is False for schema in plain)
        if forbids_others or (not self._of_chart and is_closed(possible)):
            node.known = names
        given = self.parameters.defaults(node.written, {}, node.depth)
        lists = (schema["required"] for schema in node.enforced if isinstance(schema.get("required"), list))
        node.required = [name for name in dict.fromkeys(name for each in lists for name in each) if name not in given]
        for name in names:
            sure = [schema.get("properties", {}).get(name) for schema in node.enforced]
            sure += (schema.get("additionalProperties") for schema in plain if name not in schema.get("properties", ()))
            path = None if node.path is None else (*node.path, name)
            if child := self._child(node, f".{name}", path, children(possible, name), sure):
                node.properties[name] = child
        if items := [schema["items"] for schema in possible if isinstance(schema.get("items"), dict)]:
            sure = [schema.get("items") for schema in node.enforced if "prefixItems" not in schema]
            node.items = self._child(node, "[]", None, items, sure)
        if others := [each for schema in possible if isinstance(each := schema.get("additionalProperties"), dict)]:
            node.others = self._child(node, ".*", None, others, [each.get("additionalProperties") for each in plain])

    def _child(
        self, parent: Node, step: str, path: tuple[str, ...] | None, written: list[Any], sure: list[Any]
    ) -> Node | None:
        self._left -= _REPEATED_WEIGHT if path is None else 1
        if self._left < 0 or parent.depth >= self._depth:
            self.left_out.append(parent.label + step)
            return None
        self._waiting.append(self._node(parent.label + step, path, parent.depth + 1, written, sure))
        return self._waiting[-1]
