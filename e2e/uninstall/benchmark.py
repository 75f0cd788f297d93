"""The releaser's limits, measured on its real pod: `python -m e2e.uninstall.benchmark`. Exits 1 if one is missed."""

import asyncio
import re
import statistics
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from datetime import datetime
from pathlib import Path

import aiohttp
import psutil

from e2e.clusters.client import Object
from e2e.clusters.real_nodes import NODES, RealNodes
from e2e.clusters.workspace import OwnedWorkspace
from e2e.harness import installation
from e2e.harness.waiting import eventually
from e2e.image.build import IMAGE, load_images
from outlast.installers import manager, releaser

OPERANDS = 500
ROUNDS = 3
CONNECTIONS = 16
MEMORY_LIMIT = 50  # MiB
TIME_LIMIT = 3  # times the bare patches

NAMESPACE = "fleet"
USER = f"system:serviceaccount:{installation.STATE_NAMESPACE}:{releaser.NAME}"
NAMES = [f"app-{number}" for number in range(OPERANDS)]
FACTS = ("Ready", "Resolved", "Rendered", "Applied", "Installed", "Healthy", "Drifted", "UpgradePending", "Independent")


def status(reason: str) -> Object:
    stamp = {"status": "True", "reason": reason, "lastTransitionTime": "2025-01-01T00:00:00Z", "message": "all is well"}
    objects = [{"apiVersion": "v1", "kind": f"Kind{n}", "namespace": NAMESPACE, "name": "app"} for n in range(6)]
    return {"conditions": [{"type": fact, **stamp} for fact in FACTS], "objects": objects, "installedVersion": "1.0.0"}


def hold_fleet(cluster: RealNodes) -> None:
    """Operands and Deployments as the operator leaves them. They have no pods, which the releaser never touches."""

    def hold(name: str) -> None:
        metadata = {"name": name, "finalizers": ["outlast.dev/lifecycle"]}
        pod = {"metadata": {"labels": {"app": name}}, "spec": {"containers": [{"name": "main", "image": "app"}]}}
        spec = {"replicas": 0, "selector": {"matchLabels": {"app": name}}, "template": pod}
        cluster.apply({"apiVersion": "apps/v1", "kind": "Deployment", "metadata": metadata, "spec": spec}, NAMESPACE)
        operand = {"apiVersion": "outlast.dev/v1alpha1", "kind": "Operand", "metadata": metadata}
        cluster.apply({**operand, "spec": {"package": "app"}}, NAMESPACE)
        cluster.patch("Operand", name, NAMESPACE, {"status": status("Succeeded")}, subresource="status")

    with ThreadPoolExecutor(8) as threads:
        list(threads.map(hold, NAMES))
    eventually(lambda: all(each["status"].get("conditions") for each in cluster.list("Deployment", NAMESPACE)), 180)


async def bare_patches(cluster: RealNodes) -> float:
    drop = [{"op": "remove", "path": "/metadata/finalizers/0"}]
    mark = {"status": {"conditions": status("Bare")["conditions"]}}
    steps = [("Deployment", "", drop), ("Operand", "status", mark), ("Operand", "", drop)]
    work = iter([(cluster.path(kind, name, NAMESPACE, part), patch) for kind, part, patch in steps for name in NAMES])

    async def worker(session: aiohttp.ClientSession) -> None:
        for path, patch in work:
            form = {"Content-Type": f"application/{'merge' if patch is mark else 'json'}-patch+json"}
            async with session.patch(path, json=patch, headers=form) as response:
                await response.read()

    connector = aiohttp.TCPConnector(ssl=cluster.ssl_context())
    async with aiohttp.ClientSession(
        cluster.server, connector=connector, headers=cluster.headers, raise_for_status=True
    ) as session:
        started = time.monotonic()
        await asyncio.gather(*(worker(session) for _ in range(CONNECTIONS)))
        return time.monotonic() - started


def start_releaser(cluster: RealNodes) -> psutil.Process:
    """Beside an operator that is scaled to zero, so that nothing else competes for the two sides."""
    operator = manager.deployment(image=IMAGE)
    cluster.apply({**operator, "spec": {**operator["spec"], "replicas": 0}})
    pod = {"metadata": operator["metadata"], "spec": operator["spec"]["template"]["spec"]}
    role = cluster.apply(releaser.owner_role())
    owner = {
        "apiVersion": role["apiVersion"],
        "kind": role["kind"],
        "name": releaser.NAME,
        "uid": role["metadata"]["uid"],
    }
    for each in (releaser.account(), *releaser.grants(pod), releaser.deployment(pod, owner["uid"])):
        cluster.apply({**each, "metadata": {**each["metadata"], "ownerReferences": [owner]}})
    logs = ("logs", f"deployment/{releaser.NAME}", "-n", installation.STATE_NAMESPACE)
    eventually(lambda: "waiting for the operator" in cluster.kubectl(*logs), 90)
    nodes = [psutil.Process(cluster.workspace.daemon(node.name).pid) for node in NODES]
    children = [child for node in nodes for child in node.children(recursive=True) if child.name() == "python"]
    return next(child for child in children if "--when-uninstalled" in child.cmdline())


def peak_memory(process: psutil.Process) -> float:
    return int(re.findall(r"VmHWM:\s+(\d+)", Path(f"/proc/{process.pid}/status").read_text())[0]) / 1024


def released(cluster: RealNodes) -> tuple[float, float, float]:
    """Seconds from the uninstall to its last patch, and MiB at rest and at the peak."""
    since = cluster.audit.position()
    process = start_releaser(cluster)
    resting = peak = peak_memory(process)
    assert not [request for request in cluster.audit.requests(since) if request.user == USER and request.is_write]
    started = time.time()
    cluster.delete("Deployment", "outlast-operator", installation.NAMESPACE)
    with suppress(OSError, IndexError):
        while time.time() < started + 120:
            peak = peak_memory(process)
            time.sleep(0.02)
    patches = [request for request in cluster.audit.requests(since) if request.user == USER and request.verb == "patch"]
    assert len(patches) == 3 * OPERANDS, f"{len(patches)} patches"
    eventually(lambda: not cluster.list("Pod", installation.STATE_NAMESPACE), 90)
    return max(datetime.fromisoformat(patch.time).timestamp() for patch in patches) - started, resting, peak


def main() -> int:
    ratios, peaks = [], []
    with OwnedWorkspace() as workspace:
        cluster = RealNodes(workspace)
        cluster.start()
        load_images(cluster)
        installation.install_crds(cluster)
        for name in (NAMESPACE, installation.NAMESPACE, installation.STATE_NAMESPACE):
            cluster.apply({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}})
        for _ in range(ROUNDS):
            hold_fleet(cluster)
            floor = asyncio.run(bare_patches(cluster))
            hold_fleet(cluster)
            seconds, resting, peak = released(cluster)
            print(
                f"{seconds:.2f} s against {floor:.2f} s of bare patches; {resting:.1f} MiB waiting, {peak:.1f} at peak"
            )
            ratios.append(seconds / floor)
            peaks.append(peak)
    ratio = statistics.median(ratios)
    print(f"releasing {OPERANDS} Operands: {ratio:.2f} times the bare patches (limit {TIME_LIMIT})")
    print(f"the releaser's peak memory: {max(peaks):.1f} MiB (limit {MEMORY_LIMIT})")
    return int(ratio > TIME_LIMIT or max(peaks) >= MEMORY_LIMIT)


if __name__ == "__main__":
    sys.exit(main())
