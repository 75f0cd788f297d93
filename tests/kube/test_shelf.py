import random
from types import SimpleNamespace

import pytest

from outlast.api import limits
from outlast.api.limits import KIB, MIB
from outlast.api.objects import Key
from outlast.kube.informer import Informer
from outlast.kube.resources import SECRETS
from outlast.kube.shelf import Bounds, Shelf, Space


def note(name: str, size: int) -> dict:
    return {"metadata": {"name": name}, "text": random.Random(name).randbytes(size // 2).hex()}


def stub(obj: dict) -> dict:
    return {"metadata": obj["metadata"]}


def fill(shelf: Shelf, namespace: str, count: int, size: int) -> None:
    for number in range(count):
        shelf.put(Key(namespace, f"n{number}"), "1", note(f"n{number}", size))


def whole(shelf: Shelf, namespace: str) -> int:
    return sum(key.namespace == namespace and not entry.is_stub for key, entry in shelf.entries.items())


def test_a_large_object_is_held_as_a_stub_unless_it_is_cluster_wide():
    shelf = Shelf(Bounds(Space(64 * MIB, 64 * MIB), stub))
    for namespace in ("tenant", ""):
        fill(shelf, namespace, 1, limits.HELD_OBJECT_BYTES + 2)
    assert ["text" in obj for obj in shelf] == [False, True]


def test_a_namespace_that_fills_its_allowance_takes_nothing_from_another():
    allowance = Space(MIB, 4 * MIB)
    shelf = Shelf(Bounds(allowance, stub))
    fill(shelf, "noisy", 100, 100 * KIB)
    fill(shelf, "quiet", 5, 100 * KIB)
    assert (whole(shelf, "noisy"), whole(shelf, "quiet"), len(shelf.entries)) == (10, 5, 105)
    assert allowance.used < 2 * MIB


def test_when_many_namespaces_have_filled_the_whole_each_other_still_holds_a_little():
    allowance = Space(MIB, 2 * MIB)
    shelf = Shelf(Bounds(allowance, stub))
    for number in range(5):
        fill(shelf, f"noisy-{number}", 600, 2 * KIB)
    fill(shelf, "quiet", 3, KIB // 2)
    assert whole(shelf, "quiet") == 3
    assert allowance.used < 2.1 * MIB


def test_past_the_allowance_for_stubs_only_what_is_asked_for_is_held():
    shelf = Shelf(Bounds(Space(MIB, MIB), stub, Space(4 * KIB, MIB), is_likely=lambda *_: False))
    fill(shelf, "noisy", 1000, 100)
    assert len(shelf.entries) < 20
    assert shelf.gaps == {"noisy"}
    shelf.put(Key("noisy", "used"), "1", note("used", 100), asked=True)
    shelf.put(Key("noisy", "used"), "2", note("used", 200))
    assert shelf.open(shelf.entries[Key("noisy", "used")]) == note("used", 200)


def test_without_a_stub_what_finds_no_room_is_left_out():
    shelf = Shelf(Bounds(Space(3 * KIB, MIB)))
    assert [shelf.put(Key("a", name), "1", note(name, KIB)) for name in "xyz"] == [True, True, False]


def test_all_that_was_charged_is_given_back():
    allowance, stubs, chance = Space(300 * KIB, MIB), Space(2 * KIB, MIB), random.Random(1)
    shelf = Shelf(Bounds(allowance, stub, stubs))
    for step in range(500):
        key = Key(chance.choice("ab"), str(chance.randrange(20)))
        if step % 3:
            shelf.put(key, str(step), note(key.name, chance.choice([10, 60 * KIB, 200 * KIB])))
        else:
            shelf.remove(key)
    assert allowance.used and stubs.used
    shelf.release()
    assert (allowance.used, stubs.used) == (0, 0)


def test_in_a_large_cache_objects_that_are_alike_take_little_and_come_back_the_same():
    allowance = Space(64 * MIB, 64 * MIB)
    allowance.charge("others", 20 * MIB)
    shelf = Shelf(Bounds(allowance, stub, packs=True))
    objects = [note("alike", 6 * KIB) | {"number": number} for number in range(100)]
    for number, obj in enumerate(objects):
        shelf.put(Key("a", str(number)), "1", obj)
    assert list(shelf) == objects
    assert allowance.used - 20 * MIB < 100 * KIB


@pytest.mark.parametrize(
    ("selector", "marks", "is_watched"),
    [("a=b", {"a": "b"}, True), ("a=b", {"a": "c"}, False), ("a", {"a": ""}, True), ("a", {}, False), ("", {}, True)],
)
async def test_fetching_past_that_allowance_leaves_no_stub_that_the_watch_would_never_remove(
    selector, marks, is_watched
):
    """A function stands in for the API server."""

    async def get(_resource, namespace, name):
        return {"metadata": {"namespace": namespace, "name": name, "resourceVersion": "2", "labels": marks}}

    bounds = Bounds(Space(0, 0), stub, Space(0, 0))
    informer = Informer(SimpleNamespace(get=get), SECRETS, labels=selector, bounds=bounds)
    fill(informer._shelf, "noisy", 1, 100)
    assert await informer.fetch("noisy", "asked")
    assert informer.keys() == [Key("noisy", "asked")] * is_watched
