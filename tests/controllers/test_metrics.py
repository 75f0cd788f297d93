"""What a scrape gives. The observations are stand-ins, with real records and certificates in them."""

import time
from types import SimpleNamespace

import pytest

from outlast.api.objects import Key
from outlast.api.record import Record, Revision
from outlast.controllers.metrics import MOST_SERIES, Metrics
from outlast.decisions.operand.expiry import nearest_to_end
from outlast.rendering import certificates, generated

DAY = 86400
NOW = 1_800_000_000
EXPIRY = "outlast_certificate_expiry_timestamp_seconds"
READY = [{"type": "Ready", "status": "True"}]


def revision(issued, settled=True):
    held = certificates.ensure(certificates.Certificate(), ["web.example"], issued)
    return Revision(version="1.0.0", objects=[], generated=generated.entries("serving", held), settled=settled)


def record(current, previous=None):
    return Record(namespace="a", name="hello", spec={}, current=current, previous=previous)


def ended(key, current):
    return SimpleNamespace(key=key, record=record(current), deployed=None)


def scrape(metrics, name):
    samples = (sample for family in metrics.registry.collect() for sample in family.samples)
    return {tuple(sample.labels.values()): sample.value for sample in samples if sample.name == name}


@pytest.fixture
def leader():
    metrics = Metrics({}, lambda: True)
    metrics.lead([], tuple)
    return metrics


def test_only_a_leader_that_has_seen_every_operand_reports_on_them():
    state = SimpleNamespace(leads=True)
    metrics = Metrics({}, lambda: state.leads)
    metrics.lead([Key("a", "hello"), Key("a", "gone")], lambda: [("OperandPolicy", "mirror")])
    metrics.operand_is(Key("a", "hello"), READY)
    metrics.note(ended(Key("a", "hello"), revision(NOW)))

    def reported():
        return [bool(scrape(metrics, name)) for name in ("outlast_operands", "outlast_rollout_halted", EXPIRY)]

    assert not any(reported())
    metrics.operand_is(Key("a", "gone"), None)
    assert all(reported())
    state.leads = False
    assert not any(reported())

    metrics.step_down()
    state.leads = True
    metrics.lead([], tuple)
    assert reported() == [True, False, False]
    assert set(scrape(metrics, "outlast_operands").values()) == {0}


def test_a_pass_that_does_not_end_hides_the_others_for_only_two_minutes(monkeypatch):
    metrics = Metrics({}, lambda: True)
    metrics.lead([Key("b", "slow")], tuple)
    metrics.operand_is(Key("a", "hello"), READY)
    later = time.monotonic() + 121
    monkeypatch.setattr(time, "monotonic", lambda: later)
    assert scrape(metrics, "outlast_operands")["Ready", "True"] == 1


def test_what_may_go_wrong_is_counted_from_zero(leader):
    deployed = SimpleNamespace(live=[SimpleNamespace(kind="Service")], next_repair=None)
    leader.note(SimpleNamespace(key=Key("a", "hello"), record=record(None), deployed=deployed))
    assert scrape(leader, "outlast_repairs_total") == scrape(leader, "outlast_contested_objects") == {("Service",): 0}
    assert scrape(leader, "outlast_api_requests_total")["PATCH", "503"] == 0
    assert scrape(leader, "outlast_pass_seconds_count")["TemplateSource",] == 0
    assert scrape(leader, "outlast_operands")["Stalled", "True"] == 0


def test_certificates_have_a_bounded_number_of_series_and_one_tenant_takes_one(leader):
    fresh, old, oldest = (revision(NOW - days * DAY) for days in (0, 350, 360))
    for number in range(2 * MOST_SERIES):
        leader.note(ended(Key(f"team-{number}", "web"), fresh))
        leader.note(ended(Key("noisy", f"web-{number:03}"), oldest))
    leader.note(ended(Key("quiet", "a"), fresh))
    leader.note(ended(Key("quiet", "b"), old))

    shown = scrape(leader, EXPIRY)
    assert len(shown) == MOST_SERIES
    soon = {key: (expiry - NOW) / DAY for key, expiry in shown.items() if expiry < NOW + 300 * DAY}
    assert soon == {("noisy", "web-000"): 5, ("quiet", "b"): 15}

    leader.operand_is(Key("quiet", "b"), None)
    assert scrape(leader, EXPIRY)["quiet", "a"] == NOW + 365 * DAY


def test_the_old_certificate_counts_until_its_successor_is_healthy():
    old = revision(NOW - 360 * DAY)
    assert nearest_to_end(record(revision(NOW, settled=False), old)).end == NOW + 5 * DAY
    assert nearest_to_end(record(revision(NOW), old)).end == NOW + 365 * DAY
