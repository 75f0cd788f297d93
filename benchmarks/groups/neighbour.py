"""A quiet namespace's repairs and installs, while one tenant takes each of its inputs to the limit in turn."""

import asyncio
import sys
import time
import traceback
from collections import Counter
from collections.abc import AsyncIterator

from benchmarks import fleet, usage
from benchmarks.bare import Key
from benchmarks.neighbour import packages, quiet, tenant
from benchmarks.neighbour.cap import LIMIT_MIB, Cap, capped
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
    probes, first, second = (fleet.keys(samples, prefix) for prefix in ("probe", "first", "second"))
    await rig.make_room([*first, *second])
    tenant.admit(rig.cluster)
    packages.publish(rig.cluster)
    rig.program = (*cap.launcher, sys.executable, "-m", "outlast")
    memory = await rig.install(probes)
    async with rig.watch("Deployment") as deployments, rig.watch("Lease") as leases:
        calm = await quiet.sample(rig, deployments, probes, first, 0.03)
        renewals = quiet.Renewals(leases, Key(LEASE[2], LEASE[1]))
        with tenant.making(NOISES[name], rig.cluster) as (process, loud):
            while not await asyncio.to_thread(loud.wait, 1):
                assert process.is_alive(), "the tenant failed before its noise began"
            # Megabytes of Operands at once put the API server's own watches seconds behind, with no operator at all.
            behind = time.monotonic()
            await rig.create(fleet.keys(1, "sentinel"))
            progress(f"{name}: the noise is in full swing; the server was {duration(time.monotonic() - behind)} behind")
            started, used = time.monotonic(), usage.cpu_seconds(rig.operator.pid)
            noisy = await quiet.sample(rig, deployments, probes, second, 0.08)
            share = (usage.cpu_seconds(rig.operator.pid) - used) / (time.monotonic() - started)
            assert process.is_alive(), "the tenant stopped before the measuring did"
        gap = renewals.longest_gap
    memory.stop()
    bare = f"a bare apply: {percentile(noisy.applies, 95) / percentile(calm.applies, 95):.1f}x"
    yield ratio(f"{name}: a repair", percentile(noisy.repairs, 95), percentile(calm.repairs, 95), 3, bare)
    lag = duration(percentile(noisy.announcements, 95))
    busy = f"the server announced it in {lag}; the operator used {share:.0%} of a core; {len(noisy.installs)} samples"
    yield ratio(f"{name}: an install", percentile(noisy.installs, 95), percentile(calm.installs, 95), 5, busy)
    yield Result(f"{name}: peak memory", memory.total, " MiB", LIMIT_MIB, f"{memory}; {await _reasons(rig)}")
    losses = renewals.losses + (gap > _RENEW_DEADLINE) + cap.kills()
    yield Result(f"{name}: Leases lost and processes killed", losses, "", 0, f"renewed every {duration(gap)} at worst")


async def _reasons(rig: Rig) -> str:
    """What became of some of the tenant's Operands, to show that the noise was what it was meant to be."""
    path = rig.cluster.path("Operand", namespace=tenant.NAMESPACE)
    page = await asyncio.to_thread(rig.cluster.request, "GET", f"{path}?limit=30")
    found = Counter(fleet.condition(each, "Ready").get("reason", "waiting") for each in page["items"])
    return "its first Operands: " + (", ".join(f"{count} {reason}" for reason, count in found.most_common()) or "none")
