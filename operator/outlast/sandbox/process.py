"""The pool's end of one worker."""

import asyncio
import contextlib
import os
import signal
import sys
from collections.abc import Callable
from typing import cast

import orjson

from outlast.api.objects import Obj
from outlast.sandbox.frames import HEADER, frame

# A worker needs no credential, so it inherits none.
_INHERITED = ("PYTHON", "LD_", "DYLD_", "LANG", "LC_", "HOME", "PATH", "COVERAGE_")


class Process(asyncio.SubprocessProtocol):
    """Callbacks, not streams: the next job goes out in the turn of the event loop that brought the last answer."""

    def __init__(self, on_message: Callable[["Process", Obj], None], on_exit: Callable[["Process", int], None]) -> None:
        self._on_message, self._on_exit = on_message, on_exit
        self._buffer = bytearray()
        self._transport: asyncio.SubprocessTransport | None = None
        self.ended: asyncio.Future[None] = asyncio.get_running_loop().create_future()

    async def start(self) -> None:
        environment = {name: value for name, value in os.environ.items() if name.startswith(_INHERITED)}
        # -P keeps the working directory off the path: it may be a template's folder, or hold an `operator`.
        command = (sys.executable, "-P", "-m", "outlast.sandbox.worker")
        await asyncio.get_running_loop().subprocess_exec(lambda: self, *command, stderr=None, env=environment)

    def send(self, message: Obj) -> None:
        assert self._transport is not None
        cast(asyncio.WriteTransport, self._transport.get_pipe_transport(0)).write(frame(message))

    def kill(self) -> None:
        if self._transport is not None and self._transport.get_returncode() is None:
            # Not the transport's kill(), which polls, and so may reap the child before asyncio's watcher does.
            with contextlib.suppress(ProcessLookupError):
                os.kill(self._transport.get_pid(), signal.SIGKILL)

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.SubprocessTransport, transport)

    def pipe_data_received(self, fd: int, data: bytes) -> None:
        self._buffer += data
        while len(self._buffer) >= HEADER.size:
            end = HEADER.size + HEADER.unpack_from(self._buffer)[0]
            if len(self._buffer) < end:
                return
            message = orjson.loads(self._buffer[HEADER.size : end])
            del self._buffer[:end]
            self._on_message(self, message)

    def connection_lost(self, exc: Exception | None) -> None:
        assert self._transport is not None
        self._transport.close()
        self._on_exit(self, self._transport.get_returncode() or 0)
        self.ended.set_result(None)
