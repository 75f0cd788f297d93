"""What the packages' admission policies cost the API server, and the operator."""

import asyncio
import itertools
import json
import time
from collections.abc import AsyncIterator

from benchmarks import fleet
from benchmarks.bare import Call, Key, key_of
from benchmarks.results import Options, Result, median_ratio, none_of
from benchmarks.rig import Rig, fresh
from testkit.clusters.client import Object
from testkit.harness.packages import ask, is_catalog_current
from testkit.harness.waiting import eventually

REQUESTS, COMMANDS = 60, 5
NAMESPACE = "default"
BINDING = "ValidatingAdmissionPolicyBinding"


async def until_checked(rig: Rig, package: str, checked: bool) -> None:
    spec = {"package": package, "values": {"noSuchName": 1}}
    await asyncio.to_thread(eventually, lambda: bool(ask(rig.cluster, NAMESPACE, spec)) == checked, 120)


def deleting(rig: Rig, binding: Object) -> Call:
    return Call("DELETE", rig.admin.path(BINDING, key_of(binding)))


def recreating(rig: Rig, binding: Object) -> Call:
    metadata = {field: binding["metadata"][field] for field in ("name", "labels", "ownerReferences")}
    typed = {"apiVersion": "admissionregistration.k8s.io/v1", "kind": BINDING}
    return rig.admin.creating({**binding, **typed, "metadata": metadata})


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
        await asyncio.to_thread(eventually, lambda: is_catalog_current(rig.cluster), 120)
        await rig.stop()  # or it would put the bindings back

        bindings, _ = await rig.admin.list(BINDING)
        bindings.sort(key=lambda binding: binding["metadata"]["name"] == "outlast.app")
        assert len(bindings) >= size
        operands = (fleet.operand(Key(NAMESPACE, f"new-{n}"), package="other-0") for n in itertools.count())
        requests: dict[bool, list[float]] = {True: [], False: []}
        commands: dict[bool, list[float]] = {True: [], False: []}
        for turn, checked in enumerate((True, False, True)):  # in turns, so that a drift in the load hits both
            for binding in bindings if turn else ():  # the API server ignores a policy that has no binding
                await rig.admin.send(recreating(rig, binding) if checked else deleting(rig, binding))
            await until_checked(rig, "app", checked)  # the last to be written
            requests[checked] += [await rig.admin.timed(rig.admin.creating(next(operands))) for _ in range(REQUESTS)]
            commands[checked] += [time_kubectl(rig, next(operands)) for _ in range(COMMANDS)]
        against = f"with the policies of {size} packages / without"
        yield median_ratio(f"kubectl apply of a new Operand, {against}", commands[True], commands[False], 1.2)
        yield median_ratio(f"its one request, {against}", requests[True], requests[False], 1.2)

        await rig.admin.send(Call("DELETE", rig.cluster.path("Operand", None, NAMESPACE)))
        yield none_of(f"writes on a restart, {size} packages", (await rig.restart(probe[0]))[0])
        yield none_of(f"writes at rest, {size} packages", (await rig.rest(options.rest))[0])
