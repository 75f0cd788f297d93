"""Choosing a version costs the same however many there are."""

import asyncio
from collections.abc import AsyncIterator

from benchmarks import fleet
from benchmarks.results import Options, Result, median_ratio
from benchmarks.rig import fresh

FEW = 10
SAMPLES = 30
FLAT = 1.25  # room for the noise between two medians


async def measure(options: Options) -> AsyncIterator[Result]:
    counts = {"few": FEW, "many": options.size(1000)}
    keys = {package: fleet.keys(SAMPLES, package) for package in counts}
    async with fresh() as rig:
        base = fleet.template()
        for package, count in counts.items():
            await rig.make_room(keys[package])
            specs = [base["spec"] | {"package": package, "version": f"1.{n}.0"} for n in range(count)]
            templates = (base | {"metadata": {"name": f"{package}-{s['version']}"}, "spec": s} for s in specs)
            await rig.admin.flood(map(rig.admin.creating, templates))
        (await rig.install(fleet.keys(1))).stop()

        times: dict[str, list[float]] = {package: [] for package in counts}
        for sample in range(SAMPLES):
            for package, count in counts.items():
                # A range of its own each time, so that no remembered answer hides the work.
                key = keys[package][sample]
                times[package].append(await rig.time_to_install(key, package=package, version=f">=0.{sample} <2"))
                assert rig.operands.objects[key]["status"]["installedVersion"] == f"1.{count - 1}.0"
                await asyncio.sleep(0.1)
        measure = f"new Operand until Installed, {counts['many']} versions / {FEW}"
        yield median_ratio(measure, times["many"], times["few"], FLAT)
