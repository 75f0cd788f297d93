"""A directory and a process group that go away with their owner, however it ends."""

import contextlib
import json
import os
import signal
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import psutil

REPOSITORY = Path(__file__).resolve().parents[2]


@dataclass(frozen=True)
class Workspace:
    """The directory and the process group that hold a cluster's files and processes.

    It is plain data, so that a pytest-xdist worker can use the one that its controller owns.
    """

    directory: Path
    process_group: int

    def child(self, name: str) -> "Workspace":
        (self.directory / name).mkdir(exist_ok=True)
        return Workspace(self.directory / name, self.process_group)

    def daemon(self, name: str) -> "Daemon":
        return Daemon(self, name)

    def on_close(self, *command: object) -> None:
        """Have the reaper run a command, for what ending processes and removing files does not undo."""
        with open(self.directory / "on-close.jsonl", "a") as file:
            print(json.dumps([str(word) for word in command]), file=file)


class OwnedWorkspace:
    """Creates a workspace. Its reaper waits on a pipe, which even SIGKILL of this process closes."""

    def __init__(self) -> None:
        directory = Path(tempfile.mkdtemp(prefix="outlast-"))
        self._reaper = subprocess.Popen(
            [sys.executable, "-IS", Path(__file__).with_name("reaper.py"), directory],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            process_group=0,
        )
        self.workspace = Workspace(directory, self._reaper.pid)

    def close(self) -> None:
        self._reaper.communicate()

    def __enter__(self) -> Workspace:
        return self.workspace

    def __exit__(self, *_: object) -> None:
        self.close()


class Daemon:
    """A background process. Its state is in files, so any process that knows the workspace can control it."""

    def __init__(self, workspace: Workspace, name: str) -> None:
        self.workspace = workspace
        self.name = name
        self.log = workspace.directory / f"{name}.log"
        self._state = workspace.directory / f"{name}.process.json"

    def start(self, command: Sequence[object], env: Mapping[str, str] | None = None) -> Self:
        if self.running:
            raise RuntimeError(f"{self.name} is already running")
        words = [str(word) for word in command]
        with open(self.log, "ab") as log:
            process = psutil.Popen(
                words,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                cwd=REPOSITORY,
                env={**os.environ, "KUBECONFIG": os.devnull, **(env or {})},
                process_group=self.workspace.process_group,
            )
        _children.append(process)
        state = {"pid": process.pid, "born": _birth(process), "command": words, "env": dict(env or {})}
        self._state.write_text(json.dumps(state))
        return self

    def start_again(self) -> Self:
        state = json.loads(self._state.read_text())
        return self.start(state["command"], state["env"])

    @property
    def process(self) -> psutil.Process | None:
        with contextlib.suppress(FileNotFoundError, psutil.NoSuchProcess):
            state = json.loads(self._state.read_text())
            process = psutil.Process(state["pid"])
            # The leader of a threaded process turns zombie before the last thread has closed its sockets.
            ended = process.status() == psutil.STATUS_ZOMBIE and process.num_threads() <= 1
            if not ended and abs(_birth(process) - state["born"]) < 1:
                return process
        return None

    @property
    def running(self) -> bool:
        return self.process is not None

    @property
    def pid(self) -> int:
        if (process := self.process) is None:
            raise RuntimeError(f"{self.name} is not running:\n{self.tail()}")
        return process.pid

    def send(self, number: signal.Signals) -> None:
        if process := self.process:
            with contextlib.suppress(psutil.NoSuchProcess):
                process.send_signal(number)

    def stop(self, number: signal.Signals = signal.SIGTERM, timeout: float = 20) -> None:
        self.send(number)
        self.send(signal.SIGCONT)
        deadline = time.monotonic() + timeout
        while self.running:
            if time.monotonic() > deadline:
                self.send(signal.SIGKILL)
                raise TimeoutError(f"{self.name} ignored {number.name} for {timeout} s:\n{self.tail()}")
            time.sleep(0.02)
        _children[:] = [child for child in _children if child.poll() is None]

    def kill(self) -> None:
        self.stop(signal.SIGKILL)

    def wait_until(self, ready: Callable[[], object], timeout: float = 90) -> None:
        """Wait for start-up, giving up at once if the process ends."""
        deadline = time.monotonic() + timeout
        while True:
            with contextlib.suppress(OSError):
                if ready():
                    return
            if not self.running:
                raise RuntimeError(f"{self.name} ended while starting:\n{self.tail()}")
            if time.monotonic() > deadline:
                raise TimeoutError(f"{self.name} was not ready in {timeout} s:\n{self.tail()}")
            time.sleep(0.1)

    def tail(self, lines: int = 40) -> str:
        return "\n".join(self.log.read_text(errors="replace").splitlines()[-lines:])


_children: list[psutil.Popen] = []  # kept, or Popen warns that they are still running


def _birth(process: psutil.Process) -> float:
    """Tells a process from a later one with its id. Counted from boot, because the clock may be set."""
    return float(process.create_time() - psutil.boot_time())


def free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return int(probe.getsockname()[1])
