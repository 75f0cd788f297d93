"""Which disruption budgets a pass deletes at once. The deletion is a stand-in."""

import asyncio

from outlast.api.record import Record, Revision
from outlast.decisions.hooks import runs
from outlast.decisions.operand import inventory
from outlast.lifecycle import apply
from tests.decisions.test_strangers import manifest, site_of


def test_a_budget_that_a_hook_made_stays_and_one_that_was_dropped_goes(monkeypatch):
    deleted = []

    async def delete(site, ref, entry, **_):
        deleted.append(ref.name)

    monkeypatch.setattr(apply, "delete", delete)
    hook, dropped = (manifest("PodDisruptionBudget", "policy/v1", name) for name in ("hook", "dropped"))
    revision = Revision(version="1.0.0", inputs="rendered", objects=[], hooks=[hook])
    record = Record(namespace="a", name="hello", spec={"package": "app"}, current=revision)
    record = runs.entered(inventory.entered(record, [dropped]), [hook])
    asyncio.run(apply.apply(site_of(record), revision, None, lambda _: True))
    assert deleted == ["dropped"]
