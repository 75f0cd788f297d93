"""A folder as a .tar.gz, written the same way each time and read in memory only."""

import gzip
import io
import tarfile
import zlib
from collections.abc import Mapping

from outlast.api import limits
from outlast.registry.content import BadContent

_ENTRIES = 2048


def write_archive(files: Mapping[str, bytes]) -> bytes:
    packed = io.BytesIO()
    with (
        gzip.GzipFile(fileobj=packed, mode="wb", mtime=0) as stream,
        tarfile.open(fileobj=stream, mode="w", format=tarfile.PAX_FORMAT) as archive,
    ):
        for name, data in sorted(files.items()):
            entry = tarfile.TarInfo(name)  # owner root, mode 644, time 0
            entry.size = len(data)
            archive.addfile(entry, io.BytesIO(data))
    return packed.getvalue()


def read_archive(packed: bytes) -> dict[str, bytes]:
    try:
        # Expanded first, and within the limit, so that no header can make tarfile read more.
        with gzip.GzipFile(fileobj=io.BytesIO(packed)) as stream:
            expanded = stream.read(limits.ARCHIVE_BYTES + 1)
        if len(expanded) > limits.ARCHIVE_BYTES:
            raise BadContent(f"its archive expands past the limit of {limits.ARCHIVE_BYTES // limits.MIB} MiB")
        with tarfile.open(fileobj=io.BytesIO(expanded), mode="r:") as archive:
            return _files(archive, expanded)
    except (OSError, EOFError, ValueError, RecursionError, zlib.error, tarfile.TarError):
        raise BadContent("its archive is not a readable .tar.gz") from None


def _files(archive: tarfile.TarFile, expanded: bytes) -> dict[str, bytes]:
    files: dict[str, bytes] = {}
    for count, entry in enumerate(archive):
        name = entry.name.removeprefix("./")
        shown = repr(entry.name[:100])
        if count == _ENTRIES:
            raise BadContent(f"its archive has more than {_ENTRIES} entries")
        if name.startswith(("/", "\\")) or ".." in name.replace("\\", "/").split("/"):
            raise BadContent(f"its archive escapes its folder with {shown}")
        if entry.issym() or entry.islnk():
            raise BadContent(f"its archive holds the link {shown}, which could escape its folder")
        if entry.isdir():
            continue
        if not entry.isreg() or entry.issparse():
            raise BadContent(f"its archive holds {shown}, which is not a plain file")
        if name in files:
            raise BadContent(f"its archive holds {shown} twice")
        files[name] = expanded[entry.offset_data : entry.offset_data + entry.size]
    return files
