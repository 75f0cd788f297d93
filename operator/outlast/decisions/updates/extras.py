"""The parts of a live object that its manifest does not have, and who put them there.

Server-side apply removes such a part only if outlast alone owns it. It leaves the defaults that the server derived from
an earlier manifest, and whatever another manager owns, even where the new manifest contradicts them.
"""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from outlast.api.objects import Obj
from outlast.decisions import fields
from outlast.decisions.fields import Finder, Owners
from outlast.decisions.pointers import Paths, parse_pointers
from outlast.decisions.updates import places
from outlast.decisions.updates.places import Place

_AUTHORED_METADATA = ("name", "namespace", "labels", "annotations", "finalizers")


@dataclass(frozen=True)
class Extra:
    place: Place
    ours: bool  # outlast applied it, and no longer renders it
    managers: tuple[str, ...] = ()  # the others who own it
    edit: bool = False  # it is a rendered list element whose key someone has changed
    # It lies in a rendered map that is owned as one piece. Either the map is atomic, and an apply replaces it; or it
    # was applied empty, and an apply leaves this in it. managedFields look the same for both.
    loose: bool = False

    @property
    def unowned(self) -> bool:
        """The server put it there: it is a default, an allocation, or the work of admission."""
        return not (self.ours or self.managers or self.loose)


def extras(manifest: Obj, live: Obj, ignored: Sequence[str]) -> list[Extra]:
    skip = parse_pointers(tuple(ignored))
    return list(_extras(manifest, authored(live), Owners.of(live), skip, ()))


def authored(obj: Obj) -> Obj:
    """An object without its status, and without the metadata that only the server writes."""
    metadata = {name: obj["metadata"][name] for name in _AUTHORED_METADATA if name in obj["metadata"]}
    return {**{name: value for name, value in obj.items() if name != "status"}, "metadata": metadata}


def _extras(rendered: Any, live: Any, owners: Owners, skip: Paths, place: Place) -> Iterator[Extra]:
    if skip.here or rendered == live:
        return
    managers = tuple(manager for manager, _ in owners.others)
    shared = len(managers) + (owners.ours is not None) > 1
    if rendered is None and not (owners.children() and (shared or skip.rest)):
        if not skip.rest or not isinstance(live, dict | list):
            yield Extra(place, owners.ours is not None, managers)
    elif isinstance(live, dict) and isinstance(rendered, dict | None):
        for name, value in live.items():
            key, inner = f"f:{name}", (rendered or {}).get(name)
            if not (rendered and owners.whole):
                yield from _extras(inner, value, owners.step(key), skip.step(name), (*place, key))
            elif inner is None and not skip.step(name).rest:
                yield Extra((*place, key), False, loose=True)
    elif isinstance(live, list) and isinstance(rendered, list | None):
        yield from _extra_elements(rendered or [], live, owners, skip, place)


def _extra_elements(rendered: list[Any], live: list[Any], owners: Owners, skip: Paths, place: Place) -> Iterator[Extra]:
    counterparts = {owners.counterpart(item, live): item for item in rendered}
    edits = set(owners.edits(rendered, live).values())
    for key in owners.children():
        index, element = owners.finder.index_of(key, live), owners.step(key)
        if index in counterparts and index is not None:
            yield from _extras(counterparts[index], live[index], element, skip.step(index), (*place, key))
        elif index is not None and not skip.step(index).here:
            managers = tuple(manager for manager, _ in element.others)
            yield Extra((*place, key), element.ours is not None, managers, edit=index in edits)


def was_rendered(extra: Extra, earlier: Obj | None, finder: Finder | None = None) -> bool:
    """Whether an earlier manifest had it. Another manager's map does not count, since they may have added to it."""
    value = places.value_at(earlier, extra.place, finder)
    is_shared_map = isinstance(value, dict) and extra.place[-1].startswith("f:") and bool(extra.managers)
    return value not in (None, [], {}) and not (is_shared_map or extra.loose)


def merged(manifest: Obj, live: Obj) -> Obj:
    """The manifest laid over the live object, as an apply would before it removes anything."""
    result: Obj = _merged(manifest, authored(live), Owners.of(live))
    return result


def _merged(rendered: Any, live: Any, owners: Owners) -> Any:
    if isinstance(rendered, dict) and isinstance(live, dict) and not (rendered and owners.whole):
        laid = {name: _merged(value, live.get(name), owners.step(f"f:{name}")) for name, value in rendered.items()}
        return {**live, **laid}
    if isinstance(rendered, list) and isinstance(live, list) and owners.children():
        indexes = [owners.counterpart(item, live) for item in rendered]
        items = [
            item if index is None else _merged(item, live[index], owners.element(live[index]))
            for item, index in zip(rendered, indexes, strict=True)
        ]
        matched = set(indexes)
        return items + [item for index, item in enumerate(live) if index not in matched]
    return rendered


def suspects(candidates: Iterable[Extra], refused_fields: Iterable[str]) -> list[list[Place]]:
    """The extras that may be why those fields were refused: first the nearest, then ever wider circles of them."""
    paths = [tuple(re.sub(r"\[[^\]]*\]", "", field).split(".")) for field in refused_fields]

    def distance(place: Place) -> int | None:
        shared = [(path, _common_length(path, places.names(place))) for path in paths]
        return min((len(path) - length for path, length in shared if length), default=None)

    near = {extra.place: steps for extra in candidates if (steps := distance(extra.place)) is not None}
    return [[place for place, steps in near.items() if steps <= radius] for radius in sorted(set(near.values()))]


def _common_length(first: Sequence[str], second: Sequence[str]) -> int:
    pairs = enumerate(zip(first, second, strict=False))
    return next((index for index, (one, other) in pairs if one != other), min(len(first), len(second)))


def taken(live: Obj, wanted: Iterable[Place]) -> list[Obj]:
    """managedFields in which outlast alone owns those places, so that its next apply removes them."""
    entries: list[Obj] = live["metadata"].get("managedFields") or []
    ours = next(filter(fields.is_ours, entries), fields.new_entry(live["apiVersion"]))
    others = [entry for entry in entries if entry is not ours]
    wanted = list(wanted)
    ours = {**ours, "fieldsV1": fields.union(ours.get("fieldsV1") or None, *map(places.as_node, wanted))}
    left = places.nodes_without((entry.get("fieldsV1") or {} for entry in others), wanted)
    others = [{**entry, "fieldsV1": node} for entry, node in zip(others, left, strict=True)]
    return [entry for entry in (ours, *others) if entry.get("fieldsV1")]
