"""Parameters that use all that the admission policies look at, and values that come close to fitting them."""

import json

from hypothesis import strategies as st

from outlast.rendering.parameters.renames import former_names
from outlast.rendering.parameters.schema import Schema, declared, subschemas, types


def mapping(required=(), **properties):
    return {"type": "object", "properties": properties, **({"required": list(required)} if required else {})}


TEXT, COUNT = {"type": "string"}, {"type": "integer", "minimum": 1, "maximum": 9}
PLAIN = mapping(
    ["image"],
    image={**TEXT, "pattern": r"^[a-z]+(:\w+)?$", "description": "What to run."},
    replicas={**COUNT, "default": 2, "description": "How many pods."},
    size={"enum": ["small", "large"], "default": "small"},
    ratio={"type": "number", "exclusiveMinimum": 0, "exclusiveMaximum": 2.5},
    database=mapping(["password"], password={**TEXT, "minLength": 2, "maxLength": 5}, port={**COUNT, "default": 5}),
    ports={"type": "array", "maxItems": 2, "items": mapping(["port", "name"], port=COUNT, name={"default": "a"})},
    env={"type": "object", "additionalProperties": TEXT},
)
SCHEMAS = {
    "plain": PLAIN,
    "defaults": mapping(
        ["a", "b", "c"],
        a={**COUNT, "default": 1},
        b=mapping(["a"], a={"default": 1}, b={"type": ["string", "null"]}),
        c=mapping(["a", "b"], a={"default": 1}, b={"enum": [1, 2.5, True, None, "a", {"a": 1}]}),
        d={**mapping(a={"default": 1}), "const": {"a": 1}},
    ),
    "renames": mapping(
        ["count"],
        count={**COUNT, "x-renamed-from": "replicas"},
        image=mapping(["name"], name={**TEXT, "x-renamed-from": "values.image"}),
        web=mapping(port={**COUNT, "x-renamed-from": ["old.port", "number"]}),
    ),
    "combined": {
        **mapping(
            a={"anyOf": [COUNT, {**TEXT, "pattern": "%$"}]},
            b={"oneOf": [mapping(["a"], a=COUNT), mapping(["b"], b=TEXT)]},
            c={"allOf": [{"$ref": "#/$defs/tree"}, mapping(b=TEXT)]},
            d={"type": "array", "prefixItems": [TEXT], "items": COUNT},
            e={"patternProperties": {"^a": COUNT}, "additionalProperties": TEXT},
            f={"additionalProperties": mapping(["a"], a=COUNT)},
        ),
        "$defs": {"tree": mapping(a=COUNT, c={"$ref": "#/$defs/tree"})},
    },
    "draft7": {
        "$schema": "http://json-schema.org/draft-07/schema#",
        **mapping(a={"$ref": "#/definitions/text", "maxLength": 1}, b={"pattern": r"^(?!a)\d"}, c={"pattern": r"^\w$"}),
        "definitions": {"text": TEXT},
    },
}
SCALARS = st.sampled_from(
    [None, True, False, 0, 1, 2, 3.0, 2.5, 9, 10, 2**60, "", "a", "ab", "a\n", "é", "1%", "small"]
)
_FITTING = {
    "string": st.sampled_from(["a", "ab", "ab:é", "ab\n", "1%", "1", "é", "ééééé", "abcdef"]),
    "integer": st.sampled_from([1, 2, 3.0, 9]),
    "number": st.sampled_from([1, 0.5, 2.5]),
}


def names_in(parameters):
    """The names that the schema has or had."""
    parts = [part for _, part in subschemas(parameters)]
    return sorted({*declared(parts), *(name for old in former_names(parts) for name in old.split("."))})


@st.composite
def values_near(draw, parameters):
    """Most parts fit, or nearly all values would be refused and show nothing."""
    schema, names = Schema(parameters), st.sampled_from(names_in(parameters))

    def rarely():
        return draw(st.integers(0, 11)) == 7

    def value(branches, depth):
        kinds = types(branches)
        if depth and (depth > 4 or rarely()):
            return draw(SCALARS | st.dictionaries(names, SCALARS, max_size=1) | st.lists(SCALARS, max_size=1))
        if choices := [choice for each in branches for choice in each.get("enum", ())]:
            return draw(st.sampled_from(choices))
        if "array" in kinds:
            return [value(schema.below(branches, 0), depth + 1) for _ in range(draw(st.integers(0, 2)))]
        if declared(branches) or any("additionalProperties" in each for each in branches):
            required = {name for each in branches for name in each.get("required", ())}
            offered = declared(branches) or ["a", "b"]
            keys = [name for name in offered if (not rarely() if name in required else draw(st.booleans()))]
            keys += [draw(names)] if rarely() else []
            return {key: value(schema.below(branches, key), depth + 1) for key in keys}
        return draw(_FITTING.get(kinds[0], SCALARS) if kinds else SCALARS)

    return value(schema.at(()), 0)


def _paths(schema, path=()):
    for name in declared(schema.at(path)) if len(path) < 2 else ():
        yield ".".join((*path, name))
        yield from _paths(schema, (*path, name))


def sources_for(parameters):
    """Entries of `valuesFrom`, as pairs of a path and the text that is read for it."""
    former = former_names([part for _, part in subschemas(parameters)])
    paths = st.sampled_from([*_paths(Schema(parameters)), *former, "f.a.a", "env.a"])
    single = st.tuples(paths, st.sampled_from(["2", "ab", "{a: 1}", "{port: 1}", "{password: ab}"]))
    whole = st.tuples(st.just("."), st.sampled_from(["image: ab", "count: 1", "old: {port: 1}", "c: {b: 1}"]))
    return st.just([]) | st.lists(single | whole, max_size=2)


def moved(values):
    """The same values given by `valuesFrom`, once with nothing left in their place and once with nonsense."""
    sources = [(name, value if isinstance(value, str) else json.dumps(value)) for name, value in values.items()]
    return [({}, sources), (dict.fromkeys(values, 0.25), sources)]
