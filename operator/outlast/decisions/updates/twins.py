"""A twin is an object's manifest under another name. A dry run that creates it shows what a fresh install would get."""

from collections.abc import Iterator
from typing import Any

import orjson

from outlast.api.objects import CLAIM, SERVICE, Obj, clone, dig, digest, group_kind
from outlast.decisions.updates import places
from outlast.decisions.updates.places import Place

ALLOCATED = "(allocated)"
_ALLOCATIONS = ("clusterIP", "clusterIPs", "healthCheckNodePort", "nodePort")
_SUFFIX = 8


def name_for(name: str) -> str:
    """A name that nothing else has. It keeps within the shortest limit, a CronJob's, or else to the same length."""
    stem = name if len(name) + _SUFFIX <= 52 else name[:-_SUFFIX]
    return stem + digest(name)[:_SUFFIX]


def twin_of(manifest: Obj, live: Obj) -> Obj:
    """The manifest under its twin's name.

    It does not ask for the addresses and ports that the live object holds, which the server would refuse it.
    """
    twin = clone(manifest)
    twin["metadata"]["name"] = name_for(manifest["metadata"]["name"])
    held = [holder[name] for holder, name in _allocations(live)]
    for holder, name in list(_allocations(twin)):
        if holder[name] in held:
            del holder[name]
    return twin


def renamed(twin: Obj, name: str) -> Obj:
    """The twin under the real name again, also wherever admission has copied the twin's."""
    found: Obj = orjson.loads(orjson.dumps(twin).replace(name_for(name).encode(), name.encode()))
    return found


def comparable(obj: Obj) -> Obj:
    """A copy with one word for each address and port that the server chose, since no two installs share those."""
    obj = clone(obj)
    for holder, name in list(_allocations(obj)):
        holder[name] = ALLOCATED
    return obj


def _allocations(obj: Obj) -> Iterator[tuple[Obj, str]]:
    spec = obj.get("spec") or {}
    for holder in (spec, *(spec.get("ports") or ())) if group_kind(obj) == SERVICE else ():
        yield from ((holder, name) for name in _ALLOCATIONS if holder.get(name) not in (None, "", "None", ["None"], 0))


def lasting(live: Obj) -> dict[Place, Any]:
    """What stays although it leaves the manifest. A claim's volume is allocated, but the server does not keep it."""
    volume = dig(live, "spec", "volumeName") if group_kind(live) == CLAIM else None
    return {places.of_fields("spec", "volumeName"): volume} if volume else {}


def stays_headless(manifest: Obj, live: Obj) -> bool:
    """Whether an update would wrongly leave a Service headless.

    The server takes `clusterIP: None` for an allocation, and silently keeps it when an update leaves it out.
    """
    if group_kind(live) != SERVICE or dig(live, "spec", "clusterIP") != "None":
        return False
    spec = manifest.get("spec") or {}
    return not (spec.get("clusterIP") or spec.get("clusterIPs") or spec.get("type") == "ExternalName")
