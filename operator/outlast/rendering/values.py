"""An Operand's values: joined with those from Secrets and ConfigMaps, given defaults, and checked against a schema."""

from collections.abc import Iterable
from typing import Any

import orjson
from jsonschema import Draft202012Validator, SchemaError
from jsonschema.validators import validator_for
from referencing import Registry

from outlast.api import limits
from outlast.api.errors import InvalidTemplate, InvalidValues
from outlast.api.memo import cached_property
from outlast.api.objects import Obj
from outlast.api.spelling import near_names
from outlast.manifests.parser import parse
from outlast.manifests.tree import TextError
from outlast.rendering import documents
from outlast.rendering.parameters import formats, problems
from outlast.rendering.parameters.defaults import underlay
from outlast.rendering.parameters.renames import RENAMED_FROM, Notes, Renames
from outlast.rendering.parameters.schema import Path, Schema, children, declared, dotted, is_closed, subschemas, types
from outlast.rendering.request import SourcedValue, check_size

GUESS = "example"  # stands for a required string that nobody has given
_WARNINGS = 32
_SUGGESTIONS = 100  # no message has room for more, and each takes time


class Parameters:
    def __init__(self, schema: Obj | None) -> None:
        self._schema = Schema(schema)
        root = self._schema.root
        self._class = validator_for(root, default=Draft202012Validator)
        registry: Registry[Any] = Registry()  # an empty one, or jsonschema would fetch a $ref over the network
        checker = formats.CHECKER if root.get(formats.ENFORCE) is True else None
        self._validator = self._class(root, registry=registry, format_checker=checker)
        self._checked = False

    @cached_property
    def _keywords(self) -> set[str]:
        return {keyword for _, schema in subschemas(self._schema.root) for keyword in schema}

    @cached_property
    def _renames(self) -> Renames | None:
        return Renames(self._schema) if RENAMED_FROM in self._keywords else None

    def check(self) -> None:
        """Raises InvalidTemplate unless the schema is one, its references resolve, and its defaults meet it."""
        if self._checked:
            return
        try:
            self._class.check_schema(self._schema.root)
        except SchemaError as error:
            raise InvalidTemplate(f"{dotted(error.absolute_path, 'parameters')}: {error.message}") from None
        if self._schema.root.get("type", "object") != "object":
            raise InvalidTemplate("parameters.type: must be object")
        schemas = list(subschemas(self._schema.root))
        for _, schema in schemas:
            self._schema.branches([schema])
        for path, schema in schemas:
            errors = self._validator.evolve(schema=schema).iter_errors(schema["default"]) if "default" in schema else ()
            for fault in errors:
                if fault.validator != "required" and schema["default"] is not None:
                    where = dotted((*path, "default", *fault.absolute_path), "parameters")
                    expected, got = problems.expectation(fault), problems.shown(fault.instance)
                    raise InvalidTemplate(f"{where}: expected {expected}, got {got}")
        self._checked = True

    def resolve(
        self,
        given: Obj,
        sourced: Iterable[SourcedValue],
        sensitive: list[str],
        warnings: list[str] | None = None,
        defaults: Obj | None = None,
    ) -> Obj:
        """The values that the template sees.

        Adds to `sensitive` the strings that it parses out of a Secret, and to `warnings` each use of an old name or a
        deprecated value. `defaults` are those of policies, which lie between the schema's and what is given.
        """
        values, notes = self._examined(given, sourced, sensitive, defaults)
        if notes.problems:
            raise InvalidValues(problems.summary(list(dict.fromkeys(notes.problems))))
        if warnings is not None:
            warnings += list(dict.fromkeys(notes.warnings))[:_WARNINGS]
        resolved: Obj = _copy(values)
        return resolved

    def refusals(self, given: Obj, sourced: Iterable[SourcedValue]) -> list[Path]:
        """The path of each value that `resolve` would refuse."""
        try:
            return [problem.path for problem in self._examined(given, sourced, [], guessing=False)[1].problems]
        except InvalidValues:
            return [()]

    def _examined(
        self,
        given: Obj,
        sourced: Iterable[SourcedValue],
        sensitive: list[str],
        defaults: Obj | None = None,
        *,
        guessing: bool = True,
    ) -> tuple[Obj, Notes]:
        sourced, secrets = list(sourced), list[str]()
        values, notes = _copy(bounded(documents.underlaid(bounded(given), sourced, secrets))), Notes()
        sensitive += secrets
        notes.hidden += _paths_to(values, set(secrets)) if secrets else ()
        if self._renames:
            self._renames.apply(values, notes)
        for source in (each for each in sourced if each.path != documents.WHOLE):
            path = steps(source.path)
            path = self._renames.path(path, notes) if self._renames else path
            put(values, path, value := _converted(source.text, types(self._schema.at(path))))
            if source.secret:
                notes.hidden.append(path)
                sensitive.extend(_strings(value))
            if self._renames and isinstance(value, dict | list):
                self._renames.apply(bounded(values), notes)
        bounded(values)
        if "deprecated" in self._keywords:
            self._note_deprecated(values, self._schema.branches([self._schema.root], certain=True), (), notes)
        if defaults:
            defaults = _copy(bounded(defaults))
            if self._renames:
                self._renames.apply(defaults, Notes())
            values = underlay(self._schema, defaults, values)
        meant: list[Path] = []
        self._complete(values, [self._schema.root], (), notes, meant)
        for error in self._validator.iter_errors(values):
            for problem in problems.explained(error, notes.hidden):
                if not (guessing and problem.text == "required" and problem.path in meant):  # misspelt, and said so
                    notes.problems.append(problem)
        return values, notes

    def examples(self) -> Obj:
        """A guess at each required value, for rendering a template that has no Operand."""
        example: Obj = self.example([self._schema.root])
        return example

    def example(self, schemas: list[Any], depth: int = 0) -> Any:
        """A guess at the least value that these parts of the schema accept."""
        branches = self._schema.branches(schemas)
        for schema in branches:
            if offered := schema.get("examples") or schema.get("enum") or ("const" in schema and [schema["const"]]):
                return offered[0]
        merged = {key: value for schema in reversed(branches) for key, value in schema.items()}
        kind = next(iter(types(branches)), "object" if "properties" in merged else "string")
        if kind == "object" and depth < limits.VALUES_DEPTH:
            required = {key: children(branches, key) for key in merged.get("required", ())}
            wanted = {key: found for key, found in required.items() if not any("default" in s for s in found)}
            return {key: self.example(found, depth + 1) for key, found in wanted.items()}
        if kind == "array" and depth < limits.VALUES_DEPTH:
            count = merged.get("minItems", 0)
            return [self.example([merged.get("items")], depth + 1)] * count if count else []
        text = GUESS.ljust(merged.get("minLength", 0), "x")
        return {"string": text, "boolean": False, "null": None}.get(kind, merged.get("minimum", 1))

    def _note_deprecated(self, value: Any, branches: list[Obj], path: Path, notes: Notes) -> None:
        if path and value is not None and any(schema.get("deprecated") is True for schema in branches):
            secret = problems.secret_around(path[:-1], notes.hidden)
            notes.warnings.append(f"{f'a part of {dotted(secret)}' if secret else dotted(path)} is deprecated")
        elif branches and isinstance(value, dict | list):
            for step, item in value.items() if isinstance(value, dict) else enumerate(value):
                self._note_deprecated(item, self._schema.below(branches, step, certain=True), (*path, step), notes)

    def _complete(self, value: Any, schemas: list[Any], path: Path, notes: Notes, meant: list[Path]) -> None:
        """Fill in defaults, and take out unknown names. `meant` gets the paths that those may be slips for."""
        if not isinstance(value, dict | list) or not schemas or len(path) > limits.VALUES_DEPTH:
            return
        branches = self._schema.branches(schemas)
        if isinstance(value, list):
            items = [schema["items"] for schema in branches if "items" in schema]
            for index, item in enumerate(value):
                self._complete(item, items, (*path, index), notes, meant)
            return
        known, closed = declared(branches), is_closed(branches)
        for name in list(value):
            if closed and name not in known:
                del value[name]
                near = near_names(name, known)[:1] if len(notes.problems) < _SUGGESTIONS else []
                notes.problems.append(problems.unknown(path, name, known, near, notes.hidden))
                meant += ((*path, each) for each in near)
            elif value[name] is None:  # as in Helm and kubectl, null unsets
                allowed = types(self._schema.below(branches, name))
                if allowed and "null" not in allowed:
                    del value[name]
        for name, default in self.defaults(schemas, value, len(path)).items():
            value[name] = _copy(default)
        for name, item in value.items():
            if isinstance(item, dict | list):
                self._complete(item, children(branches, name), (*path, name), notes, meant)

    def defaults(self, schemas: list[Any], present: Obj, depth: int, within: tuple[int, ...] = ()) -> Obj:
        """The defaults of one mapping, for the names that are not present.

        A mapping that is left out is made from its defaults, unless it requires more than those.
        """
        defaults: Obj = {}
        for schema in self._schema.branches(schemas, certain=True):
            if id(schema) in within or depth > limits.VALUES_DEPTH:
                return {}
            for name, child in schema.get("properties", {}).items():
                if name in present or name in defaults:
                    continue
                branches = self._schema.branches([child], certain=True)
                if offered := [branch["default"] for branch in branches if "default" in branch]:
                    defaults[name] = offered[0]
                elif made := self.defaults([child], {}, depth + 1, (*within, id(schema))):
                    required = {name for branch in branches for name in branch.get("required", ())}
                    if required <= made.keys():
                        defaults[name] = made
        return defaults


def steps(path: str) -> tuple[str, ...]:
    """The names in the path of an entry of `valuesFrom`."""
    names = tuple(path.split("."))
    if len(names) > limits.VALUES_DEPTH or not all(names):
        raise InvalidValues(f"valuesFrom: the path {path} must be names joined by dots, like db.user")
    return names


def put(values: Obj, path: tuple[str, ...], value: Any) -> None:
    for depth, name in enumerate(path[:-1], 1):
        values = values.setdefault(name, {})
        if not isinstance(values, dict):
            raise InvalidValues(f"valuesFrom cannot set {dotted(path)}: {dotted(path[:depth])} is no mapping")
    values[path[-1]] = value


def _paths_to(value: Any, texts: set[str], path: Path = ()) -> list[Path]:
    if not isinstance(value, dict | list):
        return [path] if str(value) in texts else []
    children = value.items() if isinstance(value, dict) else enumerate(value)
    return [found for step, child in children for found in _paths_to(child, texts, (*path, step))]


def _converted(text: str, allowed: list[str]) -> Any:
    """Read a text as the type that the schema wants. One that cannot be read stays text, and then fails the schema."""
    if not allowed or "string" in allowed:
        return text
    try:
        found = parse(text)
    except TextError:
        return text
    return found[0].root if len(found) == 1 else text


def _copy(value: Any) -> Any:
    """With sorted keys, as the API server returns them, so that a loop gives the same order offline."""
    return orjson.loads(orjson.dumps(value, option=orjson.OPT_SORT_KEYS))


def bounded(values: Obj) -> Obj:
    level: list[Any] = [values]
    for _ in range(limits.VALUES_DEPTH):
        items = (item for node in level for item in (node.values() if isinstance(node, dict) else node))
        if not (level := [item for item in items if isinstance(item, dict | list)]):
            break
    else:
        raise InvalidValues(f"values: nested more than {limits.VALUES_DEPTH} levels deep")
    check_size(values)
    return values


def _strings(value: Any) -> list[str]:
    if isinstance(value, dict | list):
        return [text for item in (value.values() if isinstance(value, dict) else value) for text in _strings(item)]
    return [value] if isinstance(value, str) else []
