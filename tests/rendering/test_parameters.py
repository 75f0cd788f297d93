import base64

import pytest

from outlast.api.errors import InvalidValues, RenderFailed
from outlast.rendering.request import SourcedValue

SCHEMA = {
    "type": "object",
    "required": ["image"],
    "properties": {
        "image": {"type": "string"},
        "replicas": {"type": "integer", "minimum": 0, "default": 2},
        "debug": {"type": "boolean"},
        "labels": {"type": "object", "additionalProperties": {"type": "string"}},
        "probe": {"properties": {"path": {"type": "string", "default": "/"}}},
        "ports": {"type": "array", "items": {"$ref": "#/$defs/port"}},
        "db": {
            "type": "object",
            "required": ["password"],
            "properties": {
                "password": {"type": "string", "pattern": "^[a-z]+$", "maxLength": 12},
                "port": {"type": "integer", "default": 5432},
                "mode": {"anyOf": [{"enum": ["a"]}, {"type": "integer"}]},
            },
        },
    },
    "$defs": {"port": {"properties": {"number": {"type": "integer"}, "protocol": {"default": "TCP"}}}},
}


@pytest.fixture
def resolved(fields):
    def run(values, *sourced):
        return fields("v: {{ values }}", {"image": "i", **values}, parameters=SCHEMA, sourced=sourced)["v"]

    return run


def test_defaults_fill_in_at_every_depth(resolved):
    assert resolved({"ports": [{"number": 1}], "replicas": None}) == {
        "image": "i",
        "replicas": 2,
        "probe": {"path": "/"},
        "ports": [{"number": 1, "protocol": "TCP"}],
    }


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"replica": 1}, "values.replica: unknown value; did you mean replicas?"),
        ({"db": {"pasword": "x"}}, "values.db.pasword: unknown value; did you mean password?"),
        ({"ports": [{"numbr": 1}]}, "values.ports[0].numbr: unknown value; did you mean number?"),
        ({"replicas": "two"}, 'values.replicas: expected an integer, got "two"'),
        ({"replicas": -1}, "values.replicas: expected at least 0, got -1"),
        ({"labels": {"a": 1.1}}, "values.labels.a: expected a string, got 1.1; put it in quotes"),
        ({"image": None}, "values.image: required"),
        ({"db": {"password": "x", "mode": "b"}}, 'values.db.mode: expected one of ["a"] or an integer, got "b"'),
        ({"labels": {"a": "x" * 600_000}}, "values: larger than 512 KiB, with valuesFrom"),
    ],
)
def test_a_bad_value_is_named(resolved, values, message):
    with pytest.raises(InvalidValues) as refusal:
        resolved(values)
    assert str(refusal.value) == message


def test_values_nested_too_deep_are_refused(fields):
    values = {}
    for _ in range(40):
        values = {"a": values}
    with pytest.raises(InvalidValues, match="nested more than 32"):
        fields("a: 1", values)


def test_a_template_without_parameters_takes_no_values(fields):
    with pytest.raises(InvalidValues, match=r"values\.a: unknown value"):
        fields("a: 1", {"a": 1}, parameters=None)


def test_sourced_text_takes_the_type_that_the_schema_asks_for(resolved):
    texts = {"image": "0777", "replicas": "3\n", "debug": "true", "labels": '{"a": "no"}', "db.password": "yes"}
    found = resolved({"replicas": 1}, *(SourcedValue(path, text, False) for path, text in texts.items()))
    assert [found[name] for name in ("image", "replicas", "debug", "labels")] == ["0777", 3, True, {"a": "no"}]
    assert found["db"] == {"password": "yes", "port": 5432}


@pytest.mark.parametrize(
    ("path", "text"),
    [
        ("db.password", "HUNTER2-hunter"),
        ("replicas", "hunter"),
        ("replicas", "-424242"),
        ("db", '{"hunter": 1}'),
        ("db", '{"password": "hunter 2"}'),
        ("labels", '{"hunter": 424242}'),
        ("labels", "{hunter"),
    ],
)
def test_a_value_from_a_secret_that_fails_is_not_shown(resolved, path, text):
    with pytest.raises(InvalidValues, match=f"values.{path}: .*from a Secret") as refusal:
        resolved({}, SourcedValue(path, text, True))
    assert "hunter" not in str(refusal.value)
    assert "4242" not in str(refusal.value)


@pytest.mark.parametrize(
    "text",
    [
        "a: {{ {}[values.p] }}",
        "a: {{ fail(values.p) }}",
        "a: {{ fail(values.p | b64encode) }}",
        "a: { {{ values.p }}: 1, {{ values.p }}: 2}",
    ],
)
def test_a_secret_is_not_shown_by_a_failing_template(fields, text):
    secret = "hunter2\n'\"x"
    with pytest.raises((RenderFailed, InvalidValues), match="<hidden>") as refusal:
        fields(text, sourced=[SourcedValue("p", secret, True)])
    assert "hunter" not in str(refusal.value)
    assert base64.b64encode(secret.encode()).decode() not in str(refusal.value)


@pytest.mark.parametrize(
    ("schema", "message"),
    [
        ({"properties": {"a": {"type": "int"}}}, r"parameters\.properties\.a\.type"),
        ({"properties": {"a": {"type": "integer", "default": "x"}}}, r"properties\.a\.default: expected an integer"),
        ({"properties": {"a": {"$ref": "elsewhere.json"}}}, "names nothing in this schema"),
        ({"$ref": "#"}, "circle"),
        ({"properties": {"a": {"pattern": "("}}}, r"properties\.a\.pattern"),
    ],
)
def test_a_bad_schema_is_named(fields, schema, message):
    with pytest.raises(RenderFailed, match=message):
        fields("a: 1", parameters=schema)
