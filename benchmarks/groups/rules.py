"""Condition rules follow their targets at once, and what runs away is stopped."""

import asyncio
import time
from collections.abc import AsyncIterator

from benchmarks import fleet, usage
from benchmarks.bare import Key
from benchmarks.results import Options, Result, median_ratio, ratio
from benchmarks.rig import Rig, fresh
from outlast.api.rules import ConditionRule
from outlast.decisions.health import cel
from testkit.clusters.client import Object

SAMPLES = 50
TENANT = "runaways"
_NUMBERS = str(list(range(100)))
_DOUBLING = "{% set s = namespace(s=operand.name) %}{% for _ in range(64) %}{% set s.s = s.s ~ s.s %}{% endfor %}"


def rule(expression: str) -> Object:
    return {"condition": "Probe", "target": {"kind": "Deployment"}, "type": "CEL", "celExpressions": [expression]}


ODD = rule("has(object.status.collisionCount) && object.status.collisionCount % 2 == 1")
RUNAWAYS = {
    "looping template": {"manifests": "{% for _ in range(9999) %}" * 3 + "{% endfor %}" * 3},
    "allocating template": {"manifests": _DOUBLING},
    "looping rule": {"conditionRules": [rule(f"{_NUMBERS}.all(n, " * 6 + "n >= 0" + ")" * 6)]},
    "allocating rule": {"conditionRules": [rule(f"[['{'x' * 1024}']{'.map(s, s + s + s + s)' * 14}].size() > 0")]},
}


def is_stopped(operand: Object) -> bool:
    reasons = {fleet.condition(operand, type).get("reason") for type in ("Rendered", "Probe")}
    return bool(reasons & {"RenderFailed", "ConditionRuleExpressionError"})


def compilations(evaluations: int) -> int:
    """Count how often one rule is compiled in so many evaluations.

    It runs in this process, because a sandbox worker does not report its compilations.
    """
    parsed, deployment = ConditionRule.model_validate(ODD), fleet.twin_deployment(Key("a", "b"), "c")
    before = cel._compile_any.cache_info().misses
    for count in range(evaluations):
        assert cel.evaluate([(parsed, deployment | {"status": {"collisionCount": count}})])[0].status == str(
            count % 2 == 1
        )
    return cel._compile_any.cache_info().misses - before


async def follow(rig: Rig, key: Key) -> Result:
    twin, delays, patches = key._replace(name="twin"), [], []
    await rig.peer.send(rig.peer.applying(fleet.twin_deployment(twin, "example.org/twin")))
    for count in range(1, SAMPLES + 1):
        change, expected = {"status": {"collisionCount": count}}, str(count % 2 == 1)
        patches.append(await rig.admin.timed(rig.admin.patching("Deployment", twin, change, "status")))
        await rig.admin.send(rig.admin.patching("Deployment", key, change, "status"))
        started = time.perf_counter()
        shown = await rig.operands.until(lambda o, e=expected: fleet.condition(o, "Probe")["status"] == e, [key])
        delays.append(shown - started)
        await asyncio.sleep(0.1)
    return median_ratio("target changed until its condition shows it / bare status patch", delays, patches, 10)


async def measure(options: Options) -> AsyncIterator[Result]:
    yield Result("compilations of one expression in 1000 evaluations", compilations(1000), "", 1)
    keys, others = fleet.keys(options.size(10)), fleet.keys(len(RUNAWAYS), "other")
    async with fresh() as rig:
        await rig.make_room([*others, Key(TENANT, "")])
        (await rig.install(keys, conditionRules=[ODD])).stop()
        yield await follow(rig, keys[0])

        for (name, spec), other in zip(RUNAWAYS.items(), others, strict=True):
            package = name.replace(" ", "-")
            rig.cluster.create(fleet.template(package=package, **spec))
            await rig.settle()
            memory = usage.Memory(rig.operator.pid, every=0.01)
            runaway = fleet.operand(Key(TENANT, package), package=package)
            stopping = asyncio.create_task(
                rig.operands.delay(await rig.admin.answer(rig.admin.creating(runaway)), is_stopped)
            )
            await asyncio.sleep(0.1)  # so that the runaway has the worker first
            installed = 0.1 + await rig.time_to_install(other)
            stopped = await stopping
            memory.stop()
            seen = rig.operands.objects[Key(TENANT, package)]
            cause = fleet.condition(seen, "Probe" if "rule" in name else "Rendered")["message"]
            yield Result(f"{name}: created until stopped", stopped, " s", 2, cause)
            yield Result(f"{name}: its worker's peak memory", memory.largest_child, " MiB", 256)
            if name == "looping template":  # the others are over too soon for anything to overtake them
                yield ratio(
                    "another tenant's later Operand until Installed / that runaway until stopped", installed, stopped, 1
                )
