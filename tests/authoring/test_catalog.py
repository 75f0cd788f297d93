"""What `outlast catalog` makes of a version's parameters."""

import re

import pytest
import yaml
from jsonschema.validators import validator_for

from outlast.api.package import Interface
from outlast.authoring.catalog.json_schema import operand_schema
from outlast.authoring.catalog.starter import starter
from outlast.authoring.catalog.values import outline_of, rows
from outlast.authoring.folder import shipped_templates
from outlast.rendering.values import Parameters
from tests.cluster.packages.schemas import COUNT, PLAIN, SCHEMAS, mapping

AWKWARD = mapping(["on", "a: b"], **{"on": {"description": "two\nlines"}, "a: b": COUNT, "x\ny": {"default": "a\nb"}})
ALL = {**SCHEMAS, "awkward": AWKWARD, "none": None} | {each.package: each.parameters for each in shipped_templates()}


def problems(parameters, **spec):
    schema = operand_schema("app", "1.0.0", Interface(parameters=parameters))
    validator_for(schema).check_schema(schema)
    operand = {"apiVersion": "outlast.dev/v1alpha1", "kind": "Operand", "metadata": {"name": "a"}}
    return list(validator_for(schema)(schema).iter_errors({**operand, "spec": {"package": "app", **spec}}))


@pytest.mark.parametrize("name", sorted(ALL.keys() - {"defaults"}))
def test_the_starter_meets_the_schema_and_the_operator(name):
    spec = yaml.safe_load(starter("app", "1.0.0", Interface(parameters=ALL[name])))["spec"]
    assert not problems(ALL[name], **spec)
    assert Parameters(ALL[name]).refusals(spec.get("values", {}), []) == []


def test_the_starter_can_be_uncommented():
    text = re.sub(r"(?m)^( *)# ", r"\1", starter("app", "1.0.0", Interface(parameters=PLAIN)))
    values = yaml.safe_load(text)["spec"]["values"]
    assert (values["replicas"], values["database"]) == (2, {"password": "example", "port": 5})


@pytest.mark.parametrize(
    ("name", "spec", "fits"),
    [
        ("plain", {"values": {"image": "a", "replicas": "three"}}, False),
        ("plain", {"values": {"image": "a", "replcas": 3}}, False),
        ("plain", {"values": {"image": "a", "ports": [{"port": 1, "nme": "a"}]}}, False),
        ("plain", {"values": {"image": "a", "ports": [{"port": 1}], "env": {"A": "b"}}}, True),
        ("plain", {"values": {"image": "a"}, "verison": "1"}, False),
        ("plain", {}, False),
        ("plain", {"valuesFrom": [{"kind": "Secret", "name": "a", "key": "a", "path": "image"}]}, True),
        ("renames", {"values": {"count": 1, "old": {"port": 1}, "web": {"number": 1}}}, True),
        ("combined", {"values": {"c": {"b": "a", "c": {"a": 1}}}}, True),
        ("combined", {"values": {"c": {"c": {"a": "one"}}}}, False),
    ],
)
def test_the_schema_judges_as_the_operator_does(name, spec, fits):
    assert (not problems(SCHEMAS[name], **spec)) == fits


def test_each_value_has_one_row():
    found = {row.name: row for row in rows(outline_of(Interface(parameters=PLAIN)).root)}
    assert [found[name].type for name in ("ports", "env", "ports[].port")] == [
        "list of object",
        "map of string",
        "integer",
    ]
    assert (found["size"].default, found["size"].description) == (["small"], "One of small, large.")
    assert [name for name, row in found.items() if row.required] == ["image", "database.password", "ports[].port"]
    assert len(list(rows(outline_of(Interface(parameters=SCHEMAS["combined"])).root))) < 20
