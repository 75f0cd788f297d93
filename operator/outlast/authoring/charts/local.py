"""Reading a chart from a folder or a .tgz on this machine."""

from collections.abc import Iterator
from pathlib import Path

from outlast.api.errors import InvalidTemplate
from outlast.authoring.charts import packing
from outlast.authoring.charts.ignore import IGNORE_FILE, Ignore
from outlast.authoring.charts.packing import Contents, PackedChart
from outlast.authoring.reading import display_name, read_bytes
from outlast.manifests.files import decode
from outlast.rendering.chart_archive import CHART_FILE, Budget

_LOCAL = "file://"


def read_chart(path: Path) -> PackedChart:
    try:
        return packing.pack(_contents(path, Budget(), ())) if path.is_dir() else packing.repack(read_bytes(path))
    except InvalidTemplate as error:
        raise InvalidTemplate(f"{display_name(path)}: {error}") from None


def _contents(folder: Path, budget: Budget, users: tuple[Path, ...]) -> Contents:
    """Read a chart's folder, with the local dependencies that its charts/ lacks.

    `users` are the charts that led here.
    """
    root = folder.resolve()
    if not (folder / CHART_FILE).is_file():
        raise InvalidTemplate(f"there is no chart in {folder if users else 'it'}: it has no {CHART_FILE}")
    if root in users:
        raise InvalidTemplate("the chart depends on itself")
    rules = folder / IGNORE_FILE
    ignore = Ignore(decode(read_bytes(rules), str(rules)) if rules.is_file() else "", IGNORE_FILE)
    files = {}
    for name, file in _walk(root, "", ignore, (root,), budget):
        files[name] = file.read_bytes()
    if CHART_FILE not in files:
        raise InvalidTemplate(f"{IGNORE_FILE} excludes {CHART_FILE}; in Helm, a line with ! excludes everything else")
    contents = packing.contents_of(files, budget, depth=len(users))
    for name, repository in dict.fromkeys((each.name, each.repository) for each in contents.missing()):
        if repository.startswith(_LOCAL):
            try:
                subchart = _contents(folder / repository.removeprefix(_LOCAL), budget, (*users, root))
                packing.require_dependencies(subchart)
            except InvalidTemplate as error:
                raise InvalidTemplate(f"the dependency {name}, {repository}: {error}") from None
            contents.add(subchart)
    return contents


def _walk(
    folder: Path, prefix: str, ignore: Ignore, above: tuple[Path, ...], budget: Budget
) -> Iterator[tuple[str, Path]]:
    """Each file that counts, by its path in the chart. `above` are the folders on the way here, the chart's first."""
    for entry in sorted(folder.iterdir()):
        name, is_folder = prefix + entry.name, entry.is_dir()
        if ignore.excludes(name, is_folder):
            continue
        if not name.isprintable() or "\\" in name:
            raise InvalidTemplate(f"the name {name!r} holds a backslash, or is not printable text")
        if not entry.exists():
            raise InvalidTemplate(f"{name} is a link to nothing")
        target = entry.resolve()
        if not target.is_relative_to(above[0]):
            raise InvalidTemplate(f"{name} is a link out of the chart; copy what it names, or add it to {IGNORE_FILE}")
        if target in above:
            raise InvalidTemplate(f"{name} is a link to a folder that holds it")
        if is_folder:
            budget.spend(0)
            yield from _walk(target, f"{name}/", ignore, (*above, target), budget)
        elif entry.is_file():
            budget.spend(entry.stat().st_size)
            yield name, entry
        else:
            raise InvalidTemplate(f"{name} is not a plain file")
