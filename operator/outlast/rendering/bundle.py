"""A template's files as one text, `manifests`, in which a comment on a document separator starts each file."""

import base64
import gzip
import io
import re
import zlib
from collections.abc import Iterable
from typing import NamedTuple

from outlast.api import limits
from outlast.api.errors import InvalidTemplate
from outlast.api.objects import Obj

_MARKER = re.compile(r"^--- # outlast (jinja|plain): (.+)\n", re.MULTILINE)
_PACK_ABOVE = 128 * limits.KIB  # client-side apply copies an object into an annotation, of at most 256 KiB
_TOO_LARGE = f"the limit of {limits.TEMPLATE_BYTES // limits.MIB} MiB"


class File(NamedTuple):
    name: str
    text: str
    jinja: bool


def pack(files: Iterable[File]) -> Obj:
    """The field of a template's spec that holds these files."""
    sections = []
    for name, text, jinja in files:
        body = _MARKER.sub("---\n", text if text.endswith("\n") else text + "\n")
        sections.append(f"--- # outlast {'jinja' if jinja else 'plain'}: {name}\n{body}")
    manifests = "".join(sections)
    data = manifests.encode()
    if len(data) > limits.TEMPLATE_BYTES:
        raise InvalidTemplate(f"the manifests take {len(data) / limits.MIB:.1f} MiB, past {_TOO_LARGE}")
    if len(data) <= _PACK_ABOVE:
        return {"manifests": manifests}
    buffer = io.BytesIO()
    with gzip.GzipFile(fileobj=buffer, mode="wb", mtime=0) as file:  # gzip.compress would record the platform
        file.write(data)
    packed = base64.b64encode(buffer.getvalue()).decode()
    if len(packed) > limits.STORED_TEMPLATE_BYTES:
        raise InvalidTemplate(
            f"the manifests take {len(packed) // limits.KIB} KiB gzipped and in base64, past the limit of "
            f"{limits.STORED_TEMPLATE_BYTES // limits.KIB} KiB; split them into two packages"
        )
    return {"manifestsGzip": packed}


def unpack(spec: Obj) -> list[File]:
    if "chart" in spec and not spec.keys() & {"manifests", "manifestsGzip"}:
        return []
    if ("manifests" in spec) == ("manifestsGzip" in spec):
        raise InvalidTemplate("give either manifests or manifestsGzip")
    text = spec["manifests"] if "manifests" in spec else _expand(spec["manifestsGzip"])
    head, *rest = _MARKER.split(text.removeprefix("\ufeff").replace("\r\n", "\n"))
    files = [File(name, body, how == "jinja") for how, name, body in zip(*[iter(rest)] * 3, strict=True)]
    return [File("manifests", head, jinja=True), *files] if head else files


def _expand(packed: str) -> str:
    try:
        with gzip.GzipFile(fileobj=io.BytesIO(base64.b64decode(packed))) as file:
            data = file.read(limits.TEMPLATE_BYTES + 1)
        if len(data) > limits.TEMPLATE_BYTES:
            raise InvalidTemplate(f"manifestsGzip expands past {_TOO_LARGE}")
        return data.decode()
    except (ValueError, OSError, EOFError, zlib.error) as error:
        raise InvalidTemplate(f"manifestsGzip is not gzipped UTF-8 text in base64: {error}") from None
