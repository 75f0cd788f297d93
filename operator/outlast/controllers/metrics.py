"""Prometheus metrics.

Counters start at zero before they count, because `rate` and `increase` miss whatever a series is born with. No label is
called `namespace`, `pod`, `service` or `job`, since Prometheus gives those to the operator's own pod.
"""

import heapq
import time
from collections import Counter as Tally
from collections.abc import Callable, Iterable, Iterator, Mapping, Sized
from itertools import chain, islice, product
from typing import TypeVar

from prometheus_client import CollectorRegistry, Counter, Histogram, ProcessCollector
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from outlast.api import conditions
from outlast.api.objects import Key, Obj
from outlast.api.record import Record
from outlast.decisions.operand.expiry import Validity, nearest_to_end
from outlast.decisions.operand.facts import Observation
from outlast.kube.resources import OPERANDS, PACKAGES, POLICIES, SOURCES, TEMPLATES

MOST_SERIES = 100  # of a metric whose labels name objects
SLOW_PASS_SECONDS = 5  # it is the edge of a bucket, or the alert would guess

# A rule's condition is left out: tenants name those, and could make series without end.
_COUNTED = frozenset({*conditions.SUMMARY, *conditions.OPERAND})
_STATES = tuple(product(sorted(_COUNTED), ("True", "False", "Unknown")))
_FAILURES = tuple(product(("GET", "POST", "PUT", "PATCH", "DELETE"), (0, 401, 403, 429, 500, 502, 503, 504)))
_LONGEST_SILENCE = 120.0  # so that one slow pass cannot keep a new leader from reporting on the others

States = frozenset[tuple[str, str]]
Labels = TypeVar("Labels", bound=tuple[str, ...])


class Metrics(Collector):
    def __init__(self, requests: Mapping[tuple[str, int], int], is_leader: Callable[[], bool]) -> None:
        self.registry = CollectorRegistry()
        self.queues: dict[str, Sized] = {}
        self._requests = requests
        self._is_leader = is_leader
        self._unseen: set[Key] = set()
        self._silent_until: float | None = None  # None while it does not lead
        self._halted: Callable[[], Iterable[tuple[str, str]]] = tuple
        self._conditions: dict[Key, States] = {}
        self._shared: dict[States, States] = {}
        self._certificates: dict[Key, Validity] = {}
        self._contested: dict[Key, list[str]] = {}  # the kind of each object
        self._kinds: set[str] = set()
        self.passes = Histogram(
            "outlast_pass_seconds",
            "How long a pass took.",
            ["kind"],
            registry=self.registry,
            buckets=(0.001, 0.005, 0.025, 0.1, 0.5, 2, SLOW_PASS_SECONDS, 10, 60),
        )
        for resource in (OPERANDS, TEMPLATES, SOURCES, POLICIES, PACKAGES):
            self.passes.labels(resource.kind)
        self.repairs = Counter("outlast_repairs", "Objects put back.", ["kind"], registry=self.registry)
        self.rollbacks = Counter("outlast_rollbacks", "Revisions rolled back.", registry=self.registry)
        self.renders = Counter("outlast_renders", "Templates rendered.", registry=self.registry)
        ProcessCollector(registry=self.registry)
        self.registry.register(self)

    def lead(self, operands: Iterable[Key], halted: Callable[[], Iterable[tuple[str, str]]]) -> None:
        """Report on the cluster once each of these has had a pass, since a count before then would clear alerts.

        `halted` gives the kind and the name of each template or policy whose rollout has halted.
        """
        self._unseen = set(operands) - self._conditions.keys()
        self._silent_until = time.monotonic() + _LONGEST_SILENCE
        self._halted = halted

    def step_down(self) -> None:
        self._silent_until, self._halted = None, tuple
        for known in (self._conditions, self._certificates, self._contested, self.queues):
            known.clear()

    def operand_is(self, key: Key, stored: list[Obj] | None) -> None:
        """Take in an Operand's conditions, or None if it has gone."""
        self._unseen.discard(key)
        if stored is None:
            for known in (self._conditions, self._certificates, self._contested):
                known.pop(key, None)
        else:
            states = frozenset((c["type"], c["status"]) for c in stored if c["type"] in _COUNTED)
            self._conditions[key] = self._shared.setdefault(states, states)

    def note(self, seen: Observation) -> None:
        """Take in the observation with which a pass ended."""
        key, deployed = seen.key, seen.deployed
        self.note_certificates(key, seen.record)
        self._contested.pop(key, None)
        if deployed:
            for kind in {ref.kind for ref in deployed.live} - self._kinds:
                self._kinds.add(kind)
                self.repairs.labels(kind)
            if deployed.next_repair is not None:
                self._contested[key] = [ref.kind for ref in deployed.drift]

    def note_certificates(self, key: Key, record: Record) -> None:
        self._certificates.pop(key, None)
        if validity := nearest_to_end(record):
            self._certificates[key] = validity

    def collect(self) -> Iterator[Metric]:
        is_leader = self._is_leader()
        yield GaugeMetricFamily("outlast_leader", "1 while this process holds the Lease.", is_leader)
        requests = CounterMetricFamily(
            "outlast_api_requests", "Calls to the API server; code 0 had no answer.", labels=["method", "code"]
        )
        for (method, code), count in {**dict.fromkeys(_FAILURES, 0), **self._requests}.items():
            requests.add_metric([method, str(code)], count)
        yield requests
        if is_leader:
            depths = {(name,): len(queue) for name, queue in self.queues.items()}
            yield _gauge("outlast_queue_depth", "Keys that wait for a pass.", ["queue"], depths)
        if is_leader and self._knows_all():
            yield from self._of_operands()
            yield from self._of_certificates()
            halted = dict.fromkeys(islice(self._halted(), MOST_SERIES), 1)
            yield _gauge("outlast_rollout_halted", "1 while a halt holds Operands back.", ["kind", "name"], halted)

    def _knows_all(self) -> bool:
        return self._silent_until is not None and (not self._unseen or time.monotonic() > self._silent_until)

    def _of_operands(self) -> Iterator[Metric]:
        counts: dict[tuple[str, ...], float] = dict.fromkeys(_STATES, 0)
        for states, count in Tally(self._conditions.values()).items():
            for state in states:
                counts[state] = counts.get(state, 0) + count
        yield _gauge("outlast_operands", "Operands by condition.", ["condition", "status"], counts)
        tally = Tally(chain.from_iterable(self._contested.values()))
        contested = {(kind,): tally[kind] for kind in sorted(self._kinds)}
        yield _gauge("outlast_contested_objects", "Objects whose every repair is undone.", ["kind"], contested)

    def _of_certificates(self) -> Iterator[Metric]:
        """One for each namespace, so that no tenant can crowd out another's."""
        nearest: dict[str, tuple[float, Key]] = {}
        for key, validity in self._certificates.items():
            candidate = validity.near_end_at, key
            nearest[key.namespace] = min(candidate, nearest.get(key.namespace, candidate))
        shown = {key: self._certificates[key] for _, key in heapq.nsmallest(MOST_SERIES, nearest.values())}
        labels = ["operand_namespace", "operand"]
        yield _gauge(
            "outlast_certificate_expiry_timestamp_seconds",
            "When the certificate expires that is nearest to its end in a namespace.",
            labels,
            {key: validity.end for key, validity in shown.items()},
        )
        lifetimes = {key: validity.end - validity.start for key, validity in shown.items()}
        yield _gauge("outlast_certificate_lifetime_seconds", "That certificate's whole life.", labels, lifetimes)


def _gauge(name: str, meaning: str, labels: list[str], values: Mapping[Labels, float]) -> Metric:
    gauge = GaugeMetricFamily(name, meaning, labels=labels)
    for label_values, value in values.items():
        gauge.add_metric(label_values, value)
    return gauge
