"""What a template's outputs render to, and what another Operand may take from them."""

import pytest

from outlast.api.errors import DependencyNotReady, InvalidValues, RenderFailed
from outlast.api.operand import ValueSource
from outlast.api.outputs import Output
from outlast.api.record import Past, Published, Record, Revision
from outlast.decisions import outputs
from outlast.decisions.health.cel import read
from outlast.rendering.request import SourcedValue
from testkit.sample import PASSWORD

HELD = {"secret:password": "Aa1-generated-password"}
SERVICE = {"apiVersion": "v1", "kind": "Service", "metadata": {"name": "db"}, "spec": {"ports": [{"port": 5432}]}}


def revision_of(rendered):
    stated = {name: Output.stored(output) for name, output in rendered.outputs.items()}
    known = {"generated": rendered.generated, "sensitive": rendered.sensitive, "outputs": stated}
    return Revision(version="1.0.0", inputs="rendered", objects=rendered.objects, settled=True, **known)


def record_of(revision, readings=None, before=None):
    record = Record(namespace="team", name="db", spec={}, current=revision, outputs=before or {})
    history = [Past(number=1, version="1.0.0", started=0)]
    return record.but(outputs=outputs.published(record, revision, readings or {}), history=history)


def test_only_outputs_that_hold_no_secret_are_shown(rendering):
    stated = {
        "host": {"value": "{{ operand.name }}.{{ operand.namespace }}.svc"},
        "user": {"value": "administrator", "sensitive": True},
        "url": {"value": "postgres://u:{{ secret('password') }}@db"},  # its author forgot to say so
        "token": {"value": "{{ values.token }}"},
    }
    sourced = [SourcedValue("token", "from-a-secret", secret=True)]
    rendered = rendering(PASSWORD, outputs=stated, sourced=sourced, generated=HELD)
    record = record_of(revision_of(rendered))
    assert outputs.shown(record) == {"host": "hello.team.svc"}
    assert record.outputs["url"] == Published(text="postgres://u:Aa1-generated-password@db", sensitive=True)
    assert "administrator" in rendered.sensitive


def test_a_rollback_gives_outputs_todays_password(rendering):
    stated = {"url": {"value": "u:{{ secret('password') }}@db"}}
    old = revision_of(rendering(PASSWORD, outputs=stated, generated=HELD))
    assert outputs.renewed(old, {"secret:password": "Bb2-rotated"}).outputs["url"].value == "u:Bb2-rotated@db"


@pytest.mark.parametrize(
    ("stated", "message"),
    [
        ({"a b": {"value": "x"}}, "outputs.a b: the name must be"),
        ({"a": {}}, "outputs.a: give either value"),
        ({"a": {"value": "x", "cel": "1"}}, "outputs.a: give either value"),
        ({"a": {"target": {"kind": "Secret"}, "cel": "object.data"}}, "may not target a Secret"),
        ({"a": {"value": "{{ values.absent }}"}}, "outputs.a.value:1"),
        ({"a": {"value": "{{ 'x' * 20000 }}"}}, "outputs.a: longer than"),
    ],
)
def test_a_bad_output_is_named(rendering, stated, message):
    with pytest.raises(RenderFailed, match=message):
        rendering(PASSWORD, outputs=stated)


def test_an_expression_gives_text_or_json_or_its_reason():
    expressions = ("object.metadata.name", "object.spec.ports[0].port", "object.spec.ports", "object.status.ip", "null")
    *given, absent, null = read([(expression, SERVICE) for expression in expressions])
    assert [text for text, _ in given] == ["db", "5432", '[{"port":5432}]']
    assert absent[0] is None and "status" in absent[1] and null[0] is None


def test_an_object_that_is_away_for_a_moment_leaves_its_last_value(rendering):
    revision = revision_of(rendering(PASSWORD, outputs={"ip": {"target": {"kind": "Service"}, "cel": "object.spec"}}))
    before = {"ip": Published(text="10.0.0.1"), "dropped": Published(text="x")}
    assert outputs.shown(record_of(revision, {"ip": Published(problem="gone")}, before)) == {"ip": "10.0.0.1"}


READY = {"metadata": {}, "status": {"conditions": [{"type": "Ready", "status": "True"}], "history": [{"revision": 1}]}}


@pytest.mark.parametrize(
    ("key", "producer", "error", "message"),
    [
        ("host", None, DependencyNotReady, "Operand db, which does not exist"),
        ("host", READY | {"metadata": {"deletionTimestamp": "now"}}, DependencyNotReady, "is being deleted"),
        ("host", {"metadata": {}, "status": {"history": [{"revision": 2}]}}, DependencyNotReady, "is not Ready"),
        ("hots", {"metadata": {}}, DependencyNotReady, "is not Ready"),
        ("hots", READY, InvalidValues, "has no output hots; it has host, ip"),
        ("ip", READY, DependencyNotReady, "no value for it yet: no address"),
    ],
)
def test_a_value_that_cannot_be_taken_says_why(rendering, key, producer, error, message):
    stated = {"host": {"value": "db"}, "ip": {"target": {"kind": "Service"}, "cel": "object.spec"}}
    record = record_of(revision_of(rendering(PASSWORD, outputs=stated)), {"ip": Published(problem="no address")})
    with pytest.raises(error, match=message):
        outputs.take(ValueSource(kind="Operand", name="db", key=key, path="x"), producer, record)


@pytest.mark.parametrize(
    "value", ["u:{{ values.token | urlencode }}@db", "Basic {{ ('u:' ~ values.token) | b64encode }}"]
)
def test_a_secret_is_not_shown_in_the_encodings_that_logins_use(rendering, value):
    sourced = [SourcedValue("token", "p@ss/word 1", secret=True)]
    rendered = rendering(PASSWORD, outputs={"login": {"value": value}}, sourced=sourced, generated=HELD)
    assert outputs.shown(record_of(revision_of(rendered))) is None


def test_a_secret_that_is_read_from_a_live_object_is_not_shown_either(rendering):
    stated = {"url": {"target": {"kind": "Service"}, "cel": "object.status.url"}}
    sourced = [SourcedValue("token", "p@ss/word 1", secret=True)]
    revision = revision_of(rendering(PASSWORD, outputs=stated, sourced=sourced, generated=HELD))
    assert outputs.shown(record_of(revision, {"url": Published(text="https://db?key=p%40ss%2Fword+1")})) is None
