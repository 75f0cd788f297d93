"""`outlast lint`"""

import asyncio
import re
from pathlib import Path

import click

from outlast.api.errors import InvalidTemplate, InvalidValues, OutlastError
from outlast.api.objects import Key
from outlast.api.operand import OperandSpec
from outlast.api.template import TemplateSpec
from outlast.authoring.drain_safety import hazards
from outlast.authoring.folder import EXAMPLES, SPEC_FILE, load_template, locate_template
from outlast.authoring.reading import read_bytes
from outlast.authoring.review import Finding, review
from outlast.cli import output as out
from outlast.cli.exits import Exit
from outlast.cli.offline import Draft, read_drafts
from outlast.cli.options import output_option
from outlast.manifests.locating import line_of
from outlast.rendering import bundle
from outlast.sandbox.pool import Sandbox

_PLACED = re.compile(r"(?P<file>[^:\n]+):(?P<line>[0-9]+): (?P<problem>.*)", re.DOTALL)


@click.command()
@click.argument("path", type=click.Path())
@click.option("--strict", is_flag=True, help="Exit with 1 on warnings too.")
@output_option()
def command(path: str, strict: bool, output: str | None) -> int:
    """Check a template: its schema, Jinja, rules, size, drain safety, and values that decide RBAC.

    PATH is a template's folder or an OperandTemplate file. The template is rendered for each Operand in the folder
    examples/, or else with its defaults. Exits with 1 if there are errors.
    """
    linter = _Linter(locate_template(path))
    asyncio.run(linter.run())
    findings = linter.findings()
    errors = sum(finding.level == "error" for finding in findings)
    if output:
        out.print_data([finding._asdict() for finding in findings], output)
    else:
        for file, line, level, message in findings:
            out.say(f"{file}:{line}: {level}: {message}", "red" if level == "error" else "yellow")
        out.note(f"{out.count(errors, 'error')}, {out.count(len(findings) - errors, 'warning')}")
    return Exit.NO if errors or (strict and findings) else Exit.OK


class _Linter:
    def __init__(self, path: Path) -> None:
        self._path = path
        self._spec_file = path / SPEC_FILE if path.is_dir() else path
        self._spec_bytes = read_bytes(self._spec_file)
        self._found: list[Finding] = []
        self._files = {SPEC_FILE}

    def findings(self) -> list[Finding]:
        """Each once, and of the errors on one line only the first."""
        unique = {(f.file, f.line, f.level == "error" or f.message): f for f in reversed(self._found)}
        return sorted(unique.values())

    async def run(self) -> None:
        try:
            template = load_template(self._path)
            files = bundle.unpack(template.wire())
        except OutlastError as error:
            self._report_load(str(error))
            return
        self._files |= {file.name for file in files}
        async with Sandbox() as sandbox:
            await self._check(sandbox, template, files)
            if not self._found:
                for finding in review(files, template.parameters):
                    self._report(finding._replace(file="", line=0), f"{finding.file}:{finding.line}: ")
                await self._try(sandbox, template)

    async def _check(self, sandbox: Sandbox, template: TemplateSpec, files: list[bundle.File]) -> None:
        """When the whole is invalid, each part alone, to report more than the first fault."""
        if not (whole := await _fault(sandbox, template)):
            return
        bare = {"package": template.package, "version": template.version, "manifests": ""}
        parts = [bare | {field: template.wire().get(field)} for field in ("parameters", "conditionRules")]
        parts += [{**bare, "manifests": None} | bundle.pack([file]) for file in files]
        faults = [fault for part in parts if (fault := await _fault(sandbox, TemplateSpec.stored(part)))]
        for fault in faults or [whole]:
            for problem in re.split(r"; (?=conditionRules\[)", fault):
                self._error(problem)

    async def _try(self, sandbox: Sandbox, template: TemplateSpec) -> None:
        examples = sorted((self._path / EXAMPLES).glob("*.y*ml"))
        for example in examples:
            try:
                for draft in read_drafts(str(example), None):
                    await self._render(sandbox, template, draft)
            except OutlastError as error:
                self._error(str(error).removeprefix(f"{example}: "), example)
        if examples:
            return
        try:
            values = await sandbox.example_values(template)
            draft = Draft(Key("example", "example"), OperandSpec(package=template.package, values=values), {})
            await self._render(sandbox, template, draft)
        except InvalidValues as error:
            problem = f"not rendered, since guessed values fail ({error}); put an Operand in {EXAMPLES}/"
            self._found.append(Finding(str(self._spec_file), self._line("parameters"), "warning", problem))
        except OutlastError as error:
            self._error(str(error))

    async def _render(self, sandbox: Sandbox, template: TemplateSpec, draft: Draft) -> None:
        rendering, objects = await draft.render(sandbox, template)
        for ref, blocks, message in hazards(objects):
            if ref.id in rendering.origins:
                finding = Finding("", 0, "error" if blocks else "warning", f"{ref.kind} {ref.name} {message}")
                self._report(finding, f"{rendering.origins[ref.id]}: ")
        refs = [id.split("/") for id in rendering.origins]
        for index, rule in enumerate(rendering.rules):
            if not any(rule.target.matches(group, kind, name) for group, kind, _, name in refs):
                problem = f"conditionRules[{index}].target matches no object, so {rule.condition} stays Unknown"
                self._report(Finding("", 0, "warning", problem))

    def _report_load(self, message: str) -> None:
        for name in (SPEC_FILE, str(self._path)):
            if message.startswith(f"{name}: "):
                for problem in re.split(r"; (?=[\w.]+: )", message.removeprefix(f"{name}: ")):
                    self._error(problem)
                return
        if placed := _PLACED.fullmatch(message):
            self._files.add(placed["file"])
        self._error(message)

    def _error(self, message: str, example: Path | None = None) -> None:
        self._report(Finding(str(example or ""), 1, "error", message))

    def _report(self, finding: Finding, prefix: str = "") -> None:
        """Find the file and line from how the message starts: with a place in the manifests, or with a field."""
        placed = _PLACED.fullmatch(prefix + finding.message)
        if placed and (placed["file"] in self._files or placed["file"] == finding.file):
            file, line = self._place(placed["file"], int(placed["line"]))
            self._found.append(Finding(file, line, finding.level, placed["problem"]))
        elif finding.file:
            self._found.append(finding._replace(line=line_of(read_bytes(finding.file), finding.message, ["spec"])))
        else:
            self._found.append(finding._replace(file=str(self._spec_file), line=self._line(finding.message)))

    def _place(self, file: str, line: int) -> tuple[str, int]:
        if file == "manifests":  # counted from the first line of a block scalar
            return str(self._spec_file), self._line(file) + line
        if file == str(self._path) or file.startswith(f"{self._path / EXAMPLES}/"):
            return file, line
        return str(self._path / file) if self._path.is_dir() else file, line

    def _line(self, message: str) -> int:
        return line_of(self._spec_bytes, message, [] if self._path.is_dir() else ["spec"])


async def _fault(sandbox: Sandbox, template: TemplateSpec) -> str | None:
    try:
        await sandbox.check(template)
    except InvalidTemplate as error:
        return str(error)
    return None
