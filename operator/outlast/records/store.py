"""Loading and saving records."""

from collections.abc import Awaitable
from dataclasses import dataclass, field

from outlast.api import labels
from outlast.api.objects import Key, Obj, annotation, dig
from outlast.api.record import Record
from outlast.kube.client import Api
from outlast.kube.errors import ApiError
from outlast.kube.informer import Informer
from outlast.kube.resources import NAMESPACES, SECRETS
from outlast.records import blobs, past
from outlast.turns.bulk import decoded, is_bulky
from outlast.turns.turn import checkpoint, claim_room

SELECTOR = f"{labels.STATE}=record"
TEMPLATES_USED = f"{labels.GROUP}/templates"  # so that the archive can be tidied without opening any record


def record_name(key: Key) -> str:
    return f"record.{key.namespace}.{key.name}"


def record_key(secret: Obj) -> Key:
    return key_in(secret["metadata"]["name"])


def key_in(record_name: str) -> Key:
    namespace, _, name = record_name.removeprefix("record.").partition(".")
    return Key(namespace, name)


def templates_used(secret: Obj) -> list[str]:
    return (annotation(secret, TEMPLATES_USED) or "").split(",")


def trimmed(secret: Obj) -> Obj:
    """A record's Secret as a cache holds it."""
    return {**secret, "metadata": {**secret["metadata"], "managedFields": _foreign_writers(secret)}}


def _foreign_writers(secret: Obj) -> list[Obj]:
    entries = secret["metadata"].get("managedFields") or ()
    return [e for e in entries if e.get("manager") != labels.MANAGER and dig(e, "fieldsV1", "f:data", "f:data") == {}]


async def owned_by_namespace(api: Api, namespace: str) -> list[Obj]:
    """From a live read, and never recorded: a reference to a stale UID would get the object collected."""
    live = await api.get(NAMESPACES, "", namespace, metadata_only=True)
    if live is None:
        raise ApiError(404, f"namespace {namespace} is gone")
    return [{"apiVersion": "v1", "kind": "Namespace", "name": namespace, "uid": live["metadata"]["uid"]}]


@dataclass
class Slot:
    """One Operand's place in the store. A save conflicts if someone else has written since it was read."""

    store: "Store"
    key: Key
    secret: Obj | None
    record: Record | None = field(default=None, repr=False)  # as it was last loaded or saved

    @property
    def version(self) -> str | None:
        return self.secret["metadata"]["resourceVersion"] if self.secret else None

    @property
    def was_put_back(self) -> bool:
        """Whether something other than outlast wrote the record last, as a restore from a backup does."""
        return self.secret is not None and bool(_foreign_writers(self.secret))

    async def load(self) -> Record | None:
        """Raises blobs.Unreadable."""
        if self.secret is None:
            return None
        claim_room(blobs.stored_bytes(self.secret))
        data = await blobs.read(self.store.api, self.secret)
        claim_room(len(data))
        await checkpoint()
        try:
            record = Record.model_validate(await decoded(data)) if is_bulky(data) else Record.model_validate_json(data)
        except (ValueError, RecursionError):
            raise blobs.damaged(self.secret) from None
        if record.key != self.key:
            raise blobs.damaged(self.secret)
        self.record = record
        return record

    async def save(self, record: Record) -> None:
        """The one function that writes a record. It writes nothing for the very record that was loaded or saved."""
        if record is self.record:
            return
        owners = self.secret["metadata"].get("ownerReferences") if self.secret else None
        owners = owners or await owned_by_namespace(self.store.api, self.key.namespace)
        if self.record:
            await past.keep(self.store.api, self.record, record, owners)
        metadata = {
            "name": record_name(self.key),
            "labels": {labels.STATE: "record"},
            "annotations": {TEMPLATES_USED: ",".join(sorted({revision.template for revision in record.revisions}))},
            "ownerReferences": owners,
        }
        await checkpoint()
        data = record.model_dump_json(exclude_defaults=True).encode()
        self.secret = await blobs.write(self.store.api, metadata, data, self.secret, self._through)
        self.record = record

    async def delete(self) -> None:
        await past.forget(self.store.api, self.key)
        if self.secret:
            await blobs.delete(self.store.api, self.secret)
            self.secret = self.record = None
            if self.store.cache is not None:
                self.store.cache.discard(Key(labels.STATE_NAMESPACE, record_name(self.key)))
        elif (await self.store.slot(self.key, live=True)).secret is None:  # a crash may have come before its parts went
            await blobs.delete_strays(self.store.api, record_name(self.key))

    def _through(self, write: Awaitable[Obj]) -> Awaitable[Obj]:
        cache = self.store.cache
        return write if cache is None else cache.through(Key(labels.STATE_NAMESPACE, record_name(self.key)), write)


class Store:
    """Reads live, unless it is given an informer on SELECTOR."""

    def __init__(self, api: Api, cache: Informer | None = None) -> None:
        self.api = api
        self.cache = cache

    async def slot(self, key: Key, *, live: bool = False) -> Slot:
        if self.cache is None or live:
            return Slot(self, key, await self.api.get(SECRETS, labels.STATE_NAMESPACE, record_name(key)))
        return Slot(self, key, await self.cache.fetch(labels.STATE_NAMESPACE, record_name(key)))

    async def slots(self, namespace: str = "") -> list[Slot]:
        secrets = await self.api.list(SECRETS, labels.STATE_NAMESPACE, labels=SELECTOR)
        slots = (Slot(self, record_key(secret), secret) for secret in secrets)
        return [slot for slot in slots if namespace in ("", slot.key.namespace)]
