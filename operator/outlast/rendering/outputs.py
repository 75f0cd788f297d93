"""Rendering a template's outputs."""

import re
from typing import Any

from outlast.api import limits
from outlast.api.errors import RenderFailed
from outlast.api.objects import Obj, dig
from outlast.rendering import generated
from outlast.rendering.jinja.environment import Program
from outlast.rendering.jinja.pieces import Fragment

_NAME = re.compile("[A-Za-z0-9][-._A-Za-z0-9]{0,62}")


class Outputs:
    """The `outputs` of a template's spec, compiled. Raises RenderFailed for one that is malformed."""

    def __init__(self, stated: dict[str, Obj]) -> None:
        self._stated = stated
        self._programs: dict[str, Program] = {}
        for name, output in stated.items():
            if problem := _malformed(name, output):
                raise RenderFailed(f"outputs.{name}: {problem}")
            if "value" in output:
                self._programs[name] = Program(f"outputs.{name}.value", output["value"])
            elif target := dig(output, "target", "name"):
                self._programs[name] = Program(f"outputs.{name}.target.name", target)

    def render(self, variables: dict[str, Any]) -> dict[str, Obj]:
        """The same outputs with their Jinja filled in."""
        rendered = {}
        for name, output in self._stated.items():
            rendered[name] = {field: value for field, value in output.items() if field != "description"}
            if name not in self._programs:
                continue
            text = str.__str__(Fragment.of(self._programs[name].run(variables)))
            if len(text) > (limit := limits.OUTPUT_CHARS if "value" in output else 253):
                raise RenderFailed(f"outputs.{name}: longer than {limit} characters")
            rendered[name] |= {"value": text} if "value" in output else {"target": output["target"] | {"name": text}}
        return rendered


def guarded(outputs: dict[str, Obj], sensitive: list[str]) -> tuple[dict[str, Obj], list[str]]:
    """Mark as sensitive each output that holds a secret, whatever its template says.

    Returns the outputs, and the texts that no message may show, now with those of the outputs that were marked so.
    """
    declared = [output["value"] for output in outputs.values() if output.get("sensitive") and "value" in output]
    texts = list(dict.fromkeys([*sensitive, *generated.disguises(declared)]))

    def holds_secret(output: Obj) -> bool:
        return "value" in output and generated.reveals(output["value"], texts)

    return {name: each | {"sensitive": True} if holds_secret(each) else each for name, each in outputs.items()}, texts


def _malformed(name: str, output: Obj) -> str | None:
    if not _NAME.fullmatch(name):
        return "the name must be up to 63 letters, digits, '-', '_' or '.'"
    if output.keys() & {"value", "target", "cel"} not in ({"value"}, {"target", "cel"}):
        return "give either value, or both target and cel"
    if dig(output, "target", "kind") == "Secret":
        return "an output may not target a Secret; give its value with secret()"
    return None
