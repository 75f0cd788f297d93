"""Running the `helm` program once, bounded in time, memory and output."""

import os
import resource
import selectors
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO

from outlast.api import limits
from outlast.api.errors import RenderFailed
from outlast.rendering.helm.runs import HelmFailed

_ERROR_BYTES = 256 * limits.KIB
_NOWHERE = "/dev/fd/nowhere"  # not even root can make it, so Helm finds no plugin or credential, and stores no cache
_ENVIRONMENT = {
    "HOME": _NOWHERE,
    "KUBECONFIG": f"{_NOWHERE}/config",
    "HELM_PLUGINS": f"{_NOWHERE}/plugins",
    "HELM_NO_PLUGINS": "1",
    "TZ": "UTC",
    "GOMAXPROCS": "1",
    "GOGC": "200",
    "GOMEMLIMIT": "112MiB",  # soft: past it, Go collects garbage instead of growing
    "GOTRACEBACK": "none",
}
_OUT_OF_MEMORY = ("out of memory", "cannot allocate memory", "stack overflow", "stack exceeds", "pthread_create failed")
_RUNAWAY = "look for a loop or an include that runs away"


class LimitReached(RenderFailed):
    """Helm was stopped."""


class Stalled(RenderFailed):
    """Helm waited too long, for the cluster or a processor, which is no fault of the chart's."""

    retry = True


@contextmanager
def unnamed_file(data: bytes) -> Iterator[int]:
    """The descriptor of a file with no name, which not even a kill leaves behind."""
    with os.fdopen(os.memfd_create("helm"), "w+b") if sys.platform == "linux" else tempfile.TemporaryFile() as file:
        file.write(data)
        file.seek(0)
        yield file.fileno()


def run(
    command: list[str], descriptors: tuple[int, ...], server: str | None, seconds: int = limits.HELM_SECONDS
) -> str:
    """Run Helm, within the worker's limit on memory, and return what it printed. Raises HelmFailed or RenderFailed."""
    environment = _ENVIRONMENT | ({"HELM_KUBEAPISERVER": server} if server else {})
    pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    try:
        process = subprocess.Popen(command, env=environment, cwd="/", pass_fds=descriptors, **pipes)  # type: ignore[call-overload]
    except OSError as error:
        raise RenderFailed(f"cannot run {command[0]}: {error.strerror}") from None
    with process:
        try:
            if sys.platform == "linux":  # elsewhere only the clock bounds it
                with suppress(ProcessLookupError):
                    resource.prlimit(process.pid, resource.RLIMIT_CPU, (seconds, seconds))
                    resource.prlimit(process.pid, resource.RLIMIT_FSIZE, (limits.HELM_OUTPUT_BYTES,) * 2)
            output, errors = _collect(process.stdout, process.stderr)
            status = process.wait()
        finally:
            process.kill()
    if status == 0:
        return output.decode(errors="replace")
    text = errors.decode(errors="replace")
    if status != 1 and any(sign in text for sign in _OUT_OF_MEMORY):
        raise LimitReached(
            f"helm stopped at the limit of {limits.SANDBOX_BYTES // limits.MIB} MiB of memory; {_RUNAWAY}"
        )
    if status == -signal.SIGXFSZ or (status == 1 and text.rstrip().partition("\n")[0].endswith("file too large")):
        raise _too_much()
    if status in (-signal.SIGKILL, -signal.SIGXCPU):
        raise LimitReached(f"helm stopped at the limit of {seconds} s of CPU time; {_RUNAWAY}")
    raise HelmFailed(text if status == 1 else f"it ended with status {status}: {text[:200]}")


def written(folder: Path) -> str:
    """The files that Helm wrote, as one text."""
    files = sorted(path for path in folder.rglob("*") if path.is_file())
    if sum(path.stat().st_size for path in files) > limits.HELM_OUTPUT_BYTES:
        raise _too_much()
    return "".join(path.read_bytes().decode(errors="replace") for path in files)


def _collect(stdout: IO[bytes], stderr: IO[bytes]) -> tuple[bytearray, bytearray]:
    output, errors, deadline = bytearray(), bytearray(), time.monotonic() + limits.HELM_CLOCK_SECONDS
    with selectors.DefaultSelector() as selector:
        selector.register(stdout, selectors.EVENT_READ, output)
        selector.register(stderr, selectors.EVENT_READ, errors)
        while selector.get_map():
            if not (ready := selector.select(deadline - time.monotonic())):
                raise Stalled(f"helm did not finish within {limits.HELM_CLOCK_SECONDS} s")
            for key, _ in ready:
                if not (data := os.read(key.fd, limits.MIB)):
                    selector.unregister(key.fileobj)
                key.data.extend(data)
            del errors[_ERROR_BYTES:]
            if len(output) > limits.HELM_OUTPUT_BYTES:
                raise _too_much()
    return output, errors


def _too_much() -> LimitReached:
    return LimitReached(f"the chart renders more than {limits.HELM_OUTPUT_BYTES // limits.MIB} MiB of text")
