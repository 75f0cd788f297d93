"""What `helm repo add` and `helm registry login` left for this user."""

import os
import sys
from dataclasses import dataclass
from pathlib import Path

from outlast.authoring.charts.metadata import read_mapping
from outlast.authoring.reading import read_bytes
from outlast.registry import content
from outlast.registry.credentials import Credentials


@dataclass(frozen=True)
class AddedRepository:
    name: str
    url: str
    credentials: Credentials | None
    ca_file: Path | None


def added_repositories() -> list[AddedRepository]:
    path = Path(os.environ.get("HELM_REPOSITORY_CONFIG") or _home() / "repositories.yaml")
    listed = content.entries(read_mapping(read_bytes(path), str(path)), "repositories") if path.is_file() else []
    return [
        AddedRepository(
            str(each.get("name")),
            str(each.get("url")),
            Credentials(str(each["username"]), str(each.get("password") or "")) if each.get("username") else None,
            Path(str(each["caFile"])) if each.get("caFile") else None,
        )
        for each in listed
    ]


def registry_config() -> Path:
    """Helm's logins to OCI registries, in Docker's format."""
    return Path(os.environ.get("HELM_REGISTRY_CONFIG") or _home() / "registry" / "config.json")


def _home() -> Path:
    usual = {"darwin": Path.home() / "Library" / "Preferences", "win32": Path(os.environ.get("APPDATA", ""))}
    settings = Path(os.environ.get("XDG_CONFIG_HOME") or usual.get(sys.platform) or Path.home() / ".config")
    return Path(os.environ.get("HELM_CONFIG_HOME") or settings / "helm")
