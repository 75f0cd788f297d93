"""Mistakes in `parameters` that JSON Schema lets pass, since it ignores whatever it does not know."""

from collections.abc import Iterator

from jsonschema import Draft202012Validator
from jsonschema.validators import validator_for

from outlast.api.objects import Obj
from outlast.api.spelling import did_you_mean, near_names
from outlast.authoring.lint.findings import Level, Remark
from outlast.rendering.parameters import formats
from outlast.rendering.parameters.renames import RENAMED_FROM, former_names, moves
from outlast.rendering.parameters.schema import Path, Schema, declared, is_closed, subschemas, types

_Found = Iterator[tuple[Path, Level, str]]

# Those that no validator has a function for: remarks, names, and what another keyword reads.
_PASSIVE = {
    *("$anchor", "$comment", "$defs", "$dynamicAnchor", "$id", "$recursiveAnchor", "$schema", "$vocabulary", "id"),
    *("contentEncoding", "contentMediaType", "contentSchema", "default", "definitions", "deprecated", "description"),
    *("else", "example", "examples", "externalDocs", "maxContains", "minContains", "readOnly", "then", "title"),
    *("writeOnly", "exclusiveMinimum", "exclusiveMaximum", "required", "markdownDescription", "deprecationMessage"),
}
_OURS = (RENAMED_FROM, formats.ENFORCE, "x-kubernetes-preserve-unknown-fields")
_FOR_TYPES = {
    ("string",): ("minLength", "maxLength", "pattern"),
    ("number", "integer"): ("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf"),
    ("array",): ("items", "minItems", "maxItems", "uniqueItems"),
    ("object",): ("properties", "required", "additionalProperties", "minProperties", "maxProperties"),
}
_BOUNDS = (("minimum", "maximum"), *((f"min{what}", f"max{what}") for what in ("Length", "Items", "Properties")))
_IN_PLACE = {"allOf", "anyOf", "oneOf", "not", "if", "then", "else", "$defs", "definitions"}


def check_keywords(parameters: Obj | None) -> Iterator[Remark]:
    """Find the keywords of a valid schema that are unknown, have no effect, or cannot be met."""
    schema = Schema(parameters)
    validator = validator_for(schema.root, default=Draft202012Validator)
    known = {*validator.VALIDATORS, *_PASSIVE, *_OURS}
    for path, part in subschemas(schema.root):
        found = [*_unknown(part, known), *_idle(part), *_format(part, schema.root, path), *_renames(schema, part)]
        if not _IN_PLACE.intersection(path):  # there, another part of the schema may declare the name
            found += _unsatisfiable(schema, part)
        if "type" in part:
            typed = validator({"type": part["type"]})
            stray = (index for index, member in enumerate(part.get("enum", ())) if not typed.is_valid(member))
            found += ((("enum", index), "warning", "not of the value's type, so it is refused") for index in stray)
        for inner, level, problem in found:
            yield Remark(None, ("parameters", *path, *inner), level, problem)


def _unknown(part: Obj, known: set[str]) -> _Found:
    for keyword in (keyword for keyword in part if keyword not in known):
        if keyword == "nullable":
            yield (keyword,), "note", 'JSON Schema ignores it; to pass null to the template, add "null" to type'
        elif keyword.startswith("x-"):  # anyone may add such keywords
            if not keyword.startswith("x-kubernetes-") and (advice := did_you_mean(keyword, _OURS[:2])):
                yield (keyword,), "error", f"unknown keyword{advice}"
        elif advice := did_you_mean(keyword, known - part.keys()):
            yield (keyword,), "error", f"unknown keyword{advice}"
        else:
            misplaced = isinstance(part[keyword], dict) and part[keyword].keys() & known
            yield (keyword,), "warning", "unknown keyword" + "; a value belongs under properties" * bool(misplaced)


def _idle(part: Obj) -> _Found:
    stated = types([part])
    for kinds, keywords in _FOR_TYPES.items():
        for keyword in keywords if stated and set(kinds).isdisjoint(stated) else ():
            if keyword in part:
                yield (keyword,), "warning", f"has no effect: it is for the type {kinds[0]}, not {' or '.join(stated)}"
    for least, most in _BOUNDS:
        if least in part and most in part and part[least] > part[most]:
            yield (least,), "error", f"more than {most}, so no value fits"


def _unsatisfiable(schema: Schema, part: Obj) -> _Found:
    branches, required = schema.branches([part]), part.get("required")
    known = declared(branches)
    for index, name in enumerate(required) if isinstance(required, list) and is_closed(branches) else ():
        if name not in known:
            problem = f"{name} is not among the properties, so no values fit{did_you_mean(name, known)}"
            yield ("required", index), "error", problem


def _format(part: Obj, root: Obj, path: Path) -> _Found:
    if formats.ENFORCE in part and (path or not isinstance(part[formats.ENFORCE], bool)):
        yield (formats.ENFORCE,), "error", "must be true or false, at the top of parameters"
    if (name := part.get("format")) is None:
        return
    asked = root.get(formats.ENFORCE) is True
    if name not in formats.CHECKER.checkers:
        near = asked and near_names(name, formats.CHECKER.checkers)
        advice = f"did you mean {near[0]}?" if near else "use a pattern"
        yield ("format",), "warning" if near else "note", f"not enforced: outlast has no format {name}; {advice}"
    elif not asked:
        yield ("format",), "note", f"not enforced; put `{formats.ENFORCE}: true` at the top of parameters"


def _renames(schema: Schema, part: Obj) -> _Found:
    if RENAMED_FROM in part:
        given, olds = part[RENAMED_FROM], former_names([part])
        if len(olds) != len(given if isinstance(given, list) else [given]) or not all(olds):
            yield (RENAMED_FROM,), "error", "expected an old name, or a list of them"
        moved = {".".join(old) for old in moves(schema)}
        for old in olds:
            if "." in old and old.removeprefix("values.") not in moved:
                problem = f"has no effect: {old} is still a parameter, or this one is within a list or an open mapping"
                yield (RENAMED_FROM,), "error", problem
    properties, claimed = part.get("properties", {}), dict[str, str]()
    for name, child in properties.items():
        for old in former_names(schema.branches([child])):
            if old in properties:
                yield ("properties", name, RENAMED_FROM), "error", f"has no effect while {old} is still a parameter"
            elif claimed.setdefault(old, name) != name:
                yield ("properties", name, RENAMED_FROM), "error", f"{old} is also the old name of {claimed[old]}"
