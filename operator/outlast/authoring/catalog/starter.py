"""An Operand to start from. What is required has a guess, and the rest is commented out, with its default."""

import json
import textwrap
from collections.abc import Iterator

from outlast.api import labels
from outlast.api.conditions import printable
from outlast.api.objects import Obj
from outlast.api.package import Interface
from outlast.authoring.catalog.values import describe, outline_of
from outlast.manifests.files import dump
from outlast.rendering.parameters.outline import Node, Outline

_DEEPEST = 4  # below this, a mapping is written on one line


def starter(package: str, version: str, interface: Interface) -> str:
    outline = outline_of(interface)
    given = outline.parameters.examples()
    spec = {"package": package, "version": version}
    head = dump({"apiVersion": labels.API_VERSION, "kind": "Operand", "metadata": {"name": package}, "spec": spec})
    if interface.chart_values is not None:
        lines = dump({"values": given}).splitlines()
        lines.insert(0, f"# The chart's values go here; `outlast catalog {package}` shows them.")
    elif inner := list(_lines(outline, outline.root, given, "  ")):
        lines = ["values:" if given else "# values:", *inner]
    else:
        lines = []
    return head.removeprefix("---\n") + "".join(f"  {line}\n" for line in lines)


def _lines(outline: Outline, node: Node, given: Obj, indent: str) -> Iterator[str]:
    for name in (name for name in given if name not in node.properties):
        yield f"{indent}{_key(name)}: {_flow(given[name])}"
    for name, child in sorted(node.properties.items(), key=lambda item: item[0] not in given):
        value = describe(child, required=name in given)
        about = printable(f"{value.type}{', required' * value.required}. {value.description}")
        yield from (f"{indent}## {line}" for line in textwrap.wrap(about, 100))
        start = f"{indent}{'' if value.required else '# '}{_key(name)}:"
        example = given[name] if value.required else (value.default or [outline.parameters.example(child.written)])[0]
        has_lines = child.properties and child.depth < _DEEPEST and isinstance(example, dict)
        if has_lines and (example if value.required else not any(value.default)):
            yield start
            yield from _lines(outline, child, example if value.required else {}, indent + "  ")
        else:
            yield f"{start} {_flow(example)}"


def _key(name: str) -> str:
    is_plain = name.isascii() and name.isprintable() and dump({name: 0}).removeprefix("---\n") == f"{name}: 0\n"
    return name if is_plain else _flow(name)


def _flow(value: object) -> str:
    """JSON is YAML, and keeps to one line."""
    text = json.dumps(value, ensure_ascii=False)
    return text if text.isprintable() else json.dumps(value)
