"""Running kopf in this process's event loop, beside tasks that are not its own.

kopf stops as a whole when one of its watches fails. So each of its jobs gets a run of its own, and the failure of one
costs no other job anything. "The process" in docs/architecture.md says which jobs those are, and why.
"""

import asyncio
import itertools
import os
import signal
from types import CodeType
from typing import Any, cast

from outlast.runtime.lean_kopf import kopf

_CLOSED_TWICE = "aclose(): asynchronous generator is already running"


class _EveryTask:
    """When kopf stops, it cancels every task of the loop that it was not told to ignore."""

    def __contains__(self, _: object) -> bool:
        return True


def _settings() -> kopf.OperatorSettings:
    settings = kopf.OperatorSettings()
    settings.process.ultimate_exiting_timeout = None  # or a failure of kopf is followed, ten minutes later, by SIGKILL
    settings.scanning.disabled = True
    settings.networking.error_backoffs = itertools.repeat(5)
    settings.watching.server_timeout = 60
    settings.watching.client_timeout = 65
    settings.watching.chunk_size = 250
    settings.queueing.idle_timeout = 0.1
    settings.posting.loggers = False
    settings.posting.idle_timeout = 0.1
    settings.posting.reporting_component = settings.posting.reporting_instance = "outlast"
    settings.posting.event_name_prefix = "outlast-"
    return settings


def _report_unhandled(loop: asyncio.AbstractEventLoop, context: dict[str, Any]) -> None:
    """Drop the complaints about a watch that kopf has abandoned, which harm nothing.

    kopf does not close the generators of a watch that it stops. Python does that later, at the exit or when it collects
    garbage, and finds the tasks that they wait for gone.
    """
    if str(context.get("exception")) == _CLOSED_TWICE:  # by its caller and by the collector. It names no code
        return
    code = _abandoned(context)
    if code is None or not code.co_filename.startswith(os.path.dirname(kopf.__file__)):
        loop.default_exception_handler(context)


def _abandoned(context: dict[str, Any]) -> CodeType | None:
    """The code of the generator that failed to close, or of the task that was collected as it waited."""
    if generator := context.get("asyncgen"):
        return cast(CodeType, generator.ag_code)
    task, error = context.get("task") or context.get("future"), context.get("exception")
    if not isinstance(task, asyncio.Task):
        return None
    if error is None:
        return getattr(task.get_coro(), "cr_code", None)
    is_closing = isinstance(error.__context__, GeneratorExit) and error.__traceback__
    return error.__traceback__.tb_frame.f_code if is_closing else None


async def run_kopf(
    handlers: kopf.OperatorRegistry, *, until: asyncio.Event, signalled: asyncio.Event, liveness: str | None = None
) -> None:
    """Run the handlers until `until` is set, or raise what made kopf fail. SIGTERM and SIGINT set `signalled`."""
    loop = asyncio.get_running_loop()
    loop.set_exception_handler(_report_unhandled)
    tasks = await kopf.spawn_tasks(
        registry=handlers,
        settings=_settings(),
        standalone=True,
        clusterwide=True,
        stop_flag=until,
        liveness_endpoint=liveness,
        identity=cast(Any, "outlast"),  # or kopf looks its user up in /etc/passwd, where a pod's user is not
    )
    for number in (signal.SIGINT, signal.SIGTERM):  # each run takes these for itself, and fails on a second signal
        loop.add_signal_handler(number, signalled.set)
    await kopf.run_tasks(tasks, ignored=cast(Any, _EveryTask()))
