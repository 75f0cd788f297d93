import asyncio
import os
import shutil
import subprocess
import sys
from dataclasses import replace

import psutil
import pytest

from outlast.api import limits
from outlast.api.errors import InvalidTemplate, InvalidValues, RenderFailed
from outlast.api.objects import Key
from outlast.api.operand import OperandSpec
from outlast.api.rules import ConditionRule
from outlast.api.template import TemplateSpec
from outlast.authoring.folder import template_from_files
from outlast.kube.queue import WorkQueue
from outlast.rendering.request import Request
from outlast.sandbox.frames import frame
from outlast.sandbox.pool import Sandbox, WorkerLost
from testkit.harness.bundles import crd_bundle

GOOD = "{apiVersion: v1, kind: Secret, metadata: {name: {{ operand.name }} }}"
LOOP = "\n{% for a in range(99999) %}{% for b in range(99999) %}{% endfor %}{% endfor %}"
POD = {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "p"}, "spec": {"text": "x" * 1000}}


def template(manifests=GOOD, **fields):
    return TemplateSpec.model_validate({"package": "app", "version": "1.0.0", "manifests": manifests, **fields})


def request(manifests=GOOD, namespace="team", name="hello", values=None, **fields):
    spec = OperandSpec(package="app", values=values or {})
    return Request(Key(namespace, name), spec, template(manifests, **fields), (), "v1.34.0", frozenset(), {}, {}, 0)


def rule(expression):
    return {"condition": "Fine", "target": {"kind": "Pod"}, "celExpressions": [expression]}


def workers():
    return [child for child in psutil.Process().children() if "outlast.sandbox.worker" in child.cmdline()]


def in_sandbox(test):
    async def run():
        async with Sandbox() as sandbox:
            return await test(sandbox)

    result = asyncio.run(run())
    assert workers() == []
    return result


@pytest.mark.parametrize(
    ("runaway", "message"),
    [
        pytest.param(request(LOOP), "manifests:2: stopped at the limit on CPU time", id="loop"),
        pytest.param(request("{{ ([[1] * 999] * 9999) | sum(start=[]) }}"), "limit on CPU time", id="loop in C"),
        pytest.param(request("\n{{ 'x' * 260 * 2**20 }}"), "manifests:2: stopped at the limit of 256 MiB", id="memory"),
        pytest.param(
            request(values={"a": "a" * 60 + "!"}, parameters={"properties": {"a": {"pattern": "^(a+)+$"}}}),
            "limit on CPU time",
            id="pattern",
        ),
    ],
)
def test_a_runaway_template_is_stopped_and_the_next_renders(runaway, message):
    async def test(sandbox):
        with pytest.raises(RenderFailed, match=message):
            await sandbox.render(runaway)
        assert (await sandbox.render(request())).objects

    in_sandbox(test)


def test_a_runaway_rule_is_stopped():
    doubling = "[object.spec.text]" + ".map(s, s + s + s + s)" * 12 + ".all(s, s.contains('y'))"

    async def test(sandbox):
        [stopped] = await sandbox.evaluate([(ConditionRule.stored(rule(doubling)), POD)])
        assert (stopped.status, stopped.reason) == ("False", "ConditionRuleExpressionError")
        [fine] = await sandbox.evaluate([(ConditionRule.stored(rule("object.kind == 'Pod'")), POD)])
        assert fine.status == "True"

    in_sandbox(test)


@pytest.mark.parametrize(
    "namespaces", [["a"] * 6, list("abcdef"), ["team"] * 6], ids=["one tenant", "one template", "the same tenant"]
)
def test_runaways_queued_first_do_not_hold_up_another_template(namespaces):
    async def test(sandbox):
        runaways = [asyncio.create_task(sandbox.render(request(LOOP, namespace))) for namespace in namespaces]
        await asyncio.sleep(0)
        await sandbox.render(request())
        unfinished = [task for task in runaways if task.cancel()]
        await asyncio.gather(*runaways, return_exceptions=True)
        assert len(unfinished) >= 4

    in_sandbox(test)


def test_each_caller_gets_its_own_answer_though_others_give_up_and_templates_outnumber_the_cache():
    async def test(sandbox):
        jobs = [request(GOOD + "\n" * (n % 40), name=f"n{n}") for n in range(120)]
        tasks = [asyncio.create_task(sandbox.render(job)) for job in jobs]
        await tasks[0]
        for task in tasks[1::3]:
            task.cancel()
        for job, task in zip(jobs[2::3], tasks[2::3], strict=True):
            assert (await task).objects[0]["metadata"]["name"] == job.key.name

    in_sandbox(test)


def test_a_change_to_the_cluster_reaches_the_worker():
    async def test(sandbox):
        scopes = {}
        job = replace(request(), scopes=scopes)
        await sandbox.render(job)
        scopes["", "Secret"] = False
        with pytest.raises(RenderFailed, match="cluster-scoped"):
            await sandbox.render(job)

    in_sandbox(test)


def test_a_worker_that_is_killed_is_replaced_and_fails_nothing():
    async def test(sandbox):
        await sandbox.render(request())
        [worker] = workers()
        worker.kill()
        assert (await sandbox.render(request())).objects

    in_sandbox(test)


def test_a_worker_that_keeps_ending_is_no_verdict_on_a_template(monkeypatch):
    async def test(sandbox):
        with pytest.raises(WorkerLost):
            await sandbox.check(template())

    monkeypatch.setattr(sys, "executable", shutil.which("false"))
    in_sandbox(test)


def test_errors_keep_their_type():
    async def test(sandbox):
        with pytest.raises(InvalidValues, match=r"values\.a: unknown"):
            await sandbox.render(request(values={"a": 1}))
        await sandbox.check(template())
        for bad, message in (
            (template("\n{% if %}"), "manifests:2: invalid Jinja"),
            (template(parameters={"type": 1}), "parameters.type"),
            (template(conditionRules=[rule("1 +")]), r"conditionRules\[0\]\.celExpressions\[0\]"),
        ):
            with pytest.raises(InvalidTemplate, match=message):
                await sandbox.check(bad)

    in_sandbox(test)


@pytest.mark.parametrize("name", ["crds.yaml", "crds.yaml.j2"])
def test_a_bundle_of_five_megabytes_renders_within_the_bounds(name):
    text = crd_bundle("example.org", 5 * limits.MIB)
    spec = b"{package: app, version: 1.0.0, clusterScoped: true}"
    job = replace(request(), template=template_from_files({"template.yaml": spec, name: text.encode()}))
    rendering = in_sandbox(lambda sandbox: sandbox.render(job))
    assert len(rendering.objects) == text.count("kind: CustomResourceDefinition")


def test_the_operator_and_the_worker_import_only_what_they_need():
    def imported(*modules):
        code = f"import sys, {', '.join(modules)}; print(*sys.modules)"
        return set(
            subprocess.run(
                [sys.executable, "-P", "-c", code], capture_output=True, text=True, check=True
            ).stdout.split()
        )

    light = ["outlast.manifests.ordering"]
    light += [
        f"outlast.rendering.{name}" for name in ("request", "generated", "hardening.harden", "hardening.checksums")
    ]
    assert not imported("outlast.sandbox.pool", *light) & {"jinja2", "jsonschema", "yaml", "cryptography"}
    assert not imported("outlast.sandbox.worker") & {"pydantic", "cryptography", "cel_expr_python", "asyncio"}


def as_passes(work, *keys):
    """Run a pass for each (namespace, name) until one of the namespace "quiet" ends. The others come first."""

    async def test(sandbox):
        ended = asyncio.get_running_loop().create_future()

        async def attempt(key):
            result = await work(sandbox, passes, *key)
            if key[0] == "quiet":
                ended.set_result(result)

        passes = WorkQueue(attempt, group=lambda key: key[0])
        for key in keys:
            passes.add(key)
        running = asyncio.create_task(passes.run())
        try:
            return await asyncio.wait_for(ended, 60)
        finally:
            running.cancel()
            await asyncio.wait([running])

    return in_sandbox(test)


@pytest.mark.skipif(os.nice(0) > 18, reason="no priority is lower than this process's")
def test_a_heavy_flows_jobs_run_at_low_priority_and_a_light_flow_has_a_worker_of_its_own():
    async def work(sandbox, passes, namespace, name):
        if namespace == "noisy":
            return await sandbox.render(request(LOOP, namespace, name))
        while len(workers()) < 2 or len({worker.nice() for worker in workers()}) < 2:
            await asyncio.sleep(0.01)
        before = {worker.pid for worker in workers() if worker.nice() == os.nice(0)}
        await sandbox.render(request(namespace=namespace))
        return before, {worker.pid for worker in workers() if worker.nice() == os.nice(0)}

    before, after = as_passes(work, *(("noisy", f"n{number}") for number in range(30)), ("quiet", "hello"))
    assert len(before) == 1
    assert after == before


def test_a_large_result_reaches_the_pass_whole():
    manifests = "{apiVersion: v1, kind: ConfigMap, metadata: {name: a}, data: {text: {{ 'x' * 700000 }} }}"
    rendering = as_passes(lambda sandbox, *_: sandbox.render(request(manifests)), ("quiet", "hello"))
    assert rendering.objects[0]["data"]["text"] == "x" * 700_000
    assert rendering.size > 700_000


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux tells a process's memory")
def test_workers_that_together_take_too_much_memory_are_ended_and_their_jobs_run_again(monkeypatch):
    monkeypatch.setattr(limits, "SANDBOXES_BYTES", 150 * limits.MIB)
    greedy = "{% set held = 'x' * 100 * 2**20 %}" + LOOP

    async def test(sandbox):
        evicted, evict = [], sandbox._scheduler.evict
        monkeypatch.setattr(sandbox._scheduler, "evict", lambda process: (evicted.append(process), evict(process)))
        jobs = [sandbox.render(request(greedy + " " * number, f"team-{number}")) for number in range(2)]
        errors = await asyncio.gather(*jobs, return_exceptions=True)
        assert evicted
        assert all("CPU time" in str(error) or (error.retry and "short of memory" in str(error)) for error in errors)
        assert any("CPU time" in str(error) for error in errors)

    in_sandbox(test)


def test_many_rules_on_one_object_send_it_once(monkeypatch):
    sent = []
    monkeypatch.setattr("outlast.sandbox.process.frame", lambda message: sent.append(frame(message)) or sent[-1])
    work = [(ConditionRule.stored(rule(f"object.kind != '{number}'")), POD) for number in range(limits.RULES)]
    assert {found.status for found in in_sandbox(lambda sandbox: sandbox.evaluate(work))} == {"True"}
    assert b"".join(sent).count(POD["spec"]["text"].encode()) == 1
