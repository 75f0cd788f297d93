"""Running kopf in this process's event loop, beside tasks that are not its own.

kopf stops as a whole when one of its watches fails. So each of its jobs gets a run of its own, and the failure of one
costs no other job anything. "The process" in docs/architecture.md says which jobs those are, and why.
"""

import asyncio
import itertools
import os
import signal
from typing import Any, cast

from outlast.runtime.lean_kopf import kopf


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
    """Drop the complaint that a watch of kopf's was stopped in the middle of its list, which harms nothing."""
    generator = context.get("asyncgen")
    if generator is None or not generator.ag_code.co_filename.startswith(os.path.dirname(kopf.__file__)):
        loop.default_exception_handler(context)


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
