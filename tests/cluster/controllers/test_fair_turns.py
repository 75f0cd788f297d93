"""Nothing waits for the sandbox but what needs it. Stopped workers stand in for renders and rules that take long."""

from contextlib import contextmanager, suppress

import psutil
import pytest

from testkit.harness.waiting import eventually

MANIFESTS = """
{apiVersion: v1, kind: ConfigMap, metadata: {name: "{{ operand.name }}"}, data: {text: "{{ values.text }}"}}
"""
PARAMETERS = {"properties": {"text": {"type": "string", "default": "first"}}}
RULE = {"condition": "Fine", "target": {"kind": "ConfigMap"}, "celExpressions": ["!has(object.data.fault)"]}


@contextmanager
def stopped_workers(operator):
    """A tenant's template, or rule, has one worker at a time. So the first such job now holds up all that follow."""
    workers = []
    for child in psutil.Process(operator.pid).children():
        with suppress(psutil.NoSuchProcess):  # a spare worker ends at any time
            if "outlast.sandbox.worker" in child.cmdline():
                child.suspend()
                workers.append(child)
    assert workers
    try:
        yield
    finally:
        for worker in workers:
            with suppress(psutil.NoSuchProcess):
                worker.resume()


@pytest.mark.exclusive
@pytest.mark.parametrize("change", [{"values": {"text": "second"}}, {"conditionRules": [RULE]}], ids=["render", "rule"])
def test_repairs_and_other_namespaces_go_on_while_a_namespaces_jobs_wait(
    cluster, operator, namespace, create_namespace, publish, create_operand, change
):
    template = publish(MANIFESTS, parameters=PARAMETERS)
    operands = [create_operand(template, f"hello-{number}") for number in range(12)]
    for operand in operands:
        operand.wait(timeout=30)

    def has_changed(operand):
        return operand.status()["observedGeneration"] > 1

    def text_of(operand):
        return (cluster.get("ConfigMap", operand.name, namespace) or {}).get("data", {}).get("text")

    eventually(lambda: not any(name.startswith("outlast_heavy_namespace") for name in operator.metrics()), 30)
    with stopped_workers(operator):
        for operand in operands:
            operand.patch(**change)
        eventually(lambda: operator.metrics()['outlast_turns_waiting{resource="sandbox"}'] == len(operands) - 8, 30)
        # The first one's job is with the worker, the second's is queued, and the last has given way.
        for operand in (operands[0], operands[1], operands[-1]):
            cluster.patch("ConfigMap", operand.name, namespace, {"data": {"text": "edited"}})
            eventually(lambda operand=operand: text_of(operand) == "first", 30)
            cluster.delete("ConfigMap", operand.name, namespace)
            eventually(lambda operand=operand: text_of(operand) == "first", 30)
        create_operand(template, namespace=create_namespace(), conditionRules=[RULE]).wait("Fine", timeout=30)
        assert not any(map(has_changed, operands))

        operands[0].patch(suspend=True)  # its pass began before this, and must heed it all the same
        cluster.patch("ConfigMap", operands[0].name, namespace, {"data": {"text": "by hand"}})
        cluster.delete("ConfigMap", operands[1].name, namespace)
        eventually(lambda: text_of(operands[1]) == "first", 30)
    eventually(lambda: all(map(has_changed, operands)), 30)
    assert [text_of(operand) for operand in operands] == [
        "by hand",
        *[change.get("values", {}).get("text", "first")] * 11,
    ]
