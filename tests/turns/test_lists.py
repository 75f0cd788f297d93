"""What passes hold of the lists that a tenant fills. `Server` stands in for the API server."""

import asyncio
import gc
from contextlib import asynccontextmanager
from types import SimpleNamespace

import orjson
import pytest

from outlast.api import labels, limits
from outlast.api.limits import KIB, MIB
from outlast.api.objects import Key
from outlast.api.record import Record
from outlast.controllers.operand.early_repair import repair_early
from outlast.kube.client import Api
from outlast.kube.errors import ApiError
from outlast.kube.queue import WorkQueue
from outlast.kube.resources import CONFIG_MAPS, OPERANDS
from outlast.lifecycle.rebuild import completed

MARKS = {"f:metadata": {"f:labels": {f"f:{labels.OPERAND}": {}, f"f:{labels.NAMESPACE}": {}}}}


class Server:
    """Each of two kinds has `count` objects that look as if outlast had applied them, and gives one in each page."""

    def __init__(self, count: int, content: object) -> None:
        self.count, self.content, self.paths = count, content, []
        self.before_answer = lambda: asyncio.sleep(0)
        self.api = Api(self)
        kinds = {resource.group_kind: resource for resource in (CONFIG_MAPS, OPERANDS)}
        self.api.discovery.survey = lambda: asyncio.sleep(0, SimpleNamespace(preferred=kinds, listable=kinds))

    @asynccontextmanager
    async def exchange(self, _method, path, params, *_, **__):
        self.paths.append(path)
        await self.before_answer()
        number = int(params.get("continue", 0)) + 1
        metadata = {
            "name": f"n{number}",
            "namespace": "noisy",
            "uid": f"{path}{number}",
            "annotations": {labels.DIGEST: "d"},
            "managedFields": [{"manager": labels.MANAGER, "operation": "Apply", "fieldsV1": MARKS}],
        }
        more = {"continue": str(number)} if number < self.count else {}
        body = orjson.dumps({"metadata": more, "items": [{"metadata": metadata, "spec": self.content}]})

        async def chunks():
            yield body

        yield SimpleNamespace(content=SimpleNamespace(iter_any=chunks), read=lambda: asyncio.sleep(0, body))

    async def rebuild(self, name: str = "a") -> Record:
        return await completed(self.api, Record(namespace="noisy", name=name, spec={}), {})


@pytest.mark.parametrize("content", ["x" * 300 * KIB, [[]] * 15_000], ids=["all-kinds-count", "brackets-count"])
async def test_a_rebuild_keeps_a_bounded_amount(content, monkeypatch):
    monkeypatch.setattr(limits, "REBUILT_BYTES", MIB)
    assert len((await Server(1, content).rebuild()).inventory) == 2
    with pytest.raises(ApiError, match="more than 1 MiB"):
        await Server(2, content).rebuild()


async def test_large_rebuilds_of_one_namespace_take_turns_and_all_end():
    server, holding, most, ended = Server(2, "x" * (5 * MIB // 4)), set(), [], asyncio.Queue()

    async def work(key):
        await server.rebuild(key.name)
        holding.add(key)
        await asyncio.sleep(0.05)
        most.append(len(holding))
        holding.remove(key)
        ended.put_nowait(key)

    passes = WorkQueue(work, group=lambda key: key.namespace)
    for number in range(5):
        passes.add(Key("noisy", f"n{number}"))
    running = asyncio.create_task(passes.run())
    async with asyncio.timeout(30):
        assert len({await ended.get() for _ in range(5)}) == 5
    running.cancel()
    await asyncio.wait([running])
    assert max(most) <= 2
    assert passes.shares.room[False]._sum == 0


async def test_a_list_holds_no_page_while_it_waits_for_the_next():
    server, held = Server(2, [[[]]] * 20_000), []

    async def count():
        held.append(len(gc.get_objects()))

    server.before_answer = count
    assert await server.api.list(OPERANDS, keep=lambda _: False) == []
    assert held[1] - held[0] < 10_000


async def test_the_key_of_forged_labels_makes_an_early_repair_read_nothing():
    """It has no name, so a read of that Operand would be one of all in the namespace, in a single answer."""
    server = Server(1, "")
    await repair_early(SimpleNamespace(caches=SimpleNamespace(api=server.api)), Key("noisy", ""))
    assert not server.paths
