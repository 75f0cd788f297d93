"""The memory and processor time of a process and all that it starts, from /proc."""

import asyncio
import contextlib
import os
import re
import time
from pathlib import Path

_TICK = 1 / os.sysconf("SC_CLK_TCK")
_BUSY = 0.15  # of a core
_WINDOW = 0.2


def children(pid: int) -> list[int]:
    """All descendants. psutil would scan every process, which takes long enough to spoil a timing."""
    direct: list[int] = []
    for listing in Path(f"/proc/{pid}/task").glob("*/children"):
        with contextlib.suppress(OSError):
            direct += map(int, listing.read_text().split())
    return [descendant for child in direct for descendant in (child, *children(child))]


def _resident(pid: int) -> dict[str, int]:
    try:
        text = Path(f"/proc/{pid}/status").read_text()
    except OSError:  # it has just ended
        return {}
    return {name: int(value) for name, value in re.findall(r"^(VmRSS|VmHWM):\s+(\d+)", text, re.MULTILINE)}


def cpu_seconds(pid: int) -> float:
    """The processor time that a process and its descendants have used, including children that have ended."""
    ticks = 0
    for each in (pid, *children(pid)):
        with contextlib.suppress(OSError):
            ticks += sum(map(int, Path(f"/proc/{each}/stat").read_text().rpartition(")")[2].split()[11:15]))
    return ticks * _TICK


async def last_busy(pid: int, quiet: float = 3, timeout: float = 600) -> float:
    """Wait until it has been all but idle for `quiet` seconds. Returns when that began, by perf_counter."""
    started = busy = time.perf_counter()
    used = cpu_seconds(pid)
    while time.perf_counter() - busy < quiet:
        if busy - started > timeout:
            raise TimeoutError(f"still busy after {timeout} s")
        await asyncio.sleep(_WINDOW)
        before, used = used, cpu_seconds(pid)
        if used - before > _BUSY * _WINDOW:
            busy = time.perf_counter()
    return busy


class Memory:
    """Samples the peak memory of a process and its descendants, in MiB, until `stop`.

    The total adds up resident sets, so shared libraries count once for each process.
    """

    def __init__(self, pid: int, every: float = 0.1) -> None:
        self.total = self.main = self.largest_child = 0.0
        self.most_children = 0
        self._pid = pid
        self._sampling = asyncio.create_task(self._keep_sampling(every))

    def __str__(self) -> str:
        return f"main process {self.main:.0f} MiB; up to {self.most_children} more, of {self.largest_child:.0f} MiB"

    def stop(self) -> None:
        self._sample()
        self._sampling.cancel()

    async def _keep_sampling(self, every: float) -> None:
        while True:
            self._sample()
            await asyncio.sleep(every)

    def _sample(self) -> None:
        main, *others = (_resident(pid) for pid in (self._pid, *children(self._pid)))
        # Between fork and exec a child shares its parent's memory, and shows the same figures.
        others = [each for each in others if each and each.get("VmHWM") != main.get("VmHWM")]
        self.main = max(self.main, main.get("VmHWM", 0) / 1024)
        self.total = max(self.total, self.main, sum(each.get("VmRSS", 0) for each in (main, *others)) / 1024)
        self.largest_child = max([self.largest_child, *(each.get("VmHWM", 0) / 1024 for each in others)])
        self.most_children = max(self.most_children, len(others))
