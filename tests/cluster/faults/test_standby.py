"""A standby keeps its caches and writes nothing. As the leader it repairs first, and trusts no cache that is behind."""

import pytest

from outlast.api.labels import OPERAND
from outlast.records.store import SELECTOR
from testkit.harness.operator import LEASE
from testkit.harness.proxy import Refuse
from testkit.harness.waiting import eventually
from testkit.sample import PASSWORD, config

pytestmark = pytest.mark.exclusive

WAIT = 30
OF_OPERANDS = ("operands", "secrets", "configmaps")
READY = 'outlast_operands{condition="Ready",status="True"}'


def subject(call) -> tuple[str, str | None]:
    return call.resource, call.query.get("labelSelector")


def of_records(call) -> bool:
    return subject(call) == ("secrets", SELECTOR)


def edit(cluster, operand) -> None:
    patch = {"data": {"level": "by hand"}}
    cluster.patch("ConfigMap", operand.name, operand.namespace, patch, manager="kubectl-edit")


def level(operand) -> str:
    return operand.object("ConfigMap")["data"]["level"]


@pytest.mark.parametrize("is_clean", [True, False], ids=["stopped", "killed"])
def test_a_standby_writes_nothing_repairs_first_and_acts_on_no_stale_record(
    cluster, operator, proxy, publish, create_operand, namespace, is_clean
):
    template = publish(config(data="{level: one}") + PASSWORD)
    upgraded, other = (create_operand(template, name, version="1.0.0") for name in ("upgraded", "other"))
    upgraded.wait(timeout=WAIT), other.wait(timeout=WAIT)
    calls = []
    proxy.rule = calls.append
    standby = operator.replica(server=proxy.url)
    assert ("configmaps", OPERAND) in map(subject, calls)
    assert not [name for name in standby.metrics() if name.startswith(("outlast_operands", "outlast_queue_depth"))]

    # The standby misses the leader's last records: an upgrade that adds an object, and a new Operand's password.
    proxy.stall_watches(of_records)
    template.release("2.0.0", config(data="{level: two}") + config("added") + PASSWORD)
    upgraded.patch(version="2.0.0")
    newcomer = create_operand(template, "newcomer", version="1.0.0")
    upgraded.wait(timeout=WAIT), newcomer.wait(timeout=WAIT)
    operator.settle(quiet=0.5)
    assert [call for call in calls if call.method != "GET"] == []

    # Edits before and during the hand-over are undone while the cache of records is still kept from catching up.
    calls.clear()
    proxy.rule = lambda call: calls.append(call) or (Refuse(429, retry_after=1) if of_records(call) else None)
    if is_clean:
        operator.stop()
        edit(cluster, upgraded)
    else:
        operator.kill()
        edit(cluster, upgraded)
        cluster.patch(*LEASE, {"spec": {"holderIdentity": ""}})  # in place of 15 s of waiting
    eventually(lambda: level(upgraded) == "two", WAIT)
    cluster.delete("ConfigMap", "other", namespace)
    eventually(lambda: level(other) == "one", WAIT)
    assert READY not in standby.metrics()
    assert standby.is_ready()

    proxy.heal()
    proxy.rule = calls.append
    eventually(lambda: standby.metrics()[READY] == 3, WAIT)
    eventually(lambda: "Repaired" in {event["reason"] for event in other.events()}, WAIT)
    writes = [(c.resource, c.name) for c in calls if c.is_write and c.resource in OF_OPERANDS]
    assert writes == [("configmaps", "upgraded"), ("configmaps", "other")]
    listed = {subject(call) for call in calls if "limit" in call.query}
    large = {("operands", None), ("configmaps", OPERAND), ("secrets", OPERAND)}
    assert listed & large == (set() if is_clean else large)
