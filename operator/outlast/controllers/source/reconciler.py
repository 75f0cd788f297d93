"""The TemplateSource reconciler: when to fetch, and what its status says."""

import asyncio
import importlib
import logging
import time
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

from outlast.api import labels, limits
from outlast.api.conditions import SOURCE, Condition, Polarity, Report
from outlast.api.errors import StepError, Unreachable
from outlast.api.objects import Obj, annotation, condition_of, dig, is_terminating
from outlast.api.source import SourceSpec
from outlast.api.times import seconds, timestamp
from outlast.controllers.source.publications import Publications
from outlast.controllers.status import write_status
from outlast.kube.client import Api
from outlast.kube.resources import SOURCES
from outlast.sandbox.pool import Sandbox

if TYPE_CHECKING:
    from outlast.controllers.source.fetch import Memory

log = logging.getLogger(__name__)

_FIRST_RETRY = 2
_NAMED = 3  # failures in one message


class SourceReconciler:
    def __init__(self, api: Api, sandbox: Sandbox, templates: Callable[[str], list[Obj]]) -> None:
        self._api = api
        self._sandbox = sandbox
        self._templates = templates
        self._memories: dict[str, Memory] = {}

    async def reconcile(self, source: Obj) -> float | None:
        """One pass. Returns the seconds until the next."""
        name = source["metadata"]["name"]
        if is_terminating(source):
            self.forget(name)
            return None
        spec = SourceSpec.stored(source["spec"])
        report = Report(SOURCE, dig(source, "status", "conditions") or ())
        published = Publications(self._api, name, spec, self._templates(spec.package))
        # Who may use a template must not wait for a registry.
        await published.restrict()
        if spec.suspend:
            delay = None
            _report_suspended(source, spec, published, report)
        else:
            delay = await self._fetch(source, spec, published, report)
        await self._write_status(source, published, report)
        return delay

    def forget(self, name: str) -> None:
        self._memories.pop(name, None)

    async def _fetch(self, source: Obj, spec: SourceSpec, published: Publications, report: Report) -> float:
        # Most clusters have no source, and need neither the memory nor the pause of this import.
        await asyncio.to_thread(importlib.import_module, "outlast.controllers.source.fetch")
        from outlast.controllers.source.fetch import Fetch, Memory
        from outlast.registry.http import Outage

        name, requested = source["metadata"]["name"], annotation(source, labels.REQUESTED_AT)
        inputs = source["metadata"]["uid"], source["metadata"]["generation"], requested
        memory = self._memories.get(name)
        if memory is None or memory.inputs != inputs:
            asked = requested not in (None, dig(source, "status", "lastHandledReconcileAt"))
            memory = self._memories[name] = Memory(inputs, verify_again=asked)
        fetch = Fetch(self._api, self._sandbox, spec, published, memory)
        try:
            async with asyncio.timeout(limits.SOURCE_PASS_SECONDS):
                await fetch.run()
        except StepError as error:
            fetch.stop(error)
        except TimeoutError:
            fetch.stop(Unreachable(f"the registry took more than {limits.SOURCE_PASS_SECONDS} s for one pass"))
        _report(fetch.failures, fetch.complete, spec, published, report)

        transient = [error for _, error in fetch.failures if error.retry]
        memory.failed_passes = min(memory.failed_passes + 1, 20) if transient else 0
        if not transient:
            return seconds(spec.interval)
        backoff = min(seconds(spec.interval), _FIRST_RETRY << memory.failed_passes - 1)
        return max([backoff, *(error.retry_after for error in transient if isinstance(error, Outage))])

    async def _write_status(self, source: Obj, published: Publications, report: Report) -> None:
        generation, offered = source["metadata"]["generation"], published.offered()
        conditions = report.summarise(generation, timestamp(time.time()), _describe(published))
        requested = annotation(source, labels.REQUESTED_AT) or dig(source, "status", "lastHandledReconcileAt")
        status = {
            "observedGeneration": generation,
            "lastHandledReconcileAt": requested,
            "conditions": conditions,
            "latestVersion": offered[0] if offered else None,
            "published": len(offered),
        }
        await write_status(self._api, SOURCES, source, status)
        before, ready = condition_of(source, "Ready") or {}, conditions[0]
        if before.get("message") != ready["message"]:
            level = logging.INFO if ready["status"] == "True" else logging.WARNING
            log.log(level, "TemplateSource %s: %s: %s", source["metadata"]["name"], ready["reason"], ready["message"])


def _report(
    failures: Sequence[tuple[str, StepError]], complete: bool, spec: SourceSpec, published: Publications, report: Report
) -> None:
    """`failures` pairs each error with its version, highest first, or with "" if it stopped the whole pass."""
    for type, polarity in SOURCE.items():
        errors = [(version, error) for version, error in failures if error.condition == type]
        if errors:
            lines = [f"{version}: {error}" if version else str(error) for version, error in errors[:_NAMED]]
            more = [f"and {len(errors) - _NAMED} more"] if len(errors) > _NAMED else []
            reason, message = errors[0][1].reason, "; ".join(lines + more)
            report.add(Condition(type, "True" if polarity is Polarity.NEGATIVE else "False", reason, message))
    trusted = published.trusted()
    if spec.verify and trusted and report["SourceVerified"] is None:
        if complete:
            report.succeed("SourceVerified", "every version offered is signed by one of the keys")
        else:
            report.keep("SourceVerified")
    if report["Published"] is None and trusted:
        report.succeed("Published", _describe(published))


def _report_suspended(source: Obj, spec: SourceSpec, published: Publications, report: Report) -> None:
    if published.trusted() and (condition_of(source, "Ready") or {}).get("status") == "True":
        report.succeed("Published", _describe(published))
        if spec.verify:
            report.keep("SourceVerified")
    else:
        # Dropping the old failure must not make it Ready.
        report.add(Condition("Published", "Unknown", "Suspended", "spec.suspend stops it from fetching what it lacks"))


def _describe(published: Publications) -> str:
    offered, earlier = published.offered(), published.wrapped_otherwise()
    if len(offered) < 2:
        text = f"offers {offered[0] if offered else 'no version'}"
    else:
        text = f"offers {len(offered)} versions, up to {offered[0]}"
    if earlier:
        named = ", ".join(earlier[:_NAMED]) + (f" and {len(earlier) - _NAMED} more" if len(earlier) > _NAMED else "")
        text += f"; spec.chart has changed since it published {named}: delete an OperandTemplate to have it made anew"
    return text
