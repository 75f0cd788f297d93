"""A repair and an install by bare calls, with the operator stopped. They show what a noise does to the server."""

import time
from collections.abc import AsyncIterator
from contextlib import AbstractAsyncContextManager, asynccontextmanager

from benchmarks import fleet
from benchmarks.bare import Key
from benchmarks.neighbour.tenant import NAMESPACE
from benchmarks.rig import Rig
from benchmarks.watch import Watch, watching
from outlast.api.labels import FINALIZER

_INSTALLED = {"type": "Installed", "status": "True", "reason": "Bare", "lastTransitionTime": "2026-01-01T00:00:00Z"}


class Control:
    """Like any controller, it watches each kind in all namespaces, and makes its writes one after another."""

    def __init__(self, rig: Rig, deployments: Watch, operands: Watch) -> None:
        self._rig, self._deployments, self._operands = rig, deployments, operands

    async def time_to_repair(self, key: Key) -> float:
        peer, wanted = self._rig.peer, next(obj for obj in fleet.objects(key) if obj["kind"] == "Deployment")
        await self._rig.edit(key)
        started = time.perf_counter()
        await self._deployments.until(lambda seen: not fleet.is_repaired(seen), [key])
        await peer.send(peer.applying(wanted))
        return await self._deployments.until(fleet.is_repaired, [key]) - started

    async def time_to_install(self, key: Key) -> float:
        rig, peer = self._rig, self._rig.peer
        calls = [
            peer.patching("Operand", key, {"metadata": {"finalizers": [FINALIZER]}}),
            *map(peer.applying, fleet.objects(key)),
            peer.patching("Operand", key, {"status": {"conditions": [_INSTALLED]}}, "status"),
        ]
        await rig.admin.send(rig.admin.creating(fleet.operand(key)))
        started = time.perf_counter()
        await self._operands.until(bool, [key])
        await peer.timed(*calls)
        return await rig.operands.until(fleet.is_installed, [key]) - started


@asynccontextmanager
async def controlling(rig: Rig) -> AsyncIterator[Control]:
    """Open a `Control`. As with the operator, the server sends it the tenant's changes, but it skips them unread."""

    def watch(kind: str) -> AbstractAsyncContextManager[Watch]:
        unread = f'"namespace":"{NAMESPACE}"'.encode()
        return watching(rig.peer, kind, "", f"metadata.namespace!={NAMESPACE}", lambda: None, unread)

    async with watch("Deployment") as deployments, watch("Operand") as operands:
        yield Control(rig, deployments, operands)
