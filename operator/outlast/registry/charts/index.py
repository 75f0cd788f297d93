"""Reading one chart's versions out of a chart repository's index.yaml.

The largest public indexes hold tens of megabytes, and would take a gigabyte as a tree. So the file is read as a stream
of YAML events, and only three fields of one chart's entries are kept.
"""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import yaml
from yaml import events

from outlast.api import limits
from outlast.api.objects import dig
from outlast.authoring.charts.metadata import semver_of
from outlast.registry.content import BadContent

# Which keys of a mapping to keep, and what to keep below each. It applies to each item of a list. None keeps all.
_Selection = Mapping[str, "_Selection"] | None
_FIELDS: _Selection = dict.fromkeys(("version", "urls", "digest", "removed"))
_SHA256 = re.compile("(?:sha256:)?([0-9a-f]{64})")
_SURROGATE = re.compile(rb"(?<!\\)\\u[dD][89a-fA-F][0-9a-fA-F]{2}")
_STARTS = (events.MappingStartEvent, events.SequenceStartEvent)
_ENDS = (events.MappingEndEvent, events.SequenceEndEvent)


@dataclass(frozen=True)
class Entry:
    """One version of a chart. Its URL may be relative to the repository."""

    url: str
    digest: str | None


@dataclass(frozen=True)
class Listing:
    """What an index says about one chart, by strict SemVer version; and the names of all its charts."""

    entries: dict[str, Entry]
    charts: tuple[str, ...]


def read_index(data: bytes, chart: str) -> Listing:
    """Like Helm, it passes over an entry that has no usable version or URL. Raises BadContent."""
    # JSON is YAML, but for how it escapes an emoji. No field that is kept holds one.
    if b"\\ud" in data or b"\\uD" in data:
        data = _SURROGATE.sub(b"?", data)
    try:
        root = _Reader(data).document({"entries": {chart: _FIELDS}, "apiVersion": None})
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        raise BadContent(f"line {line} is invalid YAML: {error.problem}") from None
    except yaml.reader.ReaderError as error:
        raise BadContent(f"it is not YAML text: {error.reason}") from None
    if not isinstance(root, dict) or not root.keys() & {"entries", "apiVersion"}:
        raise BadContent("it has no list of charts under `entries`")
    charts = root["entries"] if isinstance(root.get("entries"), dict) else {}
    listed = charts.get(chart)
    entries: dict[str, Entry] = {}
    for item in listed if isinstance(listed, list) else ():
        spelled, urls = dig(item, "version"), dig(item, "urls")
        version = semver_of(spelled) if isinstance(spelled, str) else None
        url = urls[0] if isinstance(urls, list) and urls else None
        # Of two entries for one version, such as v1.2.0 and 1.2.0, the first counts.
        if version and version not in entries and url and isinstance(url, str) and item.get("removed") != "true":
            stated = item.get("digest")
            digest = _SHA256.fullmatch(stated.lower()) if isinstance(stated, str) else None
            entries[version] = Entry(url, f"sha256:{digest[1]}" if digest else None)
    return Listing(entries, tuple(charts))


class _Reader:
    """Every scalar stays text, since a version such as 1.10 or a digest of digits is no number."""

    def __init__(self, data: bytes) -> None:
        self._next: Any = yaml.CSafeLoader(data).get_event
        self._anchors: dict[str, Any] = {}
        self._kept = 0

    def document(self, selection: _Selection) -> Any:
        while not isinstance(event := self._next(), events.StreamEndEvent):
            if isinstance(event, events.NodeEvent) and (root := self._node(event, selection, 0)):
                return root
        return None

    def _count(self, values: int) -> None:
        self._kept += values
        if self._kept > limits.INDEX_NODES:
            raise BadContent(f"it has more than the limit of {limits.INDEX_NODES} values for one chart")

    def _node(self, event: Any, selection: _Selection, depth: int) -> Any:
        self._count(1)
        if type(event) is events.AliasEvent:
            return self._anchors.get(str(event.anchor))
        if event.anchor:  # an alias may want any part of it
            selection = None
        node = event.value if type(event) is events.ScalarEvent else self._collection(event, selection, depth + 1)
        if event.anchor:
            self._anchors[event.anchor] = node
        return node

    def _collection(self, start: Any, selection: _Selection, depth: int) -> Any:
        _check_depth(depth)
        if type(start) is events.SequenceStartEvent:
            items = []
            while type(event := self._next()) is not events.SequenceEndEvent:
                items.append(self._node(event, selection, depth))
            return items
        fields: dict[str, Any] = {}
        while type(event := self._next()) is not events.MappingEndEvent:
            key = self._node(event, None, depth)
            key = key if isinstance(key, str) else ""
            if key == "<<":
                self._merge(fields, self._node(self._next(), None, depth))
            elif selection is None or key in selection:
                fields[key] = self._node(self._next(), selection and selection[key], depth)
            else:
                fields[key] = None
                self._skip(depth)
        return fields

    def _merge(self, fields: dict[str, Any], merged: Any) -> None:
        """Add what YAML's `<<` names, one mapping or several. A key that is there already wins."""
        for each in merged if isinstance(merged, list) else [merged]:
            mapping = each if isinstance(each, dict) else {}
            self._count(1 + len(mapping))  # or a short file of aliases could fill the memory with copies
            fields.update({key: value for key, value in mapping.items() if key not in fields})

    def _skip(self, depth: int) -> None:
        """Pass over one node, noting only its anchors. Nearly all of an index goes through this loop."""
        level, following = depth, self._next
        while True:
            kind = type(event := following())
            if kind in _ENDS:
                level -= 1
            elif event.anchor and kind is not events.AliasEvent:
                self._node(event, None, level)
            elif kind in _STARTS:
                _check_depth(level := level + 1)
            if level == depth:
                return


def _check_depth(depth: int) -> None:
    if depth > limits.YAML_DEPTH:
        raise BadContent(f"it is nested more than {limits.YAML_DEPTH} levels deep")
