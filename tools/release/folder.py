"""The folder that holds a release: its description and its checksums."""

import hashlib
import json
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path

from tools.release.names import Refused, Release

CHECKSUMS = "SHA256SUMS"
SIGNATURE = f"{CHECKSUMS}.sigstore.json"
_DESCRIPTION = "release.json"


def seal(folder: Path, release: Release, stand_ins: Sequence[str]) -> None:
    """Describe the release, and list the checksum of each file as `sha256sum` does."""
    description = {**asdict(release), "images": release.images, "standIns": stand_ins}
    (folder / _DESCRIPTION).write_text(json.dumps(description, indent=2) + "\n")
    lines = [f"{_checksum(path)}  {path.name}\n" for path in sorted(folder.iterdir())]
    (folder / CHECKSUMS).write_text("".join(lines))


def replace(folder: Path, built: Path) -> None:
    """Move a new release in, and the earlier one out. Other files stay."""
    for name in (*_listed(folder), SIGNATURE):
        (folder / name).unlink(missing_ok=True)
    for path in built.iterdir():
        path.replace(folder / path.name)


def read(folder: Path) -> tuple[Release, list[str]]:
    """The release and its stand-ins, provided that every file is as it was built."""
    listed = _listed(folder)
    if _DESCRIPTION not in listed:
        raise Refused(f"{folder} holds no release: run `make dist`")
    for name, checksum in listed.items():
        if not (folder / name).is_file() or _checksum(folder / name) != checksum:
            raise Refused(f"{folder / name} is not as it was built: run `make dist` again")
    description = json.loads((folder / _DESCRIPTION).read_text())
    return Release(description["version"], description["repository"]), description["standIns"]


def _listed(folder: Path) -> dict[str, str]:
    lines = (folder / CHECKSUMS).read_text().splitlines() if (folder / CHECKSUMS).exists() else []
    return {
        name: checksum for checksum, _, name in (line.partition("  ") for line in lines) if name and "/" not in name
    }


def _checksum(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
