"""The messages between the pool and a worker: JSON after its length. Never pickle: a worker runs users' templates."""

import struct
from typing import Any

import orjson

HEADER = struct.Struct("!I")


def frame(message: Any) -> bytes:
    body = orjson.dumps(message)
    return HEADER.pack(len(body)) + body
