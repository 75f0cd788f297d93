"""Builds the Dockerfile with buildah. `python -m testkit.image.build` fills the cache and prints the archive's path."""

import fcntl
import hashlib
import io
import json
import os
import resource
import shutil
import subprocess
import sys
import tarfile
import tempfile
from collections.abc import Iterable
from pathlib import Path

from outlast.installers.manager import DEFAULT_IMAGE
from testkit.clusters.cluster import Cluster
from testkit.clusters.tools import cache_directory, tool, unavailable
from testkit.image import base

ROOT = Path(__file__).resolve().parents[2]
PLACEMENT = Path(__file__).with_name("placement")

IMAGE = DEFAULT_IMAGE  # so every installer works as shipped
NEXT_IMAGE = f"{DEFAULT_IMAGE}-next"  # the same image under another name, to upgrade to
PLACEMENT_IMAGE = "localhost/placement:1"


def load_images(cluster: Cluster) -> None:
    """Put the operator's image, and the pod-placement program's, on every node."""
    cluster.load_image(image_archive())


def image_archive() -> Path:
    """One Docker archive of both images, rebuilt only when a file that goes into them has changed."""
    if os.geteuid() != 0:
        unavailable("building the image needs root")
    home = cache_directory() / "image"
    home.mkdir(parents=True, exist_ok=True)
    sources = (
        ROOT / name for name in ("Dockerfile", "requirements.txt", "operator/outlast", "templates", "testkit/image")
    )
    archive = home / f"images-{_fingerprint([*sources, PLACEMENT])}.tar"
    with open(home / "lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not archive.exists():
            print("Building the operator's image", file=sys.stderr)
            _Builder(home).build(archive)
            for old in sorted(home.glob("images-*.tar"), key=os.path.getmtime)[:-2]:
                old.unlink()
    return archive


class _Builder:
    """buildah with a store of its own, which touches neither the system's images nor any registry."""

    def __init__(self, home: Path) -> None:
        self._home = home
        self._policy = home / "policy.json"
        self._policy.write_text(json.dumps({"default": [{"type": "insecureAcceptAnything"}]}))
        self._settings = home / "containers.conf"
        # buildah insists on finding netavark, although a build in a chroot never runs it.
        helpers = tool("netavark").parents[1] / "lib" / "podman"
        self._settings.write_text(f"[engine]\nhelper_binaries_dir = {json.dumps([str(helpers)])}\n")

    def build(self, archive: Path) -> None:
        with tempfile.TemporaryDirectory(dir=self._home) as name:
            scratch = Path(name)
            options = ["--build-arg", f"BASE={self._base(scratch)}", "--volume", f"{self._wheels()}:{base.WHEELS}:ro"]
            options += ["--build-arg", f"HELM={self._helm(scratch)}"]
            images = {ROOT: [IMAGE, NEXT_IMAGE], PLACEMENT: [PLACEMENT_IMAGE]}
            parts = {}
            for context, tags in images.items():
                built = self._bud(context, f"localhost/under-test:{len(parts)}", *options)
                part = scratch / f"{len(parts)}.tar"
                self._buildah("push", "--signature-policy", self._policy, built, f"docker-archive:{part}")
                parts[part] = tags
            _merge(parts, scratch / "all.tar")
            (scratch / "all.tar").rename(archive)

    def _base(self, scratch: Path) -> str:
        name = f"localhost/python-base:{_fingerprint([Path(base.__file__)])}"
        if name not in self._buildah("images", "--format", "{{.Name}}:{{.Tag}}").split():
            context = scratch / "base"
            context.mkdir()
            base.write_base(context / "root.tar")
            (context / "Dockerfile").write_text("FROM scratch\nADD root.tar /\nENV PATH=/usr/local/bin:/bin\n")
            self._bud(context, name)
        return name

    def _helm(self, scratch: Path) -> str:
        """The tests' own helm, in place of the download."""
        name = f"localhost/helm:{tool('helm').parents[1].name}"
        if name not in self._buildah("images", "--format", "{{.Name}}:{{.Tag}}").split():
            context = scratch / "helm"
            context.mkdir()
            shutil.copy(tool("helm"), context)
            (context / "Dockerfile").write_text("FROM scratch\nCOPY helm /usr/bin/helm\n")
            self._bud(context, name)
        return name

    def _wheels(self) -> Path:
        """Fetched out here, with the user's pip settings. The build itself checks the hashes again."""
        requirements = ROOT / "requirements.txt"
        wheels = self._home / "wheels"
        fetched = wheels / f".{_fingerprint([requirements])}"
        if not fetched.exists():
            download = ["download", "--no-deps", "--only-binary", ":all:", "-r", requirements, "-d", wheels]
            _run([sys.executable, "-m", "pip", *download])
            fetched.touch()
        return wheels

    def _bud(self, context: Path, tag: str, *options: str) -> str:
        fixed = ["--isolation", "chroot", "--layers", "--pull=never", "--signature-policy", self._policy]
        # By default buildah raises these, which root in a container may not do. The present ones are enough.
        for name, limit in (("nofile", resource.RLIMIT_NOFILE), ("nproc", resource.RLIMIT_NPROC)):
            fixed += ["--ulimit", "{}={}:{}".format(name, *resource.getrlimit(limit))]
        self._buildah("bud", *fixed, "--tag", tag, *options, context)
        return tag

    def _buildah(self, *arguments: object) -> str:
        store = ["--root", self._home / "store", "--runroot", self._home / "run", "--storage-driver", "overlay"]
        return _run([tool("buildah"), *store, *arguments], CONTAINERS_CONF_OVERRIDE=str(self._settings))


def _merge(parts: dict[Path, list[str]], merged: Path) -> None:
    """Layers are named by digest, so the base that the images share is stored, and loaded, once."""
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


def _fingerprint(sources: Iterable[Path]) -> str:
    digest = hashlib.sha256(sys.version.encode())
    for source in sources:
        for path in sorted(source.rglob("*")) if source.is_dir() else [source]:
            if path.is_file() and "__pycache__" not in path.parts:
                digest.update(f"{path.relative_to(ROOT)}\0".encode() + path.read_bytes())
    return digest.hexdigest()[:16]


def _run(command: list[object], **environment: str) -> str:
    words = [str(word) for word in command]
    finished = subprocess.run(words, capture_output=True, text=True, env=os.environ | environment)
    if finished.returncode:
        raise RuntimeError(f"{' '.join(words)} exited {finished.returncode}:\n{finished.stdout}{finished.stderr}")
    return finished.stdout


if __name__ == "__main__":
    print(image_archive())
