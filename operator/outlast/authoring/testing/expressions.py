"""A case's expectations: CEL over what a template renders."""

import re
from collections.abc import Iterator
from functools import cache
from typing import Any

import orjson
from cel_expr_python import cel
from cel_expr_python.ext import ext_optional, ext_strings

from outlast.api.objects import SECRET, Obj, group_kind, ref_of
from outlast.authoring.testing.cases import Expectation
from outlast.authoring.testing.snapshots import readable
from outlast.decisions.health.cel import plain_error

_COMPARISON = re.compile(r"(?P<left>.+?)\s*(==|!=|>=|<=|<|>)\s.+", re.DOTALL)
_SHOWN_CHARS = 300


class _Fault(Exception):
    pass


def unmet(expectation: Expectation, rendered: list[Obj]) -> Iterator[str]:
    """Why an expectation does not hold: once, or for each of its targets."""
    objects = [readable(obj) | obj for obj in rendered]
    text, target = expectation.cel.strip(), expectation.target
    if target is None:
        yield from _unmet(text, {"objects": objects}, "")
        return
    chosen = [obj for obj in objects if target.matches(*group_kind(obj), obj["metadata"]["name"])]
    if not chosen:
        found = ", ".join(f"{obj['kind']} {obj['metadata']['name']}" for obj in objects) or "nothing"
        yield f"{text}: no object is a {' '.join(filter(None, (target.kind, target.name)))}; it renders {found}"
    for obj in chosen:
        yield from _unmet(text, {"objects": objects, "object": obj}, f"{ref_of(obj)}: ")


def _unmet(text: str, data: Obj, subject: str) -> Iterator[str]:
    try:
        value = _value(text, data)
    except _Fault as fault:
        yield f"{subject}{text}: {fault}"
        return
    if value is False:
        secret = "object" in data and group_kind(data["object"]) == SECRET
        yield f"{subject}{text} is false{'' if secret or 'Secret' in text else _left_side(text, data)}"
    elif value is not True:
        yield f"{subject}{text}: expected true or false"


def _left_side(text: str, data: Obj) -> str:
    """What a plain comparison found, which is what the author will ask next."""
    if not (comparison := _COMPARISON.fullmatch(text)) or re.search(r"&&|\|\||\s\?\s", text):
        return ""
    try:
        return f"; the left side is {orjson.dumps(_value(comparison['left'], data)).decode()[:_SHOWN_CHARS]}"
    except (_Fault, orjson.JSONEncodeError):
        return ""


def _value(text: str, data: Obj) -> Any:
    try:
        value = _environment(tuple(data)).compile(text).eval(data=data)
    except RuntimeError as error:
        raise _Fault(plain_error(error)) from None
    if value.type() == cel.Type.ERROR:
        raise _Fault(plain_error(value.value()))
    return value.plain_value()


@cache
def _environment(variables: tuple[str, ...]) -> Any:
    extensions = [ext_optional.ExtOptional(), ext_strings.ExtStrings()]
    return cel.NewEnv(variables=dict.fromkeys(variables, cel.Type.DYN), extensions=extensions)
