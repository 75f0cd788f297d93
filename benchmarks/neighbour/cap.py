"""The memory limit of the operator's pod, enforced by the kernel as it is for a container. It needs root."""

import contextlib
import os
import re
import secrets
import signal
import time
from collections.abc import Iterator
from pathlib import Path

from outlast.decisions.quantities import quantity
from outlast.installers.manager import RESOURCES

_ROOT = Path("/sys/fs/cgroup")
LIMIT_MIB = int(quantity(RESOURCES["limits"]["memory"]) or 0) >> 20


class Cap:
    def __init__(self, group: Path, events: str) -> None:
        self._events = group / events
        self.launcher = ("sh", "-c", 'echo $$ > "$0" && exec "$@"', group / "cgroup.procs")

    def kills(self) -> int:
        return int(re.findall(r"^oom_kill (\d+)", self._events.read_text(), re.MULTILINE)[0])


@contextlib.contextmanager
def capped() -> Iterator[Cap]:
    """A control group for whatever is started through its `launcher`. What is left of that is killed at the end."""
    name, own = f"outlast-bench-{secrets.token_hex(4)}", Path("/proc/self/cgroup").read_text()
    if version_1 := re.search(r"^\d+:memory:/(.*)", own, re.MULTILINE):
        group, limit, events = _ROOT / "memory" / version_1[1] / name, "memory.limit_in_bytes", "memory.oom_control"
    else:  # in version 2, a group that has processes cannot limit its children, so ours goes beside it
        parent = Path(own.strip().removeprefix("0::")).parent.relative_to("/")
        group, limit, events = _ROOT / parent / name, "memory.max", "memory.events"
    group.mkdir()
    try:
        (group / limit).write_text(str(LIMIT_MIB << 20))
        yield Cap(group, events)
    finally:
        deadline = time.monotonic() + 30
        while (left := (group / "cgroup.procs").read_text().split()) and time.monotonic() < deadline:
            for pid in left:
                with contextlib.suppress(ProcessLookupError):
                    os.kill(int(pid), signal.SIGKILL)
            time.sleep(0.1)
        group.rmdir()
