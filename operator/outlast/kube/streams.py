"""Reading lists and watches in pieces of bounded size, however large a tenant has made the objects."""

import asyncio
import time
from collections.abc import AsyncIterable, AsyncIterator

from outlast.api import limits

_FIRST_PAGE = 64  # objects. The server builds a whole page before it sends any, so the first is a cautious one
_TURN = 0.002  # seconds for which a watch may keep the event loop


class Pager:
    """Chooses how many objects to ask for, so that a page stays under `limits.PAGE_BYTES`."""

    def __init__(self, most: int) -> None:
        self.size = min(most, _FIRST_PAGE)
        self._most = most

    async def read(self, chunks: AsyncIterable[bytes]) -> bytes | None:
        """The page, or None if it is too large: then ask for it again, with the new `size`."""
        parts, length = [], 0
        async for chunk in chunks:
            parts.append(chunk)
            length += len(chunk)
            if length > limits.PAGE_BYTES and self.size > 1:
                self.size = max(self.size // 16, 1)
                return None
        fitting = self.size * limits.PAGE_BYTES * 3 // 4 // max(length, 1)
        self.size = max(min(fitting, self.size * 4, self._most), 1)
        return b"".join(parts)


async def lines(chunks: AsyncIterable[bytes]) -> AsyncIterator[bytes]:
    """The complete lines of a stream. Other tasks get their turn even while more is always ready."""
    begun: list[bytes] = []
    busy = 0.0
    async for chunk in chunks:
        *ended, rest = chunk.split(b"\n")
        for end in ended:
            line, begun, started = b"".join([*begun, end]), [], time.monotonic()
            yield line
            busy += time.monotonic() - started
            if busy > _TURN:
                busy = 0.0
                await asyncio.sleep(0)
        begun.append(rest)
