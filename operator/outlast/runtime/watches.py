"""The watches that kopf keeps for the leader, and how their events reach the caches."""

import asyncio
import contextlib
import contextvars
import itertools
import logging
from collections.abc import AsyncGenerator, Callable, Iterable
from typing import Any

import aiohttp

from outlast.api.objects import Obj
from outlast.kube.client import Api
from outlast.kube.errors import ApiError
from outlast.kube.informer import is_later
from outlast.kube.resources import Resource
from outlast.kube.transport import Transport
from outlast.runtime.embedded import run_kopf
from outlast.runtime.lean_kopf import kopf

log = logging.getLogger(__name__)

_PATIENCE = 15.0  # for a run that does not watch: kopf never looks again for a kind that was missing at its start
_LONGEST_PAUSE = 10.0
_POLL = 2.0


class KopfWatch:
    """One run of kopf that watches one kind, and is started again whenever it fails.

    kopf tells its handlers nothing of the state of the watch, so that is read from its requests as they pass.
    `on_list` hears that kopf has listed the kind, which means that it may have missed changes.
    """

    def __init__(
        self,
        api: Api,
        resource: Resource,
        signalled: asyncio.Event,
        on_event: Callable[[str, Obj], None],
        on_list: Callable[[], None],
        traces: Iterable[aiohttp.TraceConfig] = (),
    ) -> None:
        self.is_watching = False
        self.handler_context: contextvars.Context | None = None  # some of kopf's functions work only in a handler
        self._api = api
        self._resource = resource
        self._signalled = signalled
        self._on_event = on_event
        self._on_list = on_list
        self._traces = [self._trace(), *traces]

    async def run(self) -> None:
        """Keep the watch until cancelled."""
        pause, told = 0.25, ""
        while True:
            started = asyncio.get_running_loop().time()
            problem = await self._run_once()
            if problem and problem != told:
                log.warning("starting kopf's watch of %s again after: %s", self._resource.plural, problem)
            lasted = asyncio.get_running_loop().time() - started
            pause, told = 0.5 if lasted > _PATIENCE else min(pause * 2, _LONGEST_PAUSE), problem
            await asyncio.sleep(pause)

    async def _run_once(self) -> str:
        """Return why kopf failed, or "" if it was stopped for not watching."""
        stop = asyncio.Event()
        running = asyncio.create_task(run_kopf(self._handlers(), until=stop, signalled=self._signalled))
        try:
            await asyncio.wait([running], timeout=_PATIENCE)
            while self.is_watching and not running.done():
                await asyncio.wait([running], timeout=_PATIENCE)
        finally:
            stop.set()
            (outcome,) = await asyncio.gather(running, return_exceptions=True)
            self.is_watching, self.handler_context = False, None
        return "" if outcome is None else str(outcome) or type(outcome).__name__

    def _handlers(self) -> kopf.OperatorRegistry:
        handlers, logins, api, resource = kopf.OperatorRegistry(), itertools.count(), self._api, self._resource

        @kopf.on.login(registry=handlers)
        async def login(**_: Any) -> kopf.AiohttpSession:
            again = next(logins) > 0
            if again:  # after a 401. kopf gives up on credentials that it has seen, but takes a new session
                await asyncio.sleep(2)
            session = await api.transport.separate_session(renew=again)
            session.trace_configs.extend(self._traces)
            return kopf.AiohttpSession(server=api.transport.target.server, aiohttp_session=session)

        @kopf.on.event(resource.group, resource.version, resource.plural, registry=handlers)
        async def changed(event: Any, **_: Any) -> None:
            self.handler_context = contextvars.copy_context()
            if event["type"]:  # the items of a list have none
                self._on_event(event["type"], event["object"])

        return handlers

    def _trace(self) -> aiohttp.TraceConfig:
        async def ended(_session: object, _context: object, call: Any) -> None:
            code = call.response.status if hasattr(call, "response") else 0
            self._api.transport.requests[call.method, code] += 1
            if call.url.path.endswith(self._resource.path("")):
                self.is_watching = code == 200 and "watch" in call.url.query
                if code == 200 and "watch" not in call.url.query:
                    self._on_list()

        trace = aiohttp.TraceConfig()
        trace.on_request_end.append(ended)
        trace.on_request_exception.append(ended)
        trace.freeze()
        return trace


class _Feed:
    """kopf's events about one kind, in the form of a watch for an informer.

    kopf cannot say when its list is complete, or what was deleted while it was not watching. So the informer still
    lists: after each list of kopf's, and every few seconds for as long as kopf is not watching.
    """

    def __init__(self, api: Api, resource: Resource, signalled: asyncio.Event) -> None:
        self._waiting: asyncio.Queue[tuple[str, Obj] | None] = asyncio.Queue()  # None marks a gap
        put = self._waiting.put_nowait
        self.source = KopfWatch(api, resource, signalled, lambda type, obj: put((type, obj)), lambda: put(None))

    async def events(self, since: str) -> AsyncGenerator[tuple[str, Obj], None]:
        while True:
            try:
                async with asyncio.timeout(_POLL):
                    event = await self._waiting.get()
            except TimeoutError:
                if self.source.is_watching:
                    continue
                event = None
            if event is None:
                with contextlib.suppress(asyncio.QueueEmpty):
                    while True:
                        self._waiting.get_nowait()
                raise ApiError(410, "kopf may have missed changes")
            if is_later(event[1]["metadata"]["resourceVersion"], since):  # or the list has told of it already
                yield event


class KopfApi(Api):
    """The API, with the watches of some kinds kept by kopf. Each kind is for one informer, with no selector."""

    def __init__(
        self, transport: Transport, fence: Callable[[], None], kinds: Iterable[Resource], signalled: asyncio.Event
    ) -> None:
        super().__init__(transport, fence)
        self._feeds = {resource: _Feed(self, resource, signalled) for resource in kinds}
        self.watches = [feed.source for feed in self._feeds.values()]

    def watch(
        self, resource: Resource, namespace: str = "", *, since: str, **query: Any
    ) -> AsyncGenerator[tuple[str, Obj], None]:
        if feed := self._feeds.get(resource):
            return feed.events(since)
        return super().watch(resource, namespace, since=since, **query)
