"""Handing over from a leader that stops cleanly to its standby."""

import asyncio
import signal
import statistics
import time
from collections import Counter
from collections.abc import AsyncIterator

from benchmarks import fleet, installing
from benchmarks.bare import Key
from benchmarks.results import Options, Result, duration, none_of, ratio
from benchmarks.rig import Rig, fresh
from testkit.harness.operator import Operator

HAND_OVERS = 3
LEASE = Key("outlast-state", "outlast")


async def hand_over(rig: Rig, standby: Operator, key: Key) -> float:
    """Seconds from SIGTERM until an edit is undone. It is made once the leader has let go, and so cannot undo it."""
    async with rig.watch("Deployment", f"{fleet.MANAGED}={key.name}") as deployments, rig.watch("Lease") as leases:
        leader, holder = rig.operator, rig.operator.lease_holder()
        rig.operator, started = standby, time.perf_counter()
        leader.daemon.send(signal.SIGTERM)
        await leases.until(lambda lease: lease["spec"].get("holderIdentity") != holder, [LEASE])
        await deployments.delay(await rig.edit(key), fleet.is_repaired)
        took = time.perf_counter() - started
    await asyncio.to_thread(leader.stop)
    return took


async def measure(options: Options) -> AsyncIterator[Result]:
    size = options.size(5000)
    keys, times, unwanted = fleet.keys(size), [], Counter[str]()
    async with fresh() as rig:
        (await rig.install(keys)).stop()
        listed = min([await installing.bare_list(rig) for _ in range(2)])
        for number in range(HAND_OVERS):
            standby = rig.operator.replica(str(number), wait=False)
            await installing.until_warm(standby)
            calls = {name: int(n) for name, n in standby.metrics().items() if "outlast_api_requests_total" in name}
            assert calls, "the standby counts no calls, so a count of its writes would prove nothing"
            unwanted.update({name: count for name, count in calls.items() if 'method="GET"' not in name})
            times.append(await hand_over(rig, standby, keys[-1 - number]))
            await rig.make_ready(keys)
    detail = f"the median of {', '.join(map(duration, times))}"
    measure = f"leader's clean stop until an edit is undone, {size} / bare list"
    yield ratio(measure, statistics.median(times), listed, 0.25, detail)
    yield none_of("writes by a standby", +unwanted)
