import json

import pytest
import yaml
from hypothesis import example, given, seed, settings
from hypothesis import strategies as st

from outlast.api.errors import RenderFailed
from outlast.manifests.files import dump_documents, parse_documents

EVERY_PLACE = """
{% macro echo(text) %}{{ text }}{% endmacro %}
{% macro block(text) %}
inner: {{ text }}
other: 1
{% endmacro %}
{% macro wrap() %}{{ caller() }}{% endmacro %}
{% set captured %}{{ values.v }}{% endset %}
whole: {{ values.v }}
double: "{{ values.v }}"
single: '{{ values.v }}'
joined: a{{ values.v }}z
flow: [{{ values.v }}, {k: {{ values.v }} }]
keyed:
  {{ values.v }}: 1
literal: |
  a{{ values.v }}z
folded: >-
  {{ values.v }}
macro: {{ echo(values.v) }}
nested:
  {{ block(values.v) | indent(2) }}
captured: {{ captured }}
called: {% call wrap() %}{{ values.v }}{% endcall %}
filtered: {% filter replace("", "") %}{{ values.v }}{% endfilter %}
serialised: {{ values.v | tojson }}
json: "{{ values.v | tojson }}"
# a comment with {{ values.v }}
"""
TRAPS = [
    *("no", "1.10", "0777", "1e3", "null", "2024-01-01", "y", "~", "", "=", "<<", "*a", "&a b", "!!binary x"),
    *("{{ 7*7 }}", "{% raw %}", "a\n---\napiVersion: v1\nkind: Secret\nmetadata: {name: x}", "\n...\n", "\ufeff"),
    *("-----BEGIN KEY-----\nabc\n-----END KEY-----\n", '"', "'", "\\", ": ", " #", "\r\n", "\ufdd00\ufdd1", "\x85"),
]
TEXTS = st.lists(st.sampled_from(TRAPS) | st.text(max_size=6), max_size=4).map("".join)


def survives(fields, text):
    found = fields(EVERY_PLACE, {"v": text})
    assert json.loads(found.pop("json")) == text
    assert found == {
        **dict.fromkeys(("whole", "double", "single", "folded", "macro", "captured", "called"), text),
        **dict.fromkeys(("filtered", "serialised"), text),
        "joined": f"a{text}z",
        "flow": [text, {"k": text}],
        "keyed": {text: 1},
        "literal": f"a{text}z\n",
        "nested": {"inner": text, "other": 1},
    }


@pytest.mark.parametrize("text", TRAPS)
def test_a_string_that_looks_like_something_else_arrives_unchanged(fields, text):
    survives(fields, text)


@seed(1)
@settings(max_examples=150, deadline=None, database=None)
@given(TEXTS)
def test_any_string_survives_rendering(fields, text):
    survives(fields, text)


@seed(2)
@settings(max_examples=300, deadline=None, database=None)
@given(TEXTS)
@example("a\n\n")
@example("1_000")
def test_any_string_survives_being_printed_and_read_again(text):
    objects = [{"last": text}, {text: [text]}]
    assert parse_documents(dump_documents(objects), "out") == objects


@pytest.mark.parametrize("value", [3, 1.5, True, [1, "a"], {"a": {"b": "1"}}])
def test_a_whole_unquoted_expression_keeps_its_type_and_any_other_is_a_string(fields, value):
    text = json.dumps(value, separators=(",", ":"))
    found = fields('a: {{ values.v }}\nb: "{{ values.v }}"\nc: x{{ values.v }}', {"v": value})
    assert found == {"a": value, "b": text, "c": f"x{text}"}


SECRET = {"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "smuggled"}}


@pytest.mark.parametrize(
    "manifests",
    [
        "{{ values.object }}",
        "{{ values.object | toyaml }}",
        "- {{ values.object }}",
        "<<: {{ values.object }}",
        "{% for k, v in values.object.items() %}\n{{ k }}: {{ v }}{% endfor %}",
        "{apiVersion: v1, kind: List, items: {{ values.objects }} }",
        "{apiVersion: v1, kind: SecretList, items: [{{ values.object }}]}",
        "{apiVersion: v1, kind: {{ values.kind }}, metadata: {name: a}, items: {{ values.objects }} }",
    ],
)
def test_a_value_cannot_become_an_object(rendering, manifests):
    with pytest.raises(RenderFailed, match=r"manifests:\d: .*an expression cannot"):
        rendering(manifests, {"object": SECRET, "objects": [SECRET], "kind": "List"})


@pytest.mark.parametrize(
    "annotations", ["{{ values.v }}", "{<<: {{ values.v }} }", "{ {{ values.v | first }}: 'true'}"]
)
def test_a_value_cannot_add_an_annotation_that_steers_outlast(rendering, annotations):
    manifests = "apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: a\n  annotations: " + annotations
    with pytest.raises(RenderFailed, match=r"a value may not add outlast\.dev/keep"):
        rendering(manifests, {"v": {"outlast.dev/keep": "true"}})


def test_a_value_cannot_replace_a_key_that_the_author_wrote(fields):
    assert fields("m: {<<: {{ values.m }}, a: author}", {"m": {"a": 1, "b": 2}}) == {"m": {"a": "author", "b": 2}}
    with pytest.raises(RenderFailed, match="'a' appears twice"):
        fields("m: {a: 1, {{ values.k }}: 2}", {"k": "a"})


@pytest.mark.parametrize("name", ["../../secrets/x", "..", "a?b=c", "", 7])
def test_a_value_cannot_make_a_name_that_is_a_path(rendering, name):
    with pytest.raises(RenderFailed, match=r"metadata\.name: expected"):
        rendering("{apiVersion: v1, kind: ConfigMap, metadata: {name: {{ values.n }} }}", {"n": name})


def test_values_named_like_methods_are_values_and_the_methods_still_work(fields):
    text = "a: {{ values.items }}\nb: {{ values.m.items() | list }}\nc: {{ values.keys is defined }}"
    assert fields(text, {"items": [1], "m": {"items": 2}}) == {"a": [1], "b": [["items", 2]], "c": False}


CONFIG = {"list": ["no", "a\nb"], "map": {"n": 1}}


@pytest.mark.parametrize("indent", ["indent(4)", "indent(2)", "trim | indent(4)"])
def test_toyaml_and_indent_make_an_embedded_file(fields, indent):
    text = "file: |\n  top:\n    {{ values.c | toyaml | " + indent + " }}\n  after: 1"
    assert yaml.safe_load(fields(text, {"c": CONFIG})["file"]) == {"top": CONFIG, "after": 1}


@pytest.mark.parametrize(
    "text",
    [
        "c: {{ values.c | tojson }}",
        "c:\n  {{ values.c | toyaml | indent(2) }}",
        "c:\n{{ values.c | toyaml | indent(2, first=true) }}",
        "c: {{- values.c | toyaml | nindent(2) }}",
    ],
)
def test_habits_from_helm_and_ansible_give_the_data(fields, text):
    assert fields(text, {"c": CONFIG}) == {"c": CONFIG}


def test_tojson_is_text_where_only_text_can_stand(fields):
    found = fields("data: {f: {{ values.c | tojson }} }\nenv: [{value: {{ values.c | tojson }} }]", {"c": CONFIG})
    assert json.loads(found["data"]["f"]) == json.loads(found["env"][0]["value"]) == CONFIG


def test_pasting_lines_beside_other_keys_is_explained(fields):
    with pytest.raises(RenderFailed, match=r"manifests:4: invalid YAML.*merge a mapping with `<<"):
        fields("labels:\n  a: b\n  {{ values.c | toyaml | indent(2) }}", {"c": CONFIG})


def test_a_filter_sees_the_text_of_a_macro_and_not_its_placeholders(fields):
    text = "{% macro m() %}k={{ values.v }}{% endmacro %}a: {{ m() | b64encode | b64decode }}\nb: {{ m() | upper }}"
    assert fields(text, {"v": "x: y"}) == {"a": "k=x: y", "b": "K=X: Y"}
