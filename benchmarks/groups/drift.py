"""Undoing edits, and doing nothing when there is nothing to do."""

import asyncio
import statistics
from collections import Counter
from collections.abc import AsyncIterator, Awaitable

from benchmarks import fleet
from benchmarks.results import Options, Result, median_ratio, none_of, percentile, ratio
from benchmarks.rig import Rig, fresh

SAMPLES = 300


async def renders_caused_by(rig: Rig, action: Awaitable[object]) -> float:
    before = rig.operator.metrics()["outlast_renders_total"]
    await action
    await rig.settle()
    return rig.operator.metrics()["outlast_renders_total"] - before


async def measure(options: Options) -> AsyncIterator[Result]:
    size = options.size(500)
    keys = fleet.keys(size)
    twin = keys[0]._replace(name="twin")
    async with fresh() as rig:
        (await rig.install(keys)).stop()
        writes, _ = await rig.rest(options.rest)
        yield none_of(f"writes at rest, {size}", writes, f"in {options.rest:g} s")

        repairs, applies = [], []
        await rig.peer.send(rig.peer.applying(fleet.twin_deployment(twin, "example.org/twin")))
        async with rig.watch("Deployment", fleet.MANAGED) as deployments:
            for key in keys[:SAMPLES]:
                applies.append(await rig.peer.timed(rig.peer.applying(fleet.twin_deployment(twin, key.name))))
                repairs.append(await rig.time_to_repair(deployments, key))
                await asyncio.sleep(0.05)
        yield median_ratio(f"edit until undone, {size} / bare apply", repairs, applies, 10)
        yield ratio("the same, at the 99th percentile", percentile(repairs, 99), statistics.median(applies), 30)

        await rig.make_ready(keys)
        before = await rig.writes()
        changes = [rig.admin.patching("Deployment", key, {"status": {"collisionCount": 1}}, "status") for key in keys]
        renders = await renders_caused_by(rig, rig.admin.flood(changes))
        writes = await rig.writes() - before - Counter({"PATCH deployments/status": size})
        yield none_of(f"writes after {size} status-only changes", writes)
        new_values = rig.admin.patching("Operand", keys[0], {"spec": {"values": {"image": "example.org/app:2"}}})
        control = await renders_caused_by(rig, rig.admin.send(new_values))
        assert control, "a real render went unseen, so seeing none proves nothing"
        yield Result("renders after those changes", renders, "", 0, f"one change of values causes {control:g}")

        await rig.make_ready(keys)
        writes, _, _ = await rig.restart(keys[-1])
        yield none_of(f"writes on restart, {size}", writes)
