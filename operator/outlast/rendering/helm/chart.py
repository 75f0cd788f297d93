"""A chart made ready for Helm, once for any number of renders."""

import gzip
import io
import re
import tarfile
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any

import orjson

from outlast.api.memo import cached_property
from outlast.api.objects import Obj, dig
from outlast.manifests.parser import Duplicates, parse
from outlast.manifests.tree import TextError
from outlast.rendering import chart_archive
from outlast.rendering.documents import merged
from outlast.rendering.helm import pinning
from outlast.rendering.helm.schemas import self_contained

_IN_CHART = r"(?:charts/[^/]+/)*"
_CRD_FILE = re.compile(rf"{_IN_CHART}crds/.*\.(?:yaml|yml|json)", re.IGNORECASE | re.DOTALL)
_SCHEMA_FILE = re.compile(rf"{_IN_CHART}values\.schema\.json")
_TEMPLATE_FILE = re.compile(rf"{_IN_CHART}templates/.*", re.DOTALL)
_VALUES_FILE = re.compile(rf"{_IN_CHART}values\.yaml")
_SUBCHART_FILE = re.compile(r"charts/[^/]+/Chart\.yaml")
_COMMENT_LINE = re.compile(r"^\s*#.*", re.MULTILINE)
_NAMES_CRDS = re.compile(r"""["`]/?(?:crds|\*\*)""")
_DESCRIBING_FILE = re.compile(rf"{_IN_CHART}(?:values|Chart|requirements)\.yaml")
_KIND_LINE = re.compile(r"""^kind: *["']?(\w+)""", re.MULTILINE)
_STUB = "# crds "


def traits_of(text: str) -> set[str]:
    """What a template uses that decides how it must be rendered."""
    if "{{" not in text:
        return set()
    return pinning.functions(text) | {word for word in ("APIVersions", "IsUpgrade", "IsInstall") if word in text}


class Chart:
    """A chart's archive, with what was learnt from its files. Raises InvalidTemplate if it cannot be read."""

    def __init__(self, packed: bytes) -> None:
        self._packed = packed
        self.traits: set[str] = set()
        self.crd_files: dict[str, bytes] = {}
        self._lines: dict[tuple[str, str], int] = {}
        self._describing: dict[str, str] = {}
        self._declared = {"global"}
        self._reads_crds = False
        for path, data in chart_archive.entries(packed):
            if _CRD_FILE.fullmatch(path):
                self.crd_files[path] = data
            elif not path.endswith(".md"):
                self._scan(path, data.decode(errors="replace"))

    def _scan(self, path: str, text: str) -> None:
        self.traits |= traits_of(_COMMENT_LINE.sub("", text) if _VALUES_FILE.fullmatch(path) else text)
        if _DESCRIBING_FILE.fullmatch(path):
            self._describing[path] = text
        elif path == "values.schema.json":
            with suppress(ValueError, AttributeError, TypeError):  # Helm says what is wrong with it
                self._declared.update(orjson.loads(text).get("properties", ()))
        elif _TEMPLATE_FILE.fullmatch(path):
            self._reads_crds = self._reads_crds or (".Files" in text and bool(_NAMES_CRDS.search(text)))
            for found in _KIND_LINE.finditer(text):
                if (path, found[1]) not in self._lines:
                    self._lines[path, found[1]] = text.count("\n", 0, found.start()) + 1

    @cached_property
    def archive(self) -> bytes:
        return self._repacked(lambda data: data)

    @cached_property
    def pinned_archive(self) -> bytes:
        def pin(data: bytes) -> bytes:
            return pinning.pinned(data.decode(errors="surrogateescape")).encode(errors="surrogateescape")

        return self._repacked(pin)

    @cached_property
    def defaults(self) -> Obj:
        """The chart's values.yaml, over those of its subcharts."""
        return self._defaults_in("")

    def _defaults_in(self, folder: str) -> Obj:
        declared = self._mapping(f"{folder}Chart.yaml") | self._mapping(f"{folder}requirements.yaml")
        needs = listed if isinstance(listed := declared.get("dependencies"), list) else []
        below: Obj = {}
        for path in self._describing:
            if path.startswith(folder) and _SUBCHART_FILE.fullmatch(path.removeprefix(folder)):
                name = self._mapping(path).get("name")
                names = [str(dig(each, "alias") or name) for each in needs if dig(each, "name") == name]
                below |= dict.fromkeys(names or [str(name)], self._defaults_in(path.removesuffix("Chart.yaml")))
        return merged(below, self._mapping(f"{folder}values.yaml"))

    def _mapping(self, path: str) -> Obj:
        """The mapping in a YAML file of the chart. It is empty for a missing or broken one, which Helm reports."""
        with suppress(TextError, IndexError):
            root: Any = parse(self._describing.get(path, ""), duplicates=Duplicates())[0].root
            return root if isinstance(root, dict) else {}
        return {}

    def has_value(self, name: str) -> bool:
        """Whether it knows this top-level name. Charts leave out too many of the names below to tell of those."""
        return name in self.defaults or name in self._declared

    def place(self, source: str, kind: object) -> tuple[str, int]:
        """The file and line of an object that Helm says came from `source`."""
        return source, self._lines.get((source.partition("/")[2], str(kind)), 1)

    def is_crd_file(self, source: str) -> bool:
        return bool(_CRD_FILE.fullmatch(source.partition("/")[2]))

    def unstubbed(self, text: str) -> str:
        """The content of a file of crds/, from what Helm printed for it."""
        data = self.crd_files.get(text.removeprefix(_STUB).strip()) if text.startswith(_STUB) else None
        return text if data is None else data.decode(errors="replace")  # a real file may begin as a stub does

    def _repacked(self, change: Callable[[bytes], bytes]) -> bytes:
        packed = io.BytesIO()
        with (
            gzip.GzipFile(fileobj=packed, mode="wb", compresslevel=1) as stream,
            tarfile.open(fileobj=stream, mode="w") as archive,
        ):
            for path, data in self._files(change):
                entry = tarfile.TarInfo(f"chart/{path}")
                entry.size = len(data)
                archive.addfile(entry, io.BytesIO(data))
        return packed.getvalue()

    def _files(self, change: Callable[[bytes], bytes]) -> Iterator[tuple[str, bytes]]:
        """The files that Helm is given, each passed through `change`.

        Helm need only say which files of crds/ apply. They can take megabytes, so it gets a line for each.
        """
        for path, data in chart_archive.entries(self._packed):
            if path in self.crd_files:
                yield path, data if self._reads_crds else f"{_STUB}{path}".encode()
            elif b"keys" in data and _TEMPLATE_FILE.fullmatch(path):
                text = pinning.with_sorted_keys(data.decode(errors="surrogateescape"))
                yield path, change(text.encode(errors="surrogateescape"))
            else:
                yield path, self_contained(data) if data and _SCHEMA_FILE.fullmatch(path) else change(data)
