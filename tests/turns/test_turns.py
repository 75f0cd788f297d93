"""Passes of a real queue, whose keys are (namespace, name). Futures stand in for the sandbox and the API server."""

import asyncio
import threading
import time
from collections import Counter
from contextlib import asynccontextmanager

import orjson
import pytest

from outlast.api.limits import MIB
from outlast.api.objects import Key
from outlast.kube import queue
from outlast.kube.informer import Informer
from outlast.kube.queue import WorkQueue
from outlast.kube.resources import OPERANDS
from outlast.turns import bulk, flows, pacer, seats, turn
from outlast.turns.turn import along, call, checkpoint, claim_room, current

QUIET = ("quiet", 0)
NOISY = [("noisy", number) for number in range(100)]


@pytest.fixture(autouse=True)
def _no_clock_runs_out(monkeypatch):
    for module, name in [(queue, "_PATIENCE"), (turn, "_PATIENCE"), (seats, "_PATIENCE"), (flows, "_COMPANY")]:
        monkeypatch.setattr(module, name, 3600)
    for name in ("_RIGHT_OF_WAY", "_HOLDING_BURST", "_LONG_STEP"):
        monkeypatch.setattr(pacer, name, 3600)
    for name in ("_AFTER_LARGE_CALL", "_AFTER_LARGE_CALL_ALONE"):
        monkeypatch.setattr(pacer, name, 0)


@asynccontextmanager
async def running(work, keys=(), **options):
    passes = WorkQueue(work, group=lambda key: key[0], **options)
    for key in keys:
        passes.add(key)
    task = asyncio.create_task(passes.run())
    try:
        async with asyncio.timeout(20):
            await rounds()
            yield passes
    finally:
        task.cancel()
        await asyncio.wait([task])


async def rounds(count=300):
    for _ in range(count):
        await asyncio.sleep(0)


async def until(condition):
    while not condition():
        await asyncio.sleep(0.001)


def compute(seconds):
    end = time.thread_time() + seconds
    while time.thread_time() < end:
        pass


class Waits:
    """What passes wait for, by key, until the test ends it."""

    def __init__(self):
        self.open = {}

    def new(self, key):
        self.open[key] = future = asyncio.get_running_loop().create_future()
        future.add_done_callback(lambda _: self.open.get(key) is future and self.open.pop(key))
        return future

    async def job(self, key, for_helm=True):
        await current().wait_for_job(self.new(key), lambda: False, for_helm=for_helm)

    async def end(self, *keys):
        for key in keys or list(self.open):
            self.open[key].set_result(None)
        await rounds()


async def test_a_light_flow_finds_a_place_when_a_heavy_one_has_all():
    waits = Waits()
    async with running(waits.new, NOISY) as passes:
        assert len(waits.open) == 16
        passes.add(QUIET)
        await rounds()
        assert list(waits.open) == [*NOISY[:16], QUIET]


async def test_a_flow_of_slow_passes_leaves_places_for_another_heavy_one(monkeypatch):
    monkeypatch.setattr(queue, "_PATIENCE", 0)
    waits, done = Waits(), []

    async def work(key):
        await waits.new(key) if key[0] == "noisy" else done.append(key)

    async with running(work, [("noisy", number) for number in range(300)]) as passes:
        for number in range(50):
            passes.add(("busy", number))
        await until(lambda: len(done) == 50)
        assert len(waits.open) == queue._MOST_OF_A_FLOW


async def test_heavy_flows_do_not_fill_a_round_of_the_event_loop():
    steps = Counter()

    async def work(key):
        while True:
            await checkpoint()
            compute(0.001)
            steps[this_round] += 1

    this_round = 0
    async with asyncio.TaskGroup() as tasks:
        passes = WorkQueue(work, group=lambda key: key[0])
        for key in NOISY:
            passes.add(key)
        task = tasks.create_task(passes.run())
        while steps.total() < 100:
            this_round += 1
            await asyncio.sleep(0)
        task.cancel()
    assert max(steps.values()) <= 4


async def stepping(steps, waits, key):
    if key == QUIET:
        return await waits.new(key)
    while True:
        await checkpoint()
        steps[key] += 1
        await asyncio.sleep(0)


async def test_a_heavy_flow_stands_still_while_a_light_one_is_served():
    waits, steps = Waits(), Counter()
    async with running(lambda key: stepping(steps, waits, key), NOISY) as passes:
        passes.add(QUIET)
        before = steps.total()
        await rounds()
        assert steps.total() == before > 0
        await waits.end(QUIET)
        await until(lambda: steps.total() > before)


async def test_light_flows_cannot_hold_a_heavy_one_for_good(monkeypatch):
    monkeypatch.setattr(pacer, "_HOLDING_BURST", 0.02)
    waits, steps = Waits(), Counter()
    async with running(lambda key: stepping(steps, waits, key), NOISY) as passes:
        passes.add(QUIET)
        before = steps.total()
        await until(lambda: steps.total() > before)
        assert QUIET in waits.open


@pytest.mark.parametrize(("company", "rests"), [([], False), ([QUIET], True)], ids=["alone", "in company"])
async def test_a_heavy_flow_rests_after_a_step_that_nothing_could_interrupt(monkeypatch, company, rests):
    monkeypatch.setattr(pacer, "_LONG_STEP", 0.01)
    waits = Waits()

    async def work(key):
        if key != QUIET:
            await waits.new(key)
            compute(0.03)

    async with running(work, [*company, *NOISY]) as passes:
        await waits.end(NOISY[0])
        assert (passes.shares.flows.named("noisy").rests_until > 0) is rests


def calling(waits, size=0):
    async def work(key):
        if key != ("quiet", "earlier"):
            await call(lambda: waits.new(key), size)

    return work


@pytest.mark.parametrize(
    ("company", "size", "at_once"),
    [([], 0, 16), ([], MIB, 1), ([("quiet", "earlier")], 0, 2), ([("quiet", "earlier")], MIB, 1)],
)
async def test_heavy_flows_have_few_seats_at_the_api_server_unless_alone_with_small_calls(company, size, at_once):
    waits = Waits()
    async with running(calling(waits, size), [*company, *NOISY]) as passes:
        await until(lambda: waits.open)
        await rounds()
        assert len(waits.open) == at_once
        passes.add(QUIET)
        await rounds()
        assert QUIET in waits.open
        while len(passes) or waits.open:  # no seat is lost
            await waits.end()


async def test_small_calls_with_large_answers_go_one_at_a_time():
    waits = Waits()
    async with running(calling(waits), [("quiet", "earlier"), *NOISY]):
        for _ in range(20):  # those that were in line before the first answer came
            await until(lambda: waits.open)
            for answer in list(waits.open.values()):
                answer.set_result(bytes(MIB))
            await rounds()
        await until(lambda: waits.open)
        assert len(waits.open) == 1


async def test_a_slow_large_call_is_not_joined_by_more_of_its_flow(monkeypatch):
    monkeypatch.setattr(seats, "_PATIENCE", 0)
    waits = Waits()
    async with running(lambda key: call(lambda: waits.new(key), MIB), NOISY):
        await until(lambda: waits.open)
        await asyncio.sleep(0.02)
        assert len(waits.open) == 1


async def test_a_heavy_flow_writes_no_more_until_the_watch_has_brought_its_large_object(monkeypatch):
    monkeypatch.setattr(pacer, "_LONGEST_REST", 0)
    informer, written = Informer(None, OPERANDS), []

    async def write(key):
        async def send():
            written.append({"metadata": {"namespace": key[0], "name": str(key[1]), "resourceVersion": "1"}})
            return bytes(MIB)

        await call(send, MIB)
        return written[-1]

    async def work(key):
        await informer.through(Key(key[0], str(key[1])), write(key))

    async with running(work, NOISY):
        await until(lambda: written)
        await asyncio.sleep(0.02)
        assert len(written) == 1
        informer._receive("MODIFIED", written[0])
        await until(lambda: len(written) == 2)


@pytest.mark.parametrize(("answer", "rests"), [(b"{}", False), (bytes(MIB), True)], ids=["small", "large"])
async def test_a_heavy_flow_leaves_the_server_time_to_announce_a_large_object(monkeypatch, answer, rests):
    monkeypatch.setattr(pacer, "_AFTER_LARGE_CALL_ALONE", 10**9)
    monkeypatch.setattr(pacer, "_LONGEST_REST", 3600)
    waits = Waits()
    async with running(calling(waits), NOISY) as passes:
        await until(lambda: len(waits.open) == 16)
        waits.open[NOISY[0]].set_result(answer)
        await rounds()
        assert (NOISY[16] not in waits.open) is rests
        passes.add(QUIET)
        await until(lambda: QUIET in waits.open)


@pytest.mark.parametrize(("entries", "is_beside"), [(10, False), (5000, True)])
async def test_a_live_object_with_thousands_of_fields_is_walked_beside_the_event_loop(entries, is_beside):
    live, threads = {"env": [{"name": f"E{number}"} for number in range(entries)]}, []

    async def work(_):
        threads.append(await bulk.over_object(live, threading.current_thread))

    async with running(work, [QUIET]):
        await until(lambda: threads)
    assert (threads[0] is not threading.current_thread()) is is_beside


async def test_a_call_that_hangs_gives_up_its_seat(monkeypatch):
    monkeypatch.setattr(seats, "_PATIENCE", 0.001)
    waits = Waits()
    async with running(calling(waits), [("quiet", "earlier"), *NOISY]):
        await until(lambda: len(waits.open) == 16)


async def test_a_task_is_part_of_the_pass_only_if_it_is_started_along():
    found = []

    async def look():
        found.append(current())

    async def work(key):
        await asyncio.gather(look(), along(look()))
        await look()

    async with running(work, [QUIET]):
        assert [each and each.key for each in found] == [None, QUIET, QUIET]


async def test_few_passes_wait_for_the_sandbox_and_the_others_hold_nothing_and_delay_nobody():
    waits, done = Waits(), []

    async def work(key):
        if key[1] != "quick":
            await waits.job(key)
        done.append(key)

    async with running(work, [*NOISY, ("noisy", "quick")]) as passes:
        await until(lambda: done and not passes.shares.pacer)
        await rounds()
        assert (done, list(waits.open), len(passes)) == ([("noisy", "quick")], NOISY[:8], 92)
        while len(done) <= len(NOISY):
            assert len(waits.open) <= 8
            await waits.end()
        assert (sorted(done[1:]), len(passes)) == (NOISY, 0)
        assert passes.shares.flows.named("noisy").backlog == 0


@pytest.mark.parametrize("edited", [NOISY[0], NOISY[50]], ids=["its job is queued", "it has given way"])
async def test_a_repair_waits_for_no_job_not_even_its_own_operands(edited):
    waits, repaired = Waits(), []

    async def repair(key):
        repaired.append(key)
        return False

    async with running(waits.job, NOISY, repair=repair) as passes:
        await until(lambda: len(repaired) == 92)  # each looked at its objects before it gave way
        await rounds()
        repaired.clear()
        jobs = dict(waits.open)
        passes.add(edited, urgent=True)
        await until(lambda: repaired)
        await rounds()
        assert (repaired, waits.open) == ([edited], jobs)


async def test_a_repair_that_changes_the_record_starts_the_waiting_pass_anew():
    waits, begun, ended = Waits(), [], []

    async def work(key):
        begun.append(key)
        current().looks()
        await waits.job(key)
        ended.append(len(begun))

    async def repair(key):
        return True

    async with running(work, [QUIET], repair=repair) as passes:
        passes.add(QUIET, urgent=True)
        await rounds()
        await waits.end()
        assert ended == [2]


def holding(waits):
    async def work(key):
        claim_room(MIB // 2 if key == QUIET else 5 * MIB)
        await waits.new(key)

    return work


async def test_large_passes_share_a_bounded_room_and_all_get_it_in_the_end():
    waits, keys, seen = Waits(), [(namespace, number) for namespace in "abcd" for number in range(4)], set()
    async with running(holding(waits), keys) as passes:
        passes.add(QUIET)
        await rounds()
        await waits.end(QUIET)
        while waits.open:
            assert len(waits.open) <= 4
            assert max(Counter(namespace for namespace, _ in waits.open).values()) <= 2
            seen |= waits.open.keys()
            await waits.end()
        assert seen == set(keys)


async def test_two_floods_of_smaller_passes_do_not_keep_a_large_one_from_the_room():
    waits = Waits()

    async def work(key):
        claim_room(8 * MIB if key == QUIET else 2 * MIB)
        await waits.new(key)

    async with running(work, [(namespace, number) for namespace in "ab" for number in range(30)]) as passes:
        passes.add(QUIET)
        await rounds()
        await waits.end(next(iter(waits.open)))
        assert QUIET in waits.open


async def test_a_large_repair_finds_room_that_no_waiting_pass_can_take():
    waits, repaired = Waits(), []

    async def work(key):
        claim_room(12 * MIB)
        repaired.append(key)
        current().looks()
        await waits.job(key)

    async with running(work, NOISY[:3]) as passes:
        for key in NOISY[1:3]:
            passes.add(key, urgent=True)
        await rounds()
        assert (repaired, list(waits.open)) == (NOISY[:3], NOISY[:1])


async def test_a_heavy_flows_thread_stands_still_too():
    waits, calls, enough = Waits(), [0], threading.Event()

    def count():
        while not enough.is_set():
            calls[0] += 1

    async def work(key):
        if key == NOISY[0]:
            await bulk.off_loop(MIB, count)
        elif key != ("quiet", "earlier"):
            await waits.new(key)

    async with running(work, [("quiet", "earlier"), *NOISY]) as passes:
        try:
            await until(lambda: calls[0])
            passes.add(QUIET)
            before = calls[0]
            await asyncio.sleep(0.02)
            assert calls[0] <= before + 1
            await waits.end(QUIET)
            await until(lambda: calls[0] > before + 1)
        finally:
            enough.set()


async def test_large_data_is_decoded_beside_the_event_loop_and_to_the_same_value():
    value = [{"text": "ü\u2028" * 100, "numbers": [1, 2.5, 2**63, None], "empty": {}}] * 2000
    found = asyncio.get_running_loop().create_future()

    async def work(key):
        threads = [await bulk.off_loop(size, threading.get_ident) for size in (1000, MIB)]
        found.set_result((threads, await bulk.decoded(orjson.dumps(value))))

    async with running(work, [QUIET]):
        (small, large), decoded = await found
    assert small == threading.get_ident() != large
    assert decoded == value
