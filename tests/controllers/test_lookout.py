"""What a standby remembers of changes, on a stand-in for the caches."""

from types import SimpleNamespace

from outlast.api.objects import Key
from outlast.controllers.operand.lookout import Lookout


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
