"""The shape of the fields that outlast itself reads. The API server checks the rest, but hardening runs before it."""

import re
from dataclasses import dataclass
from typing import Any

from outlast.api import labels, objects
from outlast.api.objects import GroupKind, Obj, group_kind
from outlast.manifests.scalars import type_name


class Misshapen(Exception):
    """An object has the wrong shape. The message names a field, and never quotes a value."""


@dataclass(frozen=True)
class _Matching:
    pattern: re.Pattern[str]
    meaning: str


def _matching(pattern: str, meaning: str) -> _Matching:
    return _Matching(re.compile(pattern), meaning)


# A shape is a type, a _Matching, [shape of items], or {field: shape}, where "field!" is required and "*" is any field.
_TEXTS = {"*": str}
_FLAG = _matching("true|false", '"true" or "false"')
_SELECTOR = {"matchLabels": _TEXTS, "matchExpressions": [{"key!": str, "operator!": str, "values": [str]}]}
_CONTAINER = {
    "image": str,
    "command": [str],
    "args": [str],
    "env": [{"value": str}],
    "envFrom": [dict],
    "lifecycle": dict,
}
_POD = {
    "metadata": {"labels": _TEXTS, "annotations": _TEXTS},
    "spec!": {
        "containers!": [_CONTAINER],
        "initContainers": [_CONTAINER],
        "volumes": [{"projected": {"sources": [dict]}}],
        "affinity": {"podAntiAffinity": dict},
        "serviceAccountName": str,
        "serviceAccount": str,
        "terminationGracePeriodSeconds": int,
    },
}
_WORKLOAD = {"spec!": {"selector!": _SELECTOR, "template!": _POD, "replicas": int}}
_WEBHOOK = {
    "clientConfig": {"service": {"namespace": str}},
    "namespaceSelector": _SELECTOR,
    "rules": [{"apiGroups": [str], "operations": [str]}],
}
_IDENTITY = {
    "apiVersion!": _matching(r"([a-z0-9]([-.a-z0-9]*[a-z0-9])?/)?[a-z][-a-z0-9]*", "an API version, such as apps/v1"),
    "kind!": _matching(r"[A-Za-z][-A-Za-z0-9]*", "a kind, such as Deployment"),
    "metadata!": {
        "name!": _matching(
            r"(?!\.\.?$)[^/%?#\x00-\x1f\x7f-\x9f]{1,253}", "a name of 1 to 253 characters, without /%?#"
        ),
        "namespace": _matching(r"([a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?)?", "a namespace's name"),
        "labels": _TEXTS,
        "finalizers": [str],
        "annotations": {
            labels.PHASE: _matching(r"-?[0-9]{1,6}", 'a whole number in quotes, such as "1"'),
            labels.KEEP: _FLAG,
            labels.REPLACE: _FLAG,
            labels.RESTART_ON_CHANGE: _FLAG,
            labels.HOOK: _matching("teardown", "teardown"),
            "*": str,
        },
    },
}
_SHAPES: dict[GroupKind, Obj] = {
    **dict.fromkeys(objects.WORKLOADS, _WORKLOAD),
    **{k: {"webhooks": [_WEBHOOK]} for k in objects.WEBHOOKS},
    **{k: {"subjects": [dict], "roleRef!": dict} for k in objects.BINDINGS},
    objects.JOB: {"spec!": {"template!": _POD}},
    objects.CRON_JOB: {"spec!": {"jobTemplate!": {"spec!": {"template!": _POD}}}},
    objects.POD: _POD,
    objects.SERVICE: {"spec": {"selector": _TEXTS}},
    objects.BUDGET: {"spec": {"selector": _SELECTOR}},
    objects.SECRET: {"data": _TEXTS, "stringData": _TEXTS},
    objects.CONFIG_MAP: {"data": _TEXTS, "binaryData": _TEXTS},
    objects.CRD: {"spec!": {"group!": str, "names!": {"kind!": str}}},
    objects.SUBSCRIPTION: {"spec!": dict},
}
_EXPECTED = {dict: "a mapping", list: "a list", str: "a string", int: "an integer"}


def check_shape(obj: Obj) -> None:
    _check(obj, _IDENTITY, ())
    _check(obj, _SHAPES.get(group_kind(obj), dict), ())


def _check(value: Any, shape: Any, path: tuple[str | int, ...]) -> None:
    form: type = type(shape)
    expected = shape if form is type else str if form is _Matching else form
    if (found := type(value)) is not expected:
        advice = "; put it in quotes" if expected is str and found in (int, float, bool) else ""
        raise _fault(path, f"expected {_EXPECTED[expected]}, got {type_name(value)}{advice}")
    if form is dict:
        for field, inner in shape.items():
            if field == "*":
                for name, item in value.items():
                    _check(item, inner, (*path, name))
            elif (name := field.rstrip("!")) in value:
                _check(value[name], inner, (*path, name))
            elif name != field:
                raise _fault((*path, name), "required")
        if shape is _SELECTOR:
            _check_terms(value, path)
    elif form is list:
        for index, item in enumerate(value):
            _check(item, shape[0], (*path, index))
    elif form is _Matching and not shape.pattern.fullmatch(value):
        raise _fault(path, f"expected {shape.meaning}")


def _check_terms(selector: Obj, path: tuple[str | int, ...]) -> None:
    for index, term in enumerate(selector.get("matchExpressions", ())):
        if term["operator"] not in ("Exists", "DoesNotExist") and "values" not in term:
            raise _fault((*path, "matchExpressions", index, "values"), "required")


def _fault(path: tuple[str | int, ...], problem: str) -> Misshapen:
    field = "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in path)
    return Misshapen(f"{field[1:]}: {problem}")
