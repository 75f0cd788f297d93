"""The Dockerfile's download, from a mirror on loopback that serves a script in helm's place."""

import hashlib
import io
import subprocess
import tarfile
import threading
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import pytest

from testkit.clusters.tools import tool
from testkit.clusters.workspace import REPOSITORY
from testkit.image.build import builder_for_tests
from testkit.image.builders import ProgramFailed

ARCHITECTURES = ("amd64", "arm64")
HELM = b"#!/bin/sh\necho helm\n"


@pytest.fixture
def mirror(tmp_path):
    """Its address, and the checksum of the archive that it serves under each name."""
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w:gz") as tar:
        for architecture in ARCHITECTURES:
            member = tarfile.TarInfo(f"linux-{architecture}/helm")
            member.size = len(HELM)
            tar.addfile(member, io.BytesIO(HELM))
    version = tool("helm").parents[1].name.rpartition("-")[2]  # the image must get the one that is tested
    for architecture in ARCHITECTURES:
        (tmp_path / f"helm-v{version}-linux-{architecture}.tar.gz").write_bytes(packed.getvalue())
    with HTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path)) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}", hashlib.sha256(packed.getvalue()).hexdigest()
        server.shutdown()


def test_helm_is_installed_only_if_its_checksum_is_right(mirror, tmp_path):
    address, checksum = mirror
    dockerfile = tmp_path / "context" / "Dockerfile"
    dockerfile.parent.mkdir()
    download = (REPOSITORY / "Dockerfile").read_text().partition("FROM ${HELM}")[0]
    dockerfile.write_text(f"{download}FROM scratch\nCOPY --from=downloaded-helm /usr/bin/helm /helm\n")
    options = ["--network=host", f"--build-arg=HELM_MIRROR={address}"]
    build = partial(builder_for_tests().build, dockerfile, "localhost/download:1", tmp_path / "image.tar", *options)

    with pytest.raises(ProgramFailed, match="AssertionError: helm has the wrong checksum"):
        build()
    build(*(f"--build-arg=HELM_SHA256_{architecture}={checksum}" for architecture in ARCHITECTURES))
    with open(tmp_path / "image.tar", "rb") as image:
        subprocess.run([tool("crane"), "export", "-", tmp_path / "root.tar"], stdin=image, check=True)
    with tarfile.open(tmp_path / "root.tar") as root:
        assert (root.extractfile("helm").read(), root.getmember("helm").mode & 0o777) == (HELM, 0o755)
