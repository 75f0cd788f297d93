"""Finding cycles among the dependencies of one namespace's Operands."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

from outlast.api.objects import Obj

Edges = Mapping[str, tuple[str, ...]]
_NEARBY = 256  # edges that one pass follows by itself
_NAME_CHARS = 63


class Nearby(NamedTuple):
    is_certain: bool
    cycle: list[str] | None = None


def needs_of(spec: Obj) -> list[str]:
    """The Operands that this one depends on or takes outputs from."""
    producers = (source for source in spec.get("valuesFrom", ()) if source["kind"] == "Operand")
    return list(dict.fromkeys(each["name"] for each in (*spec.get("dependsOn", ()), *producers)))


def edges_of(spec: Obj) -> tuple[str, ...]:
    """The same as a graph holds them, without the names that no Operand can have."""
    return tuple(name for name in needs_of(spec) if len(name) <= _NAME_CHARS)


def nearby(edges: Edges, name: str) -> Nearby:
    """A cycle through this Operand, as far as a short walk can tell."""
    seen: set[str] = set()
    paths = [[name, need] for need in edges.get(name, ())]
    followed = len(paths)
    while paths and followed <= _NEARBY:
        path = paths.pop()
        if path[-1] == name:
            return Nearby(True, path)
        if path[-1] not in seen:
            seen.add(path[-1])
            followed += len(needs := edges.get(path[-1], ()))
            paths += ([*path, need] for need in needs)
    return Nearby(not paths)


def search(edges: Edges, found: dict[str, str]) -> Iterator[None]:
    """Enter in `found` each Operand that is on a cycle, with its next step on one.

    It follows each edge once (Tarjan's algorithm), and yields between Operands so that its caller can pause.
    """
    order: dict[str, int] = {}  # for those whose component is still open: their place in `pending`
    closed: set[str] = set()
    pending: list[str] = []
    for root in edges:
        trail = [] if root in closed else [_Visit.begin(root, edges, order, pending)]
        while trail:
            yield
            visit = trail[-1]
            for need in visit.rest:
                if need in order:
                    visit.low = min(visit.low, order[need])
                elif need in edges and need not in closed:
                    trail.append(_Visit.begin(need, edges, order, pending))
                    break
            else:
                trail.pop()
                if visit.low < order[visit.name]:
                    trail[-1].low = min(trail[-1].low, visit.low)
                    continue
                component = set(pending[visit.low :])
                del pending[visit.low :]
                closed |= component
                for name in component:
                    yield
                    del order[name]
                    if step := next((need for need in edges[name] if need in component), None):
                        found[name] = step


class _Visit:
    def __init__(self, name: str, rest: Iterator[str], low: int) -> None:
        self.name, self.rest, self.low = name, rest, low

    @classmethod
    def begin(cls, name: str, edges: Edges, order: dict[str, int], pending: list[str]) -> "_Visit":
        order[name] = len(pending)
        pending.append(name)
        return cls(name, iter(edges[name]), order[name])
