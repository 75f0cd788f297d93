"""Reading the API server's JSON, which a tenant can nest deeper than our libraries can read or write."""

import re
from itertools import chain, islice
from typing import Any

import orjson

from outlast.api.objects import Obj
from outlast.turns.turn import checkpoint

_DEEPEST = 160  # above any limit of ours, so what is cut is still refused; below pydantic's 200
_ORJSON_WRITES = 254
_TOKENS_AT_ONCE = 1000
_TOKEN = re.compile(rb'"(?:[^"\\]++|\\.)*+"|[\[\]{}]')


async def decode(data: bytes) -> Obj:
    """What lies too deep becomes null. Otherwise one such object would fail every list of its kind."""
    try:
        value: Obj = orjson.loads(data)
    except orjson.JSONDecodeError:  # it reads 1,024 levels
        value = orjson.loads(data := await _shallow(data))
    if data.count(b"{") + data.count(b"[") - data.count(b"{}") >= _DEEPEST and _is_too_deep(value):
        await _cut(value)
    return value


def _is_too_deep(value: Any) -> bool:
    """orjson measures depth many times faster than a walk could."""
    for _ in range(_ORJSON_WRITES - _DEEPEST):
        value = [value]
    try:
        orjson.dumps(value)
    except orjson.JSONEncodeError:
        return True
    return False


async def _cut(value: Any) -> None:
    """Go down a level at a time. That is faster than `_shallow`, and the watch of every namespace waits meanwhile."""
    level = [value]
    for _ in range(_DEEPEST - 1):
        children, level = chain.from_iterable(node.values() if type(node) is dict else node for node in level), []
        while some := list(islice(children, _TOKENS_AT_ONCE)):
            level += [child for child in some if type(child) in (dict, list)]
            await checkpoint()
    for node in level:
        for place, child in node.items() if type(node) is dict else enumerate(node):
            if type(child) in (dict, list):
                node[place] = None


async def _shallow(data: bytes) -> bytes:
    kept, start, depth = [], 0, 0
    for count, token in enumerate(_TOKEN.finditer(data)):
        if not count % _TOKENS_AT_ONCE:
            await checkpoint()
        if token[0] in (b"[", b"{"):
            depth += 1
            if depth == _DEEPEST + 1:
                kept += [data[start : token.start()], b"null"]
        elif token[0] in (b"]", b"}"):
            if depth == _DEEPEST + 1:
                start = token.end()
            depth -= 1
    return b"".join([*kept, data[start:]])
