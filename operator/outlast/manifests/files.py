"""Turning the content of people's YAML and JSON files into objects, and objects into YAML."""

from collections.abc import Iterable
from typing import Any

import yaml

from outlast.api.errors import OutlastError
from outlast.api.objects import Obj, clone
from outlast.manifests.parser import Duplicates, parse_objects
from outlast.manifests.scalars import resolve
from outlast.manifests.tree import TextError


def decode(data: bytes, name: str) -> str:
    try:
        return data.decode("utf-8-sig").replace("\r\n", "\n").replace("\r", "\n")
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise OutlastError(f"{name}:{line}: not UTF-8 text; save the file as UTF-8") from None


def parse_documents(text: str, name: str, duplicates: Duplicates | None = None) -> list[Obj]:
    try:
        documents = parse_objects(text, duplicates=duplicates)
        return [clone(document.root) for document in documents]  # an alias shares its anchor's data
    except TextError as error:
        raise OutlastError(f"{name}:{error.line}: {error.problem}") from None


class _Dumper(yaml.CSafeDumper):
    def ignore_aliases(self, data: Any) -> bool:
        return True


def _represent_text(dumper: _Dumper, text: str) -> yaml.ScalarNode:
    # PyYAML quotes what it would misread itself, but not `y` or `1e3`, which kubectl would.
    if not isinstance(resolve(text), str) or any(char in text for char in "\x85\u2028\u2029"):
        style = '"'
    else:
        style = "|" if "\n" in text and not text.endswith("\n\n") and text.strip() else '"' if "\n" in text else ""
    return dumper.represent_scalar("tag:yaml.org,2002:str", text, style)


_Dumper.add_representer(str, _represent_text)


def dump(data: Any) -> str:
    text: str = yaml.dump(data, Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=2**30)
    return text[:-4] if text.endswith("\n...\n") else text


def dump_documents(objects: Iterable[Obj]) -> str:
    return "---\n".join(dump(obj) for obj in objects)
