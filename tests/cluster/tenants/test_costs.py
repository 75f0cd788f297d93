"""A namespace's limits, and objects of which the caches hold only a stub."""

import random

import pytest

from outlast.api import labels, limits
from testkit.harness.handles import Operand
from testkit.harness.waiting import eventually
from testkit.sample import config

TEXT = {"type": "object", "properties": {"text": {"type": "string", "default": "hello"}}}
NOTE = config(data='{text: "{{ values.text }}"}')


@pytest.fixture
def note(publish):
    return publish(NOTE, parameters=TEXT)


@pytest.fixture
def set_limit(cluster, namespace):
    def set_limit(annotation, amount):
        cluster.patch("Namespace", namespace, None, {"metadata": {"annotations": {annotation: amount}}})

    return set_limit


def assert_is_repaired(cluster, operand, text):
    cluster.patch("ConfigMap", operand.name, operand.namespace, {"data": {"text": "edited"}}, manager="kubectl-edit")
    eventually(lambda: operand.object("ConfigMap")["data"]["text"] == text)


def test_past_the_count_new_operands_are_refused_oldest_first_and_running_ones_go_on(
    cluster, note, create_operand, set_limit
):
    running = [create_operand(note, name) for name in ("x", "y")]
    for operand in running:
        operand.wait("Ready")
    set_limit(labels.MAX_OPERANDS, "1")
    running[0].next_pass()
    a, b, c = (create_operand(note, name) for name in "abc")
    for operand in (a, b, c):
        operand.wait("Stalled", reason="LimitExceeded", message="past its limit of 1 Operands")
    assert_is_repaired(cluster, running[1], "hello")
    running[1].patch(values={"text": "changed"})
    running[1].wait("Ready")

    set_limit(labels.MAX_OPERANDS, "3")
    a.wait("Ready")
    c.wait("Ready", False, "LimitExceeded", "past its limit of 3 Operands")
    b.delete(wait=True)
    set_limit(labels.MAX_OPERANDS, None)
    c.wait("Ready")


def test_an_edit_that_outgrows_the_namespace_is_refused_while_repairs_go_on(cluster, note, create_operand, set_limit):
    set_limit(labels.MAX_SPEC_BYTES, "20Ki")
    first, second = create_operand(note, "first"), create_operand(note, "second", values={"text": "x" * 15_000})
    for operand in (first, second):
        operand.wait("Ready")
    first.patch(values={"text": "y" * 15_000})
    first.wait("Ready", False, "LimitExceeded", "it runs as before this edit")
    assert_is_repaired(cluster, first, "hello")
    second.patch(values={"text": "small"})
    first.wait("Ready")
    assert first.object("ConfigMap")["data"]["text"] == "y" * 15_000


def test_an_operand_too_large_to_hold_is_installed_repaired_depended_on_and_deleted(cluster, note, create_operand):
    text = "".join(f"{number * 2654435761 % 2**64:x}" for number in range(30_000))
    assert limits.HELD_OBJECT_BYTES < len(text) < limits.VALUES_BYTES
    large = create_operand(note, "large", values={"text": text})
    create_operand(note, "small", dependsOn=[{"name": "large"}]).wait("Ready")
    assert_is_repaired(cluster, large, text)

    large.patch(values={"text": "x" * 1_300_000})
    large.wait("Ready", False, "InvalidValues", "larger than 512 KiB")
    assert_is_repaired(cluster, large, text)
    large.delete(wait=True)
    assert cluster.get("ConfigMap", "large", large.namespace) is None


def test_a_value_follows_a_configmap_too_large_to_hold_while_that_is_labelled(cluster, namespace, note, create_operand):
    metadata = {"name": "source", "namespace": namespace, "labels": {labels.WATCH: "true"}}
    data = {"word": "one", "bulk": "x" * 900_000}
    cluster.create({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": data})
    entry = {"kind": "ConfigMap", "name": "source", "key": "word", "path": "text"}
    hello = create_operand(note, valuesFrom=[entry])
    hello.wait("Ready")
    cluster.patch("ConfigMap", "source", namespace, {"data": {"word": "two"}})
    eventually(lambda: hello.object("ConfigMap")["data"]["text"] == "two")

    hello.patch(valuesFrom=[entry | {"key": "bulk"}] * 3)
    hello.wait("Ready", False, "InvalidValues", "its entries take more than 2 MiB")
    cluster.patch("ConfigMap", "source", namespace, {"metadata": {"labels": {labels.WATCH: None}}})
    hello.wait("Ready", False, "InvalidValues", "lacks the label")


def test_a_dense_ring_of_dependencies_is_reported_and_opens_when_it_is_cut(note, create_operand):
    names = [f"n{number}" for number in range(20)]
    later = {name: [{"name": other} for other in names[at + 1 :]] for at, name in enumerate(names)}

    ring = [create_operand(note, name, dependsOn=later[name] or [{"name": names[0]}]) for name in names]
    for operand in (ring[0], ring[10], ring[-1]):
        operand.wait("Ready", False, "DependencyNotReady", "dependsOn has a cycle")
    ring[-1].patch(dependsOn=[])
    ring[0].wait("Ready")


def test_a_forged_finalizer_has_objects_looked_for_within_the_namespace(cluster, operator, namespace, note):
    metadata = {"name": "forged", "namespace": namespace, "finalizers": [labels.FINALIZER]}
    spec = {"package": note.package}
    cluster.create({"apiVersion": labels.API_VERSION, "kind": "Operand", "metadata": metadata, "spec": spec})
    Operand(cluster, "forged", namespace).wait("Ready")
    eventually(lambda: any((call.verb, call.resource) == ("list", "services") for call in operator.requests(namespace)))


@pytest.mark.exclusive
def test_a_restart_refuses_the_same_operands_and_writes_nothing(operator, namespace, note, create_operand, set_limit):
    set_limit(labels.MAX_SPEC_BYTES, "500Ki")
    a, b, c = (create_operand(note, name, values={"text": name * 200_000}) for name in "abc")
    for operand in (a, b):
        operand.wait("Ready")
    c.wait("Ready", False, "LimitExceeded")
    operator.settle(namespace)
    operator.restart()
    eventually(lambda: any(call.name == "b" for call in operator.requests(namespace)))
    assert not operator.writes(namespace)
    c.next_pass()
    assert c.matching("Ready", False, "LimitExceeded")
    a.patch(values={"text": "small"})
    c.wait("Ready")


@pytest.mark.cannot("Fill etcd with records, which no ResourceQuota counts")
def test_past_the_limit_on_records_nothing_is_rendered_while_repairs_go_on(cluster, note, tenant, set_limit):
    set_limit(labels.MAX_RECORD_BYTES, "20Ki")
    small = tenant.create_operand(note, "small")
    small.wait("Ready")
    large = tenant.create_operand(note, "large", values={"text": random.Random(0).randbytes(30_000).hex()})
    large.wait("Ready")

    small.next_pass()
    assert small.is_ready()
    small.patch(values={"text": "changed"})
    small.wait("Ready", False, "LimitExceeded", "20,480 bytes for the records")
    assert_is_repaired(cluster, small, "hello")

    large.delete(wait=True)
    small.wait("Ready")
    assert small.object("ConfigMap")["data"]["text"] == "changed"
