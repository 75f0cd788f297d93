"""The tests of one value that need not look inside it."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from outlast.api.objects import Obj
from outlast.rendering.admission.literals import is_exact, is_portable, literal
from outlast.rendering.parameters.outline import Outline
from outlast.rendering.parameters.problems import expected
from outlast.rendering.parameters.schema import types

_NUMBER = "(type({x})==int||type({x})==double)"
_IS = {
    "string": "type({x})==string",
    "boolean": "type({x})==bool",
    "object": "type({x})==map",
    "array": "type({x})==list",
    "null": "{x}==null",
    "number": _NUMBER,
    "integer": "(type({x})==int||type({x})==double&&double({x})==double(int({x})))",
}
_BOUNDS = {
    "minimum": _NUMBER + "&&{x}<",
    "maximum": _NUMBER + "&&{x}>",
    "exclusiveMinimum": _NUMBER + "&&{x}<=",
    "exclusiveMaximum": _NUMBER + "&&{x}>=",
    "minLength": "type({x})==string&&size({x})<",
    "maxLength": "type({x})==string&&size({x})>",
    "minItems": "type({x})==list&&size({x})<",
    "maxItems": "type({x})==list&&size({x})>",
}
_LONGEST_ENUM = 4000


class Test(NamedTuple):
    fails: str | None  # CEL; None if it cannot be said in CEL
    expected: str


def tests(outline: Outline, enforced: list[Obj], x: str) -> Iterator[Test]:
    """The tests that these parts of a schema put to one value. `x` is the CEL for that value."""
    for schema in enforced:
        for allowed in (types([schema]), *(_either(outline, schema.get(key, ())) for key in ("anyOf", "oneOf"))):
            if allowed:
                fits = "||".join(_IS[name].format(x=x) for name in allowed)
                yield Test(f"!({fits})", expected("type", allowed))
        if "enum" in schema:
            yield Test(_none_of(schema["enum"], x), expected("enum", schema["enum"]))
        if "const" in schema and outline.has_const:
            yield Test(_none_of([schema["const"]], x), expected("const", schema["const"]))
        for keyword, breach in _BOUNDS.items():
            if is_exact(bound := schema.get(keyword)):
                yield Test(breach.format(x=x) + literal(bound), expected(keyword, bound))
        if (pattern := schema.get("pattern")) is not None:
            fails = f'type({x})==string&&!{x}.matches({literal(pattern)})&&{x}.matches("^[ -~]*$")'
            yield Test(fails if is_portable(pattern) else None, expected("pattern", pattern))


def _either(outline: Outline, alternatives: list[Any]) -> list[str]:
    """The types that alternatives allow between them, if each names some."""
    named = [types(outline.enforced([alternative])) for alternative in alternatives]
    return list(dict.fromkeys(name for names in named for name in names)) if all(named) else []


def _none_of(choices: list[Any], x: str) -> str | None:
    """CEL for "it is none of these choices". Lists and mappings pass, since defaults may yet be put into them."""
    simple = [choice for choice in choices if not isinstance(choice, dict | list)]
    if not all(isinstance(choice, str | bool | None) or is_exact(choice) for choice in simple):
        return None
    if all(isinstance(choice, str) for choice in simple):
        listed = literal(simple)
    else:  # Kubernetes wants the items of a list to be of one type
        listed = "[" + ",".join(f"dyn({literal(choice)})" for choice in simple) + "]"
    return f"type({x})!=map&&type({x})!=list&&!({x} in {listed})" if len(listed) <= _LONGEST_ENUM else None
