"""Installing many Operands against the floor, and then holding them."""

import time
from collections.abc import AsyncIterator

from benchmarks import fleet, usage
from benchmarks.results import Options, Result, duration, none_of, progress, ratio
from benchmarks.rig import Rig, fresh

SIZES = (500, 5000)


async def floor(size: int) -> float:
    """Bare server-side applies of the same objects over 16 connections, on a control plane of its own."""
    async with fresh() as rig:
        keys = fleet.keys(size)
        await rig.make_room(keys)
        return await rig.peer.flood_in_order([*map(rig.peer.applying, fleet.objects(key))] for key in keys)


async def bare_list(rig: Rig) -> float:
    """Fetching and decoding the Operands and their objects, one kind after another."""
    kinds = {obj["kind"]: fleet.MANAGED for obj in fleet.objects(fleet.keys(1)[0])} | {"Operand": ""}
    started = time.perf_counter()
    for kind, labels in kinds.items():
        await rig.peer.list(kind, labels)
    return time.perf_counter() - started


async def measure(options: Options) -> AsyncIterator[Result]:
    sizes, first_each = options.sizes or SIZES, None
    for size in sizes:
        keys, large = fleet.keys(size), size > SIZES[0]
        base = await floor(size)
        progress(f"the floor at {size} is {duration(base)}")
        async with fresh() as rig:
            await rig.create(keys)
            server, before = rig.cluster.workspace.daemon("kube-apiserver").pid, await rig.writes()
            server_used = usage.cpu_seconds(server)
            started = rig.start()
            memory = usage.Memory(rig.operator.pid)
            took = await rig.operands.until(fleet.is_installed, keys) - started
            own, server_used = usage.cpu_seconds(rig.operator.pid), usage.cpu_seconds(server) - server_used
            writes = await rig.writes() - before
            progress(f"writes: {dict(writes.most_common())}")
            applied = len(rig.operands.objects[keys[0]]["status"]["objects"])
            assert applied == len(fleet.objects(keys[0])), "the floor applied other objects than the operator"
            detail = (
                f"{writes.total() / size:.1f} writes each; CPU: operator {own:.1f} s, API server {server_used:.1f} s"
            )
            yield ratio(f"start until {size} are Installed / floor", took, base, None if large else 2.5, detail)
            if first_each:
                yield ratio(f"time per Operand, {size} / {sizes[0]}", took / size, first_each, 1.3)
            first_each = first_each or took / size

            await rig.make_ready(keys)
            memory.stop()
            limit = 450 if large else 180
            yield Result(f"peak memory until {size} are Ready", memory.total, " MiB", limit, str(memory))
            if size != sizes[-1]:
                continue

            writes, share = await rig.rest(options.rest)
            yield none_of(f"writes at rest, {size}", writes, f"in {options.rest:g} s")
            yield Result(f"share of a core at rest, {size}", share, "%", 1, f"over {options.rest:g} s")
            listed = min([await bare_list(rig) for _ in range(2)])
            writes, took, memory = await rig.restart(keys[-1])
            yield none_of(f"writes on restart, {size}", writes)
            yield ratio(f"restart until caught up, {size} / bare list", took, listed, 3)
            yield Result(f"peak memory on restart, {size}", memory.total, " MiB", limit, str(memory))
