import asyncio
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
from outlast.rendering.request import Request
from outlast.sandbox.pool import Sandbox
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
