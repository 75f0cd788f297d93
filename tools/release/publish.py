"""Pushes a built release to its registry, and signs what it pushed."""

import json
import re
import tarfile
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from testkit.clusters.tools import tool
from testkit.image.builders import ProgramFailed, run
from tools.release.folder import CHECKSUMS, SIGNATURE
from tools.release.names import Refused, Release

# Some registries deny access to a repository that does not exist yet. If access is really denied, the push says so.
_ABSENT = re.compile("MANIFEST_UNKNOWN|NAME_UNKNOWN|NOT_FOUND|DENIED")


def publish(release: Release, folder: Path, cosign_options: Sequence[str], say: Callable[[str], None]) -> None:
    """Push and sign the release. It is safe to repeat with the same files.

    Signatures are of digests, so they cover exactly what was pushed.
    """
    if not release.names_a_registry:
        raise Refused(f"{release.repository} names no registry: run `make dist REPOSITORY=HOST/PATH`")
    for archive, image in release.images.items():
        _refuse_to_overwrite(image, folder / archive)

    pushed = [
        run([tool("crane"), "push", folder / archive, image]).strip() for archive, image in release.images.items()
    ]
    run([tool("helm"), "push", folder / release.chart_archive, f"oci://{release.charts}"])
    pushed.append(run([tool("crane"), "digest", "--full-ref", f"{release.charts}/outlast:{release.version}"]).strip())
    cosign = [tool("cosign"), "sign", "--yes", *cosign_options]
    for reference in pushed:
        run([*cosign, reference])
        say(f"Pushed and signed {reference}")
    run([tool("cosign"), "sign-blob", "--yes", *cosign_options, "--bundle", folder / SIGNATURE, folder / CHECKSUMS])
    say(f"Signed {folder / CHECKSUMS}")


def _refuse_to_overwrite(image: str, archive: Path) -> None:
    """Refuse if the tag already names another image. Installers name images by tag, so a tag must never move.

    Comparing the configurations is enough, because an image's configuration names all its layers.
    """
    try:
        published = json.loads(run([tool("crane"), "config", image]))
    except ProgramFailed as failure:
        if _ABSENT.search(str(failure)):
            return
        raise
    if published != _read_json(archive, _read_json(archive, "manifest.json")[0]["Config"]):
        raise Refused(f"{image} is published already, and differs from {archive}: release a new version")


def _read_json(archive: Path, name: str) -> Any:
    with tarfile.open(archive) as tar:
        file = tar.extractfile(name)
        assert file is not None
        return json.load(file)
