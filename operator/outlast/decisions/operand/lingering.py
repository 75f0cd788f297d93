"""Secrets that an earlier revision put into an object other than a Secret, and that may still be there.

A new revision does not always reach the field: `drift.ignore` keeps it, a phase or a hook holds the object back, or the
API server refuses the change. Such a secret must stay hidden, although no revision lists it any longer.
"""

from collections.abc import Iterable

import orjson

from outlast.api import limits
from outlast.api.objects import SECRET, Obj, ref_of
from outlast.api.record import Record, Revision
from outlast.rendering.generated import can_search, found_in


def noted(record: Record, incoming: Revision) -> Record:
    """The record with the secrets that `incoming` takes out of the current revision's objects."""
    outgoing = record.current
    if outgoing is None or not outgoing.sensitive:
        return record
    successors, sensitive = incoming.by_ref(), set(outgoing.sensitive)
    removed = {
        ref.id: _removed(obj, successors.get(ref))
        for ref, obj in outgoing.by_ref().items()
        if ref.group_kind != SECRET and ref.id in record.inventory and obj != successors.get(ref)
    }
    changed, searched, room = {}, 0, limits.LINGERING_CHARS - sum(map(len, secrets_of(record)))
    for id, text in sorted(removed.items(), key=lambda item: len(item[1])):  # so that a large CRD spoils no other
        entry, searched = record.inventory[id], searched + len(text)
        fresh = found_in(text, sensitive - set(entry.lingering)) if can_search(searched, sensitive) else None
        if fresh is None or (room := room - sum(map(len, fresh))) < 0:
            changed[id] = entry.but(lingering=[], is_opaque=True)
        elif fresh and not entry.is_opaque:
            changed[id] = entry.but(lingering=sorted([*entry.lingering, *fresh]))
    return record.but(inventory=record.inventory | changed) if changed else record


def checked(record: Record, live: Iterable[Obj]) -> Record:
    """The record without the secrets that these live objects no longer hold."""
    changed, budget = {}, limits.SECRET_SEARCH_CHARS
    for obj in live:
        if (entry := record.inventory.get(id := ref_of(obj).id)) and entry.lingering:
            whole = orjson.dumps(obj)
            if (budget := budget - len(whole) * len(entry.lingering)) >= 0:
                changed[id] = entry.but(lingering=found_in(whole, entry.lingering))
    return record.but(inventory=record.inventory | changed) if changed else record


def secrets_of(record: Record) -> list[str]:
    return [text for entry in record.inventory.values() for text in entry.lingering]


def all_secrets(record: Record) -> list[str]:
    """Every text that no message or diff may show: those of the record's revisions, and those that linger."""
    return [*(text for revision in record.revisions for text in revision.sensitive), *secrets_of(record)]


def _removed(old: Obj, new: Obj | None) -> bytes:
    """The lines of the old manifest's JSON that the new one lacks. No string spans two lines."""
    before, after = (set(orjson.dumps(obj, option=orjson.OPT_INDENT_2).split(b"\n")) for obj in (old, new))
    return b"\n".join(before - after)
