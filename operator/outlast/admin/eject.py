"""Leaving for good: plain manifests of an operand, and its live objects without a trace of outlast."""

import asyncio
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field

from outlast.admin.detach import require_orphan
from outlast.api import labels, objects
from outlast.api.objects import Key, Obj, Ref, clone, dig, group_kind, is_terminating, key_of, pod_template, ref_of
from outlast.api.record import Entry
from outlast.decisions import drift, fields
from outlast.decisions.updates.places import Place, nodes_without
from outlast.kube import resources
from outlast.kube.client import Api
from outlast.kube.errors import ApiError
from outlast.kube.resources import Resource
from outlast.lifecycle.objects import write
from outlast.lifecycle.objects.delete import locate
from outlast.lifecycle.objects.intent import ignored_paths
from outlast.lifecycle.objects.ownership import is_ours
from outlast.lifecycle.site import Site
from outlast.manifests.ordering import is_teardown_hook
from outlast.records.store import Slot

_PREFIX = f"{labels.GROUP}/"
# Taking one of these off a pod template would roll the pods.
_STAY = (labels.CHECKSUM, labels.RESTARTED_AT)
_HISTORIES = {
    objects.DEPLOYMENT: resources.REPLICA_SETS,
    objects.STATEFUL_SET: resources.CONTROLLER_REVISIONS,
    objects.DAEMON_SET: resources.CONTROLLER_REVISIONS,
}
_TRIES = 8
_CONTROLLER_PATIENCE = 5.0


@dataclass(frozen=True)
class Heir:
    """The field manager that takes over outlast's fields, so that its server-side apply meets no conflict."""

    manager: str = "kubectl"
    marks: Mapping[str, Mapping[str, str]] = field(default_factory=dict)  # labels and annotations to add
    unowned: tuple[Place, ...] = ()  # what it does not get, since its apply would remove that


@dataclass
class Farewell:
    manifests: list[Obj] = field(default_factory=list)  # applying them changes nothing
    hooks: list[Obj] = field(default_factory=list)  # a chart's
    remarks: list[str] = field(default_factory=list)


async def prepare(site: Site, *, with_hooks: bool = False) -> Farewell:
    """Work out the plain manifests, and change nothing. `with_hooks` is for an heir that can run a chart's hooks."""
    farewell, record = Farewell(), site.record
    rendered = record.current.by_ref() if record.current else {}
    for ref, desired in rendered.items():
        if is_teardown_hook(desired):
            farewell.remarks.append(f"{ref} is a teardown hook: it is left out, and will never run")
            continue
        live = await _find(site, ref, desired)
        if live is None and ref.group_kind in (objects.JOB, objects.BUDGET):  # finished, or withdrawn
            continue
        if live and objects.owner_of(live) not in (None, site.key) and not is_ours(site, live):
            farewell.remarks.append(f"{ref} belongs to Operand {objects.owner_of(live)}, and is left out")
            continue
        ignored = await ignored_paths(site, record.current, desired, live) if record.current else []
        farewell.manifests.append(plain(drift.manifest(desired, live, ignored)))
        farewell.remarks += _remarks(desired, live, ignored)
    for ref, entry in record.entries().items():
        if ref not in rendered and await locate(site, ref, entry):
            source = "was made by a hook" if entry.hook else "is from an earlier revision"
            farewell.remarks.append(f"{ref} {source}: it stays, and is not in the manifests")
    if record.current and record.current.hooks and with_hooks:
        farewell.hooks = list(map(plain, record.current.hooks))
    elif record.current and record.current.hooks:
        hooks = ", ".join(dict.fromkeys(str(ref_of(hook)) for hook in record.current.hooks))
        farewell.remarks.append(f"the chart's hooks are left out of the manifests, which will never run them: {hooks}")
    if record.current and any(id.startswith("crt:") for id in record.current.generated):
        farewell.remarks.append(f"nothing will renew the generated certificates of {site.key}")
    return farewell


async def _find(site: Site, ref: Ref, desired: Obj) -> Obj | None:
    """Read the live object even if it has no labels of ours, since an earlier try may have taken those off."""
    resource = await site.api.discovery.any_version(desired["apiVersion"], ref.kind)
    return await site.api.get(resource, ref.namespace, ref.name) if resource else None


def _remarks(desired: Obj, live: Obj | None, ignored: list[str]) -> list[str]:
    ref, remarks = ref_of(desired), []
    if live is None:
        return [f"{ref} does not exist; applying the manifests creates it"]
    if objects.owner_of(live) and (not write.is_applied(desired, live) or drift.changes(desired, live, ignored)):
        remarks.append(f"{ref} differs from its manifest; see `kubectl diff` before you apply it")
    if dig(pod_template(live), "metadata", "annotations", labels.CHECKSUM):
        remarks.append(
            f"{ref} keeps the annotation {labels.CHECKSUM} on its pod template, since removing it restarts the pods; "
            "it does nothing now"
        )
    if ref.group_kind in objects.WEBHOOKS:
        remarks.append(f"{ref} goes on exempting the namespace {labels.STATE_NAMESPACE}")
    return remarks


def plain(manifest: Obj) -> Obj:
    manifest = clone(manifest)
    metadata = manifest["metadata"]
    for part, marks in _marks(manifest).items():
        _drop(metadata, part, marks)
    if template := pod_template(manifest):
        _drop(template.get("metadata", {}), "annotations", _STAY)
    _drop(metadata, "finalizers", (labels.FINALIZER,))
    return {"apiVersion": manifest["apiVersion"], "kind": manifest["kind"], "metadata": metadata} | manifest


def _marks(obj: Obj) -> dict[str, tuple[str, ...]]:
    """outlast's labels and annotations on an object."""

    def of(part: str) -> tuple[str, ...]:
        pairs = (obj["metadata"].get(part) or {}).items()
        return tuple(k for k, v in pairs if k.startswith(_PREFIX) or (k, v) == (labels.MANAGED_BY, labels.MANAGER))

    return {part: of(part) for part in ("labels", "annotations")}


def _drop(metadata: Obj, part: str, names: tuple[str, ...]) -> None:
    held = metadata.get(part) or {}
    left = (
        [n for n in held if n not in names] if isinstance(held, list) else {n: held[n] for n in held if n not in names}
    )
    if left:
        metadata[part] = left
    else:
        metadata.pop(part, None)


async def erase(site: Site, slot: Slot, heirs: Mapping[Ref, Heir]) -> int:
    """Take outlast's marks off an orphan's objects, and return how many those were.

    The record goes last, so that a try that is cut short can be repeated.
    """
    await require_orphan(site.api, site.key)
    erased = 0
    for ref, entry in site.record.entries().items():
        erased += await _erase_one(site, ref, entry, heirs.get(ref, Heir()))
    await slot.delete()
    return erased


async def _erase_one(site: Site, ref: Ref, entry: Entry, heir: Heir) -> bool:
    for attempt in range(1, _TRIES + 1):
        if (found := await locate(site, ref, entry)) is None:
            return False
        resource, live = found
        if not any(_marks(live).values()) and not any(map(fields.is_ours, fields.entries(live))):
            return False  # an earlier try has erased it
        try:
            written = await site.api.patch(
                resource, *key_of(live), _erasure(live, site.key, heir), manager=heir.manager
            )
            break
        except ApiError as error:
            if not error.conflict or attempt == _TRIES:
                raise
    if ref.group_kind in _HISTORIES and not is_terminating(written):
        await _erase_history(site.api, resource, written)
    return True


def _erasure(live: Obj, key: Key, heir: Heir) -> Obj:
    """The patch that erases outlast. It is only one, so that an object is either outlast's or its heir's."""
    metadata = live["metadata"]
    patch: Obj = {part: dict.fromkeys(marks) for part, marks in _marks(live).items() if marks}
    patch |= {part: {**patch.get(part, {}), **marks} for part, marks in heir.marks.items()}
    if objects.has_finalizer(live):
        patch["finalizers"] = [name for name in metadata["finalizers"] if name != labels.FINALIZER] or None
    owners = metadata.get("ownerReferences", [])
    if len(others := [o for o in owners if (o["kind"], o["name"]) != ("Namespace", key.namespace)]) < len(owners):
        patch["ownerReferences"] = others or None
    # An empty list would mean "no change"; one empty entry clears it.
    patch["managedFields"] = _bequeathed(live, heir) or [{}]
    return {"metadata": {**patch, "resourceVersion": metadata["resourceVersion"]}}


def _bequeathed(live: Obj, heir: Heir) -> list[Obj]:
    """The object's managedFields, with outlast's fields given to the heir.

    Our annotations that stay on a pod template get no owner, or an apply of the manifests would remove them.
    """
    entries = live["metadata"].get("managedFields") or []
    kept = [entry for entry in entries if entry.get("manager") != labels.MANAGER]
    ours = next((clone(entry) for entry in entries if fields.is_ours(entry)), None)
    if ours is None:
        return kept
    if group_kind(live) in objects.WORKLOADS:
        template = dig(ours, "fieldsV1", "f:spec", "f:template", "f:metadata") or {}
        _drop(template, "f:annotations", (".", *(f"f:{name}" for name in _STAY)))
    for place in heir.unowned:
        (ours["fieldsV1"],) = nodes_without([ours["fieldsV1"]], [place])
    for entry in kept:
        if (entry.get("manager"), entry.get("operation"), entry.get("subresource")) == (heir.manager, "Apply", None):
            entry["fieldsV1"] = fields.union(entry.get("fieldsV1"), ours["fieldsV1"])
            return kept
    return [{**ours, "manager": heir.manager}, *kept]


async def _erase_history(api: Api, resource: Resource, workload: Obj) -> None:
    """Take our annotations off a workload's old revisions too, or `kubectl rollout undo` would copy them back."""
    namespace, uid = workload["metadata"]["namespace"], workload["metadata"]["uid"]
    with suppress(TimeoutError):  # until it has seen the erasure, the controller would copy them again
        async with asyncio.timeout(_CONTROLLER_PATIENCE):
            live: Obj | None = workload
            while live and (dig(live, "status", "observedGeneration") or 0) < workload["metadata"]["generation"]:
                await asyncio.sleep(0.05)
                live = await api.get(resource, *key_of(workload))
    history, selector = _HISTORIES[resource.group_kind], objects.selector_query(workload["spec"]["selector"])
    for revision in await api.list(history, namespace, labels=selector, metadata_only=True):
        owned = any(owner["uid"] == uid for owner in revision["metadata"].get("ownerReferences", ()))
        if owned and (marks := _marks(revision)["annotations"]):
            await api.patch(history, *key_of(revision), {"metadata": {"annotations": dict.fromkeys(marks)}})
