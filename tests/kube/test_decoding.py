import asyncio
import json

import orjson
import pytest

from outlast.api import limits
from outlast.kube.decoding import decode
from outlast.turns import turn


def document(depth: int) -> bytes:
    return b'{"before":"\\"]]}}\\\\","deep":' + b"[" * depth + b"]" * depth + b',"after":"[[{{"}'


async def test_all_that_a_template_may_render_is_read_whole():
    data = document(limits.YAML_DEPTH + 10)
    assert await decode(data) == json.loads(data)


@pytest.mark.parametrize("depth", [170, 250, 300, 2000, 10_000])
async def test_only_what_lies_too_deep_is_cut(depth):
    read = await decode(document(depth))
    assert (read["before"], read["after"]) == ('"]]}}\\', "[[{{")
    assert limits.YAML_DEPTH < orjson.dumps(read["deep"]).count(b"[") < 170


@pytest.mark.parametrize("data", [b"", b"<html>", document(2000)[:-3], document(2000)[:1500]])
async def test_a_broken_answer_is_still_an_error(data):
    with pytest.raises(orjson.JSONDecodeError):
        await decode(data)


@pytest.mark.parametrize("depth", [200, 2000])
async def test_other_tasks_run_while_a_large_document_is_cut(monkeypatch, depth):
    monkeypatch.setattr(turn, "SLICE", 0)
    cutting, turns = asyncio.ensure_future(decode(document(depth)[:-1] + b',"wide":[' + b"[]," * 100_000 + b"0]}")), 0
    while not cutting.done():
        turns += 1
        await asyncio.sleep(0)
    assert turns > 4
    assert len(cutting.result()["wide"]) == 100_001
