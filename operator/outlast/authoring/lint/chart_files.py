"""The files of a template's chart: their text, and where they are on disk."""

import re
from pathlib import Path

from outlast.api.template import Chart
from outlast.authoring.folder import chart_folder
from outlast.rendering import chart_archive

_MANIFESTS = re.compile(r"(.+/)?(templates|crds)/.+")


class ChartFiles:
    """Helm names a file by the chart's name and the path within the chart."""

    def __init__(self, path: Path, chart: Chart) -> None:
        self._folder, self._name = chart_folder(path), chart.name
        files = chart_archive.unpack(chart.packed()).items()
        self.texts = {
            f"{chart.name}/{name}": data.decode(errors="replace") for name, data in files if _MANIFESTS.fullmatch(name)
        }

    def holds(self, file: str) -> bool:
        return file.startswith(f"{self._name}/")

    def on_disk(self, file: str) -> str:
        """A file of a packed chart or subchart keeps Helm's name for it."""
        found = self._folder / file.partition("/")[2] if self._folder else None
        return str(found) if found and found.is_file() else file

    def start_of(self, file: str, line: int) -> int:
        """The first line of the document that a line is in. Of a chart's object, only the line of `kind` is known."""
        before = self.texts.get(file, "").split("\n")[: line - 1]
        return next((number + 2 for number in reversed(range(len(before))) if before[number].startswith("---")), 1)
