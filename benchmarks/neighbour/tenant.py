"""The noisy tenant: an account with rights in one namespace, in a process of its own so that it spoils no timing."""

import asyncio
import itertools
import multiprocessing
import os
import time
from collections.abc import Awaitable, Callable, Iterable, Iterator
from contextlib import contextmanager
from multiprocessing.process import BaseProcess
from multiprocessing.synchronize import Event
from typing import Any

from benchmarks import bare, fleet
from benchmarks.bare import Bare, Call, Key
from testkit.clusters.client import ApiError, Object
from testkit.clusters.cluster import Cluster

NAMESPACE = "noisy"
CALLS_A_SECOND = 50
BYTES_A_SECOND = 4 << 20
_CONNECTIONS = 4
_LONGEST_NOISE = 600
_RESOURCES = ["operands", "secrets", "configmaps", "deployments", "deployments/status", "poddisruptionbudgets"]
_RESOURCES += ["horizontalpodautoscalers", "pods"]

Noise = Callable[["Tenant"], Awaitable[None]]


class Tenant:
    """Makes the noisy tenant's calls.

    `keep` paces them. The tenant shares the machine with the API server, so at a higher rate the benchmark would
    measure the server and not the operator.
    """

    def __init__(self, api: Bare, loud: Event) -> None:
        self.api = api
        self._loud = loud

    def begin(self) -> None:
        """The noise has been built up, and the measuring can start."""
        self._loud.set()

    async def create(self, objects: Iterable[Object]) -> None:
        """Create objects as fast as the server takes them, to build the noise up."""
        await self.api.flood(map(self.api.creating, objects))

    async def keep(self, calls: Callable[[int], Call], size: int = 0) -> None:
        """Let the measuring start, and make call 0, 1, 2... until it ends. Each touches an object of `size` bytes."""
        numbers, due = itertools.count(), time.monotonic()
        end = due + _LONGEST_NOISE

        async def connection() -> None:
            nonlocal due
            while due < end:
                call, mine = calls(next(numbers)), max(due, time.monotonic())
                due = mine + max(1 / CALLS_A_SECOND, max(size, len(call.body or b"")) / BYTES_A_SECOND)
                await asyncio.sleep(mine - time.monotonic())
                try:
                    await self.api.send(call)
                except ApiError as error:
                    if error.status not in (404, 409):  # the operator has not got to it yet
                        raise

        self.begin()
        await asyncio.gather(*(connection() for _ in range(_CONNECTIONS)))

    def editing(self, kind: str, number: int, patch: Object | list[Object], subresource: str = "") -> Call:
        return self.api.patching(kind, key(number), patch, subresource, manager="kubectl-edit")


def key(number: int) -> Key:
    return Key(NAMESPACE, f"n-{number}")


def operand(number: int, **spec: Any) -> Object:
    return fleet.operand(key(number), **spec)


def admit(cluster: Cluster) -> None:
    metadata, rbac = {"name": "tenant", "namespace": NAMESPACE}, "rbac.authorization.k8s.io"
    rules = [{"apiGroups": ["*"], "resources": _RESOURCES, "verbs": ["*"]}]
    binding = {"roleRef": {"kind": "Role", "name": "tenant"}, "subjects": [{"kind": "ServiceAccount", **metadata}]}
    cluster.apply(fleet.namespaces([key(0)]))
    cluster.create({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": metadata})
    cluster.create({"apiVersion": f"{rbac}/v1", "kind": "Role", "metadata": metadata, "rules": rules})
    cluster.create({"apiVersion": f"{rbac}/v1", "kind": "RoleBinding", "metadata": metadata, **binding})


@contextmanager
def making(noise: Noise, cluster: Cluster) -> Iterator[tuple[BaseProcess, Event]]:
    """Make a noise in a process of its own. Yields the process, and an event that is set once the noise is built up."""
    forking, token = multiprocessing.get_context("fork"), cluster.token("tenant", NAMESPACE)
    loud = forking.Event()

    async def make() -> None:
        os.nice(10)  # a tenant's own computer is not the cluster's
        async with bare.connect(cluster, token) as api:
            await noise(Tenant(api, loud))

    process = forking.Process(target=lambda: asyncio.run(make()), daemon=True)
    process.start()
    try:
        yield process, loud
    finally:
        process.kill()
        process.join()
