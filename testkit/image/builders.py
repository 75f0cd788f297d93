"""The two ways to turn a Dockerfile into a Docker archive: with Docker, or with buildah and no registry."""

import fcntl
import hashlib
import json
import os
import resource
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterable
from pathlib import Path
from typing import ClassVar, Protocol

from testkit.clusters import images
from testkit.clusters.docker import docker_obstacle
from testkit.clusters.tools import cache_directory, tool
from testkit.clusters.workspace import REPOSITORY
from testkit.image import base


class ProgramFailed(Exception):
    """Holds the command and all that it printed."""


class Builder(Protocol):
    stand_ins: ClassVar[tuple[str, ...]]  # where its images differ from what the Dockerfiles say

    @staticmethod
    def obstacle() -> str | None:
        """Why it cannot run on this machine, if it cannot."""

    def build(self, dockerfile: Path, image: str, archive: Path, *options: str) -> None:
        """The context is the Dockerfile's folder. `options` are those of `docker build`."""


class Docker:
    stand_ins: ClassVar[tuple[str, ...]] = ()

    @staticmethod
    def obstacle() -> str | None:
        return docker_obstacle()

    def build(self, dockerfile: Path, image: str, archive: Path, *options: str) -> None:
        run(["docker", "build", "--pull", "--file", dockerfile, "--tag", image, *options, dockerfile.parent])
        run(["docker", "save", "--output", archive, image])


class Offline:
    """buildah with a store of its own, which touches neither the system's images nor any registry."""

    stand_ins: ClassVar[tuple[str, ...]] = (
        "the base image is made of this machine's Python and busybox, in place of python:3.11-slim",
        "helm is conda-forge's build, in place of the download",
        "the catalog image holds no opm, so only OLM v1 can read it",
    )

    @staticmethod
    def obstacle() -> str | None:
        if sys.platform != "linux" or os.geteuid() != 0:
            return "needs root on Linux"
        return images.obstacle()

    def __init__(self) -> None:
        self._home = cache_directory() / "image"
        self._policy = self._home / "policy.json"
        self._settings = self._home / "containers.conf"

    def build(self, dockerfile: Path, image: str, archive: Path, *options: str) -> None:
        self._home.mkdir(parents=True, exist_ok=True)
        with open(self._home / "store.lock", "w") as lock, tempfile.TemporaryDirectory(dir=self._home) as name:
            fcntl.flock(lock, fcntl.LOCK_EX)
            self._configure()
            arguments = {"BASE": self._base(Path(name)), "HELM": self._helm(Path(name)), "OPM": "scratch"}
            replaced = [f"--build-arg={argument}={value}" for argument, value in arguments.items()]
            self._bud(dockerfile, image, *replaced, "--volume", f"{self._wheels()}:{base.WHEELS}:ro", *options)
            self._buildah("push", "--signature-policy", self._policy, image, f"docker-archive:{archive}:{image}")

    def _configure(self) -> None:
        self._policy.write_text(json.dumps({"default": [{"type": "insecureAcceptAnything"}]}))
        # buildah insists on finding netavark, although a build in a chroot never runs it.
        helpers = tool("netavark").parents[1] / "lib" / "podman"
        self._settings.write_text(f"[engine]\nhelper_binaries_dir = {json.dumps([str(helpers)])}\n")

    def _base(self, scratch: Path) -> str:
        name = f"localhost/python-base:{fingerprint([Path(base.__file__)])}"
        if not self._has(name):
            context = scratch / "base"
            context.mkdir()
            base.write_base(context / "root.tar")
            (context / "Dockerfile").write_text("FROM scratch\nADD root.tar /\nENV PATH=/usr/local/bin:/bin\n")
            self._bud(context / "Dockerfile", name)
        return name

    def _helm(self, scratch: Path) -> str:
        name = f"localhost/helm:{tool('helm').parents[1].name}"
        if not self._has(name):
            context = scratch / "helm"
            context.mkdir()
            shutil.copy(tool("helm"), context)
            (context / "Dockerfile").write_text("FROM scratch\nCOPY helm /usr/bin/helm\n")
            self._bud(context / "Dockerfile", name)
        return name

    def _wheels(self) -> Path:
        """Fetched out here, with the user's pip settings. The build itself checks the hashes again."""
        requirements = REPOSITORY / "requirements.txt"
        wheels = self._home / "wheels"
        fetched = wheels / f".{fingerprint([requirements])}"
        if not fetched.exists():
            download = ["download", "--no-deps", "--only-binary", ":all:"]
            run([sys.executable, "-m", "pip", *download, "-r", requirements, "-d", wheels])
            fetched.touch()
        return wheels

    def _has(self, image: str) -> bool:
        return image in self._buildah("images", "--format", "{{.Name}}:{{.Tag}}").split()

    def _bud(self, dockerfile: Path, image: str, *options: str) -> None:
        fixed = ["--isolation", "chroot", "--layers", "--pull=never", "--signature-policy", str(self._policy)]
        # By default buildah raises these, which root in a container may not do. The present ones are enough.
        for name, limit in (("nofile", resource.RLIMIT_NOFILE), ("nproc", resource.RLIMIT_NPROC)):
            fixed += ["--ulimit", "{}={}:{}".format(name, *resource.getrlimit(limit))]
        self._buildah("bud", *fixed, "--file", dockerfile, "--tag", image, *options, dockerfile.parent)

    def _buildah(self, *arguments: object) -> str:
        store = ["--root", self._home / "store", "--runroot", self._home / "run", "--storage-driver", "overlay"]
        return run([tool("buildah"), *store, *arguments], CONTAINERS_CONF_OVERRIDE=str(self._settings))


def fingerprint(sources: Iterable[Path]) -> str:
    digest = hashlib.sha256(sys.version.encode())
    for source in sources:
        for path in sorted(source.rglob("*")) if source.is_dir() else [source]:
            if path.is_file() and "__pycache__" not in path.parts:
                digest.update(f"{path.relative_to(REPOSITORY)}\0".encode() + path.read_bytes())
    return digest.hexdigest()[:16]


def run(command: Iterable[object], **environment: str) -> str:
    words = [str(word) for word in command]
    finished = subprocess.run(words, capture_output=True, text=True, env=os.environ | environment)
    if finished.returncode:
        raise ProgramFailed(f"{' '.join(words)} exited {finished.returncode}:\n{finished.stdout}{finished.stderr}")
    return finished.stdout
