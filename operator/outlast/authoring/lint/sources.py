"""A template's files on disk, and which line of them a message is about."""

import re
from collections.abc import Iterator
from pathlib import Path

from outlast.api.template import TemplateSpec
from outlast.authoring.folder import EXAMPLES, SPEC_FILE, is_chart
from outlast.authoring.lint.chart_files import ChartFiles
from outlast.authoring.lint.findings import Finding, Level, Remark
from outlast.authoring.lint.places import deepest, locate
from outlast.authoring.reading import read_bytes
from outlast.manifests.locating import line_of
from outlast.rendering import bundle
from outlast.rendering.chart_archive import CHART_FILE, VALUES_FILE
from outlast.rendering.parameters.schema import dotted

_PLACED = re.compile(r"(?P<file>[^:\n]+):(?P<line>[0-9]+): (?P<problem>.*)", re.DOTALL)


class Sources:
    def __init__(self, path: Path) -> None:
        self._path = path
        self._spec_file = path / (CHART_FILE if is_chart(path) else SPEC_FILE) if path.is_dir() else path
        self._spec_bytes = read_bytes(self._spec_file) if self._spec_file.is_file() else b""
        self._root = [] if path.is_dir() else ["spec"]
        self._texts: dict[str, str] = {SPEC_FILE: ""}  # by the name that messages use
        self._chart: ChartFiles | None = None

    def add(self, template: TemplateSpec) -> list[bundle.File]:
        """Learn the files of the template, once it has loaded, and return its manifests and its values for a chart."""
        files = bundle.unpack(template.wire())
        if template.chart:
            self._chart = ChartFiles(self._path, template.chart)
            self._texts |= self._chart.texts
            if template.chart.values is not None:
                files.append(bundle.File(VALUES_FILE, template.chart.values, jinja=True))
        self._texts |= {file.name: file.text for file in files}
        return files

    def of_loading(self, message: str) -> Iterator[Finding]:
        """The errors in a message that says why the template does not load."""
        for name in (SPEC_FILE, str(self._path)):
            if message.startswith(f"{name}: "):
                for problem in re.split(r"; (?=[\w.]+: )", message.removeprefix(f"{name}: ")):
                    yield self.finding("error", problem)
                return
        if placed := _PLACED.fullmatch(message):
            self._texts[placed["file"]] = ""
        yield self.finding("error", message)

    def finding(self, level: Level, message: str, example: Path | None = None) -> Finding:
        """Find the file and line from how the message starts: with a place in the manifests, or with a field."""
        placed = _PLACED.fullmatch(message)
        if placed and (placed["file"] in (*self._texts, str(example)) or self._is_of_the_chart(placed["file"])):
            return Finding(*self._on_disk(placed["file"], int(placed["line"])), level, placed["problem"])
        if example:
            line = line_of(read_bytes(example), message, ["spec"]) if example.is_file() else 1
            return Finding(str(example), line, level, message)
        return Finding(str(self._spec_file), self._line(message), level, message)

    def of_the_spec(self, remark: Remark) -> Finding:
        line = deepest(self._spec_bytes.decode("utf-8-sig"), (*self._root, *remark.path))[1] + 1
        return Finding(str(self._spec_file), line, remark.level, f"{dotted(remark.path, '')[1:]}: {remark.problem}")

    def of_an_object(self, remark: Remark, origin: str) -> tuple[Finding, bool]:
        """The finding, and whether the field itself is written at its line, rather than brought by a value."""
        assert remark.ref
        file, _, start = origin.rpartition(":")
        first = self._chart.start_of(file, int(start)) if self._chart and self._chart.holds(file) else int(start)
        place = locate(self._texts, file, first, remark.path)
        message = f"{remark.ref.kind} {remark.ref.name}: {dotted(remark.path, '')[1:]}: {remark.problem}"
        return Finding(*self._on_disk(place.file, place.line), remark.level, message), place.written

    def _is_of_the_chart(self, file: str) -> bool:
        return self._chart is not None and self._chart.holds(file)

    def _on_disk(self, file: str, line: int) -> tuple[str, int]:
        if self._chart and self._chart.holds(file):
            return self._chart.on_disk(file), line
        if file == "manifests":  # counted from the first line of a block scalar
            return str(self._spec_file), self._line(file) + line
        if file == str(self._path) or file.startswith(f"{self._path / EXAMPLES}/"):
            return file, line
        return str(self._path / file) if self._path.is_dir() else file, line

    def _line(self, message: str) -> int:
        return line_of(self._spec_bytes, message, self._root)
