"""What pacing costs, with the real controllers and a stand-in for the kubelets."""

import time
from collections.abc import AsyncIterator
from typing import Any

from benchmarks import fleet
from benchmarks.bare import Key
from benchmarks.results import Options, Result, ratio
from benchmarks.rig import Rig, fresh
from testkit.clusters.client import Object


async def upgrade(rig: Rig, keys: list[Key], version: str, **spec: Any) -> tuple[float, int]:
    """Seconds until all are Ready on the version, and the most that were moving to it at once."""
    moving: set[Key] = set()
    most = 0

    def has_it(operand: Object) -> bool:
        return operand["status"].get("installedVersion") == version

    def count(key: Key) -> None:
        nonlocal most
        latest = rig.operands.objects[key]["status"]["history"][0]
        (moving.add if (latest["version"], latest["outcome"]) == (version, "Progressing") else moving.discard)(key)
        most = max(most, len(moving))

    rig.operands.listeners.append(count)
    await rig.admin.send(rig.admin.creating(fleet.template(version=version, **spec)))
    started = time.perf_counter()
    took = await rig.operands.until(lambda operand: has_it(operand) and fleet.is_ready(operand), keys) - started
    rig.operands.listeners.remove(count)
    assert most, "no Operand was seen to move, so the count proves nothing"
    await rig.settle(3)
    return took, most


async def measure(options: Options) -> AsyncIterator[Result]:
    size = options.size(2000)
    keys = fleet.keys(size)
    async with fresh(controllers=True) as rig:
        (await rig.install(keys, version="1.x")).stop()
        unpaced, most_unpaced = await upgrade(rig, keys, "1.1.0")
        paced, most = await upgrade(rig, keys, "1.2.0", rollout={"maxConcurrent": "25%"})
        yield ratio(f"upgrading {size} at maxConcurrent 25% / unpaced", paced, unpaced, 1.2)
        yield Result("most that moved at once", most, "", max(1, size // 4), f"unpaced: {most_unpaced}")
