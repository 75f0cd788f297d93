"""Drift: how a live object departs from what was rendered, who did it, and what to send to undo it.

Values alone cannot tell an edit from a server's default or an admission webhook's mutation. Field ownership can: a
field that outlast still owns is as the server made it from our apply. Indexes in paths are those of the live object.
"""

from collections.abc import Callable, Container, Iterator, Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Any

from outlast.api import labels
from outlast.api.objects import (
    SECRET,
    SERVICE_ACCOUNT,
    WEBHOOKS,
    WORKLOADS,
    Obj,
    Ref,
    dig,
    digest,
    group_kind,
    is_terminating,
    ref_of,
)
from outlast.api.operand import Drift
from outlast.decisions import fields
from outlast.decisions.fields import Finder, Node, Owners, Path, by_hand
from outlast.decisions.pointers import Paths, parse_pointers, pointer
from outlast.decisions.quantities import quantity
from outlast.decisions.updates import places
from outlast.decisions.updates.installers import installers
from outlast.decisions.updates.places import Place
from outlast.rendering.hardening.traces import as_first_stored

SOMEONE = "someone"  # removing a field leaves no trace of who did it

_RESTARTED_AT = pointer(("spec", "template", "metadata", "annotations", labels.RESTARTED_AT))
_LAST_APPLIED = pointer(("metadata", "annotations", "kubectl.kubernetes.io/last-applied-configuration"))
_QUANTITIES = frozenset(
    {"limits", "requests", "hard", "capacity", "overhead", "sizeLimit", "divisor", "averageValue", "target"}
)
_SELECTORS = ("namespaceSelector", "objectSelector")
_AUTOSCALING_CONTROLLER = "kube-controller-manager"
_ABSENT: Any = object()


@dataclass(frozen=True)
class Change:
    path: str
    manager: str
    added: bool


def changes(desired: Obj, live: Obj, ignored: Sequence[str]) -> list[Change]:
    owners = Owners.of(live)
    exempt = ("/apiVersion", "/status", _RESTARTED_AT, _LAST_APPLIED, *_appended(desired, live))
    skip = parse_pointers((*exempt, *ignored))
    # There is no shortcut for an object without other managers: whoever only removes a field gets no entry.
    found = list(_changed(desired, live, owners, skip, ()))
    for manager, node in owners.others:
        if by_hand(manager):
            added = _added(desired, live, node, owners, skip, ())
            found += [Change(pointer(path), manager, True) for path in added]
    return found


def _changed(desired: Any, live: Any, owners: Owners, skip: Paths, path: Path) -> Iterator[Change]:
    if skip.here or desired == live:
        return
    if isinstance(desired, dict) and isinstance(live, dict) and not (owners.whole and owners.ours is None):
        for name, value in desired.items():
            current = live.get(name, _ABSENT)
            if value == current:
                continue
            # An atomic map that is still ours looks like one whose every field was removed; only a gap tells which.
            if owners.whole and (current is not _ABSENT or not value):
                continue
            yield from _changed(value, current, owners.step(f"f:{name}"), skip.step(name), (*path, name))
    elif isinstance(desired, list) and isinstance(live, list) and owners.children():
        for position, item in enumerate(desired):
            index = owners.counterpart(item, live)
            if index is not None:
                element = live[index]
                yield from _changed(item, element, owners.element(element), skip.step(index), (*path, str(index)))
            elif not skip.step(position).here:
                edit = owners.edits(desired, live).get(position)
                manager = SOMEONE if edit is None else owners.element(live[edit]).others[-1][0]
                yield Change(pointer((*path, str(position if edit is None else edit))), manager, False)
    elif live is _ABSENT and isinstance(desired, dict) and desired:
        yield from _changed(desired, {}, owners if owners.children() else Owners(None, ()), skip, path)
    elif live is _ABSENT and not desired and owners.others:
        return  # another manager applied the same zero value, which the server does not store
    elif owners.ours is None and not _same(desired, live, skip, path, exactly=bool(owners.others)):
        yield Change(pointer(path), owners.others[-1][0] if owners.others else SOMEONE, False)


def _same(desired: Any, live: Any, skip: Paths, path: Path, *, exactly: bool) -> bool:
    """Say whether a live value still holds what the manifest asks for.

    `exactly` is for an atomic value that another manager took, where an extra field is an edit, not a default.
    """
    if skip.here or desired == live:
        return True
    if live is _ABSENT or desired is _ABSENT:
        return (desired if live is _ABSENT else live) in (None, [], "")
    if isinstance(desired, dict) and isinstance(live, dict):
        return all(
            _same(desired.get(name, _ABSENT), live.get(name, _ABSENT), skip.step(name), (*path, name), exactly=exactly)
            for name in (desired.keys() | live.keys() if exactly else desired)
        )
    if isinstance(desired, list) and isinstance(live, list):
        return len(desired) == len(live) and all(
            _same(item, live[index], skip.step(index), path, exactly=exactly) for index, item in enumerate(desired)
        )
    amount = None if _QUANTITIES.isdisjoint(path[-3:]) else quantity(desired)
    return amount is not None and amount == quantity(live)


def _added(desired: Any, live: Any, node: Node, owners: Owners, skip: Paths, path: Path) -> Iterator[Path]:
    rendered = desired if isinstance(desired, dict) else {}
    if isinstance(desired, list) and isinstance(live, list):
        rendered = {owners.counterpart(item, live): item for item in desired}
    for key, child in node.items():
        place = owners.finder.locate(key, live)
        if place is None or skip.step(place).here:
            continue
        below, inner = (*path, str(place)), rendered.get(place, _ABSENT)
        if inner is _ABSENT and (owners.step(key).whole or (isinstance(place, int) and (not child or "." in child))):
            value = live[place]
            if not (isinstance(value, dict) and value and _same({}, value, skip.step(place), below, exactly=True)):
                yield below
        else:
            yield from _added(inner, live[place], child, owners.step(key), skip.step(place), below)


def ignored_paths(
    desired: Obj,
    live: Obj | None,
    spec: Drift,
    autoscaled: bool,
    *,
    settled: bool = True,
    adopting: bool = False,
    earlier: Obj | None = None,
) -> list[str]:
    """The fields that keep their live value. `earlier` is the manifest that the live object has, if that is known."""
    ref = ref_of(desired)
    paths = [path for rule in spec.ignore if rule.matches(ref.group, ref.kind, ref.name) for path in rule.paths]
    if ref.group_kind in WORKLOADS:
        paths.append(_RESTARTED_AT)
    scalers = {e.get("manager", "") for e in (fields.entries(live) if live else ()) if e.get("subresource") == "scale"}
    if not settled:  # a new revision takes back the count that an autoscaler, now gone, has left behind
        scalers.discard(_AUTOSCALING_CONTROLLER)
    if autoscaled or not all(map(by_hand, scalers)):
        paths.append("/spec/replicas")
    if live is None:
        return paths
    adopted_from = installers(desired, live) if adopting else frozenset()
    return [*paths, *_appended(desired, live, earlier, adopted_from)]


def _appended(desired: Obj, live: Obj, earlier: Obj | None = None, besides: Container[str] = ()) -> Iterator[str]:
    """The atomic fields to which a controller has only added, and which it has thereby taken as a whole.

    OpenShift does that to a ServiceAccount's pull secrets, and AKS to a webhook's namespaceSelector. Such a field is
    left alone for as long as it has all that is rendered, and nothing that only an earlier manifest had.
    """
    shared: list[tuple[Place, Path]] = []
    if group_kind(desired) == SERVICE_ACCOUNT:
        shared = [(places.of_fields("imagePullSecrets"), ("imagePullSecrets",))]
    elif group_kind(desired) in WEBHOOKS:
        owners = Owners.of(live).step("f:webhooks")
        for key in owners.children():
            index = str(owners.finder.index_of(key, live.get("webhooks") or []))
            shared += [(("f:webhooks", key, f"f:{name}"), ("webhooks", index, name)) for name in _SELECTORS]
    for place, path in shared:
        managers = [manager for manager, _ in reduce(Owners.step, place, Owners.of(live)).others]
        if managers and not any(by_hand(manager) or manager in besides for manager in managers):
            terms = (_terms(places.value_at(obj, place)) for obj in (desired, live, earlier))
            wanted, there, before = ({*map(digest, each)} for each in terms)
            if wanted <= there and before & there <= wanted:
                yield pointer(path)


def _terms(value: Any) -> list[Any]:
    """The elements of a list, or the terms of a label selector."""
    if isinstance(value, dict):
        return [*(value.get("matchLabels") or {}).items(), *(value.get("matchExpressions") or ())]
    return list(value or ())


def manifest(desired: Obj, live: Obj | None, ignored: Sequence[str]) -> Obj:
    """What to apply. It shares structure with its arguments, and changes neither.

    Of an ignored field it holds only the part that outlast owns, at its live value: leaving that out would delete it,
    and sending the rest would race with its manager. For a terminating object, which the manifest is to succeed, it
    holds the whole.
    """
    desired = as_first_stored(desired, live) if live else desired
    if live is None or not ignored:
        return desired
    skip = parse_pointers(tuple(ignored))
    result: Obj = _keeping(desired, live, Owners.of(live), skip, whole=is_terminating(live))
    # A wide pointer such as /metadata must not cost the object its identity or its owner.
    identity = {key: value for key, value in desired["metadata"].items() if key in ("name", "namespace")}
    for part in ("labels", "annotations"):
        own = {k: v for k, v in (dig(desired, "metadata", part) or {}).items() if k.startswith(f"{labels.GROUP}/")}
        if own:
            identity[part] = {**(dig(result, "metadata", part) or {}), **own}
    metadata = {**result.get("metadata", {}), **identity}
    return {**result, "apiVersion": desired["apiVersion"], "kind": desired["kind"], "metadata": metadata}


def carried(desired: Obj, old: Obj, ignored: Sequence[str]) -> Obj:
    """What to create in place of an object that is gone, with the values that its ignored fields had."""
    return manifest(desired, {**old, "metadata": {**old["metadata"], "deletionTimestamp": ""}}, ignored)


def _keeping(desired: Any, live: Any, owners: Owners, skip: Paths, *, whole: bool) -> Any:
    if not skip.rest:
        return desired
    if skip.here:
        if whole or live is _ABSENT:
            return live
        return _ABSENT if owners.ours is None else fields.extract(live, owners.ours)
    whole = whole or owners.whole
    if isinstance(live, list) and isinstance(desired, list):
        keyed, items, matched = bool(owners.children()), [], set()
        for position, item in enumerate(desired):
            index = owners.counterpart(item, live) if keyed else position if position < len(live) else None
            if index is not None:
                matched.add(index)
                item = _keeping(item, live[index], owners.element(live[index]), skip.step(index), whole=whole)
            items.append(item)
        if whole:
            items += [item for index, item in enumerate(live) if index not in matched and skip.step(index).here]
        return [item for item in items if item is not _ABSENT]
    if not isinstance(live, dict):
        live = {}
    if desired is not _ABSENT and not isinstance(desired, dict):
        return desired
    result = {} if desired is _ABSENT else dict(desired)
    for name in (*result, *(name for name in live if name not in result)):
        if (below := skip.step(name)).rest:
            value = _keeping(
                result.get(name, _ABSENT), live.get(name, _ABSENT), owners.step(f"f:{name}"), below, whole=whole
            )
            if value is _ABSENT:
                result.pop(name, None)
            else:
                result[name] = value
    return _ABSENT if desired is _ABSENT and not result else result


def absorb(live: Obj, managers: Callable[[str], bool], ignored: Sequence[str]) -> list[Obj] | None:
    """managedFields in which outlast owns what those managers did, so that an apply drops what is not rendered."""
    skip = parse_pointers(("/status", _RESTARTED_AT, *ignored))
    ours: Obj | None = None
    kept, taken, version, finder = [], list[Node](), live["apiVersion"], Finder()
    for entry in live["metadata"].get("managedFields") or ():
        if entry.get("subresource") == "status":
            kept.append(entry)
        elif fields.is_ours(entry):
            ours = entry
        elif managers(entry.get("manager", "")):
            take, leave = _split(_as_stored(entry.get("fieldsV1") or {}, live), live, skip, finder)
            if take and not taken:  # a field set is in the terms of the version that its manager used
                version = entry.get("apiVersion", version)
            taken += [take] if take else []
            kept += [{**entry, "fieldsV1": leave}] if leave else []
        else:
            kept.append(entry)
    if not taken:
        return None
    ours = ours or fields.new_entry(version)
    return [{**ours, "fieldsV1": fields.union(ours.get("fieldsV1") or None, *taken)}, *kept]


def _as_stored(node: Node, live: Obj) -> Node:
    """Whoever applies a Secret's stringData owns that, while the keys of `data` that it became have no owner."""
    if group_kind(live) != SECRET or not node.get("f:stringData"):
        return node
    rest = {key: child for key, child in node.items() if key != "f:stringData"}
    return fields.union(rest or None, {"f:data": node["f:stringData"]})


def _split(node: Node, live: Any, skip: Paths, finder: Finder) -> tuple[Node, Node]:
    """The children of a node that may be taken, and those that are ignored."""
    take: Node = {}
    leave: Node = {}
    for key, child in node.items():
        if key == ".":
            continue
        place = finder.locate(key, live)
        below = skip.step(key[2:] if place is None else place)
        if below.here:
            leave[key] = child
        elif place is None or not below.rest or not child:
            take[key] = child
        else:
            for side, part in zip((take, leave), _split(child, live[place], below, finder), strict=True):
                if part:
                    side[key] = part
    if "." in node:
        (leave or take)["."] = {}
    return take, leave


def describe(ref: Ref, found: list[Change]) -> str:
    shown = [f"{c.path} {'added' if c.added else 'changed'} by {c.manager}" for c in found[:3]]
    return f"{ref}: {', '.join(shown)}" + (f" and {len(found) - 3} more" if len(found) > 3 else "")
