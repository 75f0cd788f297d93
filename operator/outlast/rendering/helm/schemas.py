"""Keeping Helm's check of values.schema.json off the network and the disk."""

import re
from collections.abc import Iterator
from typing import Any

import orjson

_REFERENCES = ("$ref", "$dynamicRef", "$recursiveRef")
_BUILT_IN = re.compile(r"https?://json-schema\.org/(draft-0[467]/|draft/(2019-09|2020-12)/)?schema#?")


def self_contained(schema: bytes) -> bytes:
    """The schema without its references to other documents, which Helm would fetch. What they cover goes unchecked."""
    try:
        root = orjson.loads(schema)
    except orjson.JSONDecodeError:
        return b"not JSON"  # Helm says so, and its more lenient parser gets no chance to find a reference
    nodes = list(_mappings(root))
    within = {"", *(node["$id"] for node in nodes if isinstance(node.get("$id"), str) and "://" in node["$id"])}
    for node in nodes:
        for keyword in _REFERENCES:
            if isinstance(target := node.get(keyword), str) and target.partition("#")[0] not in within:
                del node[keyword]
        if isinstance(dialect := node.get("$schema"), str) and not _BUILT_IN.fullmatch(dialect):
            del node["$schema"]
    return orjson.dumps(root)


def _mappings(node: Any) -> Iterator[dict[str, Any]]:
    if isinstance(node, dict):
        yield node
    for child in node.values() if isinstance(node, dict) else node if isinstance(node, list) else ():
        yield from _mappings(child)
