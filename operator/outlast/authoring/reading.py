"""Reading a file, or standard input, that a user names."""

import sys
from pathlib import Path

from outlast.api import limits
from outlast.api.errors import OutlastError
from outlast.api.objects import Obj
from outlast.manifests.files import decode, parse_documents


def display_name(path: str | Path) -> str:
    return "standard input" if str(path) == "-" else str(path)


def read_bytes(path: str | Path) -> bytes:
    try:
        if str(path) == "-":
            data = sys.stdin.buffer.read(limits.FILE_BYTES + 1)
        else:
            with open(path, "rb") as file:
                data = file.read(limits.FILE_BYTES + 1)
    except OSError as error:
        raise OutlastError(f"cannot read {display_name(path)}: {error.strerror}") from None
    if len(data) > limits.FILE_BYTES:
        raise OutlastError(f"{display_name(path)} is larger than {limits.FILE_BYTES // limits.MIB} MiB")
    return data


def read_documents(path: str | Path) -> list[Obj]:
    """The mappings in a file, or in standard input for "-". Lists are flattened."""
    name = display_name(path)
    return parse_documents(decode(read_bytes(path), name), name)
