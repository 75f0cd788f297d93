"""Secrets and ConfigMaps that are none of outlast's business must cost it no memory."""

from collections.abc import AsyncIterator

from benchmarks import fleet
from benchmarks.results import Options, Result
from benchmarks.rig import fresh

PER_OPERAND = 40


async def peak(size: int, unrelated: int) -> float:
    async with fresh() as rig:
        keys = fleet.keys(size)
        await rig.make_room(keys)
        clutter = (
            {
                "apiVersion": "v1",
                "kind": ("Secret", "ConfigMap")[n % 2],
                "metadata": {"namespace": keys[n // 2 % size].namespace, "name": f"unrelated-{n}"},
                "data": {"content": "QUJD" * 256},
            }
            for n in range(unrelated)
        )
        await rig.admin.flood(map(rig.admin.creating, clutter))
        memory = await rig.install(keys)
        memory.stop()
        return memory.total


async def measure(options: Options) -> AsyncIterator[Result]:
    size = options.size(500)
    clean, cluttered = await peak(size, 0), await peak(size, size * PER_OPERAND)
    measure = f"more memory with {size * PER_OPERAND} unrelated objects, {size}"
    yield Result(measure, 100 * (cluttered / clean - 1), "%", 5, f"{cluttered:.1f} MiB / {clean:.1f} MiB")
