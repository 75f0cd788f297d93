"""A fresh control plane with the shipped CRDs and RBAC, and the steps that the groups share.

By default it runs no controllers: on a small machine their ReplicaSets and pods would take most of the time, on both
sides of a ratio. `Rig.make_ready` then stands in for the Deployment controller.
"""

import asyncio
import re
import sys
import time
from collections import Counter
from collections.abc import AsyncIterator
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from typing import Any

from benchmarks import bare, fleet, usage
from benchmarks.bare import Bare, Call, Key, key_of
from benchmarks.results import progress
from benchmarks.watch import Watch, watching
from testkit.clusters.client import Object
from testkit.clusters.control_plane import CONTROLLERS, ControlPlane
from testkit.clusters.workspace import OwnedWorkspace
from testkit.harness.installation import NAMESPACE, SERVICE_ACCOUNT
from testkit.harness.operator import Operator

_WRITE = re.compile(
    r'^apiserver_request_total\{.*\bresource="([^"]+)".*subresource="([^"]*)".*'
    r'verb="(POST|PUT|PATCH|APPLY|DELETE|DELETECOLLECTION)".*\} (\S+)$',
    re.MULTILINE,
)
# The Lease is allowed. The rest is what the API server itself writes, and the token that starts an operator.
_NOT_COUNTED = ("leases/", "flowschemas/", "prioritylevelconfigurations/", "servicecidrs/", "serviceaccounts/token")


class Rig:
    operands: Watch

    def __init__(self, cluster: ControlPlane, admin: Bare, peer: Bare, *, controlled: bool, unwatched: str) -> None:
        self.cluster = cluster
        self.admin = admin
        self.peer = peer  # with the operator's identity, so that it pays the same for authorisation
        self.operator = Operator(cluster)
        self.program: tuple[object, ...] = (sys.executable, "-m", "outlast")
        self._controlled = controlled
        self._fields = unwatched and f"metadata.namespace!={unwatched}"
        self._expected = False

    def watch(self, kind: str, labels: str = "") -> AbstractAsyncContextManager[Watch]:
        return watching(self.admin, kind, labels, self._fields, lambda: self._expected and self.operator.pid)

    async def make_room(self, keys: list[Key]) -> None:
        """Create the namespaces that these Operands go in."""
        await self.admin.flood(map(self.admin.applying, fleet.namespaces(keys)))

    async def create(self, keys: list[Key], **spec: Any) -> None:
        await self.make_room(keys)
        await self.admin.flood(self.admin.creating(fleet.operand(key, **spec)) for key in keys)
        await self.operands.until(bool, keys)

    def start(self) -> float:
        """Start the operator without waiting for it. Returns the moment, by perf_counter, at which it began."""
        self.operator.start(program=self.program, wait=False)
        started, self._expected = time.perf_counter(), True
        progress(f"the operator is process {self.operator.pid}, and logs to {self.operator.daemon.log}")
        return started

    async def stop(self) -> None:
        self._expected = False
        await asyncio.to_thread(self.operator.stop)

    async def install(self, keys: list[Key], **spec: Any) -> usage.Memory:
        """Start the operator on these Operands, and wait until they are Ready and it rests."""
        await self.create(keys, **spec)
        self.start()
        memory = usage.Memory(self.operator.pid)
        await self.make_ready(keys)
        return memory

    async def make_ready(self, keys: list[Key]) -> None:
        await self.operands.until(fleet.is_installed, keys)
        if not self._controlled:
            deployments, _ = await self.admin.list("Deployment", fleet.MANAGED)
            behind = (d for d in deployments if d["status"].get("observedGeneration") != d["metadata"]["generation"])
            await self.admin.flood(map(self.marking_available, behind))
        await self.operands.until(fleet.is_ready, keys)
        await self.settle()

    def marking_available(self, deployment: dict[str, Any]) -> Call:
        return self.admin.patching("Deployment", key_of(deployment), fleet.available(deployment), "status")

    async def settle(self, quiet: float = 1) -> float:
        return await usage.last_busy(self.operator.pid, quiet)

    async def time_to_install(self, key: Key, **spec: Any) -> float:
        created = await self.admin.answer(self.admin.creating(fleet.operand(key, **spec)))
        return await self.operands.delay(created, fleet.is_installed)

    async def edit(self, key: Key) -> Object:
        """Change a Deployment's image as `kubectl edit` does."""
        edit = [{"op": "replace", "path": "/spec/template/spec/containers/0/image", "value": fleet.BY_HAND}]
        return await self.admin.answer(self.admin.patching("Deployment", key, edit, manager="kubectl-edit"))

    async def time_to_repair(self, deployments: Watch, key: Key) -> float:
        """Edit a Deployment, and see it undone. Then stand in for its controller."""
        delay = await deployments.delay(await self.edit(key), fleet.is_repaired)
        await self.admin.send(self.marking_available(deployments.objects[key]))
        return delay

    async def writes(self) -> Counter[str]:
        """Every attempt to write so far, by anyone, as the API server counts them. An audit log would slow it."""
        counts: Counter[str] = Counter()
        metrics = (await self.admin.send(Call("GET", "/metrics"))).decode()
        for resource, subresource, verb, count in _WRITE.findall(metrics):
            if not f"{resource}/{subresource}".startswith(_NOT_COUNTED):
                counts[f"{verb} {resource}/{subresource}".rstrip("/")] += int(float(count))
        assert counts["APPLY customresourcedefinitions"], "the API server's metrics do not show our own writes"
        return counts

    async def rest(self, seconds: float) -> tuple[Counter[str], float]:
        """Leave the operator alone. Returns the writes made meanwhile, and its share of a core in percent."""
        await self.settle(3)
        progress(f"resting for {seconds:g} s")
        before, used = await self.writes(), usage.cpu_seconds(self.operator.pid)
        await asyncio.sleep(seconds)
        share = 100 * (usage.cpu_seconds(self.operator.pid) - used) / seconds
        return await self.writes() - before, share

    async def restart(self, probe: Key) -> tuple[Counter[str], float, usage.Memory]:
        """Restart the operator. Returns the writes, the seconds until it had caught up, and its peak memory.

        It has caught up once it leads and its processor has gone quiet. A repair of `probe` then confirms that.
        """
        before = await self.writes()
        await self.stop()
        started = self.start()
        memory = usage.Memory(self.operator.pid)
        caught_up = await self.settle(3)
        while not (self.operator.is_ready() and self.operator.lease_holder()):
            assert time.perf_counter() - started < 600, "the operator does not lead"
            caught_up = await self.settle(3)
        writes = await self.writes() - before
        memory.stop()
        async with self.watch("Deployment", f"{fleet.MANAGED}={probe.name}") as deployments:
            repaired = await self.time_to_repair(deployments, probe)
        assert repaired < 2, f"it looked caught up, but then took {repaired:.1f} s for a repair"
        return writes, caught_up - started, memory


@asynccontextmanager
async def fresh(*, controllers: bool = False, audit: bool = False, unwatched: str = "") -> AsyncIterator[Rig]:
    """Start a control plane with the CRDs, the RBAC and the application's template, but no operator yet.

    The rig's watches leave out the namespace `unwatched`.
    """
    with OwnedWorkspace() as workspace:
        cluster = ControlPlane(
            workspace, controllers=CONTROLLERS if controllers else None, stand_in=controllers, audit=audit
        )
        cluster.start()
        Operator(cluster).install()
        cluster.create(fleet.template())
        token = cluster.token(SERVICE_ACCOUNT, NAMESPACE)
        async with bare.connect(cluster) as admin, bare.connect(cluster, token) as peer:
            rig = Rig(cluster, admin, peer, controlled=controllers, unwatched=unwatched)
            try:
                async with rig.watch("Operand") as rig.operands:
                    yield rig
            except Exception:
                progress(f"the end of the operator's log:\n{rig.operator.daemon.tail(20)}")
                raise
