"""YAML to plain data, straight from libyaml's events: PyYAML's node graph would take 20 times a bundle's size."""

import base64
import re
from typing import Any, NamedTuple

import yaml
from yaml import events

from outlast.api import limits
from outlast.manifests import tree
from outlast.manifests.scalars import as_text, resolve, type_name
from outlast.manifests.tree import NODES, Hole, Mapping, Sequence, Text, TextError

_TAG = "tag:yaml.org,2002:"
_NODE_BYTES = 16  # what a node counts for besides its text
_ESCAPE = re.compile(r"\\u(d[89ab][0-9a-f]{2})\\u(d[c-f][0-9a-f]{2})|\\.", re.IGNORECASE)


class Document(NamedTuple):
    line: int
    root: Any


class Duplicates:
    """Given to the parser, it lets the last of two equal keys win, as Helm does, and counts such keys."""

    count = 0


class _Anchor(NamedTuple):
    node: Any
    size: int
    height: int


class _Parser:
    def __init__(self, text: str, holes: bool, duplicates: Duplicates | None) -> None:
        self._duplicates = duplicates
        self._next: Any = yaml.CSafeLoader(text).get_event
        self._holes = holes
        self._anchors: dict[str, _Anchor] = {}
        self._keys: dict[str, str] = {}
        self._size = self._aliased = self._deepest = 0
        self.lines: dict[int, int] = {}  # by id, where each mapping that may be an item of a List starts

    def documents(self) -> list[Document]:
        found = []
        while not isinstance(event := self._next(), events.StreamEndEvent):
            if isinstance(event, events.NodeEvent):
                self._anchors.clear()
                if (root := self._node(event, 0)) is not None:
                    found.append(Document(_line(event), root))
        return found

    def _node(self, event: Any, depth: int) -> Any:
        if event.anchor is None:
            return self._scalar(event) if type(event) is events.ScalarEvent else self._collection(event, depth)
        if type(event) is events.AliasEvent:
            return self._alias(event, depth)
        name, event.anchor = event.anchor, None
        size, deepest, self._deepest = self._size, self._deepest, depth
        node = self._node(event, depth)
        self._anchors[name] = _Anchor(node, self._size - size, self._deepest - depth)
        self._deepest = max(deepest, self._deepest)
        return node

    def _alias(self, event: Any, depth: int) -> Any:
        anchor = self._anchors.get(event.anchor)
        if anchor is None:
            raise TextError(_line(event), f"the alias *{event.anchor} has no anchor that ends before it")
        self._size += anchor.size
        self._aliased += anchor.size
        if self._aliased > limits.YAML_ALIAS_BYTES:
            raise TextError(_line(event), f"aliases expand past {limits.YAML_ALIAS_BYTES // limits.MIB} MiB")
        self._reach(event, depth + anchor.height)
        return anchor.node

    def _reach(self, event: Any, depth: int) -> None:
        if depth > self._deepest:
            self._deepest = depth
            if depth > limits.YAML_DEPTH:
                raise TextError(_line(event), f"nested more than {limits.YAML_DEPTH} levels deep")

    def _scalar(self, event: Any) -> Any:
        text, tag = event.value, event.tag
        self._size += _NODE_BYTES + len(text)
        unquoted = not event.style and tag is None
        if self._holes and tree.OPEN in text:
            parts = [int(part) if i % 2 else part for i, part in enumerate(tree.PLACEHOLDER.split(text)) if part]
            if unquoted and len(parts) == 1 and isinstance(parts[0], int):
                return Hole(parts[0])
            return Text(parts, block=event.style in ("|", ">"))
        if tag is None:
            return resolve(text) if unquoted else text
        name = tag.removeprefix(_TAG)
        if name in ("str", "!", "timestamp", "value"):
            return text
        if name in ("int", "float", "bool", "null"):
            return resolve(text)
        if name != "binary":
            raise TextError(_line(event), f"the YAML tag {tag} is not supported")
        try:
            return base64.b64decode(text).decode()
        except ValueError:
            raise TextError(_line(event), "!!binary must be base64 of UTF-8 text") from None

    def _collection(self, start: Any, depth: int) -> Any:
        if start.tag not in (None, f"{_TAG}map", f"{_TAG}seq"):
            raise TextError(_line(start), f"the YAML tag {start.tag} is not supported")
        self._size += _NODE_BYTES
        self._reach(start, depth + 1)
        if type(start) is events.MappingStartEvent:
            mapping = self._mapping(depth + 1)
            if depth <= 2:
                self.lines[id(mapping)] = _line(start)
            return mapping
        items = []
        while type(event := self._next()) is not events.SequenceEndEvent:
            items.append(self._node(event, depth + 1))
        return Sequence(items) if self._holes and not NODES.isdisjoint(map(type, items)) else items

    def _mapping(self, depth: int) -> Any:
        entries: dict[Any, Any] = {}
        merged: list[Any] = []
        while type(event := self._next()) is not events.MappingEndEvent:
            key = self._node(event, depth)
            value = self._node(self._next(), depth)
            if key == "<<" and not getattr(event, "style", None):
                merged += _sources(value, _line(event))
                continue
            if isinstance(key, dict | list | Mapping | Sequence):
                raise TextError(_line(event), "a key must be a scalar; only a .j2 file may hold {{ }} unquoted")
            if type(key) not in NODES:
                key = as_text(key)
                key = self._keys.setdefault(key, key)  # a bundle of CRDs repeats a few keys a million times
            if key in entries:
                if self._duplicates is None:
                    raise TextError(_line(event), f"the key {key!r} appears twice")
                self._duplicates.count += 1
            entries[key] = value
        if self._holes and not NODES.isdisjoint(map(type, (*entries, *entries.values(), *merged))):
            return Mapping(entries, merged)
        for source in merged:
            entries = {**source, **entries}
        return entries


def _line(event: Any) -> int:
    return int(event.start_mark.line) + 1


def _sources(value: Any, line: int) -> list[Any]:
    sources = value.items if isinstance(value, Sequence) else value if isinstance(value, list) else [value]
    if not all(isinstance(source, dict | Mapping | Hole) for source in sources):
        raise TextError(line, "<< takes a mapping or a list of mappings")
    return sources


def _joined(escape: re.Match[str]) -> str:
    return bytes.fromhex(escape[1] + escape[2]).decode("utf-16-be") if escape[1] else escape[0]


def _read(text: str, holes: bool, duplicates: Duplicates | None) -> tuple[list[Document], dict[int, int]]:
    if text.lstrip()[:1] in ("{", "["):
        text = _ESCAPE.sub(_joined, text)  # JSON is YAML, but for how it escapes an emoji
    parser = _Parser(text, holes, duplicates)
    try:
        return parser.documents(), parser.lines
    except yaml.MarkedYAMLError as error:
        # A key without its colon and an open quote are noticed only on a later line.
        mark = error.context_mark if "scanning" in (error.context or "") else error.problem_mark
        context = f" {error.context}" if error.context else ""
        raise TextError(mark.line + 1 if mark else 1, f"invalid YAML: {error.problem}{context}") from None
    except yaml.reader.ReaderError as error:
        raise TextError(text.encode().count(b"\n", 0, error.position) + 1, f"invalid YAML: {error.reason}") from None


def parse(text: str, *, holes: bool = False, duplicates: Duplicates | None = None) -> list[Document]:
    """The documents that are not empty."""
    return _read(text, holes, duplicates)[0]


def parse_objects(text: str, *, holes: bool = False, duplicates: Duplicates | None = None) -> list[Document]:
    """One document for each object. Lists are flattened here, before any value is put in."""
    documents, lines = _read(text, holes, duplicates)
    found: list[Document] = []

    def add(node: Any, line: int) -> None:
        line = lines.get(id(node), line)
        if isinstance(node, list | Sequence):
            for item in node if isinstance(node, list) else node.items:
                add(item, line)
        elif isinstance(node, Hole | Text) or (isinstance(node, Mapping) and _has_open_keys(node)):
            raise TextError(line, "an expression cannot stand for an object: write out its apiVersion, kind and fields")
        elif not isinstance(node, dict | Mapping):
            raise TextError(line, f"expected a Kubernetes object, got {type_name(node)}")
        elif not _is_list(node):
            found.append(Document(line, node))
        elif (items := tree.literal(node, "items")) is not None:
            add(items, line)

    for line, root in documents:
        add(root, line)
    return found


def _has_open_keys(node: Mapping) -> bool:
    return not all(isinstance(key, str) for key in node.entries) or any(
        isinstance(source, Hole) or (isinstance(source, Mapping) and _has_open_keys(source)) for source in node.merged
    )


def _is_list(node: Any) -> bool:
    kind = tree.literal(node, "kind")
    if not isinstance(kind, str) or not kind.endswith("List"):
        return False
    return kind == "List" or tree.literal(node, "metadata", "name") is None  # a custom kind may be an AllowList
