"""Installing many Operands against the floor, and then holding them."""

from collections.abc import AsyncIterator

from benchmarks import fleet, installing
from benchmarks.results import Options, Result, none_of, ratio
from benchmarks.rig import fresh

SIZES = (500, 5000)


async def measure(options: Options) -> AsyncIterator[Result]:
    sizes, first_each = options.sizes or SIZES, None
    for size in sizes:
        keys, large = fleet.keys(size), size > SIZES[0]
        floor = await installing.floor(keys)
        async with fresh() as rig:
            run, memory = await installing.install(rig, keys)
            yield run.against(floor, f"start until {size} are Installed / floor", None if large else 1.5)
            yield run.processor_time(f"processor time per Operand, {size}", 8)
            if first_each:
                yield ratio(f"time per Operand, {size} / {sizes[0]}", run.each, first_each, 1.3)
            first_each = first_each or run.each

            await rig.make_ready(keys)
            memory.stop()
            limit = 450 if large else 180
            yield Result(f"peak memory until {size} are Ready", memory.total, " MiB", limit, str(memory))
            if size != sizes[-1]:
                continue

            writes, share = await rig.rest(options.rest)
            yield none_of(f"writes at rest, {size}", writes, f"in {options.rest:g} s")
            yield Result(f"share of a core at rest, {size}", share, "%", 1, f"over {options.rest:g} s")
            listed = min([await installing.bare_list(rig) for _ in range(2)])
            writes, took, memory = await rig.restart(keys[-1])
            yield none_of(f"writes on restart, {size}", writes)
            yield ratio(f"restart until caught up, {size} / bare list", took, listed, 3)
            yield Result(f"peak memory on restart, {size}", memory.total, " MiB", limit, str(memory))
