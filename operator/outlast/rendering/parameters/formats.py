"""The values of `format` that outlast can enforce. The list is fixed, so that it is the same wherever outlast runs."""

import base64
import ipaddress
import re
from collections.abc import Callable
from datetime import datetime
from typing import Any

from jsonschema import FormatChecker

# Enforcing is asked for in the schema itself, since a release that ignored formats must go on accepting the same.
ENFORCE = "x-enforce-formats"

_LABEL = r"[A-Za-z0-9]([-A-Za-z0-9]{0,61}[A-Za-z0-9])?"
_HOSTNAME = re.compile(rf"(?=.{{1,253}}$){_LABEL}(\.{_LABEL})*\.?")
_URI = re.compile(r"[A-Za-z][-+.A-Za-z0-9]*:([-\w.~:/?#\[\]@!$&'()*+,;=]|%[0-9A-Fa-f]{2})*", re.ASCII)
_TIMESTAMP = re.compile(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(\.\d+)?(Z|[-+]\d\d:\d\d)", re.ASCII | re.IGNORECASE)
_CHECKS: dict[str, tuple[type, Callable[[Any], object]]] = {
    "byte": (str, lambda text: base64.b64decode(text, validate=True) is not None),
    "cidr": (str, lambda text: "/" in text and ipaddress.ip_network(text, strict=False)),
    "date-time": (str, lambda text: _TIMESTAMP.fullmatch(text) and datetime.fromisoformat(text.upper())),
    "hostname": (str, _HOSTNAME.fullmatch),
    "int32": (int, lambda number: -(2**31) <= number < 2**31),
    "int64": (int, lambda number: -(2**63) <= number < 2**63),
    "uri": (str, _URI.fullmatch),
}


def _for_its_type(kind: type, check: Callable[[Any], object]) -> Callable[[object], bool]:
    return lambda value: not isinstance(value, kind) or bool(check(value))


def _checker() -> FormatChecker:
    checker = FormatChecker(("date", "email", "ipv4", "ipv6", "regex", "uuid"))
    for name, (kind, check) in _CHECKS.items():
        checker.checks(name, raises=ValueError)(_for_its_type(kind, check))
    return checker


CHECKER = _checker()
