"""Reading the API server's JSON, which a tenant can nest deeper than our libraries can read or write."""

import re
from contextlib import suppress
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
    with suppress(orjson.JSONDecodeError, orjson.JSONEncodeError):
        value: Obj = orjson.loads(data)
        if data.count(b"{") + data.count(b"[") - data.count(b"{}") < _DEEPEST:  # too few brackets to be deep
            return value
        probe: Any = value
        for _ in range(_ORJSON_WRITES - _DEEPEST):  # orjson measures depth many times faster than a walk could
            probe = [probe]
        orjson.dumps(probe)
        return value
    cut: Obj = orjson.loads(await _shallow(data))
    return cut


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
