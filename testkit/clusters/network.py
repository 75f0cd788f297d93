"""Linux network namespaces without names: each lasts as long as a process in it, so none can be left behind."""

import asyncio
import contextlib
import ctypes
import os
import socket
import sys
from concurrent.futures import ThreadPoolExecutor

_CLONE_NEWNET = 0x40000000


def enter(pid: int) -> None:
    """Move the calling thread into the network namespace of a process."""
    with open(f"/proc/{pid}/ns/net") as namespace:
        if ctypes.CDLL(None, use_errno=True).setns(namespace.fileno(), _CLONE_NEWNET):
            raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))


def socket_in(pid: int) -> socket.socket:
    """Make a socket in the network namespace of a process. It stays there, whichever thread then uses it."""
    with ThreadPoolExecutor(1, initializer=enter, initargs=(pid,)) as thread:
        return thread.submit(socket.socket).result()


async def relay(port: int, pid: int, inner_port: int) -> None:
    """Pass connections from this machine's loopback to a namespace's, which needs no route or interface here."""

    async def copy(source: asyncio.StreamReader, sink: asyncio.StreamWriter) -> None:
        with contextlib.suppress(OSError), contextlib.closing(sink):
            while data := await source.read(1 << 18):
                sink.write(data)
                await sink.drain()

    async def connect(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with contextlib.suppress(OSError), contextlib.closing(writer):
            inner_reader, inner_writer = await asyncio.open_connection("127.0.0.1", inner_port)
            await asyncio.gather(copy(reader, inner_writer), copy(inner_reader, writer))

    server = await asyncio.start_server(connect, "127.0.0.1", port)
    enter(pid)
    await server.serve_forever()


if __name__ == "__main__":
    asyncio.run(relay(*map(int, sys.argv[1:])))
