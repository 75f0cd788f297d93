"""Choosing a proxy as Go programs do. urllib's rules differ: its NO_PROXY has no CIDR ranges, which clusters use."""

import ipaddress
import os

from yarl import URL

from outlast.api.errors import OutlastError

SOCKS = ("socks5", "socks5h")


def parse(text: str) -> URL:
    try:
        url = URL(text if "://" in text else f"http://{text}")
        if url.scheme in ("http", "https", *SOCKS) and url.host:
            return url
    except ValueError:
        pass
    raise OutlastError("the proxy's address must be an http://, https:// or socks5:// URL")


def from_environment(server: URL) -> URL | None:
    proxy = _variable(f"{server.scheme}_proxy")
    exempt = _variable("no_proxy").lower().split(",")
    if not proxy or is_loopback(server) or any(_covers(entry.strip(), server) for entry in exempt):
        return None
    return parse(proxy)


def is_loopback(server: URL) -> bool:
    return server.host == "localhost" or _covers("127.0.0.0/8", server) or _covers("::1", server)


def _variable(name: str) -> str:
    return os.environ.get(name.upper()) or os.environ.get(name, "")


def _covers(entry: str, server: URL) -> bool:
    host, entry = server.host or "", entry.removesuffix(f":{server.port}")
    try:
        address = ipaddress.ip_address(host)
    except ValueError:
        domain = entry.removeprefix("*")
        return entry in ("*", host) or (bool(domain) and host.endswith(f".{domain.removeprefix('.')}"))
    try:
        return address in ipaddress.ip_network(entry.strip("[]"), strict=False)
    except ValueError:
        return entry == "*"
