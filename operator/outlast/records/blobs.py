"""Compressed data in the Secrets of outlast-state. What is too large for one Secret continues in parts."""

import base64
import binascii
import hashlib
import zlib
from collections.abc import Awaitable, Callable, Iterable

from outlast.api import labels
from outlast.api.errors import RecordLost
from outlast.api.limits import KIB
from outlast.api.objects import Obj, annotation, dig, label
from outlast.api.record import FORMAT
from outlast.kube.client import Api
from outlast.kube.resources import SECRETS
from outlast.turns.bulk import off_loop
from outlast.turns.turn import LARGE

_FORMAT = f"{labels.GROUP}/format"
_PARTS = f"{labels.GROUP}/parts"
_PART_OF = f"{labels.GROUP}/part-of"
_SWEPT = f"{labels.GROUP}/swept"
_PART_BYTES = 900 * KIB  # a Secret takes 1 MiB


class Unreadable(RecordLost):
    """Damaged, or of a newer format. Nothing may be changed or deleted on its account, itself included."""

    def __init__(self, secret: Obj, why: str) -> None:
        name = f"Secret {labels.STATE_NAMESPACE}/{secret['metadata']['name']}"
        super().__init__(f"{name} {why}")


def damaged(secret: Obj) -> Unreadable:
    return Unreadable(secret, "is damaged; restore it from a backup, or delete it to have it rebuilt")


async def read(api: Api, head: Obj) -> bytes:
    stored = annotation(head, _FORMAT) or ""
    if stored.isdigit() and int(stored) > FORMAT:
        raise Unreadable(head, f"has format {stored}, which needs a newer outlast; this one reads format {FORMAT}")
    secrets = [head, *[await api.get(SECRETS, labels.STATE_NAMESPACE, name) or {} for name in _parts(head)]]
    try:
        texts = [secret["data"]["data"] for secret in secrets]
        return _if_small(texts) or await off_loop(LARGE, _unpacked, texts)
    except (KeyError, binascii.Error, zlib.error):
        raise damaged(head) from None


def stored_bytes(head: Obj) -> int:
    """About how much `read` has to fetch."""
    return len(_parts(head)) * _PART_BYTES


def size(head: Obj) -> int:
    """About how many bytes it takes in etcd, with its parts."""
    return len(dig(head, "data", "data") or "") * 3 // 4 + stored_bytes(head)


def _if_small(texts: list[str]) -> bytes | None:
    """Megabytes can be packed into a few KiB, so only trying tells."""
    if len(texts[0]) >= LARGE:
        return None
    unpacker = zlib.decompressobj()
    data = unpacker.decompress(base64.b64decode(texts[0]), 2 * LARGE)
    return data if unpacker.eof else None


def _unpacked(texts: list[str]) -> bytes:
    return zlib.decompress(b"".join(map(base64.b64decode, texts)))


async def write(
    api: Api, metadata: Obj, data: bytes, old: Obj | None, through: Callable[[Awaitable[Obj]], Awaitable[Obj]]
) -> Obj:
    """Parts are named for their content and the head is written last, so a crash leaves the old or the new whole."""
    packed = await off_loop(len(data), zlib.compress, data)
    first, *rest = (packed[start : start + _PART_BYTES] for start in range(0, len(packed), _PART_BYTES))
    family = _family(metadata["name"])
    names = [f"part.{family}.{hashlib.sha256(chunk).hexdigest()[:16]}" for chunk in rest]
    for name, chunk in zip(names, rest, strict=True):
        part = {"name": name, "labels": {labels.STATE: "part", _PART_OF: family}}
        await api.apply(SECRETS, _secret({**part, "ownerReferences": metadata.get("ownerReferences", [])}, chunk))
    annotations = {
        **metadata.get("annotations", {}),
        _FORMAT: str(FORMAT),
        **({_PARTS: ",".join(names)} if rest else {}),
    }
    head = _secret({**metadata, "annotations": annotations}, first)
    if old:
        head["metadata"]["resourceVersion"] = old["metadata"]["resourceVersion"]
    written = await through(api.replace(SECRETS, head) if old else api.create(SECRETS, head))
    if names or (old and _parts(old)):
        await _delete_parts(api, family, sparing=names)
    return written


async def delete(api: Api, head: Obj) -> None:
    name = head["metadata"]["name"]
    await api.delete(SECRETS, labels.STATE_NAMESPACE, name, propagation="Background", uid=head["metadata"]["uid"])
    if _parts(head):
        await delete_strays(api, name)


async def delete_strays(api: Api, head: str) -> None:
    """The parts of a head that does not exist."""
    await _delete_parts(api, _family(head), sparing=[])


async def sweep(api: Api, heads: Iterable[Obj]) -> None:
    """Delete the parts that a crash left beside their successors. Call it while this process writes no blob."""
    families: dict[str | None, set[str]] = {}
    for part in await api.list(SECRETS, labels.STATE_NAMESPACE, labels=_PART_OF, metadata_only=True):
        families.setdefault(label(part, _PART_OF), set()).add(part["metadata"]["name"])
    for head in heads if families else ():
        name, version = head["metadata"]["name"], head["metadata"]["resourceVersion"]
        if families.get(_family(name), set()).difference(_parts(head)):
            # The last leader's write of a head that names them may still be on its way. This makes it conflict.
            fence = {"metadata": {"resourceVersion": version, "annotations": {_SWEPT: version}}}
            await api.patch(SECRETS, labels.STATE_NAMESPACE, name, fence)
            await _delete_parts(api, _family(name), sparing=_parts(head))


async def collect(api: Api, *, sparing: Iterable[str] = ()) -> None:
    """Delete the parts that have no owner and no head, unless `sparing` names their head.

    A record's parts belong to its Namespace, so these are of templates. Call it while this process archives none.
    """
    parts = await api.list(SECRETS, labels.STATE_NAMESPACE, labels=_PART_OF, metadata_only=True)
    if families := {label(part, _PART_OF) or "" for part in parts if not part["metadata"].get("ownerReferences")}:
        heads = await api.list(SECRETS, labels.STATE_NAMESPACE, labels=f"{labels.STATE}=template", metadata_only=True)
        for family in families.difference(map(_family, (*sparing, *(head["metadata"]["name"] for head in heads)))):
            await _delete_parts(api, family, sparing=[])


def _family(head: str) -> str:
    return hashlib.sha256(head.encode()).hexdigest()[:24]


def _parts(head: Obj) -> list[str]:
    return [name for name in (annotation(head, _PARTS) or "").split(",") if name]


def _secret(metadata: Obj, chunk: bytes) -> Obj:
    return {
        "apiVersion": "v1",
        "kind": "Secret",
        "metadata": {**metadata, "namespace": labels.STATE_NAMESPACE},
        "type": f"{labels.GROUP}/state",
        "data": {"data": base64.b64encode(chunk).decode()},
    }


async def _delete_parts(api: Api, family: str, *, sparing: list[str]) -> None:
    for part in await api.list(SECRETS, labels.STATE_NAMESPACE, labels=f"{_PART_OF}={family}", metadata_only=True):
        if part["metadata"]["name"] not in sparing:
            await api.delete(SECRETS, labels.STATE_NAMESPACE, part["metadata"]["name"], propagation="Background")
