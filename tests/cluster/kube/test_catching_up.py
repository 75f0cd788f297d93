"""An informer that catches up with another's position knows all that the other did, however far behind it was."""

import asyncio
from contextlib import suppress

import pytest

from outlast.api.objects import Key
from outlast.kube import informer
from outlast.kube.client import connect
from outlast.kube.informer import Informer
from outlast.kube.resources import CONFIG_MAPS


def note(namespace, name, word):
    metadata = {"name": name, "namespace": namespace, "labels": {"note": ""}}
    return {"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": {"word": word}}


async def writes(api, cache, namespace):
    await cache.through(Key(namespace, "a"), api.apply(CONFIG_MAPS, note(namespace, "a", "new")))
    return ["new"]


async def deletes(api, cache, namespace):
    await api.delete(CONFIG_MAPS, namespace, "a", propagation="Background")
    cache.discard(Key(namespace, "a"))
    return []


async def is_cut_short(api, cache, namespace):
    async def write():
        await api.apply(CONFIG_MAPS, note(namespace, "a", "new"))
        raise asyncio.CancelledError

    with suppress(asyncio.CancelledError):
        await cache.through(Key(namespace, "a"), write())
    return ["new"]


@pytest.mark.parametrize(
    ("last_act", "stays_silent", "lists"),
    [(writes, False, 0), (writes, True, 1), (deletes, False, 1), (is_cut_short, False, 1)],
)
async def test_it_misses_nothing_and_lists_only_if_its_watch_cannot_prove_that(
    cluster, namespace, kubeconfig, proxy, monkeypatch, last_act, stays_silent, lists
):
    monkeypatch.setattr(informer, "_CATCHING_UP", 0.2 if stays_silent else 15)
    cluster.apply(note(namespace, "a", "old"))
    proxy.stall_watches()
    async with connect(kubeconfig) as api, asyncio.timeout(20):
        leader, standby = (Informer(api, CONFIG_MAPS, namespace=namespace, labels="note") for _ in range(2))
        async with leader, standby:
            await leader.synced(), await standby.synced()
            while proxy.stall_watches() < 2:
                await asyncio.sleep(0.01)
            expected, calls = await last_act(api, leader, namespace), []
            if not stays_silent:
                proxy.heal()
            proxy.rule = calls.append

            standby.catch_up(leader.position)
            await standby.synced()

            assert [each["data"]["word"] for each in standby] == expected
    assert sum(not call.is_watch for call in calls) == lists
