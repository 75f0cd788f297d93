"""Templates and rules, run in subprocesses that are bounded in time and memory."""

import asyncio
import signal
from collections.abc import Awaitable, Callable, Iterable
from typing import Self, TypeVar

import orjson

from outlast.api import errors, labels, limits
from outlast.api.conditions import Condition
from outlast.api.errors import InvalidTemplate, RenderFailed
from outlast.api.objects import Key, Obj, dig, digest
from outlast.api.rules import ConditionRule
from outlast.api.template import TemplateSpec
from outlast.rendering.request import Path, Rendering, Request, SourcedValue
from outlast.sandbox.budget import Budget
from outlast.sandbox.lookups import Lookups, Reader, helm_program, scratch_folder
from outlast.sandbox.scheduler import Job, Memory, Scheduler
from outlast.turns.bulk import decoded, off_loop
from outlast.turns.turn import claim_room, current

T = TypeVar("T")

_REMEMBERED_TEMPLATES = 32
_REMEMBERED_CHARTS = 4
_REMEMBERED_FAILURES = 1000
_CHART_LINGER_SECONDS = 20
_LARGE_CHART_CHARS = 200 * limits.KIB  # of base64; from here a render can take 100 MiB, so few run at a time
_LIMITS = {
    "time": "stopped at the limit on CPU time; look for a loop or pattern that runs away",
    "memory": f"stopped at the limit of {limits.SANDBOX_BYTES // limits.MIB} MiB of memory",
}


class WorkerLost(RenderFailed):
    """A worker ended, or could not read the cluster, for no fault of the template's."""

    retry = True


class Sandbox:
    def __init__(self, scheduler: Scheduler | None = None) -> None:
        self._scheduler = scheduler or Scheduler()
        self._charts = Scheduler(width=2, linger=_CHART_LINGER_SECONDS)  # so that nothing else waits for Helm
        self._budget = Budget([self._scheduler, self._charts])
        self._failed: dict[Key, tuple[str, frozenset[str], Obj]] = {}
        self._names: dict[int, tuple[TemplateSpec, str]] = {}  # by id, which holding the spec keeps from reuse
        self._clusters: dict[bool, tuple[object, ...]] = {}  # as last sent, for charts and for the rest

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self._scheduler.__aexit__()
        await self._charts.__aexit__()

    def warm(self) -> None:
        """Start a worker now, so that the first job need not wait for one."""
        self._scheduler.warm()

    async def render(self, request: Request, reader: Reader | None = None) -> Rendering:
        """`reader` answers a chart's `lookup`. Without one, that finds nothing."""
        name, chart = self._name(request.template), request.template.chart
        cluster = (request.cluster_version, request.cluster_apis, request.kinds, request.scopes)
        if cluster != self._clusters.get(bool(chart)):  # a copy, since the caller may change its mapping
            self._clusters[bool(chart)] = (*cluster[:3], None if request.scopes is None else dict(request.scopes))
        latest, inputs = self._clusters[bool(chart)], _sendable(request.inputs())

        def compose(memory: Memory) -> Obj:
            message = {"verb": "render", "inputs": inputs, **_introduce(name, request.template, memory)}
            if memory.cluster is not latest:
                memory.cluster, message["cluster"] = latest, request.cluster()
            return message

        if chart:
            answer = await self._run_chart(request, name, compose, Lookups(reader))
        else:
            answer = await self._run(request.key.namespace, name, compose)
        return Rendering.of(request.template, _result(answer, RenderFailed), answer.get("size", 0))

    async def _run_chart(self, request: Request, name: str, compose: Callable[[Memory], Obj], lookups: Lookups) -> Obj:
        """A failure that the cluster had no part in is remembered, or each repair would wait for Helm to fail again."""
        assert request.template.chart is not None
        attempt = digest([name, request.release.attempt, request.release.upgrade, request.cluster_version])
        earlier, apis, answer = self._failed.pop(request.key, ("", None, {}))
        if (earlier, apis) != (attempt, request.cluster_apis) or not request.release.attempt:
            program, is_large = helm_program(), len(request.template.chart.archive or "") > _LARGE_CHART_CHARS
            with scratch_folder() as folder:

                def with_helm(memory: Memory) -> Obj:
                    return compose(memory) | {"helm": program, "scratch": folder}

                answer = await self._run(request.key.namespace, name, with_helm, self._charts, lookups.reply, is_large)
        ran_away = _limit(answer) or answer.get("error") == "LimitReached"
        if ran_away or ("error" in answer and not answer["retry"] and not lookups.count):
            self._failed[request.key] = attempt, request.cluster_apis, answer
            if len(self._failed) > _REMEMBERED_FAILURES:
                del self._failed[next(iter(self._failed))]
        return answer

    async def check(self, template: TemplateSpec) -> None:
        """Raises InvalidTemplate for what is wrong whatever the values, or WorkerLost."""
        await self._inspect("check", template)

    async def example_values(self, template: TemplateSpec) -> Obj:
        """A guess at each required value."""
        return await self._inspect("examples", template)

    async def refusals(self, parameters: Obj | None, values: Obj, sourced: Iterable[SourcedValue]) -> list[Path]:
        """The path of each value that a schema refuses."""
        read = [[value.path, value.text, value.secret] for value in sourced]
        job = {"verb": "refusals", "parameters": parameters, **_sendable({"values": values, "sourced": read})}
        answer = await self._run("", digest(parameters), lambda memory: job)
        return [tuple(path) for path in _result(answer, InvalidTemplate)["paths"]]

    async def admission_checks(self, parameters: Obj | None, of_chart: bool, prefix: str) -> Obj:
        """What `compile_checks` makes of a schema. Raises InvalidTemplate, or WorkerLost."""
        job = {"verb": "checks", "parameters": parameters, "ofChart": of_chart, "prefix": prefix}
        return _result(await self._run("", digest(parameters), lambda memory: job), InvalidTemplate)

    async def chart_interface(self, archive: str) -> Obj:
        """An open chart's `chartValues` and `parameters`. Raises InvalidTemplate, or WorkerLost."""
        job = {"verb": "interface", "archive": archive}
        return _result(await self._run("", digest(archive), lambda memory: job, self._charts), InvalidTemplate)

    async def _inspect(self, verb: str, template: TemplateSpec) -> Obj:
        name = self._name(template)
        on = self._charts if template.chart else None
        answer = await self._run("", name, lambda memory: {"verb": verb, **_introduce(name, template, memory)}, on)
        return _result(answer, InvalidTemplate)

    async def evaluate(self, work: list[tuple[ConditionRule, Obj]]) -> list[Condition]:
        """One condition for each pair. They share one budget."""
        if not work:
            return []
        (rules, by_rule), (objects, by_object) = _once(rule for rule, _ in work), _once(obj for _, obj in work)
        wired, pairs = [rule.wire() for rule in rules], list(zip(by_rule, by_object, strict=True))
        job = {"verb": "evaluate", "rules": wired, "objects": objects, "work": pairs}
        tenant = dig(work[0][1], "metadata", "labels", labels.NAMESPACE) or ""
        answer = await self._run(tenant, digest(wired[0]), lambda memory: job)
        if "result" in answer:
            return [Condition(*fields) for fields in answer["result"]]
        problem = _problem(answer)
        if _is_lost(answer):
            return [Condition(rule.condition, "Unknown", "ConditionRuleInternalError", problem) for rule, _ in work]
        return [Condition(rule.condition, "False", "ConditionRuleExpressionError", problem) for rule, _ in work]

    async def read(self, tenant: str, work: list[tuple[str, Obj]]) -> list[tuple[str | None, str]]:
        """For each CEL expression and its object, the result as text, or None and why there is none."""
        objects, places = _once(obj for _, obj in work)
        job = {
            "verb": "read",
            "objects": objects,
            "work": [(cel, at) for (cel, _), at in zip(work, places, strict=True)],
        }
        answer = await self._run(tenant, digest(work[0][0]), lambda memory: job)
        if _is_lost(answer):
            raise WorkerLost(_problem(answer))
        return [(text, why) for text, why in answer.get("result") or [(None, _problem(answer))] * len(work)]

    async def _run(
        self,
        tenant: str,
        code: str,
        compose: Callable[[Memory], Obj],
        on: Scheduler | None = None,
        reply: Callable[[Obj], Awaitable[Obj]] | None = None,
        is_large: bool = False,
    ) -> Obj:
        async def once(is_large: bool) -> Obj:
            job = Job(tenant, code, compose, asyncio.get_running_loop().create_future(), reply, current(), is_large)
            with self._budget.watching():
                (on or self._scheduler).submit(job)
                if job.turn is None:
                    return await job.answer
                return await job.turn.wait_for_job(job.answer, lambda: bool(job.charged), for_helm=on is self._charts)

        answer = await once(is_large)
        if _is_lost(answer):  # a worker may have been killed while it was idle, or to get its memory back
            answer = await once(is_large or "evicted" in answer)
        if "packed" in answer:
            claim_room(size := answer["size"])
            answer = await decoded(await off_loop(size, b"".join, answer.pop("packed"))) | {"size": size}
        return answer

    def _name(self, template: TemplateSpec) -> str:
        entry = self._names.pop(id(template), None) or (template, digest(template.content()))
        self._names[id(template)] = entry
        if len(self._names) > _REMEMBERED_TEMPLATES:
            del self._names[next(iter(self._names))]
        return entry[1]


def _once(items: Iterable[T]) -> tuple[list[T], list[int]]:
    """Each item once, and where each of the given ones is among them. 32 rules on one object send it only once."""
    distinct: dict[int, tuple[int, T]] = {}
    places = [distinct.setdefault(id(item), (len(distinct), item))[0] for item in items]
    return [item for _, item in distinct.values()], places


def _sendable(inputs: Obj) -> Obj:
    try:
        orjson.dumps(inputs)
    except orjson.JSONEncodeError:  # all that JSON from the API server can do to it is to nest too deep
        raise errors.InvalidValues(f"values or patches: nested more than {limits.VALUES_DEPTH} levels deep") from None
    return inputs


def _introduce(name: str, template: TemplateSpec, memory: Memory) -> Obj:
    message: Obj = {"template": name}
    if name not in memory.templates:
        message["spec"] = template.content()
    memory.templates[name] = memory.templates.pop(name, None)
    if len(memory.templates) > (_REMEMBERED_CHARTS if template.chart else _REMEMBERED_TEMPLATES):
        message["forget"] = oldest = next(iter(memory.templates))
        del memory.templates[oldest]
    return message


def _limit(answer: Obj) -> str | None:
    """C++ and Rust abort, or fault, when they get no memory."""
    by_signal = {-signal.SIGPROF: "time", -signal.SIGABRT: "memory", -signal.SIGSEGV: "memory"}
    return answer.get("stopped") or by_signal.get(answer.get("exit", 0))


def _is_lost(answer: Obj) -> bool:
    return "exit" in answer and not _limit(answer)


def _problem(answer: Obj) -> str:
    if limit := _limit(answer):
        place = answer.get("place")
        return (f"{place[0]}:{place[1]}: " if place else "") + _LIMITS[limit]
    return answer.get("message") or f"the sandbox's worker ended with status {answer['exit']}"


def _result(answer: Obj, failure: type[errors.StepError]) -> Obj:
    if "result" in answer:
        result: Obj = answer["result"]
        return result
    # A verdict on a template is stored, so a lost worker must not pass for a fault of the template.
    if _is_lost(answer) or (answer.get("retry") and failure is RenderFailed):
        raise WorkerLost(_problem(answer))
    raise (errors.InvalidValues if answer.get("error") == "InvalidValues" else failure)(_problem(answer))
