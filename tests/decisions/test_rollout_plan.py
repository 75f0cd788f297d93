import random
from dataclasses import replace

import pytest

from outlast.api.objects import Key
from outlast.api.template import Rollout
from outlast.decisions.rollout import Member, plan


def member(name, state="waiting", wave=0, counts=True):
    return Member(Key("ns", name), wave, state, counts)


def admitted(members, **rollout):
    return "".join(key.name for key in plan(Rollout(**rollout), members).admit)


DONE = member("z", "updated")


def test_without_a_rollout_all_move_and_nothing_halts():
    result = plan(None, [member("a"), member("b", wave=3), member("c", "failed")])
    assert (len(result.admit), result.halted, result.waiting, result.failed) == (2, False, 2, 1)


def test_the_first_moves_alone():
    assert admitted(list(map(member, "abc")), max_concurrent=3) == "a"
    assert admitted([member("a", "updating"), member("b")], max_concurrent=3) == ""
    assert admitted([member("a", "failed"), member("b"), member("c")], max_concurrent=3, max_failures=1) == "b"


@pytest.mark.parametrize(("limit", "expected"), [(2, "ab"), ("50%", "abc"), ("1%", "a"), ("100%", "abcdef")])
def test_the_limit_is_a_number_or_a_share_rounded_down(limit, expected):
    assert admitted([DONE, *map(member, "abcdef")], max_concurrent=limit) == expected


def test_a_wave_waits_for_the_one_before():
    assert admitted([DONE, member("a", wave=1), member("b", wave=-1)], max_concurrent=9) == "b"
    assert admitted([DONE, member("a", wave=1), member("b", "updating")], max_concurrent=9) == ""


def test_only_failures_that_count_halt():
    assert plan(Rollout(), [member("a", "failed"), member("b")]).halted
    assert admitted([member("a", "failed"), member("b")]) == ""
    assert admitted([member("a", "failed", counts=False), member("b")]) == "b"


def test_an_unhealthy_operand_is_not_the_first_holds_nobody_up_and_still_gets_its_turn():
    assert admitted([member("a", counts=False), member("b")], max_concurrent=2) == "b"
    assert admitted([member("a", "updating", counts=False), member("b", wave=1)], max_concurrent=1) == "b"
    assert admitted([DONE, member("a", counts=False)], max_concurrent=1) == "a"
    assert admitted([member("a", counts=False)], max_concurrent=1) == "a"


@pytest.mark.parametrize("seed", range(20))
def test_any_fleet_finishes_in_wave_order_within_the_limit(seed):
    dice = random.Random(seed)
    limit = dice.randint(1, 6)
    fleet = {f"m{i}": member(f"m{i}", wave=dice.randint(0, 2), counts=dice.random() < 0.8) for i in range(30)}
    for _ in range(30):
        for key in plan(Rollout(max_concurrent=limit), list(fleet.values())).admit:
            fleet[key.name] = replace(fleet[key.name], state="updating")
        moving = [m for m in fleet.values() if m.state == "updating"]
        lowest = min((m.wave for m in fleet.values() if m.counts and m.state != "updated"), default=0)
        assert len([m for m in moving if m.counts]) <= limit
        assert all(m.wave == lowest for m in moving if m.counts)
        finished = dice.choice(moving)
        fleet[finished.key.name] = replace(finished, state="updated")
    assert {m.state for m in fleet.values()} == {"updated"}
