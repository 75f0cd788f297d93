"""Installing many Operands in one namespace."""

from collections.abc import AsyncIterator

from benchmarks import fleet, installing
from benchmarks.results import Options, Result, ratio
from benchmarks.rig import fresh

SIZES = (500, 2000)


async def measure(options: Options) -> AsyncIterator[Result]:
    sizes, first_each = options.sizes or SIZES, None
    for size in sizes:
        keys = fleet.keys(size, per_namespace=size)
        floor = await installing.floor(keys)
        async with fresh() as rig:
            run, memory = await installing.install(rig, keys)
            memory.stop()
        limit = None if size > SIZES[0] else 1.8
        yield run.against(floor, f"start until {size} in one namespace are Installed / floor", limit)
        yield run.processor_time(f"processor time per Operand, {size} in one namespace", 8)
        if first_each:
            yield ratio(f"time per Operand in one namespace, {size} / {sizes[0]}", run.each, first_each, 1.2)
        first_each = first_each or run.each
