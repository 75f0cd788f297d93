"""Collecting cyclic garbage by the clock, and not by the count of allocations.

Decoding one large object makes a hundred thousand containers, none in a cycle, and most are gone a moment later. By
the count, Python would walk them several times while they are being made, and hold the event loop for that long.
"""

import asyncio
import gc
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

_EVERY = 0.5  # seconds
_WORTH_IT = 5_000  # new containers that are still alive
_AT_THE_LATEST = 500_000  # from so many, Python collects by itself
_YOUNGER = 10  # collections of a generation for each of the next older one


def collect_if_due() -> None:
    young, *collections = gc.get_count()
    if young >= _WORTH_IT:
        gc.collect(2 if collections[1] >= 3 * _YOUNGER else 1 if collections[0] >= _YOUNGER else 0)


@asynccontextmanager
async def collecting() -> AsyncIterator[None]:
    """Enter it after the imports, whose objects are then never looked at again."""

    async def keep_collecting() -> None:
        while True:
            await asyncio.sleep(_EVERY)
            collect_if_due()

    gc.freeze()
    gc.set_threshold(_AT_THE_LATEST, _YOUNGER, _YOUNGER)
    gc.enable()
    task = asyncio.create_task(keep_collecting())
    try:
        yield
    finally:
        task.cancel()
