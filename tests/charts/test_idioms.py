"""What charts commonly do, and what must not go wrong for it."""

import json
from dataclasses import replace

import pytest

from outlast.admin.publishing import check_chart_syntax
from outlast.api.errors import InvalidTemplate, InvalidValues
from outlast.api.record import Entry, Record, Revision
from outlast.api.template import TemplateSpec
from outlast.authoring.charts.metadata import read_metadata
from outlast.lifecycle.charts.release import shelved_secrets
from outlast.rendering.request import SourcedValue
from testkit.charts import chart, subchart
from tests.charts.test_rendering import config, crd, data, named

LETTERS = list("abcdefghijkl")


@pytest.mark.parametrize("random", ["", "{{ randAlphaNum 9 }}"])
def test_the_keys_of_a_mapping_come_in_one_order_and_are_not_taken_for_random_text(render, random):
    text = config(
        piped='{{ .Values.m | keys | join "," }}',
        nested='{{ join "," (keys (omit .Values.m ")|")) }}',
        ranged="x{{ range $keys := keys .Values.m -}} {{ $keys }}{{/* keys */}}{{ end }}",
        text='x{{ "{{ keys . }}" }} keys',
        random=f"x{random}",
    )
    listing = chart(text, {"m": dict.fromkeys(LETTERS, 1)})
    first = render(listing)
    assert data(first) | {"random": ""} == {
        **dict.fromkeys(("piped", "nested"), ",".join(LETTERS)),
        "ranged": "x" + "".join(LETTERS),
        "text": "x{{ keys . }} keys",
        "random": "",
    }
    assert data(render(listing, {"other": 1}, after=first)) == data(first)


def test_a_single_value_takes_its_type_from_the_defaults_of_a_subchart_too(render):
    text = config('"{{ .Chart.Name }}"', tls="{{ if .Values.tls.enabled }}x{{ end }}x")
    files = subchart(text, {"tls": {"enabled": True}}, name="db") | subchart(text, {"tls": {"enabled": True}}, name="q")
    needs = [{"name": "db", "version": "1.0.0", "alias": "store"}]
    sourced = [SourcedValue(f"{name}.tls.enabled", "false", False) for name in ("store", "q")]
    found = named(render(chart("", files=files, dependencies=needs), sourced=sourced))
    assert {name: obj["data"]["tls"] for name, obj in found.items()} == {"store": "x", "q": "x"}


@pytest.mark.parametrize(
    "reading", ['{{ $all := .Files }}{{ $all.Get "crds/w.json"', '{{ $path := "crds/w.json" }}{{ .Files.Get $path']
)
def test_a_template_can_read_the_files_of_crds(render, reading):
    reads = chart(config(crd=reading + " | quote }}"), files={"crds/w.json": crd("Widget")})
    assert json.loads(data(render(reads))["crd"]) == json.loads(crd("Widget"))


@pytest.mark.parametrize("secret", ["open\nsesame\n", "open  sesame"])
def test_a_secret_stays_hidden_when_helms_message_is_put_on_one_line(render, secret):
    with pytest.raises(InvalidValues, match=r"app.yaml:1: bad key: <hidden>$"):
        render(chart('{{ fail (print "bad key: " .Values.key) }}'), sourced=[SourcedValue("key", secret, True)])


def test_of_a_key_that_chart_yaml_gives_twice_the_last_counts():
    assert read_metadata({"Chart.yaml": b"name: app\nversion: 1.0.0\nversion: 2.0.0\n"}).version == "2.0.0"


def test_a_chart_that_cannot_be_parsed_is_not_published_and_one_that_needs_values_is(loop, sandbox):
    def check(chart):
        loop.run(check_chart_syntax(sandbox, TemplateSpec(package="app", version="1.0.0", chart=chart)))

    with pytest.raises(InvalidTemplate, match=r"^app/templates/app.yaml:1: invalid template"):
        check(chart("{{ if .Values.a }}", wrapper="a: {{ values.a }}"))
    with pytest.raises(InvalidTemplate, match=r"values\.yaml.*line 2"):
        check(chart("", files={"values.yaml": "a: 1\nb: c: d"}))
    check(chart('{{ required "give a host" .Values.host }}'))
    check(chart("a: {{ .Values.a.b }}"))


@pytest.mark.parametrize("key", ['"outlast.dev/keep"', "'helm.sh/resource-policy'", "! outlast.dev/keep"])
def test_a_tenant_cannot_steer_outlast_with_a_key_whose_quotes_the_chart_drops(render, key):
    text = "apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: c\n  annotations:\n"
    text += "  {{- range $key, $value := .Values.notes }}\n    {{ $key }}: {{ quote $value }}\n  {{- end }}"
    wrapped = chart(text, wrapper="notes: {{ values.notes }}")
    parameters = {"properties": {"notes": {"type": "object", "additionalProperties": {"type": "string"}}}}
    with pytest.raises(InvalidValues, match="which steer outlast"):
        render(wrapped, {"notes": {key: "true"}}, parameters=parameters)


def test_a_kept_secret_that_the_chart_renders_again_keeps_its_password(render):
    secret = (
        "---\napiVersion: v1\nkind: Secret\nmetadata: {name: %s}\nstringData: {password: x{{ randAlphaNum 16 }} }\n"
    )
    both = chart(secret % "db" + secret % "other")
    first = render(both)
    inventory = {f"/Secret/shop/{name}": Entry(api_version="v1", keep=True) for name in ("db", "other")}
    without_db = Revision.model_construct(objects=[named(first)["other"]])
    shelved = shelved_secrets(Record.model_construct(inventory=inventory, current=without_db))
    again = named(render(both, after=replace(first, memory={}), shelved=shelved))
    assert again["db"]["data"] == named(first)["db"]["data"]
    assert again["other"]["data"] != named(first)["other"]["data"]
