"""The dependencies of each namespace's Operands, and the cycles among them."""

import asyncio
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass, field

from outlast.api.objects import Key
from outlast.decisions import cycles

_GATHERING = 0.05  # seconds for which changes are collected before a search
_RESTING = 20  # times as long as a search took, before the next
_STEPS = 200  # of a search, between two turns of the event loop


@dataclass
class _Graph:
    edges: dict[str, tuple[str, ...]] = field(default_factory=dict)
    size: int = 0
    on_cycle: dict[str, str] = field(default_factory=dict)  # as of the last search, each with its next step
    unsearched: set[str] = field(default_factory=set)  # whose own edges no search has begun with
    searching: set[str] = field(default_factory=set)
    askers: set[str] = field(default_factory=set)  # who were told that it is not known yet
    lock: asyncio.Lock = field(default_factory=asyncio.Lock)
    task: asyncio.Task[None] | None = None


class Graphs:
    """A pass walks a short way by itself. What lies further is searched once for many changes, in the background."""

    def __init__(self, wake: Callable[[Key], None]) -> None:
        self._wake = wake
        self._graphs: dict[str, _Graph] = {}

    def size(self, namespace: str) -> int:
        return self._graphs[namespace].size if namespace in self._graphs else 0

    def enter(self, key: Key, edges: tuple[str, ...]) -> None:
        graph = self._graphs.get(key.namespace)
        if edges == (graph.edges.get(key.name, ()) if graph else ()):
            return
        graph = graph or self._graphs.setdefault(key.namespace, _Graph())
        graph.size += len(edges) - len(graph.edges.pop(key.name, ()))
        if edges:
            graph.edges[key.name] = tuple(map(sys.intern, edges))
        graph.unsearched.add(key.name)
        graph.task = graph.task or asyncio.create_task(self._keep_up(key.namespace, graph))

    def cycle(self, key: Key) -> cycles.Nearby:
        """The Operand is woken when the answer changes, or becomes certain."""
        graph, name = self._graphs.get(key.namespace), key.name
        if graph is None:
            return cycles.Nearby(True)
        if (near := cycles.nearby(graph.edges, name)).is_certain:
            return near
        if name in graph.unsearched or name in graph.searching:
            graph.askers.add(name)
            return near
        step = graph.on_cycle.get(name)
        return cycles.Nearby(True, [name, step, "...", name] if step else None)

    async def catch_up(self) -> None:
        """Search what has changed, so that the first passes of a process say what those of the last one said."""
        for namespace, graph in list(self._graphs.items()):
            await self._search(namespace, graph)

    def stop(self) -> None:
        for graph in self._graphs.values():
            if graph.task:
                graph.task.cancel()
                graph.task = None

    async def _keep_up(self, namespace: str, graph: _Graph) -> None:
        await asyncio.sleep(_GATHERING)
        while graph.unsearched:
            await asyncio.sleep(_GATHERING + _RESTING * await self._search(namespace, graph))
        graph.task = None
        if not graph.edges:
            del self._graphs[namespace]

    async def _search(self, namespace: str, graph: _Graph) -> float:
        """Returns the processor time that it took."""
        async with graph.lock:
            graph.searching, graph.unsearched = graph.searching | graph.unsearched, set()  # the last may be cut short
            if not graph.searching:
                return 0
            found: dict[str, str] = {}
            spent = -time.thread_time()
            for step, _ in enumerate(cycles.search(dict(graph.edges), found), 1):
                if step % _STEPS == 0:
                    spent += time.thread_time()
                    await asyncio.sleep(0)
                    spent -= time.thread_time()
            for name in graph.askers | {name for name, _ in found.items() ^ graph.on_cycle.items()}:
                self._wake(Key(namespace, name))
            graph.on_cycle, graph.searching, graph.askers = found, set(), set()
            return spent + time.thread_time()
