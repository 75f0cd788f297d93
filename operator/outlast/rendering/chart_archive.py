"""A Helm chart's files as a .tgz, written the same way each time and read in memory only."""

import gzip
import io
import tarfile
import zlib
from collections.abc import Iterator, Mapping

from outlast.api import limits
from outlast.api.errors import InvalidTemplate

CHART_FILE = "Chart.yaml"
VALUES_FILE = "values.yaml.j2"  # a wrapper's, which gives its chart the values
_HEADER_BYTES = 2048  # of tar's own, for each file: a header, one more for a long name, and padding


class Budget:
    """What a chart and the archives within it may still expand to."""

    def __init__(self) -> None:
        self._bytes, self._files = limits.CHART_UNPACKED_BYTES, limits.CHART_FILES

    def spend(self, size: int) -> None:
        """Count one file."""
        self._bytes, self._files = self._bytes - size, self._files - 1
        if self._bytes < 0:
            raise _too_large()
        if self._files < 0:
            raise InvalidTemplate(f"the chart has more than the limit of {limits.CHART_FILES} files")


def pack(name: str, files: Mapping[str, bytes]) -> bytes:
    """The .tgz of the chart called `name`. `files` are by their path within the chart."""
    packed = io.BytesIO()
    with (
        gzip.GzipFile(fileobj=packed, mode="wb", mtime=0, compresslevel=6) as stream,
        tarfile.open(fileobj=stream, mode="w", format=tarfile.PAX_FORMAT) as archive,
    ):
        for path in sorted(files, key=lambda path: (path != CHART_FILE, path)):
            entry = tarfile.TarInfo(f"{name}/{path}")  # owner root, mode 644, time 0
            entry.size = len(files[path])
            archive.addfile(entry, io.BytesIO(files[path]))
    check_size(packed.tell())
    return packed.getvalue()


def check_size(packed_bytes: int) -> None:
    if packed_bytes > limits.CHART_BYTES:
        raise InvalidTemplate(
            f"the chart takes {packed_bytes / limits.MIB:.1f} MiB packed, "
            f"past the limit of {limits.CHART_BYTES // limits.MIB} MiB"
        )


def unpack(packed: bytes) -> dict[str, bytes]:
    """A chart's files, by their path within the chart. Raises InvalidTemplate."""
    return dict(entries(packed))


def entries(packed: bytes, budget: Budget | None = None) -> Iterator[tuple[str, bytes]]:
    """Yield a chart's files with their paths one at a time, so that the whole chart is never in memory."""
    check_size(len(packed))
    budget, seen = budget or Budget(), set()
    try:
        with _BoundedGzip(fileobj=io.BytesIO(packed)) as stream, tarfile.open(fileobj=stream, mode="r:") as archive:
            for entry in archive:
                budget.spend(max(entry.size, 0))
                if (path := _path(entry)) is None:
                    continue
                if path in seen:
                    raise InvalidTemplate(f"the chart's archive holds {path[:100]!r} twice")
                seen.add(path)
                content = archive.extractfile(entry)
                assert content is not None
                yield path, content.read()
            while stream.read(limits.MIB):  # gzip's checksum is at the very end
                pass
    except (OSError, EOFError, ValueError, RecursionError, zlib.error, tarfile.TarError):
        raise InvalidTemplate("the chart's archive is cut short, damaged or not a .tgz") from None
    if CHART_FILE not in seen:
        raise InvalidTemplate(f"the archive holds no chart: there is no {CHART_FILE} in its top folder")


def _path(entry: tarfile.TarInfo) -> str | None:
    """A file's path below the archive's one folder, whose name Helm ignores too. None for what is no file of it."""
    shown, name = repr(entry.name[:100]), entry.name.replace("\\", "/")  # Helm on Windows once wrote backslashes
    steps = [step for step in name.split("/") if step not in ("", ".")]
    if name.startswith("/") or name[1:3] == ":/" or ".." in steps:
        raise InvalidTemplate(f"the chart's archive holds {shown}, which is outside the chart")
    if entry.issym() or entry.islnk():
        raise InvalidTemplate(f"the chart's archive holds the link {shown}; pack the chart with `helm package`")
    if entry.isdir():
        return None
    if not entry.isreg() or entry.issparse() or entry.size < 0 or not name.isprintable():
        raise InvalidTemplate(f"the chart's archive holds {shown}, which is not a plain file with a printable name")
    return "/".join(steps[1:]) or None


class _BoundedGzip(gzip.GzipFile):
    """Stops at the limit whatever asks, since tar's headers state sizes too."""

    def read(self, size: int | None = -1) -> bytes:
        room = limits.CHART_UNPACKED_BYTES + limits.CHART_FILES * _HEADER_BYTES - self.tell()
        if size is None or not 0 <= size <= room:
            raise _too_large()
        return super().read(size)


def _too_large() -> InvalidTemplate:
    return InvalidTemplate(
        f"the chart unpacks to more than the limit of {limits.CHART_UNPACKED_BYTES // limits.MIB} MiB"
    )
