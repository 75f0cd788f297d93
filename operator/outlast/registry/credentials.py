"""Finding a repository's credentials in Docker's config format, which pull secrets share."""

import base64
import json
from collections.abc import Iterable
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from typing import Any

from outlast.api.errors import AuthenticationFailed
from outlast.registry.repository import Repository, canonical_host


@dataclass(frozen=True)
class Credentials:
    username: str = ""
    password: str = field(default="", repr=False)
    identity_token: str = field(default="", repr=False)  # an OAuth2 refresh token, as `az acr login` stores
    registry_token: str = field(default="", repr=False)  # a bearer token, sent as it is

    @property
    def basic(self) -> str:
        return base64.b64encode(f"{self.username}:{self.password}".encode()).decode()


def read_config(data: bytes, origin: str) -> dict[str, Any]:
    try:
        config = json.loads(data.decode("utf-8-sig").strip() or "{}")
    except (ValueError, RecursionError):
        raise AuthenticationFailed(f"{origin} is not valid JSON") from None
    if not isinstance(config, dict) or not all(
        isinstance(config.get(section) or {}, dict) for section in ("auths", "credHelpers")
    ):
        raise AuthenticationFailed(f'{origin} is not a Docker config: expected {{"auths": {{HOST: ...}}}}')
    return config


def stored_credentials(config: dict[str, Any], repository: Repository, origin: str) -> Credentials | None:
    """What `auths` holds for the repository. It runs no helper, so it is safe on a config from the cluster."""
    auths = config.get("auths") or {}
    key = best_key(auths, repository)
    if key is None:
        return None
    try:
        entry = {name.lower(): value for name, value in auths[key].items() if isinstance(value, str)}
        username, password = entry.get("username", ""), entry.get("password", "")
        if entry.get("auth"):
            username, password = base64.b64decode(entry["auth"]).decode().rstrip("\r\n").split(":", 1)
    except (AttributeError, ValueError):
        raise AuthenticationFailed(
            f"{origin}: the `auth` of {repository.host} is not USER:PASSWORD in base64"
        ) from None
    credentials = Credentials(username, password, entry.get("identitytoken", ""), entry.get("registrytoken", ""))
    return None if credentials == Credentials() else credentials


def best_key(keys: Iterable[str], repository: Repository) -> str | None:
    """The most specific key for the repository. As for the kubelet, one may have a scheme, a path or a wildcard."""
    matches = []
    for key in keys:
        host, _, path = key.split("://")[-1].partition("/")
        path = "" if path.strip("/") in ("v1", "v2") else path.strip("/")
        if _same_host(canonical_host(host), repository.host) and f"{repository.name}/".startswith(path and f"{path}/"):
            matches.append((len(path), "*" not in host, key))
    return max(matches)[-1] if matches else None


def _same_host(pattern: str, host: str) -> bool:
    # Label by label and port apart, or *.example.org would match a.b.example.org, and example.* any port.
    patterns, parts = pattern.replace(":", ".:").split("."), host.replace(":", ".:").split(".")
    return pattern == host or (len(patterns) == len(parts) and all(map(fnmatchcase, parts, patterns)))
