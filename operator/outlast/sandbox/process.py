"""The pool's end of one worker."""

import asyncio
import contextlib
import os
import resource
import signal
import sys
from collections.abc import Callable
from itertools import chain, islice
from pathlib import Path
from typing import cast

import orjson

from outlast.api.objects import Obj
from outlast.sandbox.frames import HEADER, frame
from outlast.turns.turn import LARGE

# A worker needs no credential, so it inherits none.
_INHERITED = ("PYTHON", "LD_", "DYLD_", "LANG", "LC_", "HOME", "PATH", "COVERAGE_")
_RESULT, _LAST = b'{"last":', b'{"last":true'  # how a worker begins a result
_LOW_PRIORITY = 10  # about a tenth of a processor that something else wants; at 19, jobs would run out of time


class Process(asyncio.SubprocessProtocol):
    """Callbacks, not streams: the next job goes out in the turn of the event loop that brought the last answer."""

    def __init__(self, on_message: Callable[["Process", Obj], None], on_exit: Callable[["Process", int], None]) -> None:
        self._on_message, self._on_exit = on_message, on_exit
        self._pieces: list[bytes] = []  # of the message that is arriving; joining megabytes would hold the event loop
        self._missing, self._is_header = HEADER.size, True
        self._transport: asyncio.SubprocessTransport | None = None
        self.ended: asyncio.Future[None] = asyncio.get_running_loop().create_future()

    async def start(self, *, lowered: bool) -> None:
        environment = {name: value for name, value in os.environ.items() if name.startswith(_INHERITED)}
        # -P keeps the working directory off the path: it may be a template's folder, or hold an `operator`.
        command = (sys.executable, "-P", "-m", "outlast.sandbox.worker")
        # A process group of its own, so that killing it ends Helm too.
        transport, _ = await asyncio.get_running_loop().subprocess_exec(
            lambda: self, *command, stderr=None, env=environment, process_group=0
        )
        pid = transport.get_pid()
        with contextlib.suppress(OSError):  # it may have ended already
            if lowered:
                os.setpriority(os.PRIO_PGRP, pid, os.getpriority(os.PRIO_PROCESS, 0) + _LOW_PRIORITY)
            Path(f"/proc/{pid}/oom_score_adj").write_text("1000")  # where the kernel must choose, not the operator

    def send(self, message: Obj) -> None:
        assert self._transport is not None
        cast(asyncio.WriteTransport, self._transport.get_pipe_transport(0)).write(frame(message))

    def kill(self) -> None:
        if self._transport is not None and self._transport.get_returncode() is None:
            # Not the transport's kill(), which polls, and so may reap the child before asyncio's watcher does.
            with contextlib.suppress(ProcessLookupError, PermissionError):  # macOS says the latter of a zombie
                os.killpg(self._transport.get_pid(), signal.SIGKILL)

    def memory(self) -> int:
        """The bytes that it and Helm have to themselves. It is 0 anywhere but on Linux."""
        if self._transport is None:
            return 0
        pid, pages = self._transport.get_pid(), 0
        with contextlib.suppress(OSError):
            for each in (pid, *_children(pid)):
                _, resident, shared, *_ = Path(f"/proc/{each}/statm").read_text().split()
                pages += int(resident) - int(shared)
        return pages * resource.getpagesize()

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.SubprocessTransport, transport)

    def pipe_data_received(self, fd: int, data: bytes) -> None:
        while data:
            piece, data = data[: self._missing], data[self._missing :]
            self._pieces.append(piece)
            self._missing -= len(piece)
            if self._missing:
                return
            pieces, self._pieces, self._is_header = self._pieces, [], not self._is_header
            if self._is_header:
                self._missing = HEADER.size
                self._on_message(self, _message(pieces))
            else:
                (self._missing,) = HEADER.unpack(b"".join(pieces))

    def connection_lost(self, exc: Exception | None) -> None:
        assert self._transport is not None
        self._transport.close()
        self._on_exit(self, self._transport.get_returncode() or 0)
        self.ended.set_result(None)


def _message(pieces: list[bytes]) -> Obj:
    """A large result is left `packed`, for whoever asked for it to decode in their own turn."""
    start = bytes(islice(chain.from_iterable(pieces), len(_LAST)))
    if (size := sum(map(len, pieces))) >= LARGE and start.startswith(_RESULT):
        return {"last": start == _LAST, "packed": pieces, "size": size}
    message: Obj = orjson.loads(b"".join(pieces))
    return message


def _children(pid: int) -> list[str]:
    with contextlib.suppress(FileNotFoundError):  # a kernel may be built without this file
        return Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
    return []
