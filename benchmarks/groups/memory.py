"""The memory that a large fleet takes, in the leader and in a standby."""

from collections.abc import AsyncIterator

from benchmarks import fleet, installing, usage
from benchmarks.results import Options, Result
from benchmarks.rig import fresh


async def measure(options: Options) -> AsyncIterator[Result]:
    size = options.size(10_000)
    async with fresh() as rig:
        memory = await rig.install(fleet.keys(size))
        memory.stop()
        yield Result(f"peak memory until {size} are Ready", memory.total, " MiB", 400, str(memory))

        standby = rig.operator.replica(wait=False)
        memory = usage.Memory(standby.pid)
        await installing.until_warm(standby)
        memory.stop()
        yield Result(f"peak memory of a standby until it is ready, {size}", memory.total, " MiB", 400, str(memory))
