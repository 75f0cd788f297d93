"""The credentials that `docker login` or `helm registry login` left for this user, in a file or behind a helper."""

import json
import os
import re
import subprocess
from pathlib import Path

from outlast.api.errors import AuthenticationFailed
from outlast.registry.charts.helm_config import registry_config
from outlast.registry.credentials import Credentials, best_key, read_config, stored_credentials
from outlast.registry.repository import DOCKER_HUB, Repository

_HELPER_SECONDS = 60  # a keychain may ask for a password


def user_credentials(repository: Repository) -> Credentials | None:
    docker = Path(os.environ.get("DOCKER_CONFIG") or Path.home() / ".docker") / "config.json"
    return _configured(docker, repository) or _configured(registry_config(), repository)


def _configured(path: Path, repository: Repository) -> Credentials | None:
    if not path.exists():
        return None
    config = read_config(path.read_bytes(), str(path))
    helpers = config.get("credHelpers") or {}
    key = best_key(helpers, repository)
    helper = config.get("credsStore") if key is None else helpers[key]
    found = _ask(f"docker-credential-{helper}", repository) if helper else None
    return found or stored_credentials(config, repository, str(path))


def _ask(program: str, repository: Repository) -> Credentials | None:
    if not re.fullmatch(r"[\w.-]+", program):
        raise AuthenticationFailed(f"{program} is not the name of a credential helper")
    server = "https://index.docker.io/v1/" if repository.host == DOCKER_HUB else repository.host
    try:
        result = subprocess.run([program, "get"], input=server.encode(), capture_output=True, timeout=_HELPER_SECONDS)
    except FileNotFoundError:
        raise AuthenticationFailed(f"the Docker config names {program}, which is not on PATH") from None
    except subprocess.TimeoutExpired:
        raise AuthenticationFailed(f"{program} gave no answer in {_HELPER_SECONDS} s") from None
    if result.returncode:
        complaint = (result.stderr or result.stdout).decode(errors="replace").strip()
        if b"credentials not found" in result.stdout + result.stderr:
            return None
        raise AuthenticationFailed(f"{program} failed: {complaint[:200]}")
    try:
        answer = json.loads(result.stdout)
        username, secret = str(answer["Username"]), str(answer["Secret"])
    except (ValueError, KeyError, TypeError):
        raise AuthenticationFailed(f"{program} did not answer with a Username and a Secret") from None
    if not secret:
        return None
    return Credentials(identity_token=secret) if username == "<token>" else Credentials(username, secret)
