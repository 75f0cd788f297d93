import asyncio
from contextlib import asynccontextmanager

import pytest

from outlast.api.objects import Key
from outlast.kube.client import connect
from outlast.kube.errors import ApiError
from outlast.kube.informer import Informer
from outlast.kube.resources import CONFIG_MAPS
from testkit.harness.proxy import Lose, Refuse, Rewrite


class Notes:
    """ConfigMaps that hold one word each, and an informer on them."""

    def __init__(self, cluster, namespace, api) -> None:
        self._cluster, self._namespace, self.api = cluster, namespace, api
        self._heard = asyncio.Queue()
        self.informer = Informer(api, CONFIG_MAPS, self._hear, namespace=namespace, labels="note")

    def _hear(self, old, new) -> None:
        self._heard.put_nowait(tuple(obj and obj["data"]["word"] for obj in (old, new)))

    def _note(self, name: str, word: str):
        metadata = {"name": name, "namespace": self._namespace, "labels": {"note": ""}}
        return {"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": {"word": word}}

    def put(self, name: str, word: str) -> None:
        self._cluster.apply(self._note(name, word))

    def delete(self, name: str) -> None:
        self._cluster.delete("ConfigMap", name, self._namespace)

    async def write(self, name: str, word: str) -> None:
        await self.informer.through(Key(self._namespace, name), self.api.apply(CONFIG_MAPS, self._note(name, word)))

    def cached(self) -> dict[str, str]:
        return {obj["metadata"]["name"]: obj["data"]["word"] for obj in self.informer}

    async def next(self):
        return await asyncio.wait_for(self._heard.get(), 60)

    async def heard_so_far(self) -> list:
        """A watch keeps order, so all that it has to tell comes before a change that is made now."""
        self.put("fence", "fence")
        self.delete("fence")
        heard = []
        while (change := await self.next()) != ("fence", None):
            heard.append(change)
        return heard[:-1]


@pytest.fixture
def watching(cluster, namespace, kubeconfig):
    @asynccontextmanager
    async def watching(**words):
        async with connect(kubeconfig) as api:
            notes = Notes(cluster, namespace, api)
            for name, word in words.items():
                notes.put(name, word)
            async with notes.informer:
                await notes.informer.synced()
                await notes.heard_so_far()
                yield notes

    return watching


async def test_others_changes_are_told_and_our_own_are_only_cached(watching):
    async with watching(a="one") as notes:
        await notes.write("a", "ours")
        await notes.write("a", "ours again")
        assert notes.cached() == {"a": "ours again"}
        notes.put("a", "theirs")
        notes.delete("a")
        assert await notes.heard_so_far() == [("ours again", "theirs"), ("theirs", None)]


async def test_a_change_that_our_own_write_overtook_is_still_told(watching):
    """Our write leaves other fields as they are, so the change lives on in it, and no later event would tell of it."""
    async with watching(a="one") as notes:
        notes.put("a", "theirs")  # this blocks, so the informer cannot hear of it before the write starts
        await notes.write("a", "ours")
        assert [new for _, new in await notes.heard_so_far()] == ["ours"]
        assert notes.cached() == {"a": "ours"}


async def test_a_write_whose_reply_is_lost_is_told_as_anothers(watching, proxy):
    async with watching(a="one") as notes:
        proxy.rule = lambda call: Lose.CONNECTION if call.is_write else None
        with pytest.raises(ApiError) as raised:
            await notes.write("a", "ours")
        assert raised.value.transient
        assert await notes.heard_so_far() == [("one", "ours")]


async def test_after_410_a_list_tells_exactly_what_was_missed(watching, proxy):
    async with watching(same="same", changed="old", deleted="deleted") as notes:
        proxy.stall_watches()
        notes.put("changed", "new")
        notes.put("new", "added")
        notes.delete("deleted")
        proxy.heal()
        proxy.end_watches(expired=True)
        assert [await notes.next() for _ in range(3)] == [("old", "new"), (None, "added"), ("deleted", None)]
        assert await notes.heard_so_far() == []


async def test_a_watch_that_stalls_for_good_is_given_up(watching, proxy):
    async with watching(a="one") as notes:
        assert proxy.stall_watches() == 1
        proxy.heal()
        notes.delete("a")
        assert await notes.next() == ("one", None)


@pytest.mark.parametrize("code", [403, 404, 500])
async def test_a_failed_list_empties_nothing_and_is_owned_up_to(watching, proxy, code):
    async with watching(a="one") as notes:
        proxy.rule = lambda _: Refuse(code)
        proxy.end_watches(expired=True)
        async with asyncio.timeout(20):
            while notes.informer.error is None:
                await asyncio.sleep(0.02)
        with pytest.raises(ApiError):
            await notes.informer.synced()
        assert notes.cached() == {"a": "one"}
        notes.put("a", "two")
        proxy.heal()
        assert await notes.next() == ("one", "two")
        await notes.informer.synced()


async def test_a_list_is_believed_when_versions_go_back(watching, proxy):
    """As they do when etcd is restored from a backup."""

    def from_the_future(listed) -> None:
        for item in listed["items"]:
            item["metadata"]["resourceVersion"], item["data"] = "9" * 12, {"word": "future"}

    async with watching(kept="past", lost="past") as notes:
        proxy.rule = lambda call: None if call.is_watch else Rewrite(from_the_future)
        proxy.end_watches(expired=True)
        assert [await notes.next() for _ in range(2)] == [("past", "future")] * 2
        await notes.heard_so_far()
        proxy.heal()
        notes.delete("lost")
        proxy.end_watches(expired=True)
        assert {await notes.next() for _ in range(2)} == {("future", "past"), ("future", None)}


@pytest.mark.parametrize("refused", [0, 7], ids=["in the stream", "and on each new try"])
async def test_after_429_the_watch_goes_on_with_no_new_list(watching, proxy, refused):
    calls = []

    def throttle(call):
        calls.append(call)
        return Refuse(429, retry_after=0) if len(calls) <= refused else None

    async with watching(a="one") as notes:
        proxy.stall_watches()
        notes.delete("a")
        proxy.heal()
        proxy.rule = throttle
        proxy.end_watches(error=429)
        assert await notes.next() == ("one", None)
        await notes.informer.synced()
    assert len(calls) > refused
    assert all(call.is_watch for call in calls)


async def test_waiting_for_a_first_list_that_raises_ends_in_an_error(watching, proxy, namespace):
    def nonsense(listed) -> None:
        listed["items"] = [{}]

    async with watching() as notes:
        proxy.rule = lambda call: None if call.is_watch else Rewrite(nonsense)
        async with asyncio.timeout(20), Informer(notes.api, CONFIG_MAPS, namespace=namespace) as informer:
            with pytest.raises(ApiError, match="the watch of configmaps failed with KeyError"):
                await informer.synced()


async def test_an_object_that_makes_the_listener_raise_does_not_fail_the_cache(watching, namespace, caplog):
    heard = []

    def hear(_old, new) -> None:
        heard.append(int(new["data"]["word"]))

    async with (
        watching(a="odd", b="2") as notes,
        Informer(notes.api, CONFIG_MAPS, hear, namespace=namespace, labels="note") as informer,
    ):
        await informer.synced()
    assert (2 in heard, f"cannot take note of ConfigMap {namespace}/a" in caplog.text) == (True, True)


async def test_waiting_for_an_informer_that_is_stopped_ends_in_an_error(watching, namespace):
    async with watching() as notes, asyncio.timeout(20):
        informer = Informer(notes.api, CONFIG_MAPS, namespace=namespace).start()
        informer.stop()
        with pytest.raises(ApiError, match="stopped before its first list"):
            await informer.synced()


async def test_a_list_of_large_objects_comes_in_small_pages_and_keeps_no_more_than_it_may(
    cluster, namespace, kubeconfig
):
    for name in "abcdef":
        metadata = {"name": name, "namespace": namespace, "labels": {"large": ""}}
        cluster.create({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": {"x": "x" * 1_000_000}})
    async with connect(kubeconfig) as api:
        pages = [items async for items, _ in api.pages(CONFIG_MAPS, namespace, labels="large")]
        assert [obj["metadata"]["name"] for page in pages for obj in page] == list("abcdef")
        assert max(map(len, pages)) <= 4
        with pytest.raises(ApiError, match="take more than 2 MiB"):
            await api.list(CONFIG_MAPS, namespace, most=2 << 20)


async def test_what_was_left_out_is_found_when_a_list_is_asked_for(watching, proxy):
    async with watching() as notes:
        keep, notes.informer._keep = notes.informer._keep, lambda obj: obj if obj["data"]["word"] == "fence" else None
        notes.put("a", "left out")
        assert await notes.heard_so_far() == []

        notes.informer._keep = keep
        notes.informer.list_again()
        proxy.end_watches()
        assert await notes.next() == (None, "left out")
