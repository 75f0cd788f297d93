"""An Operand's earlier healthy revisions. They lie in a Secret that nothing watches, so they take no memory."""

from contextlib import suppress

from pydantic import TypeAdapter, ValidationError

from outlast.api import labels
from outlast.api.objects import Key, Obj
from outlast.api.record import Record, Revision
from outlast.kube.client import Api
from outlast.kube.resources import SECRETS
from outlast.records import blobs


def past_name(key: Key) -> str:
    return f"past.{key.namespace}.{key.name}"


async def revision(api: Api, record: Record, number: int) -> Revision | None:
    """The healthy revision of this number, if the record has or keeps it."""
    if held := next((each for each in record.revisions[1:] if each.number == number), None):
        return held
    kept = next((each for each in record.kept if each.number == number), None)
    stored = await _read(api, await _secret(api, record.key)) if kept else []
    return next((each for each in stored if kept and (each.number, each.inputs) == (number, kept.inputs)), None)


async def keep(api: Api, before: Record, after: Record, owners: list[Obj]) -> None:
    """Store the revision that `after` no longer holds but keeps. Call it before `after` is written."""
    numbers = {each.number for each in after.kept}
    new = [each for each in before.revisions if each.number in numbers - {kept.number for kept in before.kept}]
    if not new:
        return
    old = await _secret(api, after.key)
    others = [each for each in await _read(api, old) if each.number in numbers - {each.number for each in new}]
    data = b"[%b]" % b",".join(each.model_dump_json(exclude_defaults=True).encode() for each in (*new, *others))
    metadata = {"name": past_name(after.key), "labels": {labels.STATE: "past"}, "ownerReferences": owners}
    await blobs.write(api, metadata, data, old, lambda write: write)


async def forget(api: Api, key: Key) -> None:
    if secret := await _secret(api, key):
        await blobs.delete(api, secret)


async def _secret(api: Api, key: Key) -> Obj | None:
    return await api.get(SECRETS, labels.STATE_NAMESPACE, past_name(key))


async def _read(api: Api, secret: Obj | None) -> list[Revision]:
    """A damaged Secret costs only the way back, and must not keep the record from being saved."""
    with suppress(blobs.Unreadable, ValidationError):
        return TypeAdapter(list[Revision]).validate_json(await blobs.read(api, secret)) if secret else []
    return []
