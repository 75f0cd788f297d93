"""A secret that has left the revisions stays hidden for as long as a live object may hold it."""

import pytest

from outlast.api import labels, limits
from outlast.api.objects import ref_of
from outlast.api.outputs import Output
from outlast.api.record import Published, Record, Revision
from outlast.decisions import outputs
from outlast.decisions.health.sights import Sights
from outlast.decisions.operand import lingering, revisions
from outlast.decisions.operand.rebuilding import rebuilt
from outlast.kube.errors import ApiError
from outlast.lifecycle.objects.refusals import refused

SECRET = 'correct "horse"\nbattery'


def holding(text, kind="ConfigMap", name="c"):
    return {"apiVersion": "v1", "kind": kind, "metadata": {"name": name, "namespace": "a"}, "data": {"k": text}}


def after(*steps):
    """The record once each step, of objects and the secrets among them, has been a healthy revision."""
    record = Record(namespace="a", name="x", spec={"package": "app"})
    for number, (objects, sensitive) in enumerate(steps):
        revision = Revision(version="1.0.0", inputs=str(number), objects=objects, sensitive=sensitive)
        record = revisions.begin(record, revision, number)
        record = revisions.settle(record, record.current)
    return record


def shown(record, live):
    return Sights([], record).of(None, ref_of(live), live)["data"]["k"]


FIRST, LAST = ([holding(f"pw={SECRET}")], [SECRET]), ([holding("plain")], [])


@pytest.mark.parametrize(
    "between",
    [[], [([], [])], [([holding("plain"), holding(SECRET, "Secret")], [SECRET])]],
    ids=["replaced", "dropped and not yet pruned", "first moved into a Secret"],
)
def test_rules_messages_and_outputs_show_no_secret_that_an_object_has_kept(between):
    live = FIRST[0][0]
    record = lingering.checked(after(FIRST, *between, LAST), [live])
    assert shown(record, live) == "pw=<hidden>"
    assert revisions.redact(record, f"it said {SECRET}") == "it said <hidden>"
    assert "horse" not in str(refused(live, ApiError(422, f"invalid: {SECRET}"), record.current, record))
    reading = record.current.but(outputs={"o": Output.model_construct()})
    assert outputs.published(record, reading, {"o": Published(text=SECRET)})["o"].sensitive


def test_a_record_that_is_rebuilt_goes_on_hiding_what_the_old_one_knew():
    live = FIRST[0][0] | {"metadata": {**FIRST[0][0]["metadata"], "annotations": {labels.VERSION: "1.0.0"}}}
    assert shown(rebuilt(after(FIRST), [live], {}, 0), live) == "pw=<hidden>"


def test_it_is_forgotten_once_the_object_is_seen_without_it():
    record = after(FIRST, LAST)
    assert lingering.secrets_of(lingering.checked(record, [])) == [SECRET]
    assert lingering.secrets_of(lingering.checked(record, LAST[0])) == []


def test_nothing_is_kept_of_a_secret_that_was_only_in_a_secret():
    record = after(
        ([holding(SECRET, "Secret"), holding("one")], [SECRET]), ([holding("x", "Secret"), holding("two")], [])
    )
    assert lingering.secrets_of(record) == []


@pytest.mark.parametrize(
    "many",
    [["x" * (limits.LINGERING_CHARS + 1)], [f"secret-{n}-{'x' * 100}" for n in range(2000)]],
    ids=["to keep", "to find"],
)
def test_with_too_many_a_rule_sees_no_text_of_that_object_but_still_of_others(many):
    other = holding("one", name="other")
    record = after(([holding(" ".join(many)), other], many), ([holding("plain"), holding("two", name="other")], []))
    assert (shown(record, holding("plain")), shown(record, other)) == ("<hidden>", "one")
    assert lingering.secrets_of(record) == []
