"""Running a chart's `test` hooks, as `helm test` would."""

import asyncio
import time
from collections.abc import Iterable

from outlast.admin.scratch import POLL_SECONDS, Scratch
from outlast.api.errors import OutlastError
from outlast.api.objects import JOB, POD, Obj, dig, group_kind, key_of, ref_of, selector_query
from outlast.decisions.health.builtin import job_outcome
from outlast.kube.client import Api
from outlast.kube.errors import ApiError
from outlast.kube.resources import PODS
from outlast.rendering import generated
from outlast.rendering.request import Rendering

_LOG = {"tailLines": "20", "limitBytes": "16384"}


async def run_test_hooks(api: Api, scratch: Scratch, rendering: Rendering, timeout: float) -> int:
    """Create each in turn, and wait for Pods and Jobs to end. Returns how many those were; raises if one fails."""
    ended = 0
    for hook in (hook for hook in rendering.hooks if "test" in hook.events):
        made = await scratch.create(hook.manifest)
        if group_kind(made) not in (POD, JOB):
            continue
        live, succeeded = await _outcome(api, made, time.monotonic() + timeout)
        if not succeeded:
            how = "failed" if succeeded is False else f"has not ended after {timeout:g}s"
            lines = [f"{hook.origin}: the test hook {ref_of(made)} {how}", *await _last_words(api, live)]
            raise OutlastError(generated.redact("\n".join(lines), rendering.sensitive))
        ended += 1
    return ended


async def _outcome(api: Api, made: Obj, deadline: float) -> tuple[Obj, bool | None]:
    """The Pod or Job as last seen, and whether it succeeded, which is None if it had not ended by the deadline."""
    resource, live = await api.discovery.resource_of(made), made
    while True:
        state = job_outcome(live) if group_kind(live) == JOB else dig(live, "status", "phase")
        if state in ("Complete", "Succeeded", "Failed"):
            return live, state != "Failed"
        if time.monotonic() > deadline:
            return live, None
        await asyncio.sleep(POLL_SECONDS)
        if (found := await api.get(resource, *key_of(made))) is None:
            raise OutlastError(f"the test hook {ref_of(made)} was deleted before it ended")
        live = found


async def _last_words(api: Api, live: Obj) -> list[str]:
    pods = [live]
    if group_kind(live) == JOB:
        pods = await api.list(PODS, key_of(live).namespace, labels=selector_query(live["spec"]["selector"]))
    lines: list[str] = []
    for pod in sorted(pods, key=lambda pod: str(pod["metadata"]["creationTimestamp"]))[-1:]:
        for name, state in _unsuccessful(pod):
            lines += (f"container {name}: {state}", *(f"  {line}" for line in await _log(api, pod, name)))
    return lines


def _unsuccessful(pod: Obj) -> Iterable[tuple[str, str]]:
    for part in ("initContainerStatuses", "containerStatuses"):
        for status in dig(pod, "status", part) or ():
            if (code := dig(status, "state", "terminated", "exitCode")) != 0:
                yield (
                    status["name"],
                    f"exit code {code}" if code else dig(status, "state", "waiting", "reason") or "running",
                )


async def _log(api: Api, pod: Obj, container: str) -> list[str]:
    try:
        path = f"{PODS.path(*key_of(pod))}/log"
        async with api.transport.exchange("GET", path, _LOG | {"container": container}, deadline=10) as response:
            return (await response.read()).decode(errors="replace").splitlines()
    except ApiError as error:
        return [f"(no log: {error})"]
