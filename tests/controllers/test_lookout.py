"""What a standby remembers of changes, on a stand-in for the caches."""

import asyncio
from types import SimpleNamespace

from outlast.api.objects import Key
from outlast.controllers.operand.lookout import Lookout
from outlast.records.store import Slot
from outlast.turns.turn import GiveWay


def test_edits_leave_one_mark_for_each_operand_and_none_for_one_that_has_gone():
    stays, goes, never = (Key("team", name) for name in ("stays", "goes", "never"))
    versions = {stays: "1", goes: "1"}
    operands, records = SimpleNamespace(version=versions.get), SimpleNamespace(version=lambda _: "1")
    lookout = Lookout(SimpleNamespace(operands=operands, records=records))

    for key in [stays, goes, never] * 3:
        lookout.wake(key, urgent=True)
    assert lookout.damaged == {stays, goes}

    del versions[goes]
    lookout.wake(goes)
    assert lookout.damaged == {stays}


async def test_a_standby_is_not_warm_while_a_look_has_given_way():
    key, second_look, may_end = Key("team", "large"), asyncio.Event(), asyncio.Event()
    looks = []

    async def slot(_):
        looks.append(key)
        if len(looks) == 1:
            raise GiveWay
        second_look.set()
        await may_end.wait()
        return Slot(None, key, None)

    operands = SimpleNamespace(version=lambda _: "1", keys=lambda: [key])
    store, interests = SimpleNamespace(slot=slot), SimpleNamespace(clear=lambda _: None)
    lookout = Lookout(SimpleNamespace(operands=operands, records=operands, store=store, interests=interests))
    lookout.wake(key)
    running = asyncio.create_task(lookout.run())

    await second_look.wait()
    assert not lookout.has_seen_all
    may_end.set()
    await asyncio.sleep(0)
    assert lookout.has_seen_all
    running.cancel()
