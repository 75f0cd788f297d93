"""Reading the objects in Helm's output."""

import base64
import re
from collections.abc import Iterator
from typing import NamedTuple

from outlast.api.errors import RenderFailed
from outlast.api.objects import Obj, dig
from outlast.manifests.parser import Duplicates, parse_objects
from outlast.manifests.tree import TextError
from outlast.rendering.helm.chart import Chart
from outlast.rendering.helm.runs import Kind

_SOURCE = re.compile(r"^---\n# Source: (.*)\n", re.MULTILINE)


class Manifest(NamedTuple):
    """One object as the chart wrote it. Renders share those that are the same, so copy one before changing it."""

    source: str
    obj: Obj
    duplicates: int  # keys that its document gives twice

    @property
    def identity(self) -> str:
        named = (dig(self.obj, "metadata", field) or "" for field in ("namespace", "name"))
        return "/".join(map(str, (self.obj.get("kind"), *named)))


class Reader:
    """Reads the outputs of one Operand's runs, which are mostly alike, and parses each document once."""

    def __init__(self, chart: Chart) -> None:
        self._chart = chart
        self._read: dict[tuple[str, int], list[Manifest]] = {}

    def manifests(self, output: str) -> list[Manifest]:
        _, *rest = _SOURCE.split(output)
        found = []
        for source, text in zip(rest[::2], rest[1::2], strict=True):
            key = source, hash(text)
            if key not in self._read:
                self._read[key] = list(self._parsed(source, text))
            found += self._read[key]
        return found

    def all_crds(self) -> list[Manifest]:
        """What every crds/ holds, be its subchart enabled or not."""
        files = self._chart.crd_files.items()
        return [each for path, data in files for each in self._parsed(f"chart/{path}", data.decode(errors="replace"))]

    def _parsed(self, source: str, text: str) -> Iterator[Manifest]:
        duplicates = Duplicates()
        try:
            text = self._chart.unstubbed(text) if self._chart.is_crd_file(source) else text
            documents = parse_objects(text, duplicates=duplicates)
        except TextError as error:
            raise RenderFailed(f"{source}: line {error.line} of what it renders: {error.problem}") from None
        return (Manifest(source, _folded(obj), duplicates.count) for _, obj in documents if obj)


def _folded(obj: Obj) -> Obj:
    """A Secret with all of its text under `data`, as the API server holds it. Faults are left for the later check."""
    texts, data = obj.get("stringData"), obj.get("data") or {}
    if (obj.get("apiVersion"), obj.get("kind")) != ("v1", "Secret") or not isinstance(texts, dict):
        return obj
    if not isinstance(data, dict) or not all(isinstance(text, str | None) for text in texts.values()):
        return obj
    encoded = {key: base64.b64encode((text or "").encode()).decode() for key, text in texts.items()}
    return {key: value for key, value in obj.items() if key != "stringData"} | {"data": data | encoded}


def kinds_defined(manifests: list[Manifest]) -> frozenset[Kind]:
    """The kinds that the CRDs among these objects will add to the cluster."""
    found = set()
    for obj in (each.obj for each in manifests if each.obj.get("kind") == "CustomResourceDefinition"):
        group, versions = dig(obj, "spec", "group"), dig(obj, "spec", "versions")
        plural, kind = (dig(obj, "spec", "names", field) for field in ("plural", "kind"))
        for version in versions if isinstance(versions, list) else ():
            fields = group, dig(version, "name"), plural, kind
            if all(isinstance(field, str) for field in fields) and dig(version, "served"):
                found.add(Kind(*fields, dig(obj, "spec", "scope") != "Cluster"))
    return frozenset(found)


def paired(real: list[Manifest], other: list[Manifest]) -> list[Manifest | None]:
    """For each object of one render, the same object in another. A name may be random, so order decides the rest."""
    left = dict(enumerate(other))
    found: list[Manifest | None] = [None] * len(real)
    for key in (lambda each: (each.source, each.identity), lambda each: (each.source, str(each.obj.get("kind")))):
        waiting: dict[object, list[int]] = {}
        for index, each in left.items():
            waiting.setdefault(key(each), []).append(index)
        for index, each in enumerate(real):
            if found[index] is None and (queue := waiting.get(key(each))):
                found[index] = left.pop(queue.pop(0))
    return found
