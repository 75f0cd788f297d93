import random

import pytest

from outlast.api import labels
from outlast.decisions.quota import DEFAULT, Claim, Ledger, Usage, limit_of, usage_of, without_edit
from testkit.growth import growth


def claim(second: int, size: int = 10, entries: int = 0, runs: bool = False) -> Claim:
    return Claim(f"2027-01-01T00:00:{second:02}Z", Usage(1, size, entries), runs)


def ledger_of(limit: Usage, **claims: Claim) -> Ledger:
    ledger = Ledger("team", limit)
    for name, each in claims.items():
        ledger.enter(name, each)
    return ledger


def refused(ledger: Ledger, names) -> set[str]:
    return {name for name in names if ledger.refusal(name)}


@pytest.mark.parametrize(
    ("limit", "words"),
    [
        (Usage(2, 1000, 100), ("limit of 2 Operands", labels.MAX_OPERANDS)),
        (Usage(100, 25, 100), ("limit of 25 bytes", labels.MAX_SPEC_BYTES)),
        (Usage(100, 1000, 7), ("limit of 7 entries", labels.MAX_SPEC_ENTRIES)),
    ],
    ids=["operands", "bytes", "entries"],
)
def test_the_youngest_is_refused_with_the_limit_and_the_way_to_raise_it(limit, words):
    ledger = ledger_of(limit, a=claim(3, entries=3), b=claim(2, entries=3), c=claim(1, entries=3))
    assert refused(ledger, "abc") == {"a"}
    assert all(word in str(ledger.refusal("a")) for word in words)


def test_what_runs_is_never_refused_and_comes_before_what_is_older():
    ledger = ledger_of(
        Usage(2, 1000, 100), old=claim(1), a=claim(5, runs=True), b=claim(6, runs=True), c=claim(7, runs=True)
    )
    assert refused(ledger, ["old", "a", "b", "c"]) == {"old"}


def test_a_full_namespace_takes_an_edit_unless_it_grows_the_spec():
    ledger, recorded = ledger_of(Usage(10, 5000, 100), a=claim(1, 6000, runs=True)), {"values": {"a": "x" * 3000}}
    edits = [{"values": {"a": "x" * size}} for size in (10, 3010, 6000)]
    assert [bool(ledger.refusal_of_edit(edit, recorded)) for edit in edits] == [False, False, True]
    ledger.enter("a", claim(1, 5000, runs=True))
    assert ledger.refusal_of_edit(edits[2], recorded) is None


def test_a_refused_edit_can_still_suspend_and_orphan():
    edit = {"values": {"a": "large"}, "suspend": True, "deletionPolicy": "Orphan"}
    assert without_edit(edit, {"values": {}, "suspend": False}) == edit | {"values": {}}


def test_the_answer_depends_on_no_order_and_whoever_gets_a_new_one_is_named():
    chance, limit, claims = random.Random(17), Usage(12, 150, 20), {}
    ledger, names, before = Ledger("team", limit), [f"n{number}" for number in range(24)], set()
    for step in range(1500):
        name = chance.choice(names)
        if step % 50:
            made = claim(chance.randrange(6), chance.randrange(25), chance.randrange(4), chance.random() < 0.2)
            claims[name] = None if chance.random() < 0.3 else made
            told = {name, *ledger.enter(name, claims[name])}
        else:
            limit = Usage(chance.randrange(20), chance.randrange(250), chance.randrange(30))
            told = set(ledger.set_limit(limit))
        used, expected = Usage(), set()
        for _, _, each in sorted((not c.runs, c.created, n) for n, c in claims.items() if c):
            used = used.plus(claims[each].usage)
            if used.beyond(limit) and not claims[each].runs:
                expected.add(each)
        assert refused(ledger, names) == expected
        assert expected ^ before <= told
        before = expected


def test_filling_a_namespace_past_its_limit_takes_linear_time():
    def fill(count):
        def work():
            ledger = Ledger("team", DEFAULT._replace(operands=count // 2))
            for runs in (False, True):
                for number in range(count):
                    ledger.enter(f"n{number}", claim(number * 60 // count, runs=runs))
                    ledger.refusal(f"n{number}")

        return work

    assert growth(fill, 500) < 2


def test_annotations_set_the_limits_and_a_malformed_one_leaves_the_default():
    stated = {labels.MAX_OPERANDS: "20000", labels.MAX_SPEC_BYTES: "1Gi", labels.MAX_SPEC_ENTRIES: "lots"}
    assert limit_of(stated) == (DEFAULT._replace(operands=20_000, spec_bytes=2**30), [labels.MAX_SPEC_ENTRIES])
    assert limit_of({labels.MAX_OPERANDS: "-1"}) == (DEFAULT, [labels.MAX_OPERANDS])


def test_five_thousand_ordinary_operands_fit_in_one_namespace():
    spec = {"values": {"text": "x" * 8000}, "dependsOn": [{"name": "db"}] * 4, "approvedVersions": ["1.0.0"] * 10}
    assert not Usage().plus(usage_of(spec), 5000).beyond(DEFAULT)
