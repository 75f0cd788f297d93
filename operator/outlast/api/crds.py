"""The CustomResourceDefinitions, generated from the models."""

import ast
import inspect
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

from pydantic.json_schema import GenerateJsonSchema
from pydantic_core.core_schema import ModelSchema

from outlast.api.base import Model, validations
from outlast.api.labels import API_VERSION, GROUP
from outlast.api.objects import Obj
from outlast.api.operand import OperandSpec, OperandStatus
from outlast.api.package import PackageSpec, PackageStatus
from outlast.api.policy import PolicySpec, PolicyStatus
from outlast.api.source import SourceSpec, SourceStatus
from outlast.api.template import TemplateSpec, TemplateStatus


@dataclass(frozen=True)
class Kind:
    name: str
    description: str
    scope: str
    short_name: str
    spec: type[Model]
    status: type[Model]
    columns: tuple[tuple[str, str, str], ...]
    name_is_label: bool = True

    @property
    def plural(self) -> str:
        return self.name.lower().removesuffix("y") + ("ies" if self.name.endswith("y") else "s")


def _ready(field: str) -> str:
    return f'.status.conditions[?(@.type=="Ready")].{field}'


_PACKAGE = ("Package", "string", ".spec.package")
_READY = (("Ready", "string", _ready("status")), ("Reason", "string", _ready("reason")))
_PROGRESS = ("updated", "updating", "waiting", "failed")
_AGE = ("Age", "date", ".metadata.creationTimestamp")
_MESSAGE = ("Message", "string", _ready("message"))

KINDS = (
    Kind(
        "Operand",
        "An application that outlast installs from a template and keeps healthy.",
        "Namespaced",
        "opd",
        OperandSpec,
        OperandStatus,
        (
            _PACKAGE,
            ("Installed", "string", ".status.installedVersion"),
            ("Available", "string", ".status.availableVersion"),
            *_READY,
            _AGE,
            _MESSAGE,
        ),
    ),
    Kind(
        "OperandTemplate",
        "One version of a package: Jinja manifests or a Helm chart, and a schema for the values.",
        "Cluster",
        "opt",
        TemplateSpec,
        TemplateStatus,
        (
            _PACKAGE,
            ("Version", "string", ".spec.version"),
            _READY[0],
            *((name.title(), "integer", f".status.{name}") for name in _PROGRESS),
            ("Halted", "boolean", ".status.halted"),
            _AGE,
        ),
        name_is_label=False,
    ),
    Kind(
        "TemplateSource",
        "Publishes OperandTemplates from an OCI repository or a chart repository.",
        "Cluster",
        "tsrc",
        SourceSpec,
        SourceStatus,
        (_PACKAGE, ("Latest", "string", ".status.latestVersion"), *_READY, _AGE, _MESSAGE),
    ),
    Kind(
        "OperandPolicy",
        "Default values, patches, image mirrors and maintenance windows for the Operands that it matches.",
        "Cluster",
        "opp",
        PolicySpec,
        PolicyStatus,
        (
            *_READY,
            *((name.title(), "integer", f".status.{name}") for name in ("matched", *_PROGRESS)),
            _AGE,
            _MESSAGE,
        ),
        name_is_label=False,
    ),
    Kind(
        "OperandPackage",
        "The versions of one package, with their parameters and outputs. The operator derives it from the templates.",
        "Cluster",
        "opk",
        PackageSpec,
        PackageStatus,
        (("Latest", "string", ".spec.latestVersion"), ("Checked", "string", ".status.checked"), _AGE),
        name_is_label=False,
    ),
)


def definitions() -> list[Obj]:
    return [_definition(kind) for kind in KINDS]


def _definition(kind: Kind) -> Obj:
    plural, spec = kind.plural, _schema(kind.spec)
    short = validations(("size(self.metadata.name) <= 63", "the name becomes a label, so it may have 63 characters"))
    schema = {
        "description": kind.description,
        "type": "object",
        **({"required": ["spec"]} if "required" in spec else {}),
        "properties": {
            "apiVersion": {"type": "string"},
            "kind": {"type": "string"},
            "metadata": {"type": "object"},
            "spec": spec if "required" in spec else {**spec, "default": {}},
            "status": {**_schema(kind.status), "default": {"observedGeneration": -1}},
        },
        **(short if kind.name_is_label else {}),
    }
    version = {
        "name": API_VERSION.rpartition("/")[2],
        "served": True,
        "storage": True,
        "subresources": {"status": {}},
        "additionalPrinterColumns": [{"name": n, "type": t, "jsonPath": path} for n, t, path in kind.columns],
        "schema": {"openAPIV3Schema": schema},
    }
    names = {
        "kind": kind.name,
        "listKind": f"{kind.name}List",
        "plural": plural,
        "singular": kind.name.lower(),
        "shortNames": [kind.short_name],
        "categories": ["outlast"],
    }
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": f"{plural}.{GROUP}"},
        "spec": {"group": GROUP, "scope": kind.scope, "names": names, "versions": [version]},
    }


class _Described(GenerateJsonSchema):
    """Describes each field by its docstring. pydantic can do that too, but only at import, which slows every start."""

    def model_schema(self, schema: ModelSchema) -> Obj:
        made, model = super().model_schema(schema), schema["cls"]
        for base in (base for base in model.__mro__ if issubclass(base, Model)):
            for name, text in _docstrings(base).items():
                made["properties"][model.model_fields[name].alias].setdefault("description", text)
        return made


def _docstrings(model: type[Model]) -> dict[str, str]:
    (definition,) = ast.parse(inspect.getsource(model)).body
    assert isinstance(definition, ast.ClassDef)
    found = {}
    for pair in pairwise(definition.body):
        match pair:
            case ast.AnnAssign(ast.Name(name)), ast.Expr(ast.Constant(str(text))):
                found[name] = inspect.cleandoc(text)
    return found


def _schema(model: type[Model]) -> Obj:
    schema = model.model_json_schema(by_alias=True, schema_generator=_Described)
    return _structural(schema, schema.pop("$defs", {}))


def _structural(node: Obj, shared: dict[str, Obj]) -> Obj:
    """Kubernetes takes a subset of JSON Schema: no references, no nulls, and free-form data only when marked."""
    schema: dict[str, Any] = {key: value for key, value in node.items() if key != "title" and value is not None}
    if choices := schema.pop("anyOf", None):
        (present,) = (choice for choice in choices if choice != {"type": "null"})
        return _structural({**present, **schema}, shared)
    if reference := schema.pop("$ref", None):
        return _structural({**shared[reference.rpartition("/")[2]], **schema}, shared)
    untyped = "type" not in schema and "x-kubernetes-int-or-string" not in schema
    if schema.get("additionalProperties") == {"type": "string"}:
        return schema
    if isinstance(values := schema.pop("additionalProperties", False), dict) and values:
        schema["additionalProperties"] = _structural(values, shared)
    elif values or untyped:
        schema["x-kubernetes-preserve-unknown-fields"] = True
    if "properties" in schema:
        schema["properties"] = {name: _structural(child, shared) for name, child in schema["properties"].items()}
    if "items" in schema:
        schema["items"] = _structural(schema["items"], shared)
    return schema
