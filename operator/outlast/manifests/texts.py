"""Changing every string in JSON data."""

from collections.abc import Callable
from typing import Any


def map_texts(node: Any, change: Callable[[str], str]) -> Any:
    """A copy of the data in which each string has gone through `change`. Keys stay as they are."""
    if isinstance(node, dict):
        return {key: map_texts(child, change) for key, child in node.items()}
    if isinstance(node, list):
        return [map_texts(child, change) for child in node]
    return change(node) if isinstance(node, str) else node
