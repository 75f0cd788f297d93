"""Old names, deprecated values, formats, and what a refusal lists."""

import pytest

from outlast.api import limits
from outlast.api.errors import InvalidValues
from outlast.rendering.request import SourcedValue
from outlast.rendering.values import Parameters

SCHEMA = {
    "required": ["name"],
    "properties": {
        "name": {"type": "string"},
        "replicaCount": {"type": "integer", "default": 2, "x-renamed-from": ["replicas", "size"]},
        "legacy": {"type": "boolean", "default": False, "deprecated": True},
        "database": {
            "x-renamed-from": "db",
            "properties": {
                "port": {"type": "integer", "x-renamed-from": "number"},
                "password": {"type": "string", "maxLength": 8, "x-renamed-from": "pass"},
                "host": {"type": "string", "x-renamed-from": "values.dbHost"},
            },
        },
        "image": {"properties": {"repository": {"type": "string", "x-renamed-from": "values.image"}}},
        "level": {"type": "string", "maxLength": 5, "x-renamed-from": "log.level"},
        "ports": {"items": {"$ref": "#/$defs/port"}},
        "users": {"additionalProperties": {"properties": {"admin": {"deprecated": True, "x-renamed-from": "root"}}}},
    },
    "$defs": {"port": {"properties": {"number": {"x-renamed-from": "port"}, "next": {"$ref": "#/$defs/port"}}}},
}
DEFAULTS = {"name": "n", "replicaCount": 2, "legacy": False}


def resolve(values, *sourced, schema=SCHEMA):
    warnings = []
    return Parameters(schema).resolve(values, sourced, [], warnings), warnings


def refusal(values, *sourced, schema=SCHEMA):
    with pytest.raises(InvalidValues) as refused:
        resolve(values, *sourced, schema=schema)
    return str(refused.value)


@pytest.mark.parametrize(
    ("given", "seen", "warning"),
    [
        ({"replicas": 3}, {"replicaCount": 3}, "values.replicas is now called values.replicaCount"),
        ({"size": 3, "replicaCount": 3}, {"replicaCount": 3}, "values.size is now called values.replicaCount"),
        ({"replicas": None}, {}, "values.replicas is now called values.replicaCount"),
        ({"db": {"number": 1}}, {"database": {"port": 1}}, "values.database.number is now called values.database.port"),
        ({"db": {"port": 1}, "dbHost": "h"}, {"database": {"port": 1, "host": "h"}}, "values.dbHost is now called"),
        ({"image": "web"}, {"image": {"repository": "web"}}, "values.image is now called values.image.repository"),
        ({"log": {"level": "info"}}, {"level": "info"}, "values.log.level is now called values.level"),
        ({"ports": [{"next": {"port": 1}}]}, {"ports": [{"next": {"number": 1}}]}, "values.ports[0].next.port is now"),
        ({"legacy": False}, {}, "values.legacy is deprecated"),
    ],
)
def test_an_old_name_or_a_deprecated_value_works_and_warns(given, seen, warning):
    values, warnings = resolve({"name": "n", **given})
    assert values == DEFAULTS | seen
    assert any(each.startswith(warning) for each in warnings), warnings


def test_todays_names_and_the_default_of_a_deprecated_value_give_no_warning():
    assert resolve({"name": "n", "replicaCount": 1, "image": {"repository": "web"}})[1] == []


def test_an_old_path_in_values_from_gets_todays_type_and_overrides_either_name():
    sourced = SourcedValue("db.number", "5432", False), SourcedValue("replicaCount", "4", False)
    values, warnings = resolve({"name": "n", "replicas": 1, "database": {"port": 1}}, *sourced)
    assert (values["database"], values["replicaCount"]) == ({"port": 5432}, 4)
    assert "valuesFrom: the path db.number is now database.port" in warnings


def test_two_different_values_under_both_names_are_refused():
    message = refusal({"name": "n", "replicas": 1, "replicaCount": 2})
    assert message == "values.replicas: now called values.replicaCount, which is set too; keep only that"


@pytest.mark.parametrize("path", ["db.pass", "log.level"])
def test_a_secret_under_an_old_name_stays_hidden(path):
    message = refusal({"name": "n"}, SourcedValue(path, "hunter2-hunter2", True))
    assert "from a Secret" in message
    assert "hunter" not in message


def test_a_warning_shows_no_key_of_a_secret():
    schema = {"properties": {"users": {"type": "object", **SCHEMA["properties"]["users"]}}}
    values, warnings = resolve({}, SourcedValue("users", '{"hunter": {"root": true}}', True), schema=schema)
    assert values == {"users": {"hunter": {"admin": True}}}
    assert len(warnings) == 2
    assert "hunter" not in str(warnings)


@pytest.mark.parametrize("former", [7, {"a": 1}, [None], "", ".", "b"])
def test_a_rename_that_makes_no_sense_changes_nothing(former):
    schema = {"properties": {"a": {"x-renamed-from": former}, "b": {}}}
    assert resolve({"b": 1}, schema=schema) == ({"b": 1}, [])


def test_a_refusal_lists_every_bad_value_and_guesses_only_near_names():
    message = refusal({"nmae": "n", "colour": "red", "replicaCount": "two", "database": {"port": "x"}})
    assert message.split("; ") == [
        "values.colour: unknown value",
        "values.nmae: unknown value",
        "did you mean name?",
        'values.replicaCount: expected an integer, got "two"',
        'values.database.port: expected an integer, got "x"',
    ]


@pytest.mark.parametrize("count", [8, 40, 5000])
def test_a_refusal_fits_a_condition_and_names_or_counts_all(count):
    schema = {"additionalProperties": {"type": "integer"}}
    message = refusal({f"v{number}": "text" for number in range(count)}, schema=schema)
    assert len(message) <= limits.MESSAGE_CHARS
    counted = int(message.split()[-2]) if message.endswith(" more") else 0
    assert (message.count("values.v") + counted, bool(counted)) == (count, count == 5000)


@pytest.mark.parametrize(
    ("format", "good", "bad"),
    [
        ("byte", "aGk=", "a!"),
        ("cidr", "10.0.0.0/8", "10.0.0.0"),
        ("date-time", "2027-01-02T03:04:05Z", "2027-13-02T03:04:05Z"),
        ("email", "a@example.org", "a"),
        ("hostname", "db.example.org", "db_1"),
        ("int32", 1, 2**31),
        ("ipv4", "10.0.0.1", "10.0.0"),
        ("uri", "https://example.org/a?b=c", "example.org/a"),
    ],
)
def test_a_format_is_enforced_only_where_the_schema_asks(format, good, bad):
    schema = {"properties": {"a": {"format": format}}}
    assert resolve({"a": bad}, schema=schema)[0] == {"a": bad}
    schema["x-enforce-formats"] = True
    assert resolve({"a": good}, schema=schema)[0] == {"a": good}
    assert refusal({"a": bad}, schema=schema).startswith(f"values.a: expected the format {format}")
