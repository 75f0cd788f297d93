"""Prometheus metrics."""

from collections import Counter as Tally
from collections.abc import Callable, Iterator, Mapping, Sized

from prometheus_client import CollectorRegistry, Counter, Histogram, ProcessCollector
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from outlast.api import conditions
from outlast.api.objects import Key, Obj

# A rule's condition is left out: tenants name those, and could make series without end.
_COUNTED = frozenset({*conditions.SUMMARY, *conditions.OPERAND})


class Metrics(Collector):
    def __init__(self, requests: Mapping[tuple[str, int], int], is_leader: Callable[[], bool]) -> None:
        self.registry = CollectorRegistry()
        self.queues: dict[str, Sized] = {}
        self._requests = requests
        self._is_leader = is_leader
        self._conditions: dict[Key, frozenset[tuple[str, str]]] = {}
        self._shared: dict[frozenset[tuple[str, str]], frozenset[tuple[str, str]]] = {}
        self.passes = Histogram(
            "outlast_pass_seconds",
            "How long a pass took.",
            ["kind"],
            registry=self.registry,
            buckets=(0.001, 0.005, 0.025, 0.1, 0.5, 2, 10, 60),
        )
        self.repairs = Counter("outlast_repairs", "Objects put back.", ["kind"], registry=self.registry)
        self.rollbacks = Counter("outlast_rollbacks", "Revisions rolled back.", registry=self.registry)
        self.renders = Counter("outlast_renders", "Templates rendered.", registry=self.registry)
        ProcessCollector(registry=self.registry)
        self.registry.register(self)

    def operand_is(self, key: Key, stored: list[Obj] | None) -> None:
        if stored is None:
            self._conditions.pop(key, None)
        else:
            states = frozenset((c["type"], c["status"]) for c in stored if c["type"] in _COUNTED)
            self._conditions[key] = self._shared.setdefault(states, states)

    def step_down(self) -> None:
        self._conditions.clear()
        self.queues.clear()

    def collect(self) -> Iterator[Metric]:
        operands = GaugeMetricFamily("outlast_operands", "Operands by condition.", labels=["condition", "status"])
        for state, count in Tally(state for states in self._conditions.values() for state in states).items():
            operands.add_metric(state, count)
        depth = GaugeMetricFamily("outlast_queue_depth", "Keys that wait for a pass.", labels=["queue"])
        for name, queue in self.queues.items():
            depth.add_metric([name], len(queue))
        requests = CounterMetricFamily(
            "outlast_api_requests", "Calls to the API server; code 0 had no answer.", labels=["method", "code"]
        )
        for (method, code), count in self._requests.items():
            requests.add_metric([method, str(code)], count)
        leader = GaugeMetricFamily("outlast_leader", "1 while this process holds the Lease.", self._is_leader())
        yield from (operands, depth, requests, leader)
