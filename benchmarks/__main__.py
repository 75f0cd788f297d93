"""Measure outlast on real API servers. Times are ratios to bare calls in the same run. Keep the machine quiet."""

import argparse
import asyncio
import importlib
import os
import platform
import sys
import time
import traceback

import psutil

from benchmarks.results import Options, Result, print_table, progress
from testkit.clusters.tools import KUBERNETES

GROUPS = {
    "commands": "--help and render against a bare Python start",
    "idle": "a new Operand, a deleted Deployment, writes and memory, with 100 in place",
    "drift": "edits undone, and writes at rest, on restart and on a status change, with 500 in place",
    "rules": "a condition rule's delay, and runaway rules and templates",
    "plan": "`outlast plan` for 500 against the bare dry runs",
    "rollout": "a paced upgrade of 2,000 against an unpaced one",
    "resolving": "a new Operand with 10 and with 1,000 template versions",
    "sources": "polling 200 unchanged versions, and registries that hang",
    "releaser": "its memory and writes as it waits, and releasing 500",
    "scale": "installing 500 and 5,000 against the floor; memory; rest and restart at the last size",
    "crowd": "installing 500 and 2,000 in one namespace, against the floor",
    "memory": "memory at 10,000, of the leader and of a standby",
    "failover": "from the leader's clean stop until an edit is undone, with 5,000 in place",
    "clutter": "memory at 500, with and without 20,000 unrelated Secrets and ConfigMaps",
    "backlog": "a repair while 5,000 are being installed",
    "admission": "a new Operand with and without the admission policies of 100 packages",
    "charts": "100 Operands of a chart against helm install; memory with a large chart",
    "neighbour": "repairs and installs beside a tenant with each input at its limit; needs root for the memory cap",
}


def sizes(text: str) -> tuple[int, ...]:
    numbers = tuple(sorted(int(number) for number in text.split(",")))
    if numbers[0] < 1:
        raise ValueError(text)
    return numbers


def parse() -> tuple[list[str], Options]:
    listing = "groups:\n" + "\n".join(f"  {name:10} {summary}" for name, summary in GROUPS.items())
    parser = argparse.ArgumentParser(
        "python -m benchmarks",
        description=__doc__,
        epilog=listing,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("groups", nargs="*", metavar="GROUP", help="default: all")
    parser.add_argument(
        "--sizes", type=sizes, metavar="N[,N]", help="instead of each group's own; a group with one size takes the last"
    )
    parser.add_argument("--rest", type=float, default=60, metavar="SECONDS", help="how long to watch it rest (60)")
    parser.add_argument(
        "--noises", type=lambda text: tuple(text.split(",")), metavar="NAME[,NAME]", help="of `neighbour` (all)"
    )
    arguments = parser.parse_args()
    if unknown := [name for name in arguments.groups if name not in GROUPS]:
        parser.error(f"no group {unknown[0]!r}; choose from {', '.join(GROUPS)}")
    if sys.platform != "linux":
        parser.error("it reads memory and processor time from /proc, so it needs Linux")
    return arguments.groups or list(GROUPS), Options(arguments.sizes, arguments.rest, arguments.noises)


async def run(group: str, options: Options, rows: list[tuple[str, Result]]) -> None:
    async for result in importlib.import_module(f"benchmarks.groups.{group}").measure(options):
        rows.append((group, result))
        progress(f"{result.measure}: {result.figure}, {result.verdict} ({result.detail})")


def main() -> int:
    """A missed target is a finding, not a failure. Only a group that could not be measured fails the run."""
    groups, options = parse()
    load, rows, broken = os.getloadavg()[0], [], []
    try:
        for group in groups:
            started = time.monotonic()
            progress(f"== {group}: {GROUPS[group]}")
            try:
                asyncio.run(run(group, options, rows))
            except Exception:  # the other groups' figures are still worth having
                traceback.print_exc()
                broken.append(group)
            progress(f"== {group} took {time.monotonic() - started:.0f} s")
    finally:
        print_table(rows)
        print(
            f"\n{os.cpu_count()} cores ({platform.machine()}), {psutil.virtual_memory().total / 2**30:.0f} GiB, "
            f"load {load:.1f} at the start; Python {platform.python_version()}, Kubernetes {KUBERNETES}"
        )
    if options != Options():
        print("The targets are stated for the default sizes and rest, which this run did not use.")
    if broken:
        print(f"Could not be measured: {', '.join(broken)}")
    return 1 if broken else 0


if __name__ == "__main__":
    sys.exit(main())
