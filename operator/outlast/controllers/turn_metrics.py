"""Metrics that say who is busy, and what the others wait for."""

from collections.abc import Iterator
from dataclasses import dataclass

from prometheus_client.core import GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from outlast.turns.turn import Shares

_NAMED = 10


@dataclass(eq=False)
class TurnMetrics(Collector):
    shares: Shares

    def collect(self) -> Iterator[Metric]:
        shares = self.shares
        waiting = GaugeMetricFamily("outlast_turns_waiting", "Passes that wait for their turn.", labels=["resource"])
        waiting.add_metric(["loop"], len(shares.pacer))
        waiting.add_metric(["api"], len(shares.seats))
        waiting.add_metric(["sandbox"], sum(map(len, shares.parking.values())))
        waiting.add_metric(["memory"], sum(map(len, shares.room.values())))
        heavy = GaugeMetricFamily(
            "outlast_heavy_namespace", "1 while a namespace gives way to the others.", labels=["operand_namespace"]
        )
        for name in shares.flows.heavy()[:_NAMED]:
            heavy.add_metric([str(name)], 1)
        yield from (waiting, heavy)
