"""Finding and reading what `kubectl -f` takes: files, folders, patterns, URLs and standard input."""

import glob
import http.client
import os
import urllib.request
from collections.abc import Iterable, Iterator
from pathlib import Path

from outlast.api import limits
from outlast.api.errors import OutlastError
from outlast.authoring.reading import display_name, read_bytes
from outlast.manifests.files import decode

_SUFFIXES = (".json", ".yaml", ".yml")
_WEB = ("http://", "https://")
_SILENCE = 30


def read_inputs(arguments: Iterable[str], recursive: bool) -> dict[str, str]:
    """The text of each file, by its name, in kubectl's order."""
    texts, size = {}, 0
    for place in dict.fromkeys(place for argument in arguments for place in _places(argument, recursive)):
        data = _download(place) if place.startswith(_WEB) else read_bytes(place)
        if (size := size + len(data)) > limits.FILE_BYTES:
            raise OutlastError(f"with {place}, the manifests are larger than {limits.FILE_BYTES // limits.MIB} MiB")
        texts[display_name(place)] = decode(data, display_name(place))
    return texts


def _places(argument: str, recursive: bool) -> Iterator[str]:
    for word in [argument] if os.path.exists(argument) else argument.split(","):
        if not word:
            raise OutlastError(f"expected a file, a folder or a URL, got {argument!r}")
        literal = word == "-" or word.startswith(_WEB) or os.path.exists(word)
        for place in [word] if literal else sorted(glob.glob(word)) or [word]:
            yield from _files_in(Path(place), recursive) if place != "-" and os.path.isdir(place) else [place]


def _files_in(folder: Path, recursive: bool) -> list[str]:
    found = sorted(folder.rglob("*") if recursive else folder.iterdir())
    files = [str(path) for path in found if path.suffix in _SUFFIXES and not path.is_dir()]
    if not files:
        hint = "; add -R to read its subfolders" if not recursive and any(path.is_dir() for path in found) else ""
        raise OutlastError(f"{folder} holds no .yaml, .yml or .json file{hint}")
    return files


def _download(url: str) -> bytes:
    try:
        with urllib.request.urlopen(url, timeout=_SILENCE) as response:
            data: bytes = response.read(limits.FILE_BYTES + 1)
            if response.length and len(data) <= limits.FILE_BYTES:
                raise OutlastError(f"cannot read {url}: the connection broke")
    except (OSError, ValueError, http.client.HTTPException) as error:
        raise OutlastError(f"cannot read {url}: {getattr(error, 'reason', error)}") from None
    return data
