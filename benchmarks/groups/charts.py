"""Installing a chart many times against `helm install`, what waits behind that, and the memory of a large chart."""

import asyncio
import json
import random
import tempfile
import time
from collections.abc import AsyncIterator
from pathlib import Path

from benchmarks import fleet, usage
from benchmarks.bare import Key
from benchmarks.results import Options, Result, none_of, progress, ratio
from benchmarks.rig import Rig, fresh
from outlast.authoring.charts.local import read_chart
from outlast.authoring.charts.offering import chart_fields
from outlast.records import charts
from testkit.charts import write_chart
from testkit.clusters.tools import tool
from testkit.harness.handles import API_VERSION

AT_ONCE = 16  # as many as the operator's queue runs

# The costly kind of small chart: it looks a password up, and else makes one, so each install takes two runs of Helm.
SECRET = """
    {{- $found := lookup "v1" "Secret" .Release.Namespace .Release.Name }}
    apiVersion: v1
    kind: Secret
    metadata: {name: {{ .Release.Name }} }
    data: {password: {{ dig "data" "password" (randAlphaNum 20 | b64enc) $found }} }
"""
WORKLOAD = """
    apiVersion: v1
    kind: ServiceAccount
    metadata: {name: {{ .Release.Name }} }
    ---
    apiVersion: v1
    kind: Service
    metadata: {name: {{ .Release.Name }} }
    spec: {selector: {app: {{ .Release.Name }} }, ports: [{port: 80}]}
    ---
    apiVersion: apps/v1
    kind: Deployment
    metadata: {name: {{ .Release.Name }} }
    spec:
      replicas: 2
      selector: {matchLabels: {app: {{ .Release.Name }} }}
      template:
        metadata: {labels: {app: {{ .Release.Name }} }}
        spec:
          serviceAccountName: {{ .Release.Name }}
          containers: [{name: app, image: example.org/app:1, envFrom: [{secretRef: {name: {{ .Release.Name }} }}]}]
"""
SMALL = {"secret.yaml": SECRET, "workload.yaml": WORKLOAD}


def write_large(folder: Path) -> Path:
    """Shaped like the largest popular charts: 5 MB in about 120 objects, most of it in ten CRDs."""
    chance = random.Random(0)
    words = ["".join(chance.choices("abcdefghijklmnop", k=6)) for _ in range(400)]
    sentences = [" ".join(chance.choices(words, k=14)) for _ in range(300)]

    def schema(depth: int) -> dict:
        if depth == 0:
            return {"type": "string", "description": chance.choice(sentences)}
        return {"type": "object", "properties": {word: schema(depth - 1) for word in chance.sample(words, 14)}}

    def crd(number: int) -> str:
        names = {"kind": f"Large{number}", "plural": f"large{number}s"}
        versions = [{"name": "v1", "served": True, "storage": True, "schema": {"openAPIV3Schema": schema(3)}}]
        head = {"apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition"}
        spec = {"group": "example.org", "names": names, "scope": "Namespaced", "versions": versions}
        return json.dumps({**head, "metadata": {"name": f"{names['plural']}.example.org"}, "spec": spec})

    def dashboard(number: int) -> str:
        metadata, text = {"name": f"dashboard-{number}"}, " ".join(chance.choices(sentences, k=100))
        return json.dumps({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": {"text": text}})

    templates = SMALL | {f"dashboard-{number}.yaml": dashboard(number) for number in range(110)}
    return write_chart(folder, templates, files={f"crds/{number}.yaml": crd(number) for number in range(10)})


async def publish(rig: Rig, package: str, folder: Path) -> None:
    spec = {"package": package, "version": "1.0.0", "allowedNamespaces": ["*"]}
    template = {"apiVersion": API_VERSION, "kind": "OperandTemplate", "metadata": {"name": package}}
    template["spec"] = spec | {"chart": chart_fields(read_chart(folder), open=True)}
    assert not charts.split(template)[1], "this measure takes only a chart that fits in its template"
    await asyncio.to_thread(rig.cluster.create, template)


async def helm_installs(rig: Rig, keys: list[Key], folder: Path) -> float:
    places = asyncio.Semaphore(AT_ONCE)

    async def install(key: Key) -> None:
        command = [
            tool("helm"),
            "install",
            key.name,
            folder,
            "-n",
            key.namespace,
            "--kubeconfig",
            rig.cluster.kubeconfig,
        ]
        async with places:
            process = await asyncio.create_subprocess_exec(
                *command, stdout=asyncio.subprocess.DEVNULL, env={"HOME": str(folder.parent)}
            )
            assert await process.wait() == 0, "helm install failed"

    await rig.make_room(keys)
    await install(keys[0]._replace(name="first"))  # fills Helm's cache of discovery
    started = time.perf_counter()
    await asyncio.gather(*map(install, keys))
    return time.perf_counter() - started


def renders(rig: Rig) -> float:
    return rig.operator.metrics()["outlast_renders_total"]


async def measure(options: Options) -> AsyncIterator[Result]:
    size = options.size(100)
    keys, probes = fleet.keys(size), fleet.keys(6, "jinja")
    with tempfile.TemporaryDirectory() as scratch:
        small, large = write_chart(Path(scratch, "small"), SMALL), write_large(Path(scratch, "large"))
        async with fresh() as rig:
            await publish(rig, "small", small)
            await publish(rig, "large", large)
            base = await helm_installs(rig, fleet.keys(size, "helm"), small)
            progress(f"helm install took {base:.1f} s")
            await rig.make_room([*keys, *probes])
            await rig.install(probes[:1])
            alone = await rig.time_to_install(probes[1])

            started = time.perf_counter()
            await rig.create(keys, package="small")
            behind = max([await rig.time_to_install(key) for key in probes[2:]])
            left = sum(not fleet.is_installed(rig.operands.objects[key]) for key in keys)
            took = await rig.operands.until(fleet.is_installed, keys) - started
            yield ratio(f"{size} Operands of a chart until Installed / helm install", took, base, 1)
            yield ratio("a Jinja Operand behind those / all of those", behind, took, 0.1, f"{left} still waited")
            progress(f"with no chart ahead, a Jinja Operand took {alone:.2f} s")

            await rig.make_ready([*keys, *probes])
            writes, _ = await rig.rest(min(options.rest, 10))
            yield none_of("writes at rest", writes)
            writes, _, _ = await rig.restart(keys[-1])
            yield none_of("writes on restart", writes)
            yield Result("renders in a restart and a repair", renders(rig), "", 0)

            memory, key = usage.Memory(rig.operator.pid, every=0.02), fleet.keys(1, "large")[0]
            await rig.make_room([key])
            await rig.time_to_install(key, package="large")
            await rig.make_ready([key])
            change = {"spec": {"values": {"changed": True}}}
            await rig.admin.send(rig.admin.patching("Operand", key, change))
            await rig.operands.until(lambda seen: seen["status"].get("observedGeneration") == 2, [key])
            await rig.settle()
            memory.stop()
            yield Result("peak memory, installing and changing a large chart", memory.total, " MiB", 400, str(memory))
