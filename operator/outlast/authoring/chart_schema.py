"""An open chart's values.schema.json as `parameters` that accept the same, so that versions can be compared."""

from outlast.api.errors import OutlastError
from outlast.api.objects import Obj
from outlast.api.template import TemplateSpec
from outlast.manifests.files import decode, parse_documents
from outlast.rendering import chart_archive
from outlast.rendering.parameters.schema import Schema, subschemas


def parameters_of(template: TemplateSpec) -> Obj | None:
    """The schema that a template's Operands must meet. Raises OutlastError if a chart's cannot be read."""
    if not (template.chart and template.is_open_chart):
        return template.parameters
    files = chart_archive.unpack(template.chart.packed())
    schema: Obj = {"properties": {}, **_mapping(files, "values.schema.json")}
    for _, part in subschemas(schema):
        part.pop("default", None)  # Helm reads defaults from values.yaml alone
        if "properties" in part:
            part.setdefault("additionalProperties", True)  # as JSON Schema has it
    _excuse(Schema(schema), [schema], _mapping(files, "values.yaml"))
    return schema


def _mapping(files: dict[str, bytes], name: str) -> Obj:
    documents = parse_documents(decode(files.get(name, b""), name), name)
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
