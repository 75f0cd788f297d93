"""Comparing CustomResourceDefinitions, which several Operands may render."""

from collections.abc import Iterator
from typing import Any

from outlast.api.objects import Obj, dig

_DATA = ("default", "enum", "example")  # these hold values, not schemas
_BY_NAME = ("properties", "patternProperties", "definitions")


def same_schema(first: Obj, second: Obj) -> bool:
    """Whether two CRDs define the same API. Either may be as it was rendered, or as the server stores it."""
    return _api(first) == _api(second)


def serves_all(live: Obj, desired: Obj) -> bool:
    """Whether a live CRD serves each version that a rendered one does."""
    return _served(desired) <= _served(live)


def _served(crd: Obj) -> set[str]:
    return {version.get("name") for version in dig(crd, "spec", "versions") or () if version.get("served")}


def _api(crd: Obj) -> tuple[object, ...]:
    versions = {
        version.get("name"): (_essence(dig(version, "schema", "openAPIV3Schema")), version.get("subresources") or {})
        for version in dig(crd, "spec", "versions") or ()
    }
    return dig(crd, "spec", "scope"), dig(crd, "spec", "names", "kind"), _served(crd), versions


def _essence(schema: Any) -> Any:
    """A schema without its descriptions, and without the empty values that the server does not store."""
    if isinstance(schema, list):
        return list(map(_essence, schema))
    if not isinstance(schema, dict):
        return schema
    found = {}
    for keyword, value in schema.items():
        if keyword in _DATA and value is not None:
            found[keyword] = value
        elif keyword in _BY_NAME and value:
            found[keyword] = {name: _essence(child) for name, child in value.items()}
        elif keyword != "description" and value is not False and value not in (None, "", [], {}):
            found[keyword] = _essence(value)
    return found


def defaults_differ(one: Obj, other: Obj) -> bool:
    """Whether two editions of a CRD fill in different values for what a custom resource leaves out."""
    first, second = (dict(_defaults({each["name"]: each for each in crd["spec"]["versions"]})) for crd in (one, other))
    return first != second


def _defaults(node: Obj, path: tuple[str, ...] = ()) -> Iterator[tuple[tuple[str, ...], object]]:
    for key, child in node.items():
        if key == "default" and not (path and path[-1] in _BY_NAME):
            yield path, child
        elif isinstance(child, dict):
            yield from _defaults(child, (*path, key))
