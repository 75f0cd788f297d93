"""Checking an object's API version, fields and types against a description of its kind."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

from outlast.api.objects import CRD, Obj, dig, group_kind, ref_of
from outlast.api.spelling import did_you_mean
from outlast.authoring.lint.findings import Level, Remark
from outlast.decisions.quantities import quantity
from outlast.manifests.scalars import type_name
from outlast.rendering.request import Path
from outlast.rendering.values import GUESS

_TYPES: dict[str, tuple[str, tuple[type, ...]]] = {
    "array": ("a list", (list,)),
    "boolean": ("true or false", (bool,)),
    "integer": ("an integer", (int,)),
    "number": ("a number", (int, float)),
    "object": ("a mapping", (dict,)),
    "string": ("a string", (str,)),
    "quantity": ("a quantity", (str, int, float)),
}
_AMOUNTS = (("resources", "limits"), ("resources", "requests"))
_OF_EVERY_OBJECT = ("apiVersion", "kind", "metadata")


@dataclass(frozen=True)
class Description:
    """A kind as OpenAPI describes it, and how to follow a `$ref` in that."""

    schema: Obj
    follow: Callable[[str], Obj]


@dataclass(frozen=True)
class Missing:
    """Why there is no such kind."""

    field: str
    level: Level
    problem: str


def defined_by(crds: list[Obj], obj: Obj) -> Description | Missing | None:
    """What the CRDs among a template's own objects say of another of them."""
    for crd in crds:
        if group_kind(crd) == CRD and (crd["spec"]["group"], crd["spec"]["names"]["kind"]) == group_kind(obj):
            listed = crd["spec"].get("versions")
            served = {str(dig(v, "name")): v for v in (listed if isinstance(listed, list) else ()) if dig(v, "served")}
            if version := served.get(obj["apiVersion"].rpartition("/")[2]):
                return Description(dig(version, "schema", "openAPIV3Schema") or {}, lambda _: {})
            return Missing("apiVersion", "error", f"the template's own CRD serves only: {', '.join(served)}")
    return None


def check_fields(obj: Obj, kind: Description | Missing | None, metadata: Description) -> Iterator[Remark]:
    """With no description of its kind, only the object's metadata is checked."""
    ref = ref_of(obj)
    if isinstance(kind, Missing):
        yield Remark(ref, (kind.field,), kind.level, kind.problem, certain=True)
    found = list(_mistakes(obj["metadata"], metadata.schema, metadata, ("metadata",)))
    if isinstance(kind, Description):
        found += _mistakes(obj, kind.schema, kind, ())
    for path, problem, certain in found:
        yield Remark(ref, path, "error", problem, certain)


def _resolved(schema: Any, kind: Description) -> Obj:
    if not isinstance(schema, dict):
        return {}
    match schema:
        case {"$ref": str(target)} | {"allOf": [{"$ref": str(target)}]}:
            return kind.follow(target)
    return schema


def _mistakes(value: Any, described: Any, kind: Description, path: Path) -> Iterator[tuple[Path, str, bool]]:
    schema = _resolved(described, kind)
    if isinstance(value, str) and value.rstrip("x") == GUESS:
        return  # lint may have made it up for a required value
    if value is None or schema.get("format") == "int-or-string" or schema.get("x-kubernetes-int-or-string"):
        return
    meaning, allowed = _TYPES.get(str(schema.get("type")), ("", (type(value),)))
    if type(value) not in allowed and not (int in allowed and isinstance(value, float) and value.is_integer()):
        quotable = allowed == (str,) and isinstance(value, int | float)
        yield path, f"expected {meaning}, got {type_name(value)}" + "; put it in quotes" * quotable, False
    elif isinstance(value, list):
        for index, item in enumerate(value):
            yield from _mistakes(item, schema.get("items"), kind, (*path, index))
    elif isinstance(value, dict):
        yield from _of_mapping(value, schema, kind, path)
    elif schema and path[-3:-1] in _AMOUNTS and quantity(value) is None:
        yield path, "expected a quantity, such as 500m or 1Gi", False
    elif isinstance(choices := schema.get("enum"), list) and value not in (*choices, ""):
        yield path, f"expected one of {', '.join(map(str, choices))}", False


def _of_mapping(value: Obj, schema: Obj, kind: Description, path: Path) -> Iterator[tuple[Path, str, bool]]:
    known = schema["properties"] if isinstance(schema.get("properties"), dict) else {}
    others = schema.get("additionalProperties")
    is_object = not path or schema.get("x-kubernetes-embedded-resource")
    for name, item in value.items():
        if is_object and name in _OF_EVERY_OBJECT:
            continue
        if name in known or others:
            yield from _mistakes(item, known.get(name, others), kind, (*path, name))
        elif known and not schema.get("x-kubernetes-preserve-unknown-fields"):
            advice = did_you_mean(name, known) or _one_level_down(name, known, kind)
            yield (*path, name), f"unknown field{advice}", True


def _one_level_down(name: str, known: Obj, kind: Description) -> str:
    """A line that is indented too little is as common as one that is misspelt."""
    for field, described in known.items():
        schema = _resolved(described, kind)
        inner = _resolved(schema.get("items", schema), kind).get("properties")
        if field in ("spec", "containers", "metadata") and isinstance(inner, dict) and name in inner:
            return f"; it belongs under {field}"
    return ""
