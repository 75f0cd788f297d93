"""kopf leaves the generators of a stopped watch to the garbage collector. A stand-in gives its watch one event."""

import asyncio
import gc

import kopf
from kopf._cogs.aiokits import aiotoggles
from kopf._cogs.clients import watching

from outlast.runtime.embedded import _report_unhandled


async def abandon_a_watch():
    paused = aiotoggles.ToggleSet(any)
    stream = watching.infinite_watch(
        settings=kopf.OperatorSettings(), resource="things", namespace=None, operator_paused=paused
    )
    await anext(stream)
    await asyncio.sleep(0)
    cycle = [stream]
    cycle.append(cycle)


async def fail_unseen():
    async def fail():
        raise ValueError("a fault of our own")

    await asyncio.wait([asyncio.create_task(fail())])


def complaints(caplog, handler, mishap):
    async def main():
        asyncio.get_running_loop().set_exception_handler(handler)
        await mishap()
        for _ in range(5):
            gc.collect()
            await asyncio.sleep(0)

    caplog.clear()
    asyncio.run(main())
    return caplog.text


def test_an_abandoned_watch_logs_no_error_and_a_fault_of_our_own_does(monkeypatch, caplog):
    async def one_event(**_):
        yield {}

    monkeypatch.setattr(watching, "continuous_watch", one_event)
    assert "cannot reuse already awaited coroutine" in complaints(caplog, None, abandon_a_watch)
    assert complaints(caplog, _report_unhandled, abandon_a_watch) == ""
    assert "a fault of our own" in complaints(caplog, _report_unhandled, fail_unseen)
