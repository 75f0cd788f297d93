"""Naming a repository, and a version in it."""

import re
from dataclasses import dataclass

from outlast.api.base import SEMVER
from outlast.api.errors import NotFound

DOCKER_HUB = "registry-1.docker.io"
_HUB_NAMES = ("docker.io", "index.docker.io")
_LABEL = r"[A-Za-z0-9]([A-Za-z0-9-]{0,61}[A-Za-z0-9])?"
_HOST = rf"({_LABEL}(\.{_LABEL})*|\[[0-9A-Fa-f:]+\])(:(?P<port>[0-9]{{1,5}}))?"
_STEP = r"[a-z0-9]+((\.|_|__|-+)[a-z0-9]+)*"
_URL = re.compile(rf"oci://(?P<host>{_HOST})/(?P<name>{_STEP}(/{_STEP})*)/?")


@dataclass(frozen=True)
class Repository:
    host: str
    name: str
    insecure: bool = False

    @classmethod
    def parse(cls, url: str, *, insecure: bool = False) -> "Repository":
        match = _URL.fullmatch(url)
        if match is None or int(match["port"] or 0) > 65535:
            # It is not quoted, because people do put passwords in URLs.
            raise NotFound(
                "the URL must name a repository in lower case, with no tag, digest or user, "
                "such as oci://example.org/templates/greeter"
            )
        host, name = canonical_host(match["host"]), match["name"]
        return cls(host, f"library/{name}" if host == DOCKER_HUB and "/" not in name else name, insecure)

    @property
    def api(self) -> str:
        return f"{'http' if self.insecure else 'https'}://{self.host}/v2/{self.name}"

    def __str__(self) -> str:
        return f"{self.host}/{self.name}"


def canonical_host(host: str) -> str:
    return DOCKER_HUB if host.lower() in _HUB_NAMES else host.lower()


def tag_of(version: str) -> str:
    """Tags allow no +, so it becomes _, as with Helm's charts. SemVer allows no _, so nothing is lost."""
    return version.replace("+", "_")


def version_of(tag: str) -> str | None:
    version = tag.replace("_", "+")
    return version if len(version) <= 128 and re.fullmatch(SEMVER, version) else None
