"""A watch of kopf's that fails costs neither the Lease nor the caches, and no change goes unseen."""

import pytest

from testkit.harness.handles import Operand, Source
from testkit.harness.operator import LEASE
from testkit.harness.proxy import Refuse
from testkit.harness.waiting import eventually
from testkit.sample import config

pytestmark = pytest.mark.exclusive


def of_kopf(call):
    return call.is_watch and call.resource in ("apiservices", "templatesources")


def test_the_leader_carries_on_while_kopfs_watches_fail(cluster, proxied, proxy, publish, namespace):
    def watches():
        return [call.resource for call in calls if of_kopf(call)]

    template, calls = publish(config()), []
    hello = Operand.create(cluster, {"name": "hello", "namespace": namespace}, {"package": template.package})
    hello.wait()
    lease = cluster.get(*LEASE)["spec"]

    # Both an error in the stream and a 404 end a run of kopf.
    proxy.rule = lambda call: calls.append(call) or (Refuse(404) if of_kopf(call) else None)
    proxy.end_watches(error=500, which=of_kopf)
    eventually(lambda: min(watches().count(kind) for kind in ("apiservices", "templatesources")) >= 2)
    spec = {"package": template.package, "url": "oci://registry.invalid/app", "suspend": True}
    source = Source.create(cluster, {"name": template.package}, spec)
    source.wait(status=None)
    # A package that has a source resolves from that alone, so this waits for as long as the source is in the cache.
    second = Operand.create(cluster, {"name": "second", "namespace": namespace}, {"package": template.package})
    second.wait("Resolved", False)
    cluster.delete("ConfigMap", "hello", namespace)
    eventually(lambda: hello.object("ConfigMap"))
    assert proxied.http("/healthz").data == proxied.http("/readyz").data == b"ok\n"

    # Once kopf watches again, it posts the Events that waited.
    calls.clear()
    proxy.rule = calls.append
    eventually(lambda: len(set(watches())) == 2)
    eventually(lambda: "Repaired" in {event["reason"] for event in hello.events()})
    assert {event["source"]["component"] for event in hello.events()} == {"outlast"}

    # kopf itself tells nothing of the last object of a kind that is deleted in a gap.
    proxy.stall_watches(of_kopf)
    source.delete(wait=True)
    proxy.heal()
    proxy.end_watches(expired=True, which=of_kopf)
    second.wait()

    now = cluster.get(*LEASE)["spec"]
    assert (now["holderIdentity"], now["acquireTime"]) == (lease["holderIdentity"], lease["acquireTime"])
    assert not [r for r in proxied.requests() if (r.verb, r.resource) == ("list", "operands")][1:]
    assert proxied.logs().count('"message": "leading"') == 1
