"""The images that tests run. `python -m testkit.image.build` fills the cache and prints the archive's path."""

import fcntl
import io
import json
import os
import sys
import tarfile
import tempfile
from pathlib import Path

from outlast.installers.manager import DEFAULT_IMAGE
from testkit.clusters.cluster import Cluster
from testkit.clusters.tools import cache_directory, unavailable
from testkit.clusters.workspace import REPOSITORY
from testkit.image.builders import Builder, Docker, Offline, fingerprint

PLACEMENT = Path(__file__).with_name("placement")

IMAGE = DEFAULT_IMAGE  # so every installer works as shipped
NEXT_IMAGE = f"{DEFAULT_IMAGE}-next"  # the same image under another name, to upgrade to
PLACEMENT_IMAGE = "localhost/placement:1"


def can_build() -> bool:
    return Offline.obstacle() is None or Docker.obstacle() is None


def builder_for_tests() -> Builder:
    """The offline builder, which needs no registry, if it can run; otherwise Docker."""
    if not can_build():
        unavailable("building an image needs root or a Docker engine")
    return Docker() if Offline.obstacle() else Offline()


def load_images(cluster: Cluster) -> None:
    """Put the operator's image, and the pod-placement program's, on every node."""
    cluster.load_image(image_archive())


def image_archive() -> Path:
    """One Docker archive of both images, rebuilt only when a file that goes into them has changed."""
    builder = builder_for_tests()
    home = cache_directory() / "image"
    home.mkdir(parents=True, exist_ok=True)
    sources = (
        REPOSITORY / name
        for name in ("Dockerfile", "requirements.txt", "operator/outlast", "templates", "testkit/image")
    )
    archive = home / f"images-{fingerprint(sources)}.tar"
    with open(home / "lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not archive.exists():
            print("Building the operator's image", file=sys.stderr)
            _build(builder, archive)
            for old in sorted(home.glob("images-*.tar"), key=os.path.getmtime)[:-2]:
                old.unlink()
    return archive


def _build(builder: Builder, archive: Path) -> None:
    with tempfile.TemporaryDirectory(dir=archive.parent) as name:
        scratch, parts = Path(name), {}
        for context, tags in {REPOSITORY: [IMAGE, NEXT_IMAGE], PLACEMENT: [PLACEMENT_IMAGE]}.items():
            part = scratch / f"{len(parts)}.tar"
            builder.build(context / "Dockerfile", f"localhost/under-test:{len(parts)}", part)
            parts[part] = tags
        _merge(parts, scratch / "all.tar")
        (scratch / "all.tar").rename(archive)


def _merge(parts: dict[Path, list[str]], merged: Path) -> None:
    """Join Docker archives into one, giving each image its tags.

    Layers are named by digest, so the base that the images share is stored, and loaded, once.
    """
    manifest, written = [], set()
    with tarfile.open(merged, "w") as out:
        for part, tags in parts.items():
            with tarfile.open(part) as tar:
                (image,) = json.load(tar.extractfile("manifest.json"))
                manifest.append({**image, "RepoTags": tags})
                for name in sorted({image["Config"], *image["Layers"]} - written):
                    out.addfile(tar.getmember(name), tar.extractfile(name))
                    written.add(name)
        content = json.dumps(manifest).encode()
        member = tarfile.TarInfo("manifest.json")
        member.size = len(content)
        out.addfile(member, io.BytesIO(content))


if __name__ == "__main__":
    print(image_archive())
