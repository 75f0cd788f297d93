"""Installing a fleet from the start of the operator's process, and the bare calls that this is compared with."""

import asyncio
import time
from dataclasses import dataclass

from benchmarks import fleet, usage
from benchmarks.bare import Key
from benchmarks.results import Result, duration, progress, ratio
from benchmarks.rig import Rig, fresh
from testkit.harness.operator import Operator


@dataclass(frozen=True)
class Floor:
    seconds: float
    server: float  # processor time of the API server


@dataclass(frozen=True)
class Run:
    size: int
    seconds: float
    until_first: float  # until the first Operand is Installed
    own: float  # processor time of the operator and its workers
    server: float
    writes: int

    @property
    def each(self) -> float:
        return self.seconds / self.size

    def against(self, floor: Floor, measure: str, at_most: float | None) -> Result:
        detail = (
            f"the first after {duration(self.until_first)}; {self.writes / self.size:.1f} writes each; "
            f"CPU: operator {self.own:.1f} s, API server {self.server:.1f} s, and for the floor {floor.server:.1f} s"
        )
        return ratio(measure, self.seconds, floor.seconds, at_most, detail)

    def processor_time(self, measure: str, at_most: float) -> Result:
        return Result(measure, 1000 * self.own / self.size, " ms", at_most, "with the sandbox and the start-up")


def _server_seconds(rig: Rig) -> float:
    return usage.cpu_seconds(rig.cluster.workspace.daemon("kube-apiserver").pid)


async def floor(keys: list[Key]) -> Floor:
    """Bare server-side applies of the same objects over 16 connections, on a control plane of its own."""
    async with fresh() as rig:
        await rig.make_room(keys)
        calls = [[*map(rig.peer.applying, fleet.objects(key))] for key in keys]
        before = _server_seconds(rig)
        found = Floor(await rig.peer.flood_in_order(calls), _server_seconds(rig) - before)
    progress(f"the floor at {len(keys)} is {duration(found.seconds)}")
    return found


async def install(rig: Rig, keys: list[Key]) -> tuple[Run, usage.Memory]:
    """Create the Operands, start the operator, and return when all are Installed. Memory is still being sampled."""
    await rig.create(keys)
    before, server = await rig.writes(), _server_seconds(rig)
    moments: list[float] = []

    def note_first(key: Key) -> None:
        if not moments and fleet.is_installed(rig.operands.objects[key]):
            moments.append(time.perf_counter())

    rig.operands.listeners.append(note_first)
    started = rig.start()
    memory = usage.Memory(rig.operator.pid)
    took = await rig.operands.until(fleet.is_installed, keys) - started
    own, server = usage.cpu_seconds(rig.operator.pid), _server_seconds(rig) - server
    rig.operands.listeners.remove(note_first)
    writes = await rig.writes() - before
    progress(f"writes: {dict(writes.most_common())}")
    applied = len(rig.operands.objects[keys[0]]["status"]["objects"])
    assert applied == len(fleet.objects(keys[0])), "the floor applied other objects than the operator"
    return Run(len(keys), took, moments[0] - started, own, server, writes.total()), memory


async def until_warm(standby: Operator) -> None:
    """Wait until a standby is ready and its processor has gone quiet."""
    while not standby.is_ready():
        assert standby.running, "the standby has ended"
        await asyncio.sleep(0.2)
    await usage.last_busy(standby.pid, 1)


async def bare_list(rig: Rig) -> float:
    """Return the seconds that it takes to fetch and decode the Operands and their objects, one kind after another."""
    kinds = {obj["kind"]: fleet.MANAGED for obj in fleet.objects(fleet.keys(1)[0])} | {"Operand": ""}
    started = time.perf_counter()
    for kind, labels in kinds.items():
        await rig.peer.list(kind, labels)
    return time.perf_counter() - started
