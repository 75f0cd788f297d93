"""Which changes to `parameters` count as able to hold an Operand back, and an example's way back to old names."""

import pytest

from outlast.authoring.compatibility import changes
from outlast.authoring.folder import shipped_templates
from outlast.authoring.testing.earlier import step_back

TEXT, NUMBER = {"type": "string"}, {"type": "integer"}


def mapping(required=(), **properties):
    return {"properties": properties, "required": list(required)}


def compared(old, new):
    return [f"{'.'.join(change.path)} {change.text}" for change in changes(old, new)]


@pytest.mark.parametrize(
    ("old", "new", "said"),
    [
        (mapping(b=TEXT), mapping(), "a.b was removed"),
        (mapping(replicas={}), mapping(replica={}), "a.replicas was removed; if it is now replica, give that `x-ren"),
        (mapping(b={"x-renamed-from": "c"}), mapping(b={}), "a.c was removed"),
        ({"items": mapping(b=TEXT)}, {"items": mapping()}, "a.*.b was removed"),
        (TEXT, NUMBER, "a was narrowed: its type is integer, was string"),
        ({"type": "number"}, NUMBER, "a was narrowed: its type is integer, was number"),
        ({}, TEXT, "a was narrowed: its type is string, was any"),
        ({"anyOf": [TEXT, NUMBER]}, TEXT, "a was narrowed: its type is string, was string or integer"),
        ({"enum": ["x", "y"]}, {"enum": ["x", "z"]}, "a was narrowed: it may no longer be y"),
        (TEXT, TEXT | {"enum": ["x"]}, 'a was narrowed: it must be one of ["x"]'),
        ({"maximum": 9}, {"maximum": 5}, "a was narrowed: maximum is 5, was 9"),
        (NUMBER, NUMBER | {"minimum": 0}, "a was narrowed: minimum is 0"),
        (TEXT, TEXT | {"pattern": "^x"}, "a was narrowed: pattern is ^x"),
        ({"additionalProperties": {}}, {"additionalProperties": TEXT}, "a.* was narrowed: its type is string"),
        ({"type": "object"}, {"type": "object", **mapping(b={})}, "a was narrowed: it takes only the names"),
        (mapping(b=TEXT), mapping(c=NUMBER | {"x-renamed-from": "b"}), "a.c was narrowed: its type is integer"),
        (mapping(b=TEXT), mapping(["b"], b=TEXT), "a.b is now required"),
        (mapping(), mapping(["b"], b=TEXT), "a.b is now required"),
        (mapping(["b"], b={"default": 1}), mapping(["b"], b={}), "a.b is now required"),
    ],
)
def test_what_can_hold_an_operand_back_is_named(old, new, said):
    (found,) = compared(mapping(a=old), mapping(a=new))
    assert found.startswith(said)


@pytest.mark.parametrize(
    ("old", "new"),
    [
        (mapping(a=NUMBER), mapping(a={"type": "number"}, b=TEXT)),
        (mapping(a={"enum": [1], "maximum": 1}), mapping(a=NUMBER | {"enum": [1, 2], "maximum": 2})),
        (mapping(a=TEXT), mapping(a={"anyOf": [TEXT, NUMBER | {"minimum": 1}, {"const": None}]})),
        (mapping(), mapping(["a", "b"], a={"default": 1}, b=mapping(c={"default": 1}))),
        (mapping(["a"], a=TEXT), mapping(["b"], b=TEXT | {"x-renamed-from": "a"})),
        (mapping(["a"], a=TEXT), mapping(["b"], b=mapping(["c"], c=TEXT | {"x-renamed-from": "values.a"}))),
        (mapping(a=TEXT), mapping(a=mapping(c=TEXT | {"x-renamed-from": "values.a"}))),
        (mapping(a=mapping(b=TEXT)), mapping(c=TEXT | {"x-renamed-from": "a.b"})),
        (mapping(a=TEXT), mapping(a={"$ref": "#/$defs/t"}) | {"$defs": {"t": TEXT}}),
        (mapping(a={"$ref": "#"}), mapping(a={"$ref": "#"}, b=TEXT) | {"type": "object"}),
        (mapping(a={"format": "uri"}), mapping(a={"format": "email"})),
        *((template.parameters,) * 2 for template in shipped_templates()),
    ],
)
def test_what_takes_the_same_values_is_no_change(old, new):
    assert compared(old, new) == []


def test_enforcing_a_format_narrows():
    old = mapping(a={"format": "uri"})
    assert compared(old, old | {"x-enforce-formats": True}) == ["a was narrowed: the format uri is enforced"]


def test_an_example_gets_its_old_names_back_and_loses_what_is_new():
    today = mapping(count={"x-renamed-from": "replicas"}, new={}, db=mapping(host={"x-renamed-from": "values.dbHost"}))
    today["properties"]["token"] = {"x-renamed-from": "key"}
    spec = {"values": {"count": 3, "new": 1, "db": {"host": "h"}}, "valuesFrom": [{"path": "token"}, {"path": "new"}]}
    before = step_back(spec, [("count",), ("new",), ("db",), ("token",)], today)
    assert before == {"values": {"replicas": 3, "dbHost": "h"}, "valuesFrom": [{"path": "key"}]}
