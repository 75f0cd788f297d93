"""Polling a registry costs nothing when nothing changes, and a registry that hangs holds up no Operand."""

import asyncio
import time
from collections.abc import AsyncIterator

from benchmarks import fleet
from benchmarks.bare import Key
from benchmarks.results import Options, Result, duration, median_ratio, none_of
from benchmarks.rig import Rig, fresh
from testkit.clusters.client import Object
from testkit.harness.handles import API_VERSION
from testkit.harness.waiting import eventually
from testkit.registries.front import Front
from testkit.registries.programs import Signer
from testkit.registries.repositories import Repository
from testkit.registries.servers import crane_registry

POLLS = 3
HANGING = 32  # more than the operator has workers
SAMPLES = 20
UNDELAYED = 1.25  # room for the noise between two medians


def source(package: str, host: str, **spec: object) -> Object:
    spec = {"package": package, "url": f"oci://{host}/{package}", "insecure": True, "interval": "1s", **spec}
    return {"apiVersion": API_VERSION, "kind": "TemplateSource", "metadata": {"name": package}, "spec": spec}


async def installs(rig: Rig, prefix: str) -> list[float]:
    keys, times = fleet.keys(SAMPLES, prefix), []
    await rig.make_room(keys)
    for key in keys:
        times.append(await rig.time_to_install(key))
        await asyncio.sleep(0.1)
    return times


async def wait_for_polls(front: Front, count: int) -> None:
    await asyncio.to_thread(eventually, lambda: front.polls() >= count, 120)


async def measure(options: Options) -> AsyncIterator[Result]:
    size = options.size(200)
    async with fresh() as rig:
        registry = crane_registry(rig.cluster.workspace.child("registry"))
        repository, signer = Repository(registry.host, "signed"), Signer(rig.cluster.workspace.directory / "keys")
        signer.sign(*(repository.release(f"1.{minor}.0") for minor in range(size)))
        (await rig.install(fleet.keys(1))).stop()

        with Front(registry.host) as front:
            async with rig.watch("TemplateSource") as sources:
                rig.cluster.create(source("signed", front.host, verify={"publicKeys": [signer.public_key]}))
                started = time.perf_counter()
                first = await sources.until(fleet.is_ready, [Key("", "signed")]) - started
                assert sources.objects[Key("", "signed")]["status"]["published"] == size
            fetched = len(front.downloads())
            assert fetched, "the first fetch showed no download, so seeing none proves nothing"
            await wait_for_polls(front, front.polls() + 2)
            front.log.clear()
            before = await rig.writes()
            await wait_for_polls(front, POLLS + 1)
            detail = f"the first fetch took {fetched} blobs and {duration(first)}"
            yield Result(
                f"blobs downloaded in {POLLS} polls of {size} signed versions", len(front.downloads()), "", 0, detail
            )
            yield none_of("writes in those polls", await rig.writes() - before)
            rig.cluster.delete("TemplateSource", "signed")
            await rig.settle()

        with Front() as front:
            front.hang()
            undisturbed = await installs(rig, "calm")
            for number in range(HANGING):
                rig.cluster.create(source(f"hanging-{number}", front.host))
            await wait_for_polls(front, 1)
            await rig.settle()
            disturbed = await installs(rig, "hung")
            measure = f"new Operand until Installed, with {HANGING} sources hanging / with none"
            yield median_ratio(measure, disturbed, undisturbed, UNDELAYED)
