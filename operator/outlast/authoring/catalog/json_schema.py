"""A JSON Schema of the Operands of one version, for editors and kubeconform."""

from typing import Any

from outlast.api import labels
from outlast.api.crds import definitions
from outlast.api.objects import Obj, clone
from outlast.api.package import Interface
from outlast.authoring.catalog.values import outline_of
from outlast.rendering.parameters.outline import Node
from outlast.rendering.parameters.schema import subschemas

_VALUES = "#/properties/spec/properties/values"
_DIALECT = "https://json-schema.org/draft/2020-12/schema"


def operand_schema(package: str, version: str, interface: Interface) -> Obj:
    """Says in plain JSON Schema what outlast adds to it: unknown names are refused, and a default meets `required`."""
    (crd,) = (each for each in definitions() if each["spec"]["names"]["kind"] == "Operand")
    schema: Obj = _closed(crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"])
    outline = outline_of(Interface.stored(clone(interface.wire())))  # a copy, which is changed below
    required, names = _required(outline.root), _names(outline.root, list(outline.moves))
    values = outline.schema.root
    for node in outline.root.walk():
        for part in node.enforced:
            part.pop("required", None)
    for _, part in subschemas(values):
        if isinstance(reference := part.get("$ref"), str) and (reference == "#" or reference.startswith("#/")):
            part["$ref"] = _VALUES + reference[1:]
    values.pop("$id", None)
    dialect = values.pop("$schema", "http://json-schema.org/draft-07/schema#" if outline.is_old_draft else _DIALECT)
    spec = schema["properties"]["spec"]
    spec["properties"]["package"]["enum"] = [package]
    spec["properties"]["values"] = {**values, "type": "object", "allOf": [*values.get("allOf", ()), names]}
    if required:
        given = {"properties": {"values": required}, **({"required": ["values"]} if outline.root.required else {})}
        spec["anyOf"] = [given, {"required": ["valuesFrom"]}]
    schema["properties"] |= {
        "apiVersion": {"enum": [labels.API_VERSION]},
        "kind": {"enum": ["Operand"]},
        "status": {"type": "object"},
    }
    title = f"An Operand of {package} {version}"
    return {"$schema": dialect, "title": title, **schema, "required": ["apiVersion", "kind", "metadata", "spec"]}


def _closed(schema: Obj) -> Obj:
    """A part of the CRD's schema, without Kubernetes' own keywords, and as strict as kubectl."""
    plain = {keyword: rule for keyword, rule in schema.items() if not keyword.startswith("x-kubernetes-")}
    if "properties" in plain:
        inner = {name: _closed(child) for name, child in plain["properties"].items()}
        plain |= {"properties": inner, "additionalProperties": False}
    return plain | ({"items": _closed(plain["items"])} if "items" in plain else {})


def _around(node: Node, properties: dict[str, Any], items: Obj | None, others: Obj | None) -> Obj:
    listed = properties if others or node.known is not None else {k: v for k, v in properties.items() if v}
    parts = {"properties": listed, "items": items, "additionalProperties": others}
    return {keyword: part for keyword, part in parts.items() if part}


def _names(node: Node, moved: list[tuple[str, ...]]) -> Obj:
    """A schema that refuses the names that outlast would. `moved` are the old paths below this value."""
    properties: dict[str, Any] = {name: {} for name in (*(node.known or ()), *(old[0] for old in moved))}
    properties |= {
        old: {"deprecated": True, "description": f"Now called {new}."} for old, new in node.old_names.items()
    }
    for name, child in node.properties.items():
        properties[name] = _names(child, [old[1:] for old in moved if old[0] == name and old[1:]])
    inner = (_names(each, []) if each else None for each in (node.items, node.others))
    return _around(node, properties, *inner) | ({} if node.known is None else {"additionalProperties": False})


def _required(node: Node) -> Obj:
    properties = {name: _required(child) for name, child in node.properties.items()}
    inner = (_required(each) if each else None for each in (node.items, node.others))
    schema = _around(node, properties, *inner) | ({"required": node.required} if node.required else {})
    return {} if set(schema) == {"properties"} and not any(properties.values()) else schema
