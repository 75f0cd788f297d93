import asyncio
import time
from contextlib import asynccontextmanager

import pytest

from outlast.api import labels
from outlast.kube import lease
from outlast.kube.client import connect
from outlast.kube.lease import Lease, NotLeader
from outlast.kube.resources import CONFIG_MAPS
from testkit.harness.installation import STATE_NAMESPACE
from testkit.harness.proxy import Lose, Refuse
from testkit.harness.waiting import eventually


@pytest.fixture
def rivals(cluster, kubeconfig, token, monkeypatch):
    """A leader behind the proxy and a standby that is not, on a Lease of their own that runs out sooner."""
    monkeypatch.setattr(labels, "LEASE", token)
    for name, seconds in (("DURATION", 4), ("_VALID", 3), ("_RENEW_EVERY", 0.3)):
        monkeypatch.setattr(lease, name, seconds)

    @asynccontextmanager
    async def rivals():
        async with connect(kubeconfig) as proxied, connect(str(cluster.kubeconfig)) as direct, asyncio.timeout(60):
            leader, standby = Lease(proxied, "leader"), Lease(direct, "standby")
            await leader.acquire()
            keeping, waiting = asyncio.create_task(leader.keep()), asyncio.create_task(standby.acquire())
            try:
                while direct.transport.requests["GET", 200] < 4:  # it has looked, and has seen a renewal
                    await asyncio.sleep(0.02)
                yield proxied, leader, standby, keeping, waiting
            finally:
                keeping.cancel()
                waiting.cancel()
                await asyncio.wait([keeping, waiting])

    yield rivals
    cluster.delete("Lease", token, STATE_NAMESPACE)


async def never_both(leader: Lease, standby: Lease, until) -> None:
    while not until():
        assert not (leader.held and standby.held)
        await asyncio.sleep(0.005)
    assert not (leader.held and standby.held)


@pytest.mark.parametrize("fault", [Lose.REQUEST, Lose.REPLY])
async def test_a_leader_that_cannot_renew_stops_writing_before_the_other_starts(
    cluster, rivals, proxy, namespace, fault
):
    async with rivals() as (api, leader, standby, keeping, waiting):
        fenced = api.fenced(leader.check)
        await fenced.create(CONFIG_MAPS, {"metadata": {"name": "in-time", "namespace": namespace}})
        proxy.rule = lambda call: fault if call.is_write and call.resource == "leases" else None
        await never_both(leader, standby, waiting.done)
        assert standby.held
        with pytest.raises(NotLeader):
            await fenced.create(CONFIG_MAPS, {"metadata": {"name": "too-late", "namespace": namespace}})
        assert cluster.get("ConfigMap", "too-late", namespace) is None
        await keeping


async def test_deleting_the_lease_does_not_make_two_leaders(cluster, rivals, token):
    async with rivals() as (_, leader, standby, _, _):
        for _ in range(3):
            cluster.delete("Lease", token, STATE_NAMESPACE)
            end = time.monotonic() + 0.7
            await never_both(leader, standby, lambda end=end: time.monotonic() > end)


async def test_only_the_holder_can_release_it(cluster, rivals, token):
    async with rivals() as (api, leader, standby, keeping, waiting):
        await Lease(api, "stranger").release()
        assert cluster.get("Lease", token, STATE_NAMESPACE)["spec"]["holderIdentity"] == "leader"
        keeping.cancel()
        await leader.release()
        await waiting
        assert (leader.held, standby.held) == (False, True)


async def test_the_lease_is_renewed_while_the_event_loop_is_held_but_not_for_ever(cluster, rivals, token, monkeypatch):
    def renewed():
        return cluster.get("Lease", token, STATE_NAMESPACE)["spec"]["renewTime"]

    # Two renewals in a row must fit into the term, each over a new connection to a server that other tests keep busy.
    monkeypatch.setattr(lease, "_VALID", 8)
    monkeypatch.setattr(lease, "DURATION", 9)
    async with rivals() as (_, leader, _, keeping, _):
        first, end = renewed(), time.monotonic() + lease._VALID + 0.5
        while time.monotonic() < end:  # nothing here lets the loop run
            time.sleep(0.05)
            assert leader.held
        assert renewed() > first
        monkeypatch.setattr(lease, "_HUNG", 1)
        eventually(lambda: not leader.held, 30)
        await keeping


async def test_a_note_reaches_only_the_very_next_holder(cluster, rivals, proxy, token):
    # The release first meets a conflict, as it does when a renewal was still on its way.
    proxy.rule = lambda call: Refuse(409) if b"so far" in call.body and not proxy.faults else None
    async with rivals() as (_, leader, standby, keeping, waiting):
        keeping.cancel()
        await leader.release("so far")
        await waiting
        assert proxy.faults and standby.note == "so far"

        # An older release leads in between, and leaves the annotation as it is.
        await standby.release("out of date")
        cluster.patch("Lease", token, STATE_NAMESPACE, {"spec": {"acquireTime": "2030-01-01T00:00:00.000000Z"}})
        await leader.acquire()
        assert leader.note == ""
