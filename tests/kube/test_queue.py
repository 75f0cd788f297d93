import asyncio
from contextlib import asynccontextmanager

import pytest

from outlast.api.errors import OutlastError
from outlast.kube import queue
from outlast.kube.queue import Retry, WorkQueue


class Passes:
    """Each pass tells that it has started, and then waits to be told how to end."""

    def __init__(self) -> None:
        self.started = asyncio.Queue()
        self._ends = {}

    async def __call__(self, key):
        assert key not in self._ends, f"{key} runs twice at a time"
        self._ends[key] = asyncio.get_running_loop().create_future()
        self.started.put_nowait(key)
        try:
            return await self._ends[key]
        finally:
            del self._ends[key]

    async def next(self):
        return await asyncio.wait_for(self.started.get(), 10)

    def end(self, key, result=None) -> None:
        (self._ends[key].set_exception if isinstance(result, Exception) else self._ends[key].set_result)(result)

    async def none_starts(self) -> bool:
        for _ in range(20):
            await asyncio.sleep(0)
        return self.started.empty()

    async def in_order(self, count: int) -> list:
        order = []
        for _ in range(count):
            order.append(await self.next())
            self.end(order[-1])
        return order


@asynccontextmanager
async def running(**options):
    passes = Passes()
    work = WorkQueue(passes, **options)
    task = asyncio.create_task(work.run())
    try:
        yield work, passes
    finally:
        task.cancel()
        await asyncio.wait([task])


@pytest.fixture(autouse=True)
def _endless_patience(monkeypatch):
    monkeypatch.setattr(queue, "_PATIENCE", 3600)


async def test_changes_during_a_pass_bring_exactly_one_more():
    async with running() as (work, passes):
        work.add("a")
        work.add("a")
        assert await passes.next() == "a"
        for urgent in (False, True, False):
            work.add("a", urgent=urgent)
        assert await passes.none_starts()
        passes.end("a")
        assert await passes.in_order(1) == ["a"]
        assert await passes.none_starts()


async def test_groups_take_turns(monkeypatch):
    monkeypatch.setattr(queue, "_ENTRY", 0.2)  # so that passes cost about the same
    async with running(width=1, group=lambda key: key[0]) as (work, passes):
        for key in ("a1", "a2", "a3", "a4", "b1", "b2", "c1"):
            work.add(key)
        order = await passes.in_order(7)
        assert (order[:3], set(order[3:5]), order[5:]) == (["a1", "b1", "c1"], {"a2", "b2"}, ["a3", "a4"])


async def test_an_urgent_key_passes_the_backlog_and_leaves_it():
    async with running(width=1) as (work, passes):
        for key in "abc":
            work.add(key)
        assert await passes.next() == "a"
        work.add("c", urgent=True)
        assert await passes.in_order(1) == ["c"]
        passes.end("a")
        assert await passes.in_order(1) == ["b"]
        assert await passes.none_starts()


async def test_a_slow_pass_gives_up_its_place_but_not_without_bound(monkeypatch):
    monkeypatch.setattr(queue, "_PATIENCE", 0.001)
    monkeypatch.setattr(queue, "_MOST_AT_ONCE", 3)
    async with running(width=1) as (work, passes):
        for key in "abcd":
            work.add(key)
        assert [await passes.next() for _ in range(3)] == list("abc")
        await asyncio.sleep(0.05)
        assert await passes.none_starts()
        passes.end("c")
        assert await passes.next() == "d"


@pytest.mark.parametrize("result", [0.01, Retry(), OutlastError("refused"), KeyError("a bug")])
async def test_a_pass_that_fails_or_asks_for_it_runs_again(result):
    async with running() as (work, passes):
        work.add("a")
        passes.end(await passes.next(), result)
        assert await passes.in_order(1) == ["a"]


async def test_a_deadline_cuts_a_long_backoff_short(monkeypatch):
    monkeypatch.setattr(queue, "_FIRST_RETRY", 3600)
    async with running() as (work, passes):
        work.add("a")
        passes.end(await passes.next(), Retry(within=0.01))
        assert await passes.next() == "a"


async def test_the_earliest_timer_wins():
    async with running() as (work, passes):
        for delay in (3600, 0.01, 1800):
            work.add_after("a", delay)
        assert await passes.next() == "a"


async def test_stopping_ends_the_passes_and_starts_no_other():
    async with running(width=1) as (work, passes):
        work.add("a")
        work.add("b")
        await passes.next()
    assert await passes.none_starts()
    assert asyncio.all_tasks() == {asyncio.current_task()}
