"""An Operand's values: joined with those from Secrets and ConfigMaps, given defaults, and checked against a schema."""

from collections.abc import Iterable, Iterator
from difflib import get_close_matches
from typing import Any

import orjson
from jsonschema import Draft202012Validator, SchemaError, ValidationError
from jsonschema.exceptions import best_match
from jsonschema.validators import validator_for
from referencing import Registry
from referencing.exceptions import Unresolvable
from referencing.jsonschema import DRAFT202012

from outlast.api import limits
from outlast.api.errors import InvalidTemplate, InvalidValues
from outlast.api.objects import Obj
from outlast.manifests.parser import parse
from outlast.manifests.scalars import as_text, type_name
from outlast.manifests.tree import TextError
from outlast.rendering.request import SourcedValue

Path = tuple[str | int, ...]

_SHOWN_PROBLEMS = 5
_SHOWN_CHARS = 60
_OPENERS = (
    "additionalProperties",
    "patternProperties",
    "unevaluatedProperties",
    "x-kubernetes-preserve-unknown-fields",
)
_EXPECTED = {
    "const": "{}",
    "enum": "one of {}",
    "pattern": "a match for {}",
    "minimum": "at least {}",
    "maximum": "at most {}",
    "exclusiveMinimum": "more than {}",
    "exclusiveMaximum": "less than {}",
    "multipleOf": "a multiple of {}",
    "minLength": "a length of at least {}",
    "maxLength": "a length of at most {}",
    "minItems": "at least {} items",
    "maxItems": "at most {} items",
    "minProperties": "at least {} keys",
    "maxProperties": "at most {} keys",
    "uniqueItems": "no item twice",
}
_TYPES = {"integer": "an integer", "array": "a list", "object": "a mapping", "null": "null"}


def dotted(path: Iterable[str | int], root: str = "values") -> str:
    return root + "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in path)


class Parameters:
    def __init__(self, schema: Obj | None) -> None:
        self._schema = {"properties": {}, **(schema or {})}
        self._class = validator_for(self._schema, default=Draft202012Validator)
        registry: Registry[Any] = Registry()  # an empty one, or jsonschema would fetch a $ref over the network
        self._validator = self._class(self._schema, registry=registry)
        self._resolver = registry.resolver_with_root(DRAFT202012.create_resource(self._schema))
        self._checked = False

    def check(self) -> None:
        """Raises InvalidTemplate unless the schema is one, its references resolve, and its defaults meet it."""
        if self._checked:
            return
        try:
            self._class.check_schema(self._schema)
        except SchemaError as error:
            raise InvalidTemplate(f"{dotted(error.absolute_path, 'parameters')}: {error.message}") from None
        if self._schema.get("type", "object") != "object":
            raise InvalidTemplate("parameters.type: must be object")
        schemas = list(_subschemas(self._schema, ()))
        for _, schema in schemas:
            self._branches([schema], certain=False)
        for path, schema in schemas:
            errors = self._validator.evolve(schema=schema).iter_errors(schema["default"]) if "default" in schema else ()
            for fault in errors:
                if fault.validator != "required" and schema["default"] is not None:
                    where = dotted((*path, "default", *fault.absolute_path), "parameters")
                    raise InvalidTemplate(f"{where}: expected {_expectation(fault)}, got {_shown(fault.instance)}")
        self._checked = True

    def resolve(self, given: Obj, sourced: Iterable[SourcedValue], sensitive: list[str]) -> Obj:
        """The values that the template sees. Adds to `sensitive` the strings that it parses out of a Secret."""
        values = _copy(_bounded(given))
        hidden: list[Path] = []
        for source in sourced:
            path = tuple(source.path.split("."))
            value = self._put(values, path, source.text)
            if source.secret:
                hidden.append(path)
                sensitive.extend(_strings(value))
        problems: list[str] = []
        self._complete(_bounded(values), [self._schema], (), hidden, problems)
        if not problems:  # a misspelt name would also be reported as a missing one
            problems = [_problem(error, hidden) for error in self._validator.iter_errors(values)]
        if problems := list(dict.fromkeys(problems)):
            more = f"; and {len(problems) - _SHOWN_PROBLEMS} more" if len(problems) > _SHOWN_PROBLEMS else ""
            raise InvalidValues("; ".join(problems[:_SHOWN_PROBLEMS]) + more)
        resolved: Obj = _copy(values)
        return resolved

    def examples(self) -> Obj:
        """A guess at each required value, for rendering a template that has no Operand."""
        example: Obj = self._example([self._schema], "values", 0)
        return example

    def _example(self, schemas: list[Any], name: str, depth: int) -> Any:
        branches = self._branches(schemas, certain=False)
        for schema in branches:
            if offered := schema.get("examples") or schema.get("enum") or ("const" in schema and [schema["const"]]):
                return offered[0]
        merged = {key: value for schema in reversed(branches) for key, value in schema.items()}
        kind = next(iter(_types(branches)), "object" if "properties" in merged else "string")
        if kind == "object" and depth < limits.VALUES_DEPTH:
            children = {key: _children(branches, key) for key in merged.get("required", ())}
            wanted = {key: found for key, found in children.items() if not any("default" in s for s in found)}
            return {key: self._example(found, key, depth + 1) for key, found in wanted.items()}
        if kind == "array" and depth < limits.VALUES_DEPTH:
            return [self._example([merged.get("items")], name, depth + 1)] * merged.get("minItems", 0)
        text = "example".ljust(merged.get("minLength", 0), "x")
        return {"string": text, "boolean": False, "null": None}.get(kind, merged.get("minimum", 1))

    def _branches(self, schemas: list[Any], *, certain: bool, depth: int = 0) -> list[Obj]:
        """The schemas that apply to one value, or with `certain` false, that may."""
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
                try:
                    nested.append(self._resolver.lookup(schema["$ref"]).contents)
                except Unresolvable:
                    raise InvalidTemplate(f"parameters: $ref {schema['$ref']} names nothing in this schema") from None
            found.append(schema)
            if any(nested):
                found += self._branches(nested, certain=certain, depth=depth + 1)
        return found

    def _put(self, values: Obj, path: tuple[str, ...], text: str) -> Any:
        if len(path) > limits.VALUES_DEPTH or not all(path):
            raise InvalidValues(f"valuesFrom: the path {'.'.join(path)} must be names joined by dots, like db.password")
        branches = self._branches([self._schema], certain=False)
        for depth, name in enumerate(path, 1):
            branches = self._branches(_children(branches, name), certain=False)
            if depth < len(path):
                values = values.setdefault(name, {})
                if not isinstance(values, dict):
                    raise InvalidValues(f"valuesFrom cannot set {dotted(path)}: {dotted(path[:depth])} is no mapping")
        values[path[-1]] = value = _converted(text, _types(branches))
        return value

    def _complete(self, value: Any, schemas: list[Any], path: Path, hidden: list[Path], problems: list[str]) -> None:
        """Fill in defaults, and note unknown names."""
        if not isinstance(value, dict | list) or not schemas or len(path) > limits.VALUES_DEPTH:
            return
        branches = self._branches(schemas, certain=False)
        if isinstance(value, list):
            items = [schema["items"] for schema in branches if "items" in schema]
            for index, item in enumerate(value):
                self._complete(item, items, (*path, index), hidden, problems)
            return
        known = [name for schema in branches for name in schema.get("properties", ())]
        closed = any("properties" in s for s in branches) and not any(
            s.get(opener, False) is not False for s in branches for opener in _OPENERS
        )
        for name in list(value):
            if closed and name not in known:
                problems.append(_unknown(path, name, known, hidden))
            elif value[name] is None:  # as in Helm and kubectl, null unsets
                types = _types(self._branches(_children(branches, name), certain=False))
                if types and "null" not in types:
                    del value[name]
        for name, default in self._defaults(schemas, value, len(path)).items():
            value[name] = _copy(default)
        for name, item in value.items():
            if isinstance(item, dict | list):
                self._complete(item, _children(branches, name), (*path, name), hidden, problems)

    def _defaults(self, schemas: list[Any], present: Obj, depth: int, within: tuple[int, ...] = ()) -> Obj:
        """A mapping that is left out is made from its defaults, unless it requires more than those."""
        defaults: Obj = {}
        for schema in self._branches(schemas, certain=True):
            if id(schema) in within or depth > limits.VALUES_DEPTH:
                return {}
            for name, child in schema.get("properties", {}).items():
                if name in present or name in defaults:
                    continue
                branches = self._branches([child], certain=True)
                if offered := [branch["default"] for branch in branches if "default" in branch]:
                    defaults[name] = offered[0]
                elif made := self._defaults([child], {}, depth + 1, (*within, id(schema))):
                    required = {name for branch in branches for name in branch.get("required", ())}
                    if required <= made.keys():
                        defaults[name] = made
        return defaults


def _subschemas(schema: Any, path: Path) -> Iterator[tuple[Path, Obj]]:
    if not isinstance(schema, dict):
        return
    yield path, schema
    for keyword in ("properties", "patternProperties", "$defs", "definitions"):
        for name, child in schema.get(keyword, {}).items():
            yield from _subschemas(child, (*path, keyword, name))
    for keyword in ("allOf", "anyOf", "oneOf", "prefixItems"):
        for index, child in enumerate(schema.get(keyword, ())):
            yield from _subschemas(child, (*path, keyword, index))
    for keyword in ("items", "additionalProperties", "not", "if", "then", "else"):
        yield from _subschemas(schema.get(keyword), (*path, keyword))


def _children(branches: list[Obj], name: str) -> list[Obj]:
    found = (schema.get("properties", {}).get(name, schema.get("additionalProperties")) for schema in branches)
    return [child for child in found if isinstance(child, dict)]


def _types(branches: list[Obj]) -> list[str]:
    found = (schema.get("type", ()) for schema in branches)
    return [name for types in found for name in ([types] if isinstance(types, str) else types)]


def _converted(text: str, types: list[str]) -> Any:
    """Text that cannot be converted stays text, and then fails the schema like any other value."""
    if not types or "string" in types:
        return text
    try:
        documents = parse(text)
    except TextError:
        return text
    return documents[0].root if len(documents) == 1 else text


def _copy(value: Any) -> Any:
    """With sorted keys, as the API server returns them, so that a loop gives the same order offline."""
    return orjson.loads(orjson.dumps(value, option=orjson.OPT_SORT_KEYS))


def _bounded(values: Obj) -> Obj:
    level: list[Any] = [values]
    for _ in range(limits.VALUES_DEPTH):
        items = (item for node in level for item in (node.values() if isinstance(node, dict) else node))
        if not (level := [item for item in items if isinstance(item, dict | list)]):
            break
    else:
        raise InvalidValues(f"values: nested more than {limits.VALUES_DEPTH} levels deep")
    if len(orjson.dumps(values)) > limits.VALUES_BYTES:
        raise InvalidValues(f"values: larger than {limits.VALUES_BYTES // limits.KIB} KiB, with valuesFrom")
    return values


def _strings(value: Any) -> list[str]:
    if isinstance(value, dict | list):
        return [text for item in (value.values() if isinstance(value, dict) else value) for text in _strings(item)]
    return [value] if isinstance(value, str) else []


def _unknown(path: Path, name: str, known: list[str], hidden: list[Path]) -> str:
    for secret in hidden:
        if path[: len(secret)] == secret:
            return f"{dotted(secret)}: the value from a Secret has a key that the template does not know"
    if not known:
        return f"{dotted((*path, name))}: unknown value; the template takes none here"
    return f"{dotted((*path, name))}: unknown value; did you mean {get_close_matches(name, known, 1, 0)[0]}?"


def _shown(value: Any) -> str:
    if isinstance(value, dict | list) and value:
        return type_name(value)
    text = orjson.dumps(value).decode()
    return text if len(text) <= _SHOWN_CHARS else f"{type_name(value)} of {len(value)} characters"


def _expectation(error: ValidationError) -> str:
    keyword, rule = str(error.validator), error.validator_value
    if keyword == "type":
        return " or ".join(_TYPES.get(name, f"a {name}") for name in _types([{"type": rule}]))
    if error.context:
        return " or ".join(dict.fromkeys(map(_expectation, error.context)))
    if keyword == "required":
        return f"the keys {as_text(rule)}"
    return _EXPECTED.get(keyword, f"what the schema's `{keyword}` allows").format(as_text(rule))


def _problem(error: ValidationError, hidden: list[Path]) -> str:
    """jsonschema's own messages quote the value, and its neighbours too."""
    if error.context and len((best := best_match([error])).absolute_path) > len(error.absolute_path):
        error = best
    path: Path = tuple(error.absolute_path)
    instance: Any = error.instance
    rule: Any = error.validator_value
    secret = next((secret for secret in hidden if path[: len(secret)] == secret), None)
    if secret is not None:
        part = "the value" if path == secret else "a part of the value"
        return f"{dotted(secret)}: expected {_expectation(error)}, which {part} from a Secret is not"
    if error.validator == "required":
        return "; ".join(f"{dotted((*path, name))}: required" for name in rule if name not in instance)
    if error.validator in ("additionalProperties", "dependentRequired"):  # these messages name only keys
        return f"{dotted(path)}: {error.message}"
    quotable = error.validator == "type" and rule == "string" and isinstance(instance, int | float)
    return f"{dotted(path)}: expected {_expectation(error)}, got {_shown(instance)}" + "; put it in quotes" * quotable
