"""The operator's process. kopf starts, probes and stops it; it leads whenever it holds the Lease."""

import asyncio
import logging
import os
import secrets
import socket
from asyncio import sslproto
from contextlib import AsyncExitStack
from typing import Any

from outlast import __version__
from outlast.controllers.metrics import Metrics
from outlast.kube.access.credentials import Login
from outlast.kube.client import Api, connect
from outlast.kube.lease import Lease
from outlast.runtime.embedded import run_kopf
from outlast.runtime.endpoints import loopback_url, serving
from outlast.runtime.garbage import collecting
from outlast.runtime.lean_kopf import kopf
from outlast.runtime.manager import Manager
from outlast.runtime.standby import Standby
from outlast.runtime.watched import Watched

log = logging.getLogger(__name__)
_TLS_BUFFER = 32 * 1024  # two records of the largest size


class Candidate:
    """Stands by with warm caches, leads until the Lease is lost, and then stands by again with nothing carried over."""

    def __init__(self, api: Api, signalled: asyncio.Event) -> None:
        # A container that restarts has its pod's name again, and so gets its Lease back at once.
        identity = os.environ.get("POD_NAME") or f"{socket.gethostname()}-{secrets.token_hex(4)}"
        self._api = api
        self._signalled = signalled
        self._lease = Lease(api, identity)
        self._task: asyncio.Task[None] | None = None
        self._standby: Standby | None = None
        self.manager: Manager | None = None
        self.metrics = Metrics(api.transport.requests, lambda: self._lease.held)

    def why_unready(self) -> str | None:
        if self._task is None:
            return "it has not started"
        is_warm = (self._standby and self._standby.is_warm) or (self.manager and self.manager.is_ready)
        return None if is_warm else "the caches are not complete"

    def why_dead(self) -> str | None:
        """Say why a restart is needed. A failure to reach the API server is no reason, since a restart cures none."""
        if self._task and self._task.done() and not self._task.cancelled():
            return f"it no longer stands for the Lease, after a {type(self._task.exception()).__name__}"
        if self._standby and self._standby.has_failed and not self.manager:
            return "it has failed as a standby, and would never become ready"
        return None

    def start(self) -> None:
        self._task = asyncio.create_task(self._stand())

    async def stop(self) -> None:
        if self._task:
            self._task.cancel()
            await asyncio.wait([self._task])
        # First, since the next leader waits for it and the caches write nothing.
        await self._lease.release(self._standby.watched.positions() if self._standby and self.manager else "")
        await self._drop_caches()

    async def _drop_caches(self) -> None:
        standby, self._standby = self._standby, None
        if standby:
            await standby.watched.close()

    async def _stand(self) -> None:
        while True:
            log.info("waiting for the Lease")
            self._standby = standby = Standby(Watched(self._api, self._lease.check, self._signalled))
            try:
                await self._lease.acquire(on_wait=standby.start)
            finally:
                await standby.stop()
            log.info("leading")
            standby.watched.catch_up(self._lease.note)
            self.manager = Manager(standby.watched, self.metrics, standby.damaged)
            tasks = [asyncio.create_task(self.manager.run()), asyncio.create_task(self._lease.keep())]
            try:
                done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
            finally:
                for task in tasks:
                    task.cancel()
                await asyncio.wait(tasks)
            self.manager = None
            log.warning("no longer leading", exc_info=done.pop().exception())
            await self._drop_caches()
            await asyncio.sleep(1)


def life_cycle(candidate: Candidate) -> kopf.OperatorRegistry:
    """The handlers of the run of kopf that lasts as long as the process."""
    handlers = kopf.OperatorRegistry()

    @kopf.on.startup(registry=handlers)
    async def start(**_: Any) -> None:
        candidate.start()

    @kopf.on.probe(registry=handlers)
    async def election(**_: Any) -> str:
        return candidate.why_dead() or "ok"

    @kopf.on.cleanup(registry=handlers)
    async def stop(**_: Any) -> None:
        await candidate.stop()

    @kopf.on.login(registry=handlers)
    async def never(**_: Any) -> None:
        """This run makes no call to the API server, so no answer of the server's can end it."""
        await asyncio.Event().wait()

    return handlers


async def operate(login: Login, address: tuple[str, int] | None) -> None:
    """Run the operator until SIGTERM or SIGINT."""
    # By default asyncio holds 256 KiB for each TLS connection, and allocates as much again for each read.
    sslproto.SSLProtocol.max_size = _TLS_BUFFER
    async with AsyncExitStack() as stack:
        await stack.enter_async_context(collecting())
        api = await stack.enter_async_context(connect(login))
        signalled = asyncio.Event()
        candidate, liveness = Candidate(api, signalled), None
        if address:
            liveness = loopback_url()
            await stack.enter_async_context(serving(*address, candidate.metrics, liveness, candidate.why_unready))
        log.info("outlast %s, for %s", __version__, api.transport.target.server)
        await run_kopf(life_cycle(candidate), until=signalled, signalled=signalled, liveness=liveness)
