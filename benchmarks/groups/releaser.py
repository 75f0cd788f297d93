"""The releaser, as a local process under its own RBAC. A Deployment that runs nothing stands in for the operator's."""

import asyncio
import os
import sys
import time
from collections import Counter
from collections.abc import AsyncIterator
from urllib.parse import urlsplit

from benchmarks import bare, fleet, usage
from benchmarks.bare import Bare, Call, Key
from benchmarks.results import Options, Result, none_of, ratio
from benchmarks.rig import Rig, fresh
from outlast.api import labels
from outlast.releaser import objects as releaser
from testkit.clusters.cluster import Cluster
from testkit.clusters.workspace import Daemon
from testkit.harness.installation import NAMESPACE, SERVICE_ACCOUNT, STATE_NAMESPACE

OPERATOR = Key(NAMESPACE, "outlast")


def needed(client: Bare, rig: Rig, key: Key) -> list[Call]:
    """The patches that releasing one Operand takes."""
    unknown = {"status": "Unknown", "reason": "OperatorUninstalled"}
    old = rig.operands.objects[key]["status"]["conditions"]
    status = {"status": {"conditions": [each | unknown if each["type"] == "Ready" else each for each in old]}}
    free = {"metadata": {"finalizers": None}}
    return [
        client.patching("Deployment", key, free),
        client.patching("Operand", key, status, "status"),
        client.patching("Operand", key, free),
    ]


def is_held(obj: dict) -> bool:
    return labels.FINALIZER in obj["metadata"].get("finalizers", ())


async def held_workloads(rig: Rig) -> int:
    return sum(map(is_held, (await rig.admin.list("Deployment", fleet.MANAGED))[0]))


def start_as_in_a_pod(cluster: Cluster) -> Daemon:
    """Start the releaser with the ServiceAccount files and variables of a pod. The files are in another folder."""
    mount, server = cluster.workspace.child("serviceaccount").directory, urlsplit(cluster.server)
    (mount / "ca.crt").write_text(cluster.certificate_authority)
    (mount / "token").write_text(cluster.token(releaser.NAME, STATE_NAMESPACE))
    (mount / "namespace").write_text(STATE_NAMESPACE)
    program = (
        "import pathlib; from outlast.cli.main import main; from outlast.kube.access import target; "
        f"target.SERVICE_ACCOUNT = pathlib.Path({str(mount)!r}); main()"
    )
    env = {
        "KUBECONFIG": os.devnull,
        "KUBERNETES_SERVICE_HOST": server.hostname,
        "KUBERNETES_SERVICE_PORT": str(server.port),
    }
    arguments = ["release", "--when-uninstalled", f"--operator-namespace={NAMESPACE}"]
    return cluster.workspace.daemon("releaser").start([sys.executable, "-c", program, *arguments], env)


async def measure(options: Options) -> AsyncIterator[Result]:
    size = options.size(500)
    keys = fleet.keys(size)
    async with fresh(audit=True) as rig:  # only the audit log tells whose a write to a Lease is
        cluster = rig.cluster
        (await rig.install(keys)).stop()
        await rig.stop()
        pod = {"metadata": {"namespace": NAMESPACE}, "spec": {"serviceAccountName": SERVICE_ACCOUNT}}
        cluster.apply([releaser.owner_role(), releaser.account(), *releaser.grants(pod)])
        stand_in = fleet.twin_deployment(OPERATOR, "example.org/outlast")
        cluster.apply(stand_in | {"metadata": OPERATOR._asdict() | {"labels": {labels.COMPONENT: "operator"}}})
        async with bare.connect(cluster, cluster.token(releaser.NAME, STATE_NAMESPACE)) as client:
            base = await client.flood_in_order(needed(client, rig, key) for key in keys)

        await rig.operands.until(lambda operand: not is_held(operand), keys)
        rig.start()  # to put back what the bare patches took
        await rig.operands.until(lambda operand: is_held(operand) and fleet.is_ready(operand), keys)
        await rig.settle()
        await rig.stop()
        assert await held_workloads(rig) == size

        position = cluster.audit.position()
        daemon = start_as_in_a_pod(cluster)
        memory = usage.Memory(daemon.pid, every=0.02)
        daemon.wait_until(lambda: any(request.verb == "watch" for request in cluster.audit.requests(position)))
        await asyncio.sleep(options.rest)
        writes = Counter(f"{r.verb} {r.resource}" for r in cluster.audit.requests(position) if r.is_write)
        yield none_of("writes while it waits", writes, f"in {options.rest:g} s")
        yield Result("peak memory while it waits", memory.total, " MiB", 50)

        await rig.admin.send(Call("DELETE", rig.admin.path("Deployment", OPERATOR)))
        started = time.perf_counter()
        took = await rig.operands.until(lambda operand: not is_held(operand), keys) - started
        memory.stop()
        assert await held_workloads(rig) == 0
        assert rig.operands.count(fleet.is_ready) == 0
        yield ratio(f"uninstall until {size} are released / bare patches", took, base, 3)
        yield Result(f"peak memory while it releases {size}", memory.total, " MiB", 50)
