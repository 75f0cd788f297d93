"""The fair queue, which passes, steps, API calls and the sandbox's jobs all wait in."""

import heapq
from collections import OrderedDict
from collections.abc import Callable, Hashable, Iterator
from itertools import chain, count
from typing import Generic, TypeVar

from outlast.turns.flows import Flow

T = TypeVar("T", bound=Hashable)


class _Waiting(Generic[T]):
    """One flow's items, oldest first."""

    def __init__(self, flow: Flow) -> None:
        self.flow = flow
        self.first: OrderedDict[T, None] = OrderedDict()
        self.rest: OrderedDict[T, None] = OrderedDict()


class Line(Generic[T]):
    """Light flows come before heavy ones, and among each the one that has cost least. Equals take turns."""

    def __init__(self) -> None:
        self._places: dict[T, _Waiting[T]] = {}
        self._flows: dict[Flow, _Waiting[T]] = {}
        # Of light flows, and of heavy ones. A flow that has been charged since it was filed is refiled at the top.
        self._heaps: tuple[list[tuple[float, int, _Waiting[T]]], ...] = ([], [])
        self._order = count()

    def __len__(self) -> int:
        return len(self._places)

    def __contains__(self, item: T) -> bool:
        return item in self._places

    def __iter__(self) -> Iterator[T]:
        return iter(list(self._places))

    def push(self, flow: Flow, item: T, *, first: bool = False) -> None:
        """An item that waits already keeps its place. `first` puts a new one before the flow's ordinary items."""
        if item in self._places:
            return
        if (waiting := self._flows.get(flow)) is None:
            waiting = self._flows[flow] = _Waiting(flow)
            self._file(waiting)
        (waiting.first if first else waiting.rest)[item] = None
        self._places[item] = waiting

    def discard(self, item: T) -> None:
        if (waiting := self._places.pop(item, None)) is not None:
            del (waiting.first if item in waiting.first else waiting.rest)[item]
            if not (waiting.first or waiting.rest):
                del self._flows[waiting.flow]
            if not self._places:
                for heap in self._heaps:
                    heap.clear()

    def pop(
        self,
        admits: Callable[[Flow], bool] | None = None,
        fits: Callable[[T], bool] | None = None,
        *,
        only_light: bool = False,
    ) -> T | None:
        """Remove the next item that `fits`, of a flow that `admits` lets in. The caller charges the flow."""
        for is_heavy, heap in enumerate(self._heaps[:1] if only_light else self._heaps):
            passed, found = [], None
            while heap and found is None:
                level, _, waiting = entry = heapq.heappop(heap)
                flow = waiting.flow
                if self._flows.get(flow) is not waiting:
                    continue
                if level != flow.level or (not is_heavy and flow.is_heavy):
                    self._file(waiting, at_least=is_heavy)
                    continue
                if admits is None or admits(flow):
                    items = chain(waiting.first, waiting.rest)
                    found = next(filter(fits, items) if fits else items, None)
                if found is None:
                    passed.append(entry)
                else:
                    self._file(waiting)
            for entry in passed:
                heapq.heappush(heap, entry)
            if found is not None:
                self.discard(found)
                return found
        return None

    def _file(self, waiting: _Waiting[T], at_least: int = 0) -> None:
        heap = self._heaps[max(waiting.flow.is_heavy, at_least)]
        heapq.heappush(heap, (waiting.flow.level, next(self._order), waiting))
