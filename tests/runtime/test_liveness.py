"""kopf starts, probes and stops the process, with no API server."""

import asyncio
from types import SimpleNamespace

import aiohttp
import pytest

from outlast.kube.client import Api
from outlast.runtime.embedded import run_kopf
from outlast.runtime.endpoints import loopback_url, serving
from outlast.runtime.process import Candidate, life_cycle
from testkit.clusters.workspace import free_port


class StandInLease:
    held = released = False

    def __init__(self, broken):
        self.broken = broken

    def check(self):
        raise AssertionError("nothing is to be written")

    async def acquire(self, on_wait):
        if self.broken:
            raise RuntimeError
        await asyncio.Event().wait()

    async def release(self, note):
        self.released = True


@pytest.mark.parametrize(
    ("broken", "expected"),
    [(False, (200, "ok\n")), (True, (503, "it no longer stands for the Lease, after a RuntimeError\n"))],
)
def test_healthz_fails_only_when_the_process_can_never_lead(monkeypatch, broken, expected):
    lease = StandInLease(broken)
    monkeypatch.setattr("outlast.runtime.process.Lease", lambda *_: lease)

    async def healthz(port):
        async with aiohttp.request("GET", f"http://127.0.0.1:{port}/healthz") as answer:
            return answer.status, await answer.text()

    async def main():
        stop, port, liveness = asyncio.Event(), free_port(), loopback_url()
        candidate = Candidate(Api(SimpleNamespace(requests={})), stop)
        async with asyncio.timeout(30), serving("127.0.0.1", port, candidate.metrics, liveness, candidate.why_unready):
            before = await healthz(port)
            running = asyncio.create_task(
                run_kopf(life_cycle(candidate), until=stop, signalled=stop, liveness=liveness)
            )
            while (answer := await healthz(port)) == before:
                await asyncio.sleep(0.02)
            stop.set()
            await running
        return before, answer

    assert asyncio.run(main()) == ((503, "kopf does not answer\n"), expected)
    assert lease.released
