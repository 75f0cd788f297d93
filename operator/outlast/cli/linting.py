"""One run of `outlast lint`: checking a template's text, and then what it renders for many values."""

import re
from dataclasses import replace
from itertools import chain
from pathlib import Path

from outlast.api import limits
from outlast.api.base import Target
from outlast.api.errors import InvalidTemplate, InvalidValues, OutlastError
from outlast.api.objects import Key, Obj, digest
from outlast.api.operand import OperandSpec
from outlast.api.template import TemplateSpec
from outlast.authoring.drain_safety import hazards
from outlast.authoring.examples import example_files
from outlast.authoring.folder import EXAMPLES, locate_template
from outlast.authoring.lint.findings import Finding, Level
from outlast.authoring.lint.jinja import review
from outlast.authoring.lint.keywords import check_keywords
from outlast.authoring.lint.objects import ObjectChecks
from outlast.authoring.lint.served import Served
from outlast.authoring.lint.sources import Sources
from outlast.authoring.lint.trials import Trial, Trials
from outlast.cli.exits import Failure
from outlast.cli.offline import Draft, read_drafts
from outlast.cli.templates import Lookup, load, remote
from outlast.kube.client import Api
from outlast.kube.errors import ApiError
from outlast.rendering import bundle, offline
from outlast.rendering.request import Rendering
from outlast.sandbox.pool import Sandbox

_TRIALS = 400
_FEW_TRIALS = 24  # of a chart or a large bundle, where one render takes a good part of a second
_LARGE = 256 * limits.KIB


async def lint(reference: str | Path, api: Api | None, lookup: Lookup | None = None) -> list[Finding]:
    """Each finding once, in the order of the files. With `api`, kinds and fields are checked against that cluster."""
    reference, lookup = str(reference), lookup or Lookup()
    downloaded = await load(reference, lookup) if remote(reference, lookup) else None
    # A downloaded chart has no file, so its findings go under the name that `helm pull` would give it.
    path = Path(f"{downloaded.package}-{downloaded.version}.tgz") if downloaded else locate_template(reference)
    sources = Sources(path)
    try:
        template = downloaded or await load(reference, lookup)
        files = sources.add(template)
    except Failure:
        raise  # a repository that is down is no fault of the wrapper's
    except OutlastError as error:
        return sorted(set(sources.of_loading(str(error))))
    survey = await api.discovery.survey() if api else None
    cluster = (survey.version, tuple(survey.apis)) if survey else (offline.VERSION, ())
    async with Sandbox() as sandbox:
        if faults := await _faults(sandbox, template, files):
            return sorted({sources.finding("error", fault) for fault in faults})
        linter = _Linter(sources, template, sandbox, ObjectChecks(Served(api) if api else None), cluster)
        linter.read(files)
        drafts = await linter.render_examples(example_files(path))
        costly = template.chart is not None or sum(len(file.text) for file in files) > _LARGE
        await linter.vary(drafts, _FEW_TRIALS if costly else _TRIALS)
    return sorted(linter.found.values())


async def _faults(sandbox: Sandbox, template: TemplateSpec, files: list[bundle.File]) -> list[str]:
    """When the whole is invalid, each part is checked alone, to report more than the first fault."""
    if not (whole := await _fault(sandbox, template)):
        return []
    bare = {"package": template.package, "version": template.version, "manifests": ""}
    parts = [bare | {field: template.wire().get(field)} for field in ("parameters", "conditionRules", "outputs")]
    parts += [{**bare, "manifests": None} | bundle.pack([file]) for file in files]
    faults = [fault for part in parts if (fault := await _fault(sandbox, TemplateSpec.stored(part)))]
    return [problem for fault in faults or [whole] for problem in re.split(r"; (?=conditionRules\[)", fault)]


async def _fault(sandbox: Sandbox, template: TemplateSpec) -> str | None:
    try:
        await sandbox.check(template)
    except InvalidTemplate as error:
        return str(error)
    return None


class _Linter:
    """The checks of a template that is valid."""

    def __init__(
        self,
        sources: Sources,
        template: TemplateSpec,
        sandbox: Sandbox,
        checks: ObjectChecks,
        cluster: tuple[str, tuple[str, ...]],
    ) -> None:
        self._sources, self._template, self._sandbox = sources, template, sandbox
        self._checks, self._cluster = checks, cluster
        self.found: dict[object, Finding] = {}

    def read(self, files: list[bundle.File]) -> None:
        for remark in check_keywords(self._template.parameters):
            self._add(self._sources.of_the_spec(remark), remark)
        for file, line, level, message in review(files, self._template.parameters):
            self._report(level, f"{file}:{line}: {message}")

    async def render_examples(self, examples: list[Path]) -> list[Draft]:
        """Check each example, and return the Operands that render. With no examples, it makes one up."""
        rendered = []
        for example in examples:
            try:
                for draft in read_drafts(str(example), None):
                    await self._render_example(draft, example)
                    rendered.append(draft)
            except ApiError:
                raise  # no fault of the example's
            except OutlastError as error:
                self._report("error", str(error).removeprefix(f"{example}: "), example)
        if examples:
            return rendered
        try:
            values = await self._sandbox.example_values(self._template)
            draft = Draft(Key("example", "example"), OperandSpec(package=self._template.package, values=values), {})
            await self._render_example(draft, None)
            rendered.append(draft)
        except InvalidValues as error:
            problem = f"not rendered, since guessed values fail ({error}); put an Operand in {EXAMPLES}/"
            self._add(self._sources.finding("warning", "parameters")._replace(message=problem), problem)
        except ApiError:
            raise
        except OutlastError as error:
            self._report("error", str(error))
        return rendered

    async def vary(self, drafts: list[Draft], most: int) -> None:
        """Render with values that a tenant might give and no example does. What leaves a value out comes first."""
        if self._template.is_open_chart or not drafts:
            return
        trials, seen = Trials(self._template.parameters), {digest(draft.spec.values) for draft in drafts}
        omissions = ((draft, trial) for draft in drafts for trial in trials.omissions(draft.spec.values))
        additions = ((drafts[0], trial) for trial in trials.additions(drafts[0].spec.values))
        unsourced = (
            (_with(draft, values_from=[each for each in draft.spec.values_from if each is not source]), source.path)
            for draft in drafts
            for source in draft.spec.values_from
        )
        for draft, path in unsourced:
            await self._try(draft, Trial(draft.spec.values, f"without values.{path}"))
        for draft, trial in chain(omissions, additions):
            if digest(trial.values) in seen:
                continue
            if len(seen) - len(drafts) >= most:
                self._report("note", f"parameters: only {most} combinations of values were tried")
                return
            seen.add(digest(trial.values))
            await self._try(draft, trial)

    async def _render_example(self, draft: Draft, example: Path | None) -> None:
        rendering, objects = await draft.render(self._sandbox, self._template, *self._cluster)
        for warning in rendering.warnings if example else ():
            self._report("note", warning, example)
        await self._check_objects(rendering, Trial(draft.spec.values, ""))
        for ref, blocks, message in hazards(objects):
            if origin := rendering.origins.get(ref.id):
                self._report("error" if blocks else "warning", f"{origin}: {ref.kind} {ref.name} {message}")
        refs = [id.split("/") for id in rendering.origins]
        for index, rule in enumerate(rendering.rules):
            if not any(rule.target.matches(group, kind, name) for group, kind, _, name in refs):
                problem = f"conditionRules[{index}].target matches no object, so {rule.condition} stays Unknown"
                self._report("warning", problem)
        for output, stated in rendering.outputs.items():
            if "target" in stated:
                target = Target.stored(stated["target"])
                if (found := sum(target.matches(group, kind, name) for group, kind, _, name in refs)) != 1:
                    self._report("warning", f"outputs.{output}.target matches {found} objects, and must match one")

    async def _try(self, draft: Draft, trial: Trial) -> None:
        varied = _with(draft, values=trial.values, patches=[])  # a patch may aim at what these values leave out
        try:
            rendering, _ = await varied.render(self._sandbox, self._template, *self._cluster)
        except InvalidValues:
            return  # the schema or `fail` refuses them, as the author meant
        except OutlastError as error:
            if not trial.guessed or re.search(r"'(?!example)[^']*' is undefined|invalid YAML|nil pointer", str(error)):
                self._report("warning" if trial.guessed else "error", f"{error} ({trial.change})", once_a_line=True)
            return
        await self._check_objects(rendering, trial)

    async def _check_objects(self, rendering: Rendering, trial: Trial) -> None:
        for remark, origin in await self._checks.remarks(rendering):
            finding, written = self._sources.of_an_object(remark, origin)
            if not trial.guessed or (remark.certain and written):
                named = finding._replace(message=finding.message + f" ({trial.change})" * bool(trial.change))
                self._add(named, (remark.path[-1], remark.problem))

    def _report(self, level: Level, message: str, example: Path | None = None, *, once_a_line: bool = False) -> None:
        finding = self._sources.finding(level, message, example)
        if level == "error" or once_a_line:  # what follows the first error of a line is most often the same mistake
            self.found.setdefault((finding.file, finding.line), finding)
        else:
            self._add(finding, finding.message)

    def _add(self, finding: Finding, cause: object) -> None:
        self.found.setdefault((finding.file, finding.line, cause), finding)


def _with(draft: Draft, **spec: Obj | list[object]) -> Draft:
    return replace(draft, spec=draft.spec.model_copy(update=spec))
