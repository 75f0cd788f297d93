"""What a pass does on behalf of all namespaces, or at its end. The API is a stand-in."""

import asyncio
import time
from types import SimpleNamespace

import pytest

from outlast.api.notices import Notice
from outlast.api.record import Record
from outlast.controllers import catalog
from outlast.controllers.operand import reporting
from outlast.records import archive
from outlast.turns.bulk import off_loop
from outlast.turns.turn import LARGE, call, checkpoint, current
from tests.turns.test_turns import NOISY, QUIET, compute, rounds, running

SPEC = {"package": "app", "version": "1.0.0", "manifests": "text"}
TEMPLATE = {"apiVersion": "outlast.dev/v1alpha1", "kind": "OperandTemplate", "metadata": {"name": "a"}, "spec": SPEC}


def loading(fetch, _monkeypatch):
    templates = catalog.Catalog(None, print, print)
    templates.fetch = fetch
    return lambda: templates.spec(TEMPLATE | {"digest": "one"})


def archiving(fetch, monkeypatch):
    async def write(*_):
        pass

    monkeypatch.setattr(archive.blobs, "write", write)
    copies = archive.Archive(None, SimpleNamespace(get=lambda *_: None))
    return lambda: copies.keep("one", TEMPLATE, fetch)


@pytest.mark.parametrize("shared", [loading, archiving])
async def test_a_quiet_namespace_does_not_wait_for_a_resting_one_that_has_the_lock(shared, monkeypatch):
    has_lock, done, went_on = asyncio.Event(), asyncio.Event(), []

    async def fetch(_summary):
        if not has_lock.is_set():
            current().flow.charge(100)
            current().flow.rests_until = time.monotonic() + 3600
            has_lock.set()
            await rounds()
        await call(rounds, LARGE)
        return await off_loop(LARGE, dict, TEMPLATE)

    use = shared(fetch, monkeypatch)

    async def work(key):
        await use()
        await checkpoint()
        went_on.append(key)
        done.set()

    async with running(work, NOISY[:1]) as passes:
        await has_lock.wait()
        passes.add(QUIET)
        await asyncio.wait_for(done.wait(), 5)
        await rounds()
        assert went_on == [QUIET], "the other rests once it has left the lock"


def telling(monkeypatch, told):
    monkeypatch.setattr(reporting, "redact", lambda _record, message: compute(0.003) or message)
    services = SimpleNamespace(events=SimpleNamespace(record=lambda *event, warning: told.append(event)))
    notices = [Notice("Adopted", str(number)) for number in range(30)]
    return reporting.tell(services, {}, Record(namespace="a", name="b", spec={}), notices)


async def test_others_run_while_the_events_of_a_pass_are_redacted(monkeypatch):
    told, seen = [], set()

    async def look():
        while True:
            seen.add(len(told))
            await asyncio.sleep(0)

    other = asyncio.create_task(look())
    await telling(monkeypatch, told)
    other.cancel()
    assert len(told) == 30 and len(seen) > 10


async def test_a_cancelled_pass_does_not_stay_for_many_events(monkeypatch):
    told = []

    async def work():
        try:
            await asyncio.Event().wait()
        finally:
            await telling(monkeypatch, told)

    task = asyncio.create_task(work())
    await rounds()
    task.cancel()
    await asyncio.wait([task])
    assert 0 < len(told) < 30
