import asyncio

import pytest

from outlast.kube.discovery import Discovery, Survey
from outlast.kube.errors import UnknownKind


async def test_those_who_miss_a_kind_share_a_survey_and_delay_nobody_else(monkeypatch):
    discovery, answers = Discovery(None), asyncio.Queue()  # the queue stands in for the API server
    monkeypatch.setattr(discovery, "_ask", answers.get)
    first, later = (Survey(version, {}, {}, frozenset(), frozenset(), frozenset(), {}) for version in ("1", "2"))
    answers.put_nowait(first)
    await discovery.survey()
    missing = [asyncio.create_task(discovery.resource("example.org/v1", "Unknown")) for _ in range(16)]
    await asyncio.sleep(0)
    async with asyncio.timeout(10):
        assert await discovery.survey() is first
        for _ in range(2):  # the one that was under way, and one that began after they all had asked
            answers.put_nowait(later)
        for task in missing:
            with pytest.raises(UnknownKind):
                await task
    discovery.invalidate()
    answers.put_nowait(first)
    assert await discovery.survey() is first
