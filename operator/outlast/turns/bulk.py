"""Work on megabytes, which is done beside the event loop so that it can be interrupted."""

import asyncio
import json
import sys
import time
from collections.abc import Callable
from concurrent.futures import Executor
from functools import cache
from typing import Any, TypeVar

import orjson

from outlast.api.objects import Obj
from outlast.turns.pacer import SLICE
from outlast.turns.turn import LARGE, checkpoint, current

T = TypeVar("T")

_SWITCH_SECONDS = 0.0002  # the event loop waits this long for the interpreter after each system call
_MANY_OBJECTS = 200
_WALKING = 4  # a walk in Python takes so many times as long as other work on the same bytes
_DECODED_AT_ONCE = 4 * LARGE


async def off_loop(size: int, work: Callable[..., T], *arguments: Any) -> T:
    """Do work on so many bytes, in a thread if they are many.

    That helps with zlib and with Python's own code, but not with a library that keeps the interpreter's lock.
    """
    if size < LARGE or (turn := current()) is None:
        return work(*arguments)
    used, must_share, pacer = 0.0, turn.must_share, turn.shares.pacer

    def stand_still(*_: object) -> None:
        """The thread's checkpoint, at each call of a function. Otherwise it would slow a light flow's pass by half."""
        while pacer.is_serving():
            time.sleep(SLICE)

    def measured() -> T:
        nonlocal used
        begun, tracer = time.thread_time(), sys.gettrace()
        if must_share:
            sys.settrace(stand_still)
        try:
            return work(*arguments)
        finally:
            sys.settrace(tracer)
            used = time.thread_time() - begun

    await checkpoint()
    try:
        return await asyncio.get_running_loop().run_in_executor(_thread(turn.is_paced), measured)
    finally:
        turn.flow.charge(used)


async def over_objects(count: int, work: Callable[..., T], *arguments: Any) -> T:
    """The same, for work whose length goes by the number of objects and not by their size."""
    return await off_loop(count * LARGE // _MANY_OBJECTS, work, *arguments)


async def over_object(obj: Obj | None, work: Callable[..., T], *arguments: Any) -> T:
    """The same, for work that walks a live object, to which whoever may edit it can add thousands of fields."""
    return await off_loop(len(orjson.dumps(obj)) * _WALKING if current() else 0, work, *arguments)


def weight(data: bytes) -> int:
    """The room that this JSON needs, in bytes of ordinary JSON. An empty list is two bytes, and sixty once decoded."""
    return len(data) + 16 * (data.count(b"[") + data.count(b"{")) + 4 * data.count(b",")


def is_bulky(data: bytes) -> bool:
    """Whether `decoded` would take this JSON to a thread."""
    return len(data) >= _DECODED_AT_ONCE and current() is not None


async def decoded(data: bytes) -> Any:
    """Raises ValueError or RecursionError."""
    value = await off_loop(len(data), _interruptibly, data) if is_bulky(data) else orjson.loads(data)
    await checkpoint()
    return value


def _interruptibly(data: bytes) -> Any:
    def as_it_is(obj: Obj) -> Obj:
        return obj  # Python changes threads only in its own code, and orjson runs none

    return json.loads(data, object_hook=as_it_is)


@cache
def _thread(for_heavy: bool) -> Executor:
    """One for each level, since more would only contend with the event loop for the interpreter."""
    from concurrent.futures import ThreadPoolExecutor

    sys.setswitchinterval(_SWITCH_SECONDS)
    return ThreadPoolExecutor(1, "heavy" if for_heavy else "light")
