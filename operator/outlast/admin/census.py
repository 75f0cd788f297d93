"""Finding all that outlast has installed, with or without an operator, CRDs, or the right to read records."""

import time
from collections.abc import Awaitable
from dataclasses import dataclass
from typing import TypeVar

from outlast.api import labels
from outlast.api.errors import OutlastError
from outlast.api.objects import Key, Obj, annotation, dig, key_of, owner_of
from outlast.api.record import Record
from outlast.decisions.operand.revisions import mirrored
from outlast.kube.client import Api
from outlast.kube.errors import ApiError
from outlast.kube.resources import OPERANDS, WORKLOADS
from outlast.lifecycle.rebuild import rebuild
from outlast.lifecycle.site import Site
from outlast.manifests.ordering import is_kept
from outlast.records.blobs import Unreadable
from outlast.records.store import Slot, Store

T = TypeVar("T")


@dataclass
class Subject:
    """An Operand, or the orphan that one has left."""

    key: Key
    operand: Obj | None = None
    slot: Slot | None = None  # None without a record, and for a caller who may not read it
    record: Record | None = None
    unreadable: Unreadable | None = None
    stamped: str | None = None  # the version on its workloads
    obscured: bool = False  # the caller may not read Operands, so there may be one

    @property
    def is_orphan(self) -> bool:
        return self.operand is None and not self.obscured

    @property
    def package(self) -> str | None:
        package: str | None = dig(dig(self.operand, "spec") or (self.record and self.record.spec), "package")
        return package

    @property
    def version(self) -> str | None:
        revision = self.record and (self.record.healthy or self.record.current)
        return dig(self.operand, "status", "installedVersion") or (revision.version if revision else self.stamped)


@dataclass(frozen=True)
class Census:
    subjects: list[Subject]
    refusal: ApiError | None  # why the Operands or the records could not be read


async def unless(code: int, call: Awaitable[T]) -> T | None:
    """Make the call, and return None if the API server refuses it with this HTTP status."""
    try:
        return await call
    except ApiError as error:
        if error.code == code:
            return None
        raise


async def take_census(api: Api, namespace: str | None, name: str | None = None) -> Census:
    """Find the Operands and orphans of the cluster, of a namespace, or with one name in a namespace."""
    found: dict[Key, Subject] = {}
    operands, obscuring = await _operands(api, namespace, name)

    def subject(key: Key) -> Subject:
        return found.setdefault(key, Subject(key, obscured=obscuring is not None))

    for operand in operands:
        subject(key_of(operand)).operand = operand
    store, refusal = Store(api), obscuring
    try:
        slots = [await store.slot(Key(namespace, name))] if namespace and name else await store.slots(namespace or "")
    except ApiError as error:
        if error.code != 403:
            raise
        slots, refusal = [], error
    for slot in (slot for slot in slots if slot.secret):
        each = subject(slot.key)
        each.slot = slot
        try:
            each.record = await slot.load()
        except Unreadable as error:
            each.unreadable = error
    # Labels alone show an orphan to a tenant, and one whose record is lost to anybody.
    for resource in WORKLOADS:
        listing = api.list(resource, namespace or "", labels=labels.OPERAND, metadata_only=True)
        for workload in await unless(403, listing) or ():
            key = owner_of(workload)
            # Whoever may write a workload can name any namespace in its labels.
            is_at_home = key is not None and key.namespace == key_of(workload).namespace
            if key and is_at_home and name in (None, key.name) and not is_kept(workload):
                subject(key).stamped = annotation(workload, labels.VERSION)
    if obscuring and not found:
        raise obscuring
    return Census([found[key] for key in sorted(found)], refusal)


async def subject_at(api: Api, key: Key) -> Subject:
    """The Operand or orphan of this name. If there is neither, a Subject that has only the name."""
    return next(iter((await take_census(api, *key)).subjects), Subject(key))


async def _operands(api: Api, namespace: str | None, name: str | None) -> tuple[list[Obj], ApiError | None]:
    """The Operands, and the refusal if there may be some that the caller cannot see.

    An uninstall takes away tenants' right to read Operands, so they get a 403 even once the kind is gone.
    """
    try:
        return await api.list(OPERANDS, namespace or "", fields=f"metadata.name={name}" if name else ""), None
    except ApiError as error:
        if error.code not in (403, 404):
            raise
        served = error.code == 403 and await api.discovery.any_version(OPERANDS.api_version, OPERANDS.kind)
        return [], error if served else None


async def open_site(api: Api, subject: Subject) -> Site:
    """Make the Site for acting on a subject. If no record can be read, one is rebuilt from the labelled objects."""
    if subject.unreadable:
        raise OutlastError(f"{subject.key} is left untouched: {subject.unreadable}")
    record = subject.record
    if record is None:
        unknown = {"metadata": subject.key._asdict(), "spec": {"package": "unknown"}}
        record = await rebuild(api, mirrored(None, subject.operand or unknown, time.time()), subject.operand)
    return Site.live(api, record)


def slot_of(api: Api, subject: Subject) -> Slot:
    return subject.slot or Slot(Store(api), subject.key, None)
