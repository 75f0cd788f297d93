"""One noise for each input of docs/limits.md: the input at its limit or past it, and kept changing meanwhile."""

import base64
import itertools
import random
from collections.abc import Callable

from benchmarks import fleet
from benchmarks.bare import Call
from benchmarks.groups.rules import rule
from benchmarks.neighbour.tenant import BYTES_A_SECOND, Noise, Tenant, key, operand
from outlast.api import labels, limits
from testkit.clusters.client import Object

NOISES: dict[str, Noise] = {}

_VALUES = limits.VALUES_BYTES - limits.KIB
_OBJECT = 1_000_000  # about all that a Secret or ConfigMap holds
_STORABLE = 1_400_000  # and that etcd takes
_DEEPEST = limits.VALUES_DEPTH - 3  # below `values`, `more` and a key of that
_TWENTY = list(range(20))


def noise(make: Noise) -> Noise:
    NOISES[make.__name__.replace("_", "-")] = make
    return make


def _maps(number: int, **values: object) -> Object:
    return operand(number, package="maps", values=values)


def _core(kind: str, number: int, marks: dict[str, str], **fields: object) -> Object:
    return {"apiVersion": "v1", "kind": kind, "metadata": {**key(number)._asdict(), "labels": marks}, **fields}


async def _keep_editing(tenant: Tenant, count: int, value: str = "image", size: int = 0) -> None:
    """Give the Operands a new value in turn, so that each is rendered and applied again."""
    await tenant.keep(lambda n: tenant.editing("Operand", n % count, {"spec": {"values": {value: f"v{n}"}}}), size)


async def _keep_changing_status(tenant: Tenant, count: int) -> None:
    await tenant.keep(lambda n: tenant.editing("Deployment", n % count, {"status": {"collisionCount": n}}, "status"))


async def _keep_replacing(tenant: Tenant, made: Callable[[int], Object]) -> None:
    def call(n: int) -> Call:
        gone = Call("DELETE", tenant.api.path("Operand", key(n // 2)))
        return gone if n % 2 else tenant.api.creating(made(100 + n // 2))

    await tenant.create(map(made, range(100)))
    await tenant.keep(call)


@noise
async def number(tenant: Tenant) -> None:
    await tenant.create(map(operand, range(limits.NAMESPACE_OPERANDS)))
    await tenant.keep(lambda n: tenant.api.creating(operand(limits.NAMESPACE_OPERANDS + n)))


@noise
async def edits(tenant: Tenant) -> None:
    await tenant.create(map(operand, range(100)))
    await _keep_editing(tenant, 100)


@noise
async def churn(tenant: Tenant) -> None:
    await _keep_replacing(tenant, lambda n: _maps(n, count=5))


@noise
async def slow_rules(tenant: Tenant) -> None:
    """Each expression stays just within its budget of iterations, and an Operand's rules within their time."""

    def rules(n: int) -> list[Object]:
        loops = f"{_TWENTY}.all(a, {_TWENTY}.all(b, {_TWENTY}.all(c, [a, b, c, {n}].size() + 'abc'.size() > 0)))"
        return [
            rule("") | {"celExpressions": [f"{loops} && {r + e} >= 0" for e in range(16)]} for r in range(0, 96, 16)
        ]

    await tenant.create(operand(n, conditionRules=rules(n)) for n in range(300))
    await _keep_changing_status(tenant, 300)


@noise
async def long_rules(tenant: Tenant) -> None:
    def rules(n: int) -> list[Object]:
        expressions = (f"[{n}, {r}{', 1' * 1350}].size() > 0" for r in range(limits.RULES * 8))
        return [rule("") | {"celExpressions": list(itertools.islice(expressions, 8))} for _ in range(limits.RULES)]

    await tenant.create(operand(n, conditionRules=rules(n)) for n in range(30))
    await _keep_changing_status(tenant, 30)


@noise
async def slow_renders(tenant: Tenant) -> None:
    await tenant.create(_maps(n, rounds=9000) for n in range(300))
    await _keep_editing(tenant, 300, "text")


@noise
async def many_objects(tenant: Tenant) -> None:
    await tenant.create(_maps(n, count=limits.OBJECTS) for n in range(30))
    await _keep_editing(tenant, 30, "text")


@noise
async def large_renders(tenant: Tenant) -> None:
    await tenant.create(_maps(n, count=limits.RENDERED_BYTES // _VALUES - 1, text="x" * _VALUES) for n in range(60))
    await tenant.keep(
        lambda n: tenant.editing("Operand", n % 60, {"spec": {"values": {"rounds": n % 7}}}), limits.VALUES_BYTES
    )


@noise
async def charts(tenant: Tenant) -> None:
    values = {"count": 100, "rounds": 500, "lookups": 200, "text": "x" * 40_000}
    await tenant.create(operand(n, package="chart", values=values) for n in range(100))
    await _keep_editing(tenant, 100, "unused")


@noise
async def large_values(tenant: Tenant) -> None:
    """Many small values cost far more than one long text of the same size."""
    more = {f"k{n}": [n] for n in range(_VALUES // 18)}
    await tenant.create(_maps(n, more=more) for n in range(20))
    await _keep_editing(tenant, 20, "text", _VALUES * 8)


@noise
async def refused_values(tenant: Tenant) -> None:
    await tenant.create(_maps(n, text="x" * _STORABLE) for n in range(250))
    await tenant.keep(lambda n: tenant.editing("Operand", n % 250, {"spec": {"timeout": f"{n + 1}h"}}), _STORABLE)


@noise
async def ring(tenant: Tenant) -> None:
    def link(n: int) -> Object:
        return operand(n, package="maps", values={"text": "x" * 400_000}, dependsOn=[{"name": key((n + 1) % 60).name}])

    await tenant.create(map(link, range(60)))
    await tenant.keep(lambda n: tenant.editing("Operand", n % 60, {"spec": {"timeout": f"{n + 1}h"}}), 400_000)


@noise
async def dependencies(tenant: Tenant) -> None:
    def needs(n: int, shift: int = 0) -> Object:
        return {"dependsOn": [{"name": key((n + shift + step) % 590).name} for step in range(1, 33)]}

    await tenant.create(operand(n, **needs(n)) for n in range(590))
    await tenant.keep(lambda n: tenant.editing("Operand", n % 590, {"spec": needs(n, n // 590 + 1)}))


@noise
async def lists(tenant: Tenant) -> None:
    """Patches, ignored paths, windows and approvals, each as long as it may be, on 100 objects."""
    target, keys = {"kind": "ConfigMap"}, [f"/data/k{n}" for n in range(64)]
    spec = {
        "patches": [{"target": target, "patch": [{"op": "add", "path": path, "value": "x"} for path in keys]}] * 64,
        "drift": {"ignore": [{**target, "paths": [f"{path}-{n}" for path in keys]} for n in range(64)]},
        "windows": [{"schedule": f"{n} 0 29 2 *", "duration": "1m", "timeZone": "Asia/Tokyo"} for n in range(32)],
        "approvedVersions": [f"1.0.{n}" for n in range(256)],
        "approvedCSVs": [f"{n:x>253}" for n in range(256)],
    }
    await tenant.create(operand(n, package="maps", values={"count": 100}, **spec) for n in range(20))
    await _keep_editing(tenant, 20, "text", limits.MIB * 2)


@noise
async def ranges(tenant: Tenant) -> None:
    """Each Operand has a range of its own, as long as may be, that no release is in."""

    def asking(n: int) -> Object:
        return {"version": f"9.0.{n}" + "||9" * 80, "approvedVersions": [f"9.0.{k}" for k in range(8)]}

    await tenant.create(operand(n, **asking(n)) for n in range(7000))
    await tenant.keep(lambda n: tenant.editing("Operand", n % 7000, {"spec": asking(7000 + n)}))


@noise
async def metadata(tenant: Tenant) -> None:
    """As many labels and annotations as may be, with the longest names, and all the 256 KiB of annotations."""

    def marked(n: int) -> Object:
        names = (f"{'x' * 63}.{'x' * 63}.{'x' * 63}.{'x' * 61}/{k:063}" for k in range(limits.METADATA_ENTRIES - 2))
        marks = dict.fromkeys(names, "x" * 63)
        notes = marks | {labels.ROTATE: "x" * 100_000, labels.ROLLBACK: "x" * 100_000}
        return operand(n) | {"metadata": {**key(n)._asdict(), "labels": marks, "annotations": notes}}

    await tenant.create(map(marked, range(100)))
    await tenant.keep(lambda n: tenant.editing("Operand", n % 100, {"metadata": {"labels": {"n": str(n)}}}), 500_000)


@noise
async def large_secrets(tenant: Tenant) -> None:
    watched = {labels.WATCH: "true"}
    await tenant.create(_core("Secret", n, watched, stringData={"text": "x" * _OBJECT}) for n in range(500))
    await tenant.keep(lambda n: tenant.editing("Secret", n % 500, {"stringData": {"n": str(n)}}), _OBJECT)


@noise
async def shared_secrets(tenant: Tenant) -> None:
    """Each edit of a Secret changes a value of 300 Operands, which all read 64 large ones."""
    data = {"text": "x", "unused": "x" * 100_000}
    sources = [{"kind": "Secret", "name": key(n).name, "key": "text", "path": f"more.k{n}"} for n in range(64)]
    await tenant.create(_core("Secret", n, {labels.WATCH: "true"}, stringData=data) for n in range(64))
    await tenant.create(operand(n, package="maps", valuesFrom=sources) for n in range(300))
    await tenant.keep(lambda n: tenant.editing("Secret", n % 64, {"stringData": {"text": str(n)}}), 133_000)


@noise
async def large_records(tenant: Tenant) -> None:
    """Small Operands all take one value that cannot be compressed, until their records are past the limit."""
    text = base64.b64encode(random.Random(0).randbytes(_VALUES * 3 // 4)).decode()
    source = {"kind": "Secret", "name": key(0).name, "key": "text", "path": "text"}
    await tenant.create([_core("Secret", 0, {labels.WATCH: "true"}, stringData={"text": text})])
    await tenant.create(operand(n, package="maps", valuesFrom=[source]) for n in range(400))
    await tenant.keep(lambda n: tenant.editing("Operand", n % 400, {"spec": {"values": {"rounds": n % 7}}}))


@noise
async def forged_labels(tenant: Tenant) -> None:
    """Large objects that claim to be those of the quiet Operands."""
    victims = fleet.keys(40, "probe")

    def forged(n: int) -> Object:
        marks = {labels.OPERAND: victims[n % 40].name, labels.NAMESPACE: victims[n % 40].namespace}
        return _core("ConfigMap", n, marks, data={"text": "x" * _OBJECT})

    await tenant.create([_maps(1000)])  # so that the operator watches ConfigMaps
    await tenant.create(map(forged, range(500)))
    await tenant.keep(lambda n: tenant.editing("ConfigMap", n % 500, {"data": {"n": str(n)}}), _OBJECT)


@noise
async def drift(tenant: Tenant) -> None:
    await tenant.create(map(operand, range(300)))
    await tenant.keep(lambda n: tenant.editing("Deployment", n % 300, {"spec": {"replicas": 3 + n}}))


@noise
async def long_lists(tenant: Tenant) -> None:
    """Each edit adds thousands of entries to a list of a managed object, all of which are drift."""

    def call(n: int) -> Call:
        path, env = "/spec/template/spec/containers/0/env", [{"name": f"E{n}_{k}"} for k in range(5000)]
        return tenant.editing("Deployment", n % 30, [{"op": "replace", "path": path, "value": env}])

    await tenant.create(map(operand, range(30)))
    await tenant.keep(call, 4 * limits.MIB)


@noise
async def status(tenant: Tenant) -> None:
    def call(n: int) -> Call:
        conditions = [{"type": f"T{k}", "status": "False", "message": f"{n} {'x' * 1000}"} for k in range(80)]
        return tenant.editing("Deployment", n % 300, {"status": {"conditions": conditions}}, "status")

    await tenant.create(map(operand, range(300)))
    await tenant.keep(call)


@noise
async def budgets(tenant: Tenant) -> None:
    """Each change of a disruption budget makes every Operand of the namespace look whether it still needs its own."""

    def selecting(n: int) -> Object:
        return {"spec": {"selector": {"matchLabels": {"app": f"other-{n}"}}}}

    head = {"apiVersion": "policy/v1", "kind": "PodDisruptionBudget"}
    await tenant.create({**head, "metadata": key(1000 + n)._asdict(), **selecting(n)} for n in range(2000))
    await tenant.create(map(operand, range(300)))
    await tenant.keep(lambda n: tenant.editing("PodDisruptionBudget", 1000 + n % 2000, selecting(2000 + n)))


@noise
async def autoscalers(tenant: Tenant) -> None:
    def scaling(n: int) -> Object:
        target = {"apiVersion": "apps/v1", "kind": "Deployment", "name": key(n).name}
        return {"spec": {"maxReplicas": 3, "scaleTargetRef": target}}

    head = {"apiVersion": "autoscaling/v2", "kind": "HorizontalPodAutoscaler"}
    await tenant.create({**head, "metadata": key(n)._asdict(), **scaling(300 + n)} for n in range(15_000))
    await tenant.create(map(operand, range(300)))
    await tenant.keep(lambda n: tenant.editing("HorizontalPodAutoscaler", n % 150, scaling(n % 300)))


@noise
async def unready_pods(tenant: Tenant) -> None:
    spec = {"serviceAccountName": "tenant", "containers": [{"name": "main", "image": "example.org/app:1"}]}
    await tenant.create(map(operand, range(10)))
    await tenant.create(_core("Pod", n, {"app": key(n % 10).name}, spec=spec) for n in range(5000))
    await tenant.keep(lambda n: tenant.editing("Pod", n % 5000, {"metadata": {"labels": {"n": str(n)}}}))


@noise
async def outputs(tenant: Tenant) -> None:
    """One Operand's outputs, as many and as long as may be, change the values of 300 others."""
    sources = [{"kind": "Operand", "name": key(0).name, "key": f"o{n}", "path": f"more.k{n}"} for n in range(30)]
    await tenant.create([operand(0, package="outputs")])
    await tenant.create(operand(n, package="maps", valuesFrom=sources) for n in range(1, 301))
    text = "x" * (limits.OUTPUT_CHARS - 10)
    await tenant.keep(lambda n: tenant.editing("Operand", 0, {"spec": {"values": {"text": f"{text}{n}"}}}), _OBJECT)


async def _keep_nesting(tenant: Tenant, depth: int, edits_a_second: int) -> None:
    """The values hold 4,000 maps, however deep they go."""
    deep: Object = {}
    for _ in range(depth):
        deep = {"a": deep}
    await tenant.create(_maps(n, more={f"k{k}": deep for k in range(4000 // depth)}) for n in range(100))
    await _keep_editing(tenant, 100, "text", BYTES_A_SECOND // edits_a_second)


@noise
async def nesting(tenant: Tenant) -> None:
    await _keep_nesting(tenant, _DEEPEST, 1)


@noise
async def nesting_flood(tenant: Tenant) -> None:
    """The same, edited faster than the API server can announce it."""
    await _keep_nesting(tenant, _DEEPEST, 10)


@noise
async def refused_nesting(tenant: Tenant) -> None:
    await _keep_nesting(tenant, 200, 10)


@noise
async def forged_finalizers(tenant: Tenant) -> None:
    """Each such Operand looks as if its record were lost, and each deletion under Orphan lists the workloads."""

    def forged(n: int) -> Object:
        made = operand(n, package="maps", deletionPolicy="Orphan")
        return made | {"metadata": made["metadata"] | {"finalizers": [labels.FINALIZER]}}

    await _keep_replacing(tenant, forged)
