"""What registries store: content named by its hash, and the descriptors that point to it."""

import hashlib
import re
from dataclasses import dataclass
from typing import Any

import orjson

from outlast.api.errors import OutlastError
from outlast.api.objects import Obj

MANIFEST = "application/vnd.oci.image.manifest.v1+json"
INDEX = "application/vnd.oci.image.index.v1+json"
EMPTY = "application/vnd.oci.empty.v1+json"


class BadContent(OutlastError):
    """The content is not what it should be. Whether that is a bad template or a bad signature, the caller knows."""


class Altered(BadContent):
    """The bytes do not match their digest. Unlike other bad content, this may heal under the same digest."""


@dataclass(frozen=True)
class Descriptor:
    media_type: str
    digest: str
    size: int
    artifact_type: str
    annotations: dict[str, str]


def digest_of(data: bytes) -> str:
    return f"sha256:{hashlib.sha256(data).hexdigest()}"


def is_digest(text: Any) -> bool:
    return isinstance(text, str) and re.fullmatch("sha256:[0-9a-f]{64}", text) is not None


def short(digest: str) -> str:
    return digest[:19]


def describe(media_type: str, data: bytes) -> Obj:
    return {"mediaType": media_type, "digest": digest_of(data), "size": len(data)}


def document(data: bytes, what: str) -> Obj:
    try:
        parsed = orjson.loads(data)
    except orjson.JSONDecodeError:
        parsed = None
    if not isinstance(parsed, dict):
        raise BadContent(f"{what} is not a JSON object")
    return parsed


def entries(parent: Any, key: str) -> list[Obj]:
    """The objects in a list of a document that anyone may have written."""
    found = parent.get(key) if isinstance(parent, dict) else None
    return [entry for entry in found if isinstance(entry, dict)] if isinstance(found, list) else []


def descriptors(manifest: Obj, key: str) -> list[Descriptor]:
    """The well-formed descriptors under a key. A digest goes into a URL, so nothing else may pass for one."""
    return [
        Descriptor(
            str(entry.get("mediaType")),
            entry["digest"],
            entry["size"],
            str(entry.get("artifactType") or ""),
            {k: str(v) for k, v in entry["annotations"].items()} if isinstance(entry.get("annotations"), dict) else {},
        )
        for entry in entries(manifest, key)
        if is_digest(entry.get("digest")) and isinstance(entry.get("size"), int)
    ]
