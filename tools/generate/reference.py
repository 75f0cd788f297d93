"""The API and command references, from the CRDs and from the commands themselves."""

import inspect
import json
import re
from collections.abc import Iterator

import click

from outlast.api.objects import Obj
from outlast.cli.main import SECTIONS, cli
from outlast.installers.manager import crds
from tools.generate.text import NOTICE, Files

_BOUNDS = {
    "minimum": "at least {}",
    "maximum": "at most {}",
    "maxItems": "up to {:,} items",
    "maxLength": "up to {:,} characters",
}


def reference_files() -> Files:
    pages = {"api.md": _api(), "commands.md": _commands()}
    return {name: "\n\n".join([f"<!-- {NOTICE} -->", *blocks]) + "\n" for name, blocks in pages.items()}


def _api() -> Iterator[str]:
    yield "# API reference"
    yield "`kubectl explain` shows the same text. [Conditions](../conditions.md) has the conditions and their reasons."
    for crd in crds():
        (version,), names = crd["spec"]["versions"], crd["spec"]["names"]
        schema = version["schema"]["openAPIV3Schema"]
        scope = "Namespaced" if crd["spec"]["scope"] == "Namespaced" else "Cluster-scoped"
        yield f"## {names['kind']}"
        yield (
            f"{schema['description']} {scope}, in `{crd['spec']['group']}/{version['name']}`; "
            f"short name `{names['shortNames'][0]}`."
        )
        for part in ("spec", "status"):
            yield f"### {names['kind']} {part}"
            yield _table(("field", "type", "default", "meaning"), _fields(schema["properties"][part], ""))
        if rules := list(_rules(schema, "")):
            yield "The API server also checks:"
            yield "\n".join(f"- {_prose(rule)}" for rule in rules)


def _fields(schema: Obj, prefix: str) -> Iterator[tuple[str, ...]]:
    for name, field in schema.get("properties", {}).items():
        default = f"`{json.dumps(field['default'])}`" if field.get("default") not in (None, [], {}) else ""
        bounds = ", ".join(form.format(field[key]) for key, form in _BOUNDS.items() if key in field)
        meaning = _prose(field.get("description", "")) + (f" ({bounds})" if bounds else "")
        yield f"`{prefix}{name}`", _type(field), "required" if name in schema.get("required", ()) else default, meaning
        yield from _fields(field.get("items", field), f"{prefix}{name}{'[]' if 'items' in field else ''}.")
        yield from _fields(field.get("additionalProperties", {}), f"{prefix}{name}.NAME.")


def _type(field: Obj) -> str:
    if "enum" in field:
        return ", ".join(f"`{choice}`" for choice in field["enum"])
    if "items" in field:
        return f"list of {_type(field['items'])}"
    if "additionalProperties" in field:
        return f"map of {_type(field['additionalProperties'])}"
    return str(field.get("type", "integer or string" if "x-kubernetes-int-or-string" in field else "any"))


def _rules(schema: Obj, path: str) -> Iterator[str]:
    for rule in schema.get("x-kubernetes-validations", ()):
        yield f"`{path or 'metadata'}`: {rule['message']}"
    for name, field in schema.get("properties", {}).items():
        yield from _rules(field, f"{path}.{name}".lstrip("."))
    if "items" in schema:
        yield from _rules(schema["items"], f"{path}[]")
    if "additionalProperties" in schema:
        yield from _rules(schema["additionalProperties"], f"{path}.NAME")


def _commands() -> Iterator[str]:
    yield "# Command reference"
    yield "Each command runs as `outlast` and as `kubectl outlast`, and `--help` shows the same text."
    root = click.Context(cli, info_name="outlast")
    for title, section in SECTIONS.items():
        yield f"## {title}"
        for name in section:
            command = cli.get_command(root, name)
            assert command is not None
            context = click.Context(command, root, name)
            yield f"### outlast {name}"
            yield f"```\noutlast {name} {' '.join(command.collect_usage_pieces(context))}\n```"
            for paragraph in inspect.cleandoc(command.help or section[name]).partition("\f")[0].split("\n\n"):
                verbatim = paragraph.startswith("\b\n")  # click's mark for text that must not be rewrapped
                yield f"```\n{paragraph[2:].rstrip()}\n```" if verbatim else _prose(paragraph)
            if flags := [record for option in command.params if (record := option.get_help_record(context))]:
                yield _table(("flag", "meaning"), ((f"`{flag}`", _prose(text)) for flag, text in flags))


def _prose(text: str) -> str:
    """One line, in which nothing outside backticks reads as Markdown."""
    parts = " ".join(text.split()).split("`")
    return "`".join(part if index % 2 else re.sub(r"([*<~])", r"\\\1", part) for index, part in enumerate(parts))


def _table(headers: tuple[str, ...], rows: Iterator[tuple[str, ...]]) -> str:
    lines = [headers, ("---",) * len(headers), *rows]
    return "\n".join("| " + " | ".join(cell.replace("|", r"\|") for cell in line) + " |" for line in lines)
