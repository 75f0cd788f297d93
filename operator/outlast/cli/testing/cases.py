"""Running a template's cases, with no cluster."""

import time
from dataclasses import dataclass

from outlast.api.errors import InvalidValues, OutlastError, RenderFailed
from outlast.api.objects import Obj
from outlast.api.template import TemplateSpec
from outlast.authoring.testing import snapshots
from outlast.authoring.testing.cases import Written
from outlast.authoring.testing.expressions import unmet
from outlast.authoring.testing.results import Result
from outlast.cli.offline import drafts_of
from outlast.rendering import generated
from outlast.rendering.request import Rendering
from outlast.sandbox.pool import Sandbox

_NAMESPACE = "test"


@dataclass(frozen=True)
class CaseRunner:
    sandbox: Sandbox
    template: TemplateSpec
    update: bool  # snapshots are written, not compared

    async def run(self, written: Written) -> Result:
        started, case, remark = time.monotonic(), written.case, ""
        try:
            renders = await self._render(written)
            problems = self._judge(written, renders)
            if case.snapshot:
                objects = snapshots.common(_named(renders), _named(await self._render(written)))
                if self.update:
                    remark = f"wrote {written.snapshot}" if snapshots.store(written.snapshot, objects) else ""
                elif difference := snapshots.difference(written.snapshot, objects):
                    problems.append(difference)
        except (InvalidValues, RenderFailed) as error:
            missing = [f"refused, but not with {text!r}: {error}" for text in case.refusal if text not in str(error)]
            problems = missing if case.refusal else [f"refused: {error}"]
        except OutlastError as error:
            problems = [str(error)]
        return Result(written.file, written.line, case.name, time.monotonic() - started, tuple(problems), remark=remark)

    async def _render(self, written: Written) -> list[tuple[Rendering, list[Obj]]]:
        drafts = drafts_of(written.documents(self.template.package), "operand", None, _NAMESPACE)
        cluster = f"v{written.case.kube_version.removeprefix('v')}", tuple(written.case.apis)
        return [await draft.render(self.sandbox, self.template, *cluster) for draft in drafts]

    def _judge(self, written: Written, renders: list[tuple[Rendering, list[Obj]]]) -> list[str]:
        case, objects = written.case, [obj for _, hardened in renders for obj in hardened]
        if case.refusal:
            return [f"it renders, but a refusal with {case.refusal[0]!r} was expected"]
        problems = [problem for expectation in case.expect for problem in unmet(expectation, objects)]
        given = [warning for rendering, _ in renders for warning in rendering.warnings]
        if case.warnings is not None:
            problems += (f"no warning has {text!r}" for text in case.warnings if not any(text in w for w in given))
            problems += (f"unexpected warning: {w}" for w in given if not any(text in w for text in case.warnings))
        sensitive = [text for rendering, _ in renders for text in rendering.sensitive]
        return [generated.redact(problem, sensitive) for problem in problems]


def _named(renders: list[tuple[Rendering, list[Obj]]]) -> list[Obj]:
    return [obj for rendering, objects in renders for obj in snapshots.named(objects, rendering.generated)]
