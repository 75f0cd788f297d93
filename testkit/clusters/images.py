"""Small images made from the system's static busybox, so that no registry is needed."""

import hashlib
import io
import json
import platform
import shutil
import subprocess
import sys
import tarfile
from pathlib import Path

from testkit.clusters.tools import system_program

BUSYBOX = "localhost/busybox:1"  # sleeps, as root, unless given a command; also the pod sandbox
WEB = "localhost/web:1"  # serves "Hello from WEB" on port 8080, as a non-root user, and ends at once on SIGTERM
WEB_2 = "localhost/web:2"
WEB_BROKEN = "localhost/web:broken"  # exits with 3

_ENDS_ON_SIGTERM = "trap 'exit 0' TERM; {} & wait"


def obstacle() -> str | None:
    """Why these images cannot be made on this machine, if they cannot."""
    busybox = shutil.which("busybox")
    if sys.platform != "linux" or not busybox or subprocess.run(["ldd", busybox], capture_output=True).returncode == 0:
        return "needs Linux and a static busybox (Debian package busybox-static)"
    return None


def write_archive(path: Path, web_also_as: str | None = None) -> Path:
    """`web_also_as` is the full name of an image that WEB is to stand in for."""
    busybox = system_program("busybox", "busybox-static")
    applets = subprocess.run([busybox, "--list"], capture_output=True, text=True, check=True).stdout.split()
    base = _tar({"bin/busybox": busybox.read_bytes()}, {f"bin/{a}": "busybox" for a in applets if a != "busybox"})
    serve = _ENDS_ON_SIGTERM.format("httpd -f -p 8080 -h /www")
    images = {
        BUSYBOX: ([base], "0", _ENDS_ON_SIGTERM.format("sleep 10000000")),
        WEB_BROKEN: ([base], "65532", "exit 3"),
        **{
            name: ([base, _tar({"www/index.html": f"Hello from {name}\n".encode()})], "65532", serve)
            for name in (WEB, WEB_2)
        },
    }
    files, manifest = {}, []
    for name, (layers, user, script) in images.items():
        config = {
            "architecture": {"x86_64": "amd64", "aarch64": "arm64"}.get(platform.machine(), platform.machine()),
            "os": "linux",
            "config": {"Cmd": ["/bin/sh", "-c", script], "Env": ["PATH=/bin"], "User": user},
            "rootfs": {"type": "layers", "diff_ids": [f"sha256:{_digest(layer)}" for layer in layers]},
        }
        blobs = [json.dumps(config).encode(), *layers]
        files.update({_digest(blob): blob for blob in blobs})
        tags = [name, web_also_as] if name == WEB and web_also_as else [name]
        manifest.append({"Config": _digest(blobs[0]), "RepoTags": tags, "Layers": [*map(_digest, layers)]})
    path.write_bytes(_tar({**files, "manifest.json": json.dumps(manifest).encode()}))
    return path


def _digest(blob: bytes) -> str:
    return hashlib.sha256(blob).hexdigest()


def _tar(files: dict[str, bytes], links: dict[str, str] | None = None) -> bytes:
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w") as archive:
        for name, content in files.items():
            entry = tarfile.TarInfo(name)
            entry.size, entry.mode = len(content), 0o755
            archive.addfile(entry, io.BytesIO(content))
        for name, target in (links or {}).items():
            entry = tarfile.TarInfo(name)
            entry.type, entry.linkname = tarfile.SYMTYPE, target
            archive.addfile(entry)
    return buffer.getvalue()
