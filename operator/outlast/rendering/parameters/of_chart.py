"""An open chart's values.schema.json as `parameters` that accept the same."""

import base64

from outlast.api.errors import InvalidTemplate, OutlastError
from outlast.api.objects import Obj
from outlast.manifests.files import decode, parse_documents
from outlast.manifests.parser import Duplicates
from outlast.rendering import chart_archive
from outlast.rendering.helm.schemas import self_contained
from outlast.rendering.parameters.schema import Schema, subschemas

_SCHEMA, _VALUES = "values.schema.json", "values.yaml"


def chart_interface(archive: str) -> Obj:
    """The `parameters` and `chartValues` of an OperandPackage, from a chart's archive in base64."""
    files, has_subcharts = {}, False
    for path, data in chart_archive.entries(base64.b64decode(archive)):
        has_subcharts |= path.startswith("charts/")
        if path in (_SCHEMA, _VALUES):
            files[path] = data
    values = {"chartValues": files.get(_VALUES, b"").decode("utf-8-sig", errors="replace")}
    if not files.get(_SCHEMA):
        return values
    schema = chart_parameters(files)
    for _, part in subschemas(schema) if has_subcharts else ():
        part.pop("required", None)  # a subchart's defaults count too, and it can export them to any place
    return values | {"parameters": schema}


def chart_parameters(files: dict[str, bytes]) -> Obj:
    """A chart's schema as `parameters`. Raises OutlastError if the schema or the values cannot be read."""
    if files.get(_SCHEMA):
        files = files | {_SCHEMA: self_contained(files[_SCHEMA])}
    schema: Obj = {"properties": {}, **_mapping(files, _SCHEMA)}
    defaults = _mapping(files, _VALUES)
    try:
        for _, part in subschemas(schema):
            part.pop("default", None)  # Helm reads defaults from values.yaml alone
            if "properties" in part:
                part.setdefault("additionalProperties", True)  # as JSON Schema has it
        _excuse(Schema(schema), [schema], defaults)
    except (AttributeError, TypeError):  # nothing has checked the schema yet, and the walk takes it for valid
        raise InvalidTemplate(f"{_SCHEMA} is not a valid JSON Schema: a keyword has the wrong type of value") from None
    return schema


def _mapping(files: dict[str, bytes], name: str) -> Obj:
    documents = parse_documents(decode(files.get(name, b""), name), name, Duplicates())
    if len(documents) > 1:
        raise OutlastError(f"{name} holds more than one document")
    return documents[0] if documents else {}


def _excuse(schema: Schema, parts: list[Obj], defaults: Obj) -> None:
    """Stop requiring what values.yaml supplies."""
    branches = schema.branches(parts, certain=True)
    for branch in branches:
        if isinstance(branch.get("required"), list):
            branch["required"] = [name for name in branch["required"] if defaults.get(name) is None]
    for name, inner in defaults.items():
        if isinstance(inner, dict) and (below := schema.below(branches, name, certain=True)):
            _excuse(schema, below, inner)
