"""How facts become Ready, Reconciling and Stalled."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from outlast.api.conditions import OPERAND, SOURCE, STALLING, Condition, Report
from outlast.api.errors import Unreachable
from outlast.api.limits import MESSAGE_CHARS

# Stated apart from the code's table: what counts toward Ready, with its failing status, the most telling first.
FAILING = {
    "SourceVerified": "False",
    "Approved": "False",
    "FetchFailed": "True",
    **dict.fromkeys(("Published", "Resolved", "Rendered", "Applied", "Installed", "InstallPlans", "Healthy"), "False"),
    "Gate": "False",
}
ORDER_OF_UNKNOWNS = [*SOURCE, *OPERAND, "Gate"]
TYPES = [*FAILING, "Drifted", "UpgradePending", "Independent", "Note"]

outcomes = st.tuples(st.sampled_from(["True", "False", "Unknown"]), st.sampled_from(["TimedOut", "Progressing", "Odd"]))
passes = st.lists(st.dictionaries(st.sampled_from(TYPES), outcomes), min_size=1, max_size=4)


def summarise(facts, previous=(), generation=1, keep=()):
    report = Report({**SOURCE, **OPERAND}, previous)
    for type, (status, reason) in facts.items():
        report.add(Condition(type, status, reason, f"about {type}"), gates_ready=type == "Gate")
    report.keep(*keep)
    stored = report.summarise(generation, f"time {generation}", "fine")
    assert len({c["type"] for c in stored}) == len(stored)
    return {c["type"]: c for c in stored}


@settings(derandomize=True, database=None, deadline=None, max_examples=400)
@given(passes)
def test_any_series_of_passes_is_summarised_by_its_last_facts_alone(series):
    before = {}
    for generation, facts in enumerate(series, 1):
        now = summarise(facts, before.values(), generation)
        failed = [type for type, bad in FAILING.items() if facts.get(type, [None])[0] == bad]
        unknown = [t for t in ORDER_OF_UNKNOWNS if t in FAILING and facts.get(t, [None])[0] == "Unknown"]
        ready = now["Ready"]
        assert ready["status"] == ("False" if failed else "Unknown" if unknown else "True")
        activity = set()
        if cause := next(iter(failed or unknown), None):
            assert (ready["reason"], ready["message"]) == (facts[cause][1], f"about {cause}")
            activity = {"Stalled" if ready["reason"] in STALLING else "Reconciling"}
        assert set(now) == {"Ready", *activity, *facts}
        for type, condition in now.items():
            assert condition["observedGeneration"] == generation
            held = type in before and before[type]["status"] == condition["status"]
            since = before[type]["lastTransitionTime"] if held else f"time {generation}"
            assert condition["lastTransitionTime"] == since
        before = now


def test_a_false_bipolar_condition_is_not_carried_over_to_mask_a_new_failure():
    first = summarise({"SourceVerified": ("False", "VerificationFailed")})
    second = summarise({"FetchFailed": ("True", "Unreachable")}, first.values(), 2, keep=["SourceVerified"])
    assert second["Ready"]["reason"] == "Unreachable"
    assert "SourceVerified" not in second


def test_a_kept_condition_counts_and_keeps_the_generation_it_was_checked_at():
    first = summarise({"Healthy": ("False", "Unhealthy")})
    second = summarise({}, first.values(), 2, keep=["Healthy", "Drifted"])
    assert second["Healthy"] == first["Healthy"]
    assert (second["Ready"]["reason"], second["Ready"]["observedGeneration"]) == ("Unhealthy", 2)


def test_a_failure_of_a_negative_condition_is_true():
    report = Report(SOURCE)
    report.fail(Unreachable("no route"))
    assert report["FetchFailed"] == Condition("FetchFailed", "True", "Unreachable", "no route")


def test_a_step_cannot_set_the_summary():
    with pytest.raises(ValueError, match="derived"):
        Report(OPERAND).succeed("Ready")


def test_a_message_is_one_bounded_printable_line():
    report = Report(OPERAND)
    report.add(Condition("Healthy", "False", "Unhealthy", "a\n\x1b[2Jb" * 1000))
    for condition in report.summarise(1, "now", ""):
        assert condition["message"].isprintable()
        assert len(condition["message"]) == MESSAGE_CHARS
