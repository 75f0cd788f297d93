"""One thing at a time on an idle operator, with the real controllers and a stand-in for the kubelets."""

from collections.abc import AsyncIterator

from benchmarks import fleet
from benchmarks.bare import Call
from benchmarks.results import Options, Result, median_ratio, none_of
from benchmarks.rig import fresh

SAMPLES = 15


async def measure(options: Options) -> AsyncIterator[Result]:
    size = options.size(100)
    keys, newcomers, twins = fleet.keys(size), fleet.keys(SAMPLES, "new"), fleet.keys(SAMPLES, "twin")
    async with fresh(controllers=True) as rig:
        await rig.make_room(newcomers + twins)
        memory = await rig.install(keys)
        writes, _ = await rig.rest(options.rest)
        memory.stop()
        yield Result(f"peak memory, {size}", memory.total, " MiB", 120, str(memory))
        yield none_of(f"writes at rest, {size}", writes, f"in {options.rest:g} s")

        applies, installs, returns = [], [], []
        for key, twin in zip(newcomers, twins, strict=True):
            installs.append(await rig.time_to_install(key))
            await rig.operands.until(fleet.is_ready, [key])
            await rig.settle(0.2)
            applies.append(await rig.peer.timed(*map(rig.peer.applying, fleet.twins(twin))))
            await rig.settle(0.4)
        yield median_ratio("new Operand until Installed / bare apply of its objects", installs, applies, 10)

        async with rig.watch("Deployment", fleet.MANAGED) as deployments:
            for key in newcomers:
                deleted = await rig.admin.answer(Call("DELETE", rig.admin.path("Deployment", key)))
                uid = deleted["metadata"]["uid"]
                returns.append(await deployments.delay(deleted, lambda seen, uid=uid: seen["metadata"]["uid"] != uid))
                await rig.settle(0.4)
        yield median_ratio("deleted Deployment until back / bare apply of its Operand's objects", returns, applies, 20)
