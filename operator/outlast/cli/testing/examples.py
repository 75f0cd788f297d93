"""Trying a template's examples on a cluster: each is installed, and upgraded to, in a scratch namespace."""

import asyncio
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from dataclasses import dataclass, replace
from pathlib import Path

from outlast.admin.chart_tests import run_test_hooks
from outlast.admin.scratch import POLL_SECONDS, Scratch
from outlast.api import labels
from outlast.api.errors import InvalidValues, OutlastError
from outlast.api.objects import Obj, dig, key_of
from outlast.api.template import TemplateSpec
from outlast.authoring.reading import read_documents
from outlast.authoring.testing.earlier import step_back
from outlast.authoring.testing.results import Result
from outlast.cli import output as out
from outlast.cli.changes import progress_of
from outlast.cli.exits import Exit
from outlast.cli.offline import drafts_of
from outlast.cli.progress import State
from outlast.cli.targets import Target
from outlast.kube.client import Api
from outlast.kube.errors import ApiError
from outlast.kube.resources import OPERANDS, TEMPLATES
from outlast.rendering.parameters.schema import dotted
from outlast.sandbox.pool import Sandbox

_KINDS = ("Secret", "ConfigMap", OPERANDS.kind)  # in the order of applying
_STEPS_BACK = 8


class _Skipped(Exception):
    pass


@dataclass(frozen=True)
class ExampleRunner:
    api: Api
    sandbox: Sandbox
    template: TemplateSpec
    earlier: TemplateSpec | None
    timeout: float  # for each step
    keep: bool  # what fails is left on the cluster

    async def run(self, example: Path) -> AsyncIterator[Result]:
        yield await self._attempt(example, f"installs {self.template.version}", self._install)
        if self.earlier:
            yield await self._attempt(example, f"upgrades from {self.earlier.version}", self._upgrade)
        else:
            yield Result(example, 1, "upgrades", skipped=f"no version before {self.template.version} is published")

    async def _attempt(self, example: Path, name: str, steps: Callable[[Scratch, list[Obj]], Awaitable[str]]) -> Result:
        started, scratch = time.monotonic(), Scratch(self.api, self.template.package)
        problems, skipped, remark = [], "", ""
        out.note(f"{example}: {name}, in the namespace {scratch.namespace}")
        try:
            documents = read_documents(example)
            drafts_of(documents, str(example), None, scratch.namespace)  # says what is wrong with the file
            remark = await steps(scratch, [obj for kind in _KINDS for obj in documents if obj.get("kind") == kind])
        except _Skipped as why:
            skipped = str(why)
        except OutlastError as error:
            if isinstance(error, ApiError) and error.code in (0, 401, 403):
                raise  # no fault of the template's
            problems.append(str(error))
        finally:
            if problems and self.keep:
                selector = f"{labels.TEST}={scratch.token}"
                remark = f"kept; remove it with `kubectl delete namespaces,operandtemplates -l {selector}`"
            else:
                try:
                    await scratch.close(self.timeout)
                except OutlastError as error:
                    problems.append(f"cleaning up: {error}")
        return Result(example, 1, name, time.monotonic() - started, tuple(problems), skipped, remark)

    async def _install(self, scratch: Scratch, objects: list[Obj]) -> str:
        await scratch.open()
        await self._deploy(scratch, self.template, objects)
        return await self._run_hooks(scratch, objects)

    async def _upgrade(self, scratch: Scratch, objects: list[Obj]) -> str:
        assert self.earlier
        before = [await self._for_earlier(obj, objects) if self._is_ours(obj) else obj for obj in objects]
        await scratch.open()
        try:
            await self._deploy(scratch, self.earlier, before)
        except ApiError:
            raise
        except OutlastError as error:
            raise OutlastError(f"{self.earlier.version} itself does not install: {error}") from None
        await self._deploy(scratch, self.template, objects)
        return await self._run_hooks(scratch, objects)

    async def _run_hooks(self, scratch: Scratch, objects: list[Obj]) -> str:
        """Render the chart here, for the scratch namespace, and run its `test` hooks."""
        if self.template.chart is None:
            return ""
        survey, ended = await self.api.discovery.survey(), 0
        here = [obj | {"metadata": obj["metadata"] | {"namespace": scratch.namespace}} for obj in objects]
        for draft in drafts_of(here, "the example", None, scratch.namespace):
            if draft.spec.package == self.template.package:
                held = replace(draft, generated=await scratch.generated(draft.key.name))
                rendering, _ = await held.render(self.sandbox, self.template, survey.version, tuple(survey.apis))
                ended += await run_test_hooks(self.api, scratch, rendering, self.timeout)
        return f"{out.count(ended, 'test hook')} passed" if ended else ""

    def _is_ours(self, obj: Obj) -> bool:
        return bool(obj["kind"] == OPERANDS.kind and obj["spec"]["package"] == self.template.package)

    async def _for_earlier(self, operand: Obj, objects: list[Obj]) -> Obj:
        assert self.earlier
        config = [obj for obj in objects if obj["kind"] != OPERANDS.kind]
        for _ in range(0 if self.earlier.is_open_chart else _STEPS_BACK):
            (draft,) = drafts_of([operand, *config], "the example", None, "default")
            try:
                sourced = draft.sourced()
            except InvalidValues:
                break  # only the operator can read it, or will say why not
            if not (refused := await self.sandbox.refusals(self.earlier.parameters, draft.spec.values, sourced)):
                break
            if (spec := step_back(operand["spec"], refused, self.template.parameters)) == operand["spec"]:
                raise _Skipped(f"the example does not fit {self.earlier.version}, at {dotted(refused[0])}")
            operand = operand | {"spec": spec}
        return operand

    async def _deploy(self, scratch: Scratch, template: TemplateSpec, objects: list[Obj]) -> None:
        name = (await scratch.publish(template))["metadata"]["name"]

        async def accepted() -> list[State]:
            return [progress_of(Target(TEMPLATES, "", name), await self.api.get(TEMPLATES, "", name))]

        async def ready() -> list[State]:
            return [_state(operand, scratch.package, template.version) for operand in await scratch.operands()]

        await self._until(accepted)
        for obj in objects:
            await scratch.put(obj, template.version)
        await self._until(ready)

    async def _until(self, look: Callable[[], Awaitable[list[State]]]) -> None:
        deadline = time.monotonic() + self.timeout
        while pending := [state for state in await look() if state.outcome is not Exit.OK]:
            if failed := [state.headline for state in pending if state.outcome is not None]:
                raise OutlastError("; ".join(failed))
            if time.monotonic() > deadline:
                raise OutlastError(f"not ready after {self.timeout:g}s: {'; '.join(s.headline for s in pending)}")
            await asyncio.sleep(POLL_SECONDS)


def _state(operand: Obj, package: str, version: str) -> State:
    state, installed = (
        progress_of(Target(OPERANDS, *key_of(operand)), operand, must_move=True),
        dig(operand, "status", "installedVersion"),
    )
    if state.outcome is Exit.OK and operand["spec"]["package"] == package and installed != version:
        return State(f"{operand['metadata']['name']}: it still runs {installed}")
    return state
