"""A repair goes ahead of Operands that wait to be installed."""

import asyncio
from collections.abc import AsyncIterator

from benchmarks import fleet
from benchmarks.results import Options, Result, median_ratio, percentile, ratio
from benchmarks.rig import fresh

SAMPLES = 40


async def measure(options: Options) -> AsyncIterator[Result]:
    size = options.size(5000)
    # An Operand to a sample: the operator rightly backs off from one that is edited again and again.
    keys, probes = fleet.keys(size), fleet.keys(SAMPLES, "probe")
    twin = probes[0]._replace(name="twin")
    async with fresh() as rig:
        await rig.install(probes)
        await rig.stop()
        await rig.create(keys)
        await rig.peer.send(rig.peer.applying(fleet.twin_deployment(twin, "example.org/twin")))
        repairs, applies = [], []
        async with rig.watch("Deployment", f"{fleet.MANAGED} in ({','.join(p.name for p in probes)})") as deployments:
            rig.start()
            await rig.operands.until(fleet.is_installed, keys[:1])
            for number, probe in enumerate(probes):
                if rig.operands.count(fleet.is_installed) - SAMPLES > 0.8 * size:
                    break
                repairs.append(await rig.time_to_repair(deployments, probe))
                applied = await rig.peer.timed(rig.peer.applying(fleet.twin_deployment(twin, f"example.org/{number}")))
                applies.append(applied)
                await asyncio.sleep(size / 50_000)
        assert repairs, "the backlog was gone before the first sample; use a larger size"
        yield median_ratio(f"repair while {size} are installed / bare apply under that load", repairs, applies, 5)
        yield ratio("the same, at the 90th percentile of each", percentile(repairs, 90), percentile(applies, 90), None)
