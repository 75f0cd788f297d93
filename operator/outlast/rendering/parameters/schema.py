"""Finding one's way in a JSON Schema: which of its parts describe a value."""

from collections.abc import Iterable, Iterator
from typing import Any

from referencing import Registry
from referencing.exceptions import Unresolvable
from referencing.jsonschema import DRAFT202012

from outlast.api import limits
from outlast.api.errors import InvalidTemplate
from outlast.api.objects import Obj
from outlast.rendering.request import Path as Path

_OPENERS = (
    "additionalProperties",
    "patternProperties",
    "unevaluatedProperties",
    "x-kubernetes-preserve-unknown-fields",
)


def dotted(path: Iterable[str | int], root: str = "values") -> str:
    return root + "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in path)


def is_within(path: Path, outer: Path) -> bool:
    return path[: len(outer)] == outer


class Schema:
    """A template's `parameters`. Several of its parts can describe one value; those are that value's branches."""

    def __init__(self, parameters: Obj | None) -> None:
        self.root: Obj = {"properties": {}, **(parameters or {})}
        registry: Registry[Any] = Registry()
        self._resolver = registry.resolver_with_root(DRAFT202012.create_resource(self.root))

    def branches(self, schemas: list[Any], *, certain: bool = False, depth: int = 0) -> list[Obj]:
        """The schemas that may apply to one value, or with `certain`, those that always do."""
        if depth > limits.VALUES_DEPTH:
            raise InvalidTemplate("parameters: $ref goes round in a circle")
        found = []
        for schema in schemas:
            if not isinstance(schema, dict):
                continue
            nested = list(schema.get("allOf", ()))
            if not certain:
                nested += (*schema.get("anyOf", ()), *schema.get("oneOf", ()), schema.get("then"), schema.get("else"))
            if "$ref" in schema:
                nested.append(self.target(schema["$ref"]))
            found.append(schema)
            if any(nested):
                found += self.branches(nested, certain=certain, depth=depth + 1)
        return found

    def target(self, reference: str) -> Any:
        try:
            return self._resolver.lookup(reference).contents
        except Unresolvable:
            raise InvalidTemplate(f"parameters: $ref {reference} names nothing in this schema") from None

    def below(self, branches: list[Obj], step: str | int, *, certain: bool = False) -> list[Obj]:
        """The branches of one key of a mapping, or of the items of a list."""
        inner = children(branches, step) if isinstance(step, str) else [schema.get("items") for schema in branches]
        return self.branches(inner, certain=certain)

    def at(self, path: Path) -> list[Obj]:
        branches = self.branches([self.root])
        for step in path:
            branches = self.below(branches, step)
        return branches


def subschemas(schema: Any, path: Path = ()) -> Iterator[tuple[Path, Obj]]:
    """Each part of a valid schema as it is written, with the keys that lead to it."""
    if not isinstance(schema, dict):
        return
    yield path, schema
    for keyword in ("properties", "patternProperties", "$defs", "definitions"):
        for name, child in schema.get(keyword, {}).items():
            yield from subschemas(child, (*path, keyword, name))
    for keyword in ("allOf", "anyOf", "oneOf", "prefixItems"):
        for index, child in enumerate(schema.get(keyword, ())):
            yield from subschemas(child, (*path, keyword, index))
    for keyword in ("items", "additionalProperties", "not", "if", "then", "else"):
        yield from subschemas(schema.get(keyword), (*path, keyword))


def children(branches: list[Obj], name: str) -> list[Obj]:
    found = (schema.get("properties", {}).get(name, schema.get("additionalProperties")) for schema in branches)
    return [child for child in found if isinstance(child, dict)]


def declared(branches: list[Obj]) -> list[str]:
    return list(dict.fromkeys(name for schema in branches for name in schema.get("properties", ())))


def is_closed(branches: list[Obj]) -> bool:
    """Whether a mapping takes only the names that it declares."""
    opened = any(schema.get(opener, False) is not False for schema in branches for opener in _OPENERS)
    return not opened and any("properties" in schema for schema in branches)


def types(branches: list[Obj]) -> list[str]:
    found = (schema.get("type", ()) for schema in branches)
    return [name for names in found for name in ([names] if isinstance(names, str) else names)]
