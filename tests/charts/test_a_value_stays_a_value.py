"""In a wrapped chart a tenant's string changes nothing but the place where the chart puts it."""

import base64
import json

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from outlast.api.errors import InvalidValues, RenderFailed
from outlast.rendering.helm.fields import fields
from outlast.rendering.request import SourcedValue
from testkit.charts import chart

PARAMETERS = {"properties": {"text": {"type": "string"}, "labels": {"type": "object"}}}
WRAPPER = "text: {{ values.text }}"
HEAD = "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: c}\ndata:\n  account: safe\n"
CARELESS = {
    "plain": "  text: x{{ .Values.text }}-suffix\n  last: safe\n",
    "double": '  text: "{{ .Values.text }}-suffix"\n  last: "safe"\n',
    "single": "  text: '{{ .Values.text }}-suffix'\n  last: 'safe'\n",
    "block": "  text: |\n    x{{ .Values.text }}-suffix\n  last: safe\n",
    "flow": "binaryData: {text: x{{ .Values.text }}-suffix, last: safe}\n",
    "tpl": '  text: {{ tpl (print .Values.text "-suffix") . | quote }}\n  last: safe\n',
}
OTHER = {"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "s"}, "data": {"k": "b3BlbnNlc2FtZQ=="}}
FRAGMENTS = st.sampled_from(
    [
        *"\n\r\x85\u2028\"'\\,[]{}#&*|>a ",
        ": ",
        " #",
        "\n  account: admin",
        "\n  more: x",
        ", more: x",
        "\nimmutable: true\n#",
        "\n---\napiVersion: v1\nkind: Secret\nmetadata: {name: more}\nstringData:\n  a: x",
        '{{ (lookup "v1" "Secret" "shop" "s").data.k }}',
    ]
)


def wrapped(render, body, text, **more):
    return render(chart(HEAD + body, wrapper=WRAPPER), {"text": text}, parameters=PARAMETERS, **more)


@settings(max_examples=60, deadline=None, derandomize=True, database=None)
@given(st.sampled_from(sorted(CARELESS)), st.lists(FRAGMENTS, min_size=1, max_size=3).map("".join))
@example("plain", "a\n  account: admin\n  text: b")
@example("double", 'a"\n  account: "admin')
@example("double", 'a" #')
@example("single", "a'\n  last: 'x'\n  text: |\n    b")
@example("flow", "a, more: x")
@example("block", "a\n  more: x")
def test_a_string_is_refused_or_changes_only_its_own_field(render, style, text):
    try:
        rendering = wrapped(render, CARELESS[style], text, others=[OTHER])
    except InvalidValues as error:
        assert str(error).startswith("values.text: ")
        return
    (obj,) = rendering.objects
    found = {path[1:]: value for path, value in fields(obj) if path[0] not in ("apiVersion", "kind", "metadata")}
    assert found.pop(("text",)).rstrip().endswith("-suffix") and OTHER["data"]["k"] not in json.dumps(obj)
    assert found == {("account",): "safe", ("last",): "safe"} and not rendering.hooks


def test_a_value_in_a_comment_cannot_replace_a_field_that_is_computed_from_it(render):
    body = "  owner: x{{ .Values.text | sha256sum }}\n  # for {{ .Values.text }}\n"
    with pytest.raises(InvalidValues, match="would change the fields of what app/templates/app"):
        wrapped(render, body, "a\n  owner: admin")


CAREFUL = """  quoted: {{ .Values.text | quote }}
  block: |
    {{- print "x" .Values.text | nindent 4 }}
  json: {{ dict "a" .Values.text | toJson | quote }}
  sum: {{ .Values.text | sha256sum | quote }}
  random: x{{ randAlpha 8 }}{{ now | unixEpoch }}
---
apiVersion: v1
kind: Secret
metadata: {name: s}
data: {text: {{ .Values.text | b64enc | quote }} }
"""


@pytest.mark.parametrize("text", ["one: two\n---\nthree # four\n", '{"a": ["b", "c\\d"]}', "*/5 * * * *", "it's <ü>"])
def test_punctuation_is_fine_where_the_chart_quotes_it(render, text):
    config, secret = sorted(wrapped(render, CAREFUL, text).objects, key=lambda obj: obj["kind"])
    assert config["data"]["quoted"] == base64.b64decode(secret["data"]["text"]).decode() == text


def test_a_value_with_no_punctuation_costs_no_second_render(render, helm_runs):
    assert wrapped(render, CARELESS["plain"], "https://example.org/a?b=c#d e").objects
    assert len(helm_runs()) == 1


@pytest.mark.parametrize(
    ("values", "more"),
    [
        ({"text": "{{ 1 }}"}, {}),
        ({"text": "a{"}, {}),
        ({"labels": {"{{ 1 }}": "a"}}, {}),
        ({"labels": {"helm.sh/hook": "post-delete"}}, {}),
        ({"labels": {"outlast.dev/keep": "true"}}, {}),
        ({}, {"sourced": [SourcedValue("text", "{{ 1 }}", True)]}),
        ({}, {"sourced": [SourcedValue("labels", 'a: "\\x7b{ 1 }}"', False)]}),
        ({}, {"sourced": [SourcedValue(".", 'text: "\\x7b{ 1 }}"', False)]}),
    ],
)
def test_code_and_steering_are_refused_however_they_arrive(render, values, more):
    with pytest.raises(InvalidValues, match=r"^values\.(text|labels).*: a value may not"):
        render(chart(HEAD, wrapper=""), values, parameters=PARAMETERS, **more)


def test_a_value_cannot_complete_the_wrappers_brace(render):
    braced = chart(HEAD + CARELESS["tpl"], wrapper="text: \"{{ '${' }}{{ values.text }}}\"")
    with pytest.raises(InvalidValues, match="text into code"):
        render(braced, {"text": "{ .Release.Name }"}, parameters=PARAMETERS)


def test_the_wrapper_itself_may_use_tpl_and_split_a_value(render):
    wrapper = "text: \"{{ '{{ .Release.Name }}' }}\"\nhosts: {{ values.text.split(',') }}"
    body = CARELESS["tpl"] + "{{ range .Values.hosts }}\n  {{ . }}: x\n{{ end }}"
    (obj,) = render(chart(HEAD + body, wrapper=wrapper), {"text": "a,b"}, parameters=PARAMETERS).objects
    assert obj["data"] == {"account": "safe", "text": "web-suffix", "last": "safe", "a": "x", "b": "x"}


def test_a_charts_own_fault_is_not_blamed_on_a_value(render):
    with pytest.raises(RenderFailed, match="nil pointer"):
        wrapped(render, "  a: {{ .Values.a.b }}", "a: b")
