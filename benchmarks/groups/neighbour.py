"""A quiet namespace's repairs and installs, while one tenant takes each of its inputs to the limit in turn."""

import asyncio
import sys
import time
import traceback
from collections import Counter
from collections.abc import AsyncIterator
from dataclasses import replace
from functools import partial
from statistics import median

from benchmarks import fleet, usage
from benchmarks.bare import Key
from benchmarks.neighbour import packages, quiet, tenant
from benchmarks.neighbour.cap import LIMIT_MIB, Cap, capped
from benchmarks.neighbour.control import controlling
from benchmarks.neighbour.noises import NOISES
from benchmarks.results import Options, Result, duration, percentile, progress, ratio
from benchmarks.rig import Rig, fresh
from testkit.harness.operator import LEASE

SAMPLES = 40
_RENEW_DEADLINE = 10


async def measure(options: Options) -> AsyncIterator[Result]:
    if unknown := set(options.noises or ()) - NOISES.keys():
        raise LookupError(f"no noise {min(unknown)!r}; choose from {', '.join(NOISES)}")
    failed = []
    for name in options.noises or NOISES:
        try:
            with capped() as cap:
                async with fresh(unwatched=tenant.NAMESPACE) as rig:
                    async for result in _beside(name, rig, cap, options.size(SAMPLES)):
                        yield result
        except Exception:  # the other noises' figures are still worth having
            traceback.print_exc()
            failed.append(name)
    assert not failed, f"could not be measured: {', '.join(failed)}"


async def _beside(name: str, rig: Rig, cap: Cap, samples: int) -> AsyncIterator[Result]:
    probes, *new = (fleet.keys(samples, prefix) for prefix in ("probe", "first", "second", "third", "fourth"))
    await rig.make_room([key for keys in new for key in keys])
    tenant.admit(rig.cluster)
    packages.publish(rig.cluster)
    rig.program = (*cap.launcher, sys.executable, "-m", "outlast")
    memory = await rig.install(probes)
    async with rig.watch("Deployment") as deployments, rig.watch("Lease") as leases:
        operator = partial(quiet.sample, partial(rig.time_to_repair, deployments), rig.time_to_install, probes)
        calm = await operator(new[0], 0.03)
        renewals = quiet.Renewals(leases, Key(LEASE[2], LEASE[1]))
        with tenant.making(NOISES[name], rig.cluster) as (process, loud):
            while not await asyncio.to_thread(loud.wait, 1):
                assert process.is_alive(), "the tenant failed before its noise began"
            # Megabytes of Operands at once put the API server's own watches seconds behind, with no operator at all.
            behind = time.monotonic()
            await rig.create(fleet.keys(1, "sentinel"))
            progress(f"{name}: the noise is in full swing; the server was {duration(time.monotonic() - behind)} behind")
            started, used = time.monotonic(), usage.cpu_seconds(rig.operator.pid)
            noisy = await operator(new[1], 0.08)
            share = (usage.cpu_seconds(rig.operator.pid) - used) / (time.monotonic() - started)
            losses = renewals.losses + ((gap := renewals.longest_gap) > _RENEW_DEADLINE) + cap.kills()
            memory.stop()
            reasons, found = await _reasons(rig), _ratios(name, noisy, calm)
            if is_missed := any(result.verdict != "met" for result in found):
                await rig.stop()
                alone = await _control(rig, probes, new[2], 0.08)
            assert process.is_alive(), "the tenant stopped before the measuring did"
        if is_missed:
            floors = _ratios(f"{name}, with no operator", alone, await _control(rig, probes, new[3], 0.03))
            found += (replace(floor, at_most=None) for floor in floors)
    for result in found:
        yield result
    yield Result(f"{name}: the operator's share of a core", 100 * share, "%", None)
    yield Result(f"{name}: peak memory", memory.total, " MiB", LIMIT_MIB, f"{memory}; {reasons}")
    yield Result(f"{name}: Leases lost and processes killed", losses, "", 0, f"renewed every {duration(gap)} at worst")


async def _control(rig: Rig, running: list[Key], new: list[Key], pause: float) -> quiet.Times:
    await rig.create(fleet.keys(1, f"before-{new[0].name}"))  # so that the server has caught up with what came before
    async with controlling(rig) as control:
        return await quiet.sample(control.time_to_repair, control.time_to_install, running, new, pause)


def _ratios(name: str, noisy: quiet.Times, calm: quiet.Times) -> list[Result]:
    def compare(what: str, beside: list[float], without: list[float], at_most: int) -> Result:
        detail = f"{len(beside)} samples; the medians' ratio is {median(beside) / median(without):.1f}"
        return ratio(f"{name}: {what}", percentile(beside, 95), percentile(without, 95), at_most, detail)

    return [
        compare("a repair", noisy.repairs, calm.repairs, 3),
        compare("an install", noisy.installs, calm.installs, 5),
    ]


async def _reasons(rig: Rig) -> str:
    """What became of some of the tenant's Operands, to show that the noise was what it was meant to be."""
    path = rig.cluster.path("Operand", namespace=tenant.NAMESPACE)
    page = await asyncio.to_thread(rig.cluster.request, "GET", f"{path}?limit=30")
    found = Counter(fleet.condition(each, "Ready").get("reason", "waiting") for each in page["items"])
    return "its first Operands: " + (", ".join(f"{count} {reason}" for reason, count in found.most_common()) or "none")
