"""`python -m benchmarks.soak`: first with restarts of the operator, then without, to see that its memory stays flat."""

import random
import statistics
import sys
import time
from collections.abc import Container

import click
import psutil

from benchmarks.soak.actions import RESTARTING, Action
from benchmarks.soak.rounds import play_deck, populate
from benchmarks.soak.world import World
from testkit.clusters.control_plane import ControlPlane
from testkit.clusters.workspace import OwnedWorkspace
from testkit.harness import sharing
from testkit.harness.findings import Findings
from testkit.harness.operator import Operator
from testkit.harness.proxy import Proxy

_MIB = 1 << 20
_GROWTH = 1.05
_FEWEST_SAMPLES = 9


def _play(world: World, seconds: float, without: Container[Action], fewest: int) -> list[tuple[float, int]]:
    """Play decks of actions. Returns the operator's resident MiB and number of open files after each round."""
    deadline, samples = time.monotonic() + seconds, []
    while time.monotonic() < deadline or len(samples) < fewest:
        for played in play_deck(world, without):
            process = psutil.Process(world.operator.pid)
            samples.append((process.memory_info().rss / _MIB, process.num_fds()))
            print(f"{samples[-1][0]:6.1f} MiB {samples[-1][1]:3} files  {played}", flush=True)
        found = Findings(world.cluster.workspace.directory).claim()
        assert not found, "\n".join(found)
    return samples


def _soak(world: World, seconds: float) -> None:
    populate(world)
    _play(world, seconds / 3, (), 1)
    print("From here on, one process:")
    memory = [mib for mib, _ in _play(world, seconds * 2 / 3, RESTARTING, _FEWEST_SAMPLES)]
    third = len(memory) // 3  # the first is for warming up
    middle, last = statistics.median(memory[third:-third]), statistics.median(memory[-third:])
    assert last <= middle * _GROWTH, f"memory grew from {middle:.1f} to {last:.1f} MiB"
    print(f"Every promise held. Memory: {middle:.1f} MiB in the middle third, {last:.1f} MiB in the last.")


@click.command()
@click.option("--minutes", type=click.FloatRange(0), default=45, show_default=True)
@click.option("--seed", type=int, help="Repeat the actions of an earlier run. Default: random.")
def main(minutes: float, seed: int | None) -> None:
    """Do random things to a throwaway cluster, and check the promises after each round."""
    seed = random.randrange(10**6) if seed is None else seed
    print(f"Seed {seed}", flush=True)
    with OwnedWorkspace() as workspace:
        cluster, namespaces = sharing.started(ControlPlane(workspace)), ["team-a", "team-b"]
        cluster.apply({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}} for name in namespaces)
        with Proxy(cluster) as proxy:
            world = World(Operator(cluster).install(), proxy, "app", namespaces, seed)
            world.start_operator()
            try:
                _soak(world, minutes * 60)
            except AssertionError as error:
                sys.exit(f"{world.operator.daemon.tail()}\n\nFailed with --seed {seed}: {error}")


if __name__ == "__main__":
    main()
