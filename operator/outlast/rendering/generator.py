"""`secret()` and `certificate()`, as one render sees them."""

import re
import secrets
import string
from collections.abc import Mapping
from typing import Any

from outlast.api import limits
from outlast.rendering import generated
from outlast.rendering.jinja.pieces import plain

_NAME = re.compile(r"[-._A-Za-z0-9]{1,63}")
_HOST = re.compile(r"[-*.:_A-Za-z0-9]{1,253}")
_ALPHABET = string.ascii_letters + string.digits  # safe in a URL, a shell and any configuration file
_LENGTHS = range(8, 1025)


class Generator:
    def __init__(self, held: Mapping[str, str], now: float) -> None:
        self._held, self._now = held, now
        self._hosts: dict[str, list[str]] = {}
        self.used: dict[str, str] = {}

    def secret(self, name: str, length: int = 32) -> str:
        id = f"secret:{self._admitted(name)}"
        if type(length) is not int or length not in _LENGTHS:
            raise ValueError(f"a secret's length must be from {_LENGTHS[0]} to {_LENGTHS[-1]}")
        if id not in self.used:
            self.used[id] = self._held.get(id) or "".join(secrets.choice(_ALPHABET) for _ in range(length))
        return self.used[id]

    def certificate(self, name: str, dns_names: Any) -> dict[str, str]:
        from outlast.rendering import certificates

        name, hosts = self._admitted(name), plain([dns_names] if isinstance(dns_names, str) else dns_names)
        if not isinstance(hosts, list) or not hosts or not all(type(h) is str and _HOST.fullmatch(h) for h in hosts):
            raise ValueError('certificate takes a list of DNS names, such as ["web.team-a.svc"]')
        if self._hosts.setdefault(name, sorted(hosts)) != sorted(hosts):
            raise ValueError(f"the certificate {name} was already made for other DNS names")
        if f"crt:{name}" not in self.used:
            held = generated.certificate_in(self._held, name)
            self.used |= generated.entries(name, certificates.ensure(held, hosts, self._now))
        crt, key, ca, _ = generated.certificate_in(self.used, name)
        return {"cert": crt, "key": key, "ca": ca}

    def _admitted(self, given: Any) -> str:
        name = plain(given)
        if not isinstance(name, str) or not _NAME.fullmatch(name):
            raise ValueError("the name of a secret or certificate must be up to 63 letters, digits, '-', '_' or '.'")
        if len({name, *generated.names(self.used)}) > limits.GENERATED_VALUES:
            raise ValueError(f"more than {limits.GENERATED_VALUES} secrets and certificates")
        return name
