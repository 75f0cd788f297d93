"""A stand-in for python:slim, made of this machine's Python, the libraries that it links, and busybox."""

import ensurepip
import io
import re
import subprocess
import sys
import sysconfig
import tarfile
import zipfile
from collections.abc import Iterable
from pathlib import Path

from testkit.clusters.tools import system_program

WHEELS = "/wheels"  # where the build mounts what pip would otherwise fetch

_UNUSED = re.compile(r"^(site-packages|dist-packages|test|idlelib|tkinter|turtledemo|lib2to3|ensurepip|config-.*)$")
_UNUSED_FILES = re.compile(r"[.]opt-[12][.]pyc$|/_tkinter[.]|/_test[^/]*[.]so$|/EXTERNALLY-MANAGED$|/sitecustomize[.]")
# manylinux wheels take these for granted.
_EXPECTED = ("libstdc++.so.6", "libgcc_s.so.1", "libpthread.so.0", "libdl.so.2", "librt.so.1", "libutil.so.1")


def write_base(archive: Path) -> None:
    """Write the root file system as a tar file."""
    python = Path(sys.executable).resolve()
    library = Path(sysconfig.get_path("stdlib"))
    home = f"usr/local/lib/{library.name}"
    standard = [
        path
        for path in sorted(library.rglob("*"))
        if not _UNUSED.match(path.relative_to(library).parts[0]) and not _UNUSED_FILES.search(str(path))
        if path.is_file()
    ]
    linked = _libraries([python, *(path for path in standard if path.suffix == ".so")])
    system = next(path.parent for path in linked if path.name == "libc.so.6")
    linked |= {system / name for name in _EXPECTED if (system / name).exists()}

    with tarfile.open(archive, "w", dereference=True) as tar:
        tar.add(python, "usr/local/bin/python")
        tar.add(system_program("busybox", "busybox-static"), "bin/busybox")
        for applet in ("sh", "chmod", "sleep"):
            _add(tar, f"bin/{applet}", type=tarfile.SYMTYPE, linkname="busybox")
        for path in standard:
            tar.add(path, f"{home}/{path.relative_to(library)}")
        for path in sorted(linked):
            tar.add(path, str(path if path.name.startswith("ld-") else system / path.name))
        _add(tar, "tmp", type=tarfile.DIRTYPE, mode=0o1777)
        _add(tar, "etc/pip.conf", f"[global]\nno-index = true\nfind-links = {WHEELS}\n".encode())
        # A path of our own, because distributions disagree on where pip belongs.
        with zipfile.ZipFile(_pip_wheel()) as wheel:
            for name in (name for name in wheel.namelist() if not name.endswith("/")):
                _add(tar, f"{home}/{name}", wheel.read(name))


def _pip_wheel() -> Path:
    folder = sysconfig.get_config_var("WHEEL_PKG_DIR") or Path(ensurepip.__file__).parent / "_bundled"
    return max(Path(folder).glob("pip-*.whl"))


def _libraries(programs: Iterable[Path]) -> set[Path]:
    listing = subprocess.run(["ldd", *programs], capture_output=True, text=True).stdout
    return {Path(path) for path in re.findall(r"(/\S+) \(0x", listing)}


def _add(tar: tarfile.TarFile, name: str, content: bytes = b"", **attributes: object) -> None:
    member = tarfile.TarInfo(name)
    member.size = len(content)
    for attribute, value in attributes.items():
        setattr(member, attribute, value)
    tar.addfile(member, io.BytesIO(content))
