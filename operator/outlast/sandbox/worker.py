"""The subprocess that runs templates and rules: one job at a time from standard input, until that closes."""

import os
import sys
import time
import traceback
from collections.abc import Callable
from dataclasses import astuple
from typing import Any, BinaryIO

import orjson

from outlast.api import limits
from outlast.api.errors import InvalidTemplate, OutlastError, RenderFailed
from outlast.api.objects import Obj
from outlast.rendering.jinja.environment import place_of
from outlast.rendering.render import Cluster, Template
from outlast.rendering.request import SourcedValue
from outlast.rendering.values import Parameters
from outlast.sandbox.bounds import OutOfTime, confine, cpu_limit
from outlast.sandbox.frames import HEADER, frame

_HEAVY_SECONDS = 0.5  # after such a job the worker ends, which is the one sure way to give its memory back


class Worker:
    def __init__(self, ask: Callable[[Obj], Obj]) -> None:
        self._ask = ask
        self._asked = False
        self._templates: dict[str, Template] = {}
        self._cluster = Cluster("", (), None)

    def answer(self, job: Obj) -> bytes:
        self._learn(job)
        self._asked = False
        started = time.process_time()
        try:
            run, seconds = self._prepare(job)
            started = time.process_time()
            with cpu_limit(seconds):
                result = run()
            return frame({"last": time.process_time() - started > _HEAVY_SECONDS, "result": result})
        except OutlastError as error:
            heavy = time.process_time() - started > _HEAVY_SECONDS
            retry = getattr(error, "retry", False)
            last = heavy or (
                self._asked and isinstance(error, RenderFailed)
            )  # a stopped helm may leave a question open
            return frame({"error": type(error).__name__, "message": str(error), "retry": retry, "last": last})
        except (OutOfTime, MemoryError) as error:
            stopped = error
        except Exception as error:  # its text may hold a secret, and its traceback would reach the operator's log
            origin = traceback.extract_tb(error.__traceback__)[-1]
            where = f"{os.path.basename(origin.filename)}:{origin.lineno}"
            return frame({"message": f"internal error: {type(error).__name__} at {where}", "last": True})
        limit = "time" if isinstance(stopped, OutOfTime) else "memory"
        _spare.clear()
        return frame({"stopped": limit, "place": place_of(stopped), "last": True})

    def _question(self, question: Obj) -> Obj:
        self._asked = True
        return self._ask(question)

    def _learn(self, job: Obj) -> None:
        if "cluster" in job:
            self._cluster = Cluster.of(job["cluster"])
        if "spec" in job:
            self._templates[job["template"]] = Template(job.pop("spec"))
        if "forget" in job:
            del self._templates[job["forget"]]

    def _prepare(self, job: Obj) -> tuple[Callable[[], Any], float]:
        """Imports come before the clock starts, and only when a job needs them."""
        if job["verb"] == "evaluate":
            from outlast.api.rules import ConditionRule
            from outlast.decisions.health.cel import evaluate

            rules = [ConditionRule.stored(rule) for rule in job["rules"]]
            work = [(rules[rule], job["objects"][obj]) for rule, obj in job["work"]]
            return lambda: [astuple(condition) for condition in evaluate(work)], limits.SANDBOX_SECONDS
        if job["verb"] == "read":
            from outlast.decisions.health.cel import read

            return lambda: read([(cel, job["objects"][obj]) for cel, obj in job["work"]]), limits.SANDBOX_SECONDS
        if job["verb"] == "refusals":
            parameters, sourced = Parameters(job["parameters"]), [SourcedValue(*value) for value in job["sourced"]]
            return lambda: {"paths": parameters.refusals(job["values"], sourced)}, limits.SANDBOX_SECONDS
        if job["verb"] == "checks":
            from outlast.rendering.admission.checks import compile_checks

            return lambda: compile_checks(job["parameters"], job["ofChart"], job["prefix"]), limits.CHART_SECONDS
        if job["verb"] == "interface":
            from outlast.rendering.parameters.of_chart import chart_interface

            return lambda: chart_interface(job["archive"]), limits.CHART_SECONDS
        template = self._templates[job["template"]]
        size = sum(len(file.text) for file in template.files)
        seconds = limits.SANDBOX_SECONDS + limits.SANDBOX_SECONDS_PER_MIB * size / limits.MIB
        seconds += limits.CHART_SECONDS * ("chart" in template.spec)
        if job["verb"] == "render" and "helm" in job:
            from outlast.sandbox.helm import HelmRunner

            helm = HelmRunner(job, self._cluster, self._question)
            return lambda: template.render(job["inputs"], self._cluster, helm), seconds
        if job["verb"] == "render":
            return lambda: template.render(job["inputs"], self._cluster), seconds
        if job["verb"] == "examples":
            return template.parameters.examples, seconds
        return lambda: _check(template), seconds


def _check(template: Template) -> None:
    template.check()
    for name, output in (template.spec.get("outputs") or {}).items():
        if "cel" in output:
            from outlast.decisions.health.cel import compile_error

            if problem := compile_error(output["cel"]):
                raise InvalidTemplate(f"outputs.{name}.cel: {problem}")
    if template.spec.get("conditionRules"):
        from outlast.api.rules import ConditionRule
        from outlast.decisions.health.cel import compile_errors
        from outlast.decisions.health.rules import check_rules

        rules = [ConditionRule.stored(rule) for rule in template.spec["conditionRules"]]
        problems = check_rules(rules, template=True)
        problems += (
            f"conditionRules[{i}].{problem}" for i, rule in enumerate(rules) for problem in compile_errors(rule)
        )
        if problems:
            raise InvalidTemplate("; ".join(problems))


_spare = [bytes(4 * limits.MIB)]  # untouched, so it costs nothing; freed to report that memory ran out


def serve(jobs: BinaryIO, answers: BinaryIO) -> None:
    def exchange(message: bytes) -> Obj:
        """Send, and return what comes back: nothing, once the parent is gone."""
        answers.write(message)
        answers.flush()
        header = jobs.read(HEADER.size)
        received: Obj = orjson.loads(jobs.read(HEADER.unpack(header)[0])) if header else {}
        return received

    worker = Worker(lambda question: exchange(frame({"question": question})))
    job = exchange(frame({"ready": True}))
    while job:
        job = exchange(worker.answer(job))


if __name__ == "__main__":
    confine()
    try:
        serve(sys.stdin.buffer, sys.stdout.buffer)
    except BrokenPipeError:
        os._exit(0)  # the parent is gone, and a clean exit would try to flush again
