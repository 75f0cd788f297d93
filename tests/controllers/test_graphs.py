import asyncio
import random

from outlast.api.objects import Key
from outlast.controllers.graphs import Graphs
from outlast.decisions import cycles
from testkit.growth import growth


def ring(count: int, width: int = 1) -> dict[str, tuple[str, ...]]:
    return {f"n{n}": tuple(f"n{(n + step) % count}" for step in range(1, width + 1)) for n in range(count)}


def graphs_of(edges, wake=lambda _: None) -> Graphs:
    graphs = Graphs(wake)
    for name, needs in edges.items():
        graphs.enter(Key("team", name), needs)
    return graphs


def reachable(edges, start: str) -> set[str]:
    found, todo = set(), list(edges.get(start, ()))
    while todo:
        if (name := todo.pop()) not in found:
            found.add(name)
            todo += edges.get(name, ())
    return found


def test_the_search_finds_exactly_those_that_are_on_a_cycle():
    chance, names = random.Random(17), [f"n{number}" for number in range(14)]
    for _ in range(200):
        edges = {name: tuple(chance.sample(names, chance.randrange(3))) for name in names[:12]}
        found = {}
        list(cycles.search(edges, found))
        assert found.keys() == {name for name in edges if name in reachable(edges, name)}
        assert found.keys() == {name for name in edges if cycles.nearby(edges, name).cycle}
        assert all(step in edges[name] and name in reachable(edges, step) for name, step in found.items())


async def test_a_short_cycle_is_named_in_full_at_once():
    graphs = graphs_of(ring(3))
    assert graphs.cycle(Key("team", "n1")) == (True, ["n1", "n2", "n0", "n1"])
    graphs.stop()


async def test_a_long_cycle_is_uncertain_until_it_is_searched_and_its_members_hear_when_it_breaks():
    woken = asyncio.Queue()
    graphs, key = graphs_of(ring(400), woken.put_nowait), Key("team", "n5")

    async def until_woken():
        while await asyncio.wait_for(woken.get(), 30) != key:
            pass

    assert graphs.cycle(key) == (False, None)
    await until_woken()
    assert graphs.cycle(key) == (True, ["n5", "n6", "...", "n5"])
    graphs.enter(Key("team", "n399"), ())
    await until_woken()
    assert graphs.cycle(key) == (True, None)
    graphs.stop()


async def test_a_search_lets_other_tasks_run():
    graphs, turns = graphs_of(ring(2000, 32)), 0
    search = asyncio.create_task(graphs.catch_up())
    while not search.done():
        turns += 1
        await asyncio.sleep(0)
    graphs.stop()
    assert turns > 20


def test_a_pass_over_each_operand_of_a_dense_graph_takes_linear_time():
    def passes(count):
        async def work():
            graphs = graphs_of(ring(count, 32))
            await graphs.catch_up()
            assert all(graphs.cycle(Key("team", f"n{number}")).cycle for number in range(count))
            graphs.stop()

        return lambda: asyncio.run(work())

    assert growth(passes, 300) < 2


async def test_a_search_that_a_takeover_interrupts_is_made_again():
    graphs = graphs_of(ring(1000))
    graphs.stop()
    standby = asyncio.create_task(graphs.catch_up())
    await asyncio.sleep(0)
    standby.cancel()
    await asyncio.wait([standby])
    await graphs.catch_up()
    assert graphs.cycle(Key("team", "n5")) == (True, ["n5", "n6", "...", "n5"])
