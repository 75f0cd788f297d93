import random
from collections import Counter

import pytest

from outlast.turns import flows
from outlast.turns.flows import Flow, Flows
from outlast.turns.line import Line


@pytest.fixture(autouse=True)
def clock(monkeypatch):
    now = [1000.0]
    monkeypatch.setattr(flows, "_epoch", lambda: now[0] / flows._MEMORY)
    return now


def flow(cost=0.0, backlog=0):
    made = Flow()
    made.charge(cost)
    made.backlog = backlog
    return made


def drained(line, **options):
    return list(iter(lambda: line.pop(**options), None))


def test_flows_get_equal_time_and_not_equal_turns(clock):
    costs, line, turns = {"slow": 0.5, "quick": 0.01}, Line(), Counter()
    accounts = {name: flow(backlog=1000) for name in costs}
    for name in costs:
        for number in range(1000):
            line.push(accounts[name], (name, number))
    for _ in range(510):
        name, _ = line.pop()
        accounts[name].charge(costs[name])
        clock[0] += costs[name]
        turns[name] += 1
    assert turns["slow"] in (10, 11, 12)


def test_a_light_flow_goes_before_a_tenants_many_cheap_namespaces_with_a_backlog():
    line = Line()
    for number in range(30):
        line.push(flow(0.01, backlog=100), number)
    line.push(flow(0.5), "quiet")
    assert drained(line, only_light=True) == ["quiet"]
    assert drained(line) == list(range(30))


def test_a_flow_that_turns_heavy_while_it_waits_loses_its_lead():
    line, greedy = Line(), flow()
    line.push(greedy, "greedy")
    line.push(flow(0.5), "quiet")
    greedy.backlog = 100
    assert drained(line) == ["quiet", "greedy"]


def test_what_is_passed_over_keeps_its_place():
    line, blocked, other = Line(), flow(), flow(0.1)
    for item in "ab":
        line.push(blocked, item)
    line.push(blocked, "urgent", first=True)
    for item in "xy":
        line.push(other, item)
    assert line.pop(lambda each: each is not blocked, lambda item: item != "x") == "y"
    assert drained(line) == ["urgent", "a", "b", "x"]


def test_a_costly_flow_is_heavy_until_its_usage_has_faded(clock):
    costly = flow(3)
    clock[0] += 4
    assert costly.is_heavy
    clock[0] += 4
    assert not costly.is_heavy


def test_only_a_heavy_flow_in_the_company_of_a_light_one_must_share():
    accounts = Flows()
    lone, quiet = accounts.named("lone"), accounts.named("quiet")
    accounts.expect(lone)
    lone.backlog = 500
    assert not accounts.must_share(lone)
    accounts.expect(quiet)
    assert (accounts.must_share(lone), accounts.must_share(quiet)) == (True, False)


def test_namespaces_that_have_gone_quiet_are_forgotten(clock):
    accounts = Flows()
    waiting = accounts.named("waiting")
    waiting.backlog = 1
    for number in range(10_000):
        accounts.named(number).charge(0.01)
        clock[0] += 1
    assert len(accounts._flows) < 200
    assert accounts.named("waiting") is waiting


@pytest.mark.parametrize("seed", range(5))
def test_no_item_is_lost_or_served_twice(seed, clock):
    chance, line, waiting = random.Random(seed), Line(), set()
    accounts = [flow() for _ in range(6)]
    for item in range(2000):
        account = chance.choice(accounts)
        line.push(account, item, first=chance.random() < 0.2)
        waiting.add(item)
        account.charge(chance.random())
        account.backlog = chance.randrange(24)
        clock[0] += chance.random()
        if chance.random() < 0.3:
            line.discard(gone := chance.randrange(item + 1))
            waiting.discard(gone)
        elif (served := line.pop(lambda each, skipped=account: each is not skipped)) is not None:
            waiting.remove(served)
    assert sorted(drained(line)) == sorted(waiting)
