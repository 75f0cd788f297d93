"""What the packages' admission policies cost the API server, and the operator."""

import asyncio
import itertools
import json
import time
from collections.abc import AsyncIterator

from benchmarks import fleet
from benchmarks.bare import Key
from benchmarks.results import Options, Result, median_ratio, none_of
from benchmarks.rig import Rig, fresh
from testkit.clusters.client import Object
from testkit.harness.packages import admission_objects, ask
from testkit.harness.waiting import eventually

ROUNDS, REQUESTS, COMMANDS = 2, 60, 8
NAMESPACE = "default"


async def until_checked(rig: Rig, package: str, checked: bool) -> None:
    spec = {"package": package, "values": {"noSuchName": 1}}
    await asyncio.to_thread(eventually, lambda: bool(ask(rig.cluster, NAMESPACE, spec)) == checked, 120)


def time_kubectl(rig: Rig, operand: Object) -> float:
    started = time.perf_counter()
    rig.cluster.kubectl("apply", "-f", "-", input=json.dumps(operand))
    return time.perf_counter() - started


async def measure(options: Options) -> AsyncIterator[Result]:
    size = options.size(100)
    async with fresh() as rig:
        await rig.admin.flood(rig.admin.creating(fleet.template(package=f"other-{n}")) for n in range(size - 1))
        probe = fleet.keys(1)
        await rig.install(probe)
        await asyncio.to_thread(eventually, lambda: len(admission_objects(rig.cluster)) >= 2 * size, 120)
        await rig.settle()
        yield none_of(f"writes on a restart, {size} packages", (await rig.restart(probe[0]))[0])
        yield none_of(f"writes at rest, {size} packages", (await rig.rest(options.rest))[0])
        await rig.stop()  # or it would put the policies back

        made = sorted(admission_objects(rig.cluster), key=lambda obj: obj["metadata"]["name"] == "outlast.app")
        operands = (fleet.operand(Key(NAMESPACE, f"new-{n}"), values={}) for n in itertools.count())
        requests: dict[bool, list[float]] = {True: [], False: []}
        commands: dict[bool, list[float]] = {True: [], False: []}
        for turn, checked in enumerate((True, False) * ROUNDS):  # in turns, so that a busy moment hits both
            for obj in made if turn else ():
                if checked:
                    rig.cluster.create({**obj, "metadata": {"name": obj["metadata"]["name"]}})
                else:
                    rig.cluster.delete(obj["kind"], obj["metadata"]["name"])
            await until_checked(rig, "app", checked)  # the last to be written
            requests[checked] += [await rig.admin.timed(rig.admin.creating(next(operands))) for _ in range(REQUESTS)]
            commands[checked] += [time_kubectl(rig, next(operands)) for _ in range(COMMANDS)]
        against = f"with the policies of {size} packages / without"
        yield median_ratio(f"kubectl apply of a new Operand, {against}", commands[True], commands[False], 1.2)
        yield median_ratio(f"its one request, {against}", requests[True], requests[False], 1.2)
