"""What OperandPolicies mean for the admission of one package's Operands."""

import re
import string
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import Any

from outlast.api.objects import Obj
from outlast.decisions.policies.policy import is_among
from outlast.rendering.admission.literals import literal

EVERYWHERE = "true"
_MOST_PATHS = 200
_IN_NAMES = string.ascii_lowercase + string.digits + "-"
_GLOB_STEP = re.compile(r"\[!?+\]?+[^\]]*\]|.", re.DOTALL)
_METADATA = "dyn(namespaceObject).metadata"


@dataclass(frozen=True)
class Terms:
    supplied: tuple[str, ...] = ()  # the paths that a policy may give a value for, in any namespace; "." for all
    denied: str = ""  # CEL that says whether the request's namespace is under `validation: Deny`; "" if none is


def terms_of(package: str, policies: Iterable[Obj]) -> Terms:
    specs = [policy.get("spec", {}) for policy in sorted(policies, key=lambda each: each["metadata"]["name"])]
    specs = [spec for spec in specs if is_among(package, spec.get("match", {}).get("packages"))]
    paths = sorted({path for spec in specs for path in _leaves(spec.get("values", {}), "")})
    scopes = [_scope(spec.get("match", {})) for spec in specs if spec.get("validation") == "Deny"]
    denied = EVERYWHERE if EVERYWHERE in scopes else "||".join(dict.fromkeys(scopes))
    return Terms(tuple(paths) if len(paths) <= _MOST_PATHS else (".",), denied)


def _leaves(values: dict[str, Any], start: str) -> Iterator[str]:
    for name, value in values.items():
        yield from _leaves(value, f"{start}{name}.") if isinstance(value, dict) and value else [start + name]


def _scope(match: Obj) -> str:
    """CEL for whether a policy matches the request's namespace. A binding's own selector knows no globs."""
    tests, globs, selector = [], match.get("namespaces"), match.get("namespaceSelector") or {}
    if globs is not None and "*" not in globs:
        tests.append(f"request.namespace.matches({literal('^(' + '|'.join(map(_regex, globs)) + ')$')})")
    equal = [(key, "In", [value]) for key, value in sorted((selector.get("matchLabels") or {}).items())]
    listed = [(each["key"], each["operator"], each.get("values")) for each in selector.get("matchExpressions") or ()]
    for key, operator, values in (*equal, *listed):
        holds = f"{literal(key)} in {_METADATA}.labels"  # every namespace has a label with its name
        if operator in ("In", "NotIn"):
            holds += f"&&{_METADATA}.labels[{literal(key)}] in {literal(values or [])}"
        tests.append(f"({holds})" if operator in ("In", "Exists") else f"!({holds})")
    return "&&".join(tests) or EVERYWHERE


def _regex(glob: str) -> str:
    """An RE2 pattern for the names of namespaces that a glob matches."""

    def step(found: re.Match[str]) -> str:
        if found[0] in ("*", "?"):
            return ".*" if found[0] == "*" else "."
        fitting = "".join(character for character in _IN_NAMES if fnmatchcase(character, found[0]))
        return f"[{fitting}]" if len(fitting) > 1 else fitting or "_"  # no name has an underscore

    return _GLOB_STEP.sub(step, glob)
