import asyncio

from outlast.controllers import events


async def test_a_flood_of_events_neither_delays_nor_displaces_another_namespaces(monkeypatch):
    monkeypatch.setattr(events, "_BACKLOG", 4)
    posted = asyncio.Queue()
    sender = events.Events(posted.put, busy=lambda: False)
    for number, namespace in enumerate("aaaaabaa"):
        metadata = {"namespace": namespace, "name": "hello", "uid": "1"}
        sender.record({"apiVersion": "v1", "kind": "Operand", "metadata": metadata}, "Ready", f"{namespace}{number}")
    running = asyncio.create_task(sender.run())
    sent = [(await posted.get()).message for _ in range(4)]
    running.cancel()
    assert "b5" in sent[:2] and [each for each in sent if each != "b5"] == ["a4", "a6", "a7"]
