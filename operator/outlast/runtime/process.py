"""The operator's process. kopf starts and stops it; it leads whenever it holds the Lease.

Operands and sources come through informers of our own, not through kopf's handlers: kopf cannot tell when its first
list is complete, misses deletions after a 410, and exits when a watched CRD is deleted, which an uninstall does.
"""

import asyncio
import gc
import itertools
import logging
import os
import secrets
import signal
import socket
from contextlib import AsyncExitStack
from typing import Any, cast

from outlast import __version__
from outlast.controllers.metrics import Metrics
from outlast.kube.access.credentials import Login
from outlast.kube.client import Api, connect
from outlast.kube.lease import Lease
from outlast.runtime.endpoints import serving
from outlast.runtime.lean_kopf import kopf
from outlast.runtime.manager import Manager

log = logging.getLogger(__name__)


class Candidate:
    """Waits for the Lease, leads until it is lost, and waits again with nothing carried over."""

    def __init__(self, api: Api) -> None:
        # A container that restarts has its pod's name again, and so gets its Lease back at once.
        identity = os.environ.get("POD_NAME") or f"{socket.gethostname()}-{secrets.token_hex(4)}"
        self._api = api
        self._lease = Lease(api, identity)
        self._task: asyncio.Task[None] | None = None
        self.manager: Manager | None = None
        self.metrics = Metrics(api.transport.requests, lambda: self._lease.held)

    def why_unready(self) -> str | None:
        if self._task is None:
            return "it has not started"
        return "the caches are not complete" if self.manager and not self.manager.is_synced else None

    def start(self) -> None:
        self._task = asyncio.create_task(self._stand())

    async def stop(self) -> None:
        if self._task:
            self._task.cancel()
            await asyncio.wait([self._task])
        await self._lease.release()

    async def _stand(self) -> None:
        while True:
            log.info("waiting for the Lease")
            await self._lease.acquire()
            log.info("leading")
            self.manager = Manager(self._api.fenced(self._lease.check), self.metrics)
            tasks = [asyncio.create_task(self.manager.run()), asyncio.create_task(self._lease.keep())]
            try:
                done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
            finally:
                for task in tasks:
                    task.cancel()
                await asyncio.wait(tasks)
                self.manager = None
            log.warning("no longer leading", exc_info=done.pop().exception())
            await asyncio.sleep(1)


def _handlers(api: Api, candidate: Candidate) -> kopf.OperatorRegistry:
    registry, logins = kopf.OperatorRegistry(), itertools.count()

    @kopf.on.startup(registry=registry)
    async def start(**_: Any) -> None:
        candidate.start()

    @kopf.on.cleanup(registry=registry)
    async def stop(**_: Any) -> None:
        await candidate.stop()

    @kopf.on.login(registry=registry)
    async def login(**_: Any) -> kopf.AiohttpSession:
        again = next(logins) > 0
        if again:  # after a 401. kopf gives up on credentials that it has seen, but takes a new session
            await asyncio.sleep(2)
        session = await api.transport.separate_session(renew=again)
        return kopf.AiohttpSession(server=api.transport.target.server, aiohttp_session=session)

    @kopf.on.event("apiregistration.k8s.io", "v1", "apiservices", registry=registry)
    async def api_changed(**_: Any) -> None:
        if candidate.manager:
            candidate.manager.kinds_changed()

    return registry


def _settings() -> kopf.OperatorSettings:
    settings = kopf.OperatorSettings()
    settings.posting.enabled = False
    settings.scanning.disabled = True
    settings.networking.error_backoffs = itertools.repeat(5)
    settings.watching.server_timeout = 300
    settings.watching.client_timeout = 330
    settings.queueing.idle_timeout = 0.1
    return settings


def _report_unhandled(loop: asyncio.AbstractEventLoop, context: dict[str, Any]) -> None:
    """kopf's watch cannot be closed cleanly if it is stopped in mid-list. That is at exit, and harms nothing."""
    generator = context.get("asyncgen")
    if generator is None or not generator.ag_code.co_filename.startswith(os.path.dirname(kopf.__file__)):
        loop.default_exception_handler(context)


async def _run_kopf(registry: kopf.OperatorRegistry, stopping: asyncio.Event) -> None:
    others = asyncio.all_tasks()
    asyncio.get_running_loop().set_exception_handler(_report_unhandled)
    tasks = await kopf.spawn_tasks(
        registry=registry,
        settings=_settings(),
        standalone=True,
        clusterwide=True,
        stop_flag=stopping,
        identity=cast(Any, "outlast"),  # or kopf looks its user up in /etc/passwd, where a pod's user is not
    )
    for number in (signal.SIGINT, signal.SIGTERM):  # kopf's own handler fails on a second signal
        asyncio.get_running_loop().add_signal_handler(number, stopping.set)
    await kopf.run_tasks(tasks, ignored=others)


async def operate(login: Login, address: tuple[str, int] | None) -> None:
    """Until SIGTERM or SIGINT."""
    # Decoding JSON makes containers by the million and no cycles, so the collector's default pace is all cost.
    gc.freeze()
    gc.set_threshold(20_000, 10, 10)
    async with AsyncExitStack() as stack:
        api = await stack.enter_async_context(connect(login))
        candidate = Candidate(api)
        if address:
            await stack.enter_async_context(serving(*address, candidate.metrics, candidate.why_unready))
        log.info("outlast %s, for %s", __version__, api.transport.target.server)
        stopping = asyncio.Event()
        while not stopping.is_set():
            try:
                await _run_kopf(_handlers(api, candidate), stopping)
            except Exception as error:  # kopf exits on errors of its watch that pass by themselves
                log.warning("starting again after: %s", error)
                await asyncio.sleep(1)
