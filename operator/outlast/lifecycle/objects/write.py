"""Writing one rendered object, without ever touching an object that is not ours."""

from collections.abc import Callable, Sequence

from outlast.api import labels, objects
from outlast.api.errors import OwnershipConflict
from outlast.api.notices import Notice
from outlast.api.objects import Obj, annotation, group_kind, has_finalizer, key_of, ref_of
from outlast.decisions import drift
from outlast.kube.client import Propagation
from outlast.kube.errors import ApiError
from outlast.kube.finalizers import drop_finalizer
from outlast.kube.resources import Resource
from outlast.lifecycle.objects.outcome import Outcome
from outlast.lifecycle.objects.refusals import calls_for_replacement, immutable_fields
from outlast.lifecycle.site import Site
from outlast.manifests.ordering import is_kept
from outlast.records.store import owned_by_namespace

_GRANTS = objects.ROLES | objects.BINDINGS | objects.EXTENSIONS
# No object has this version, so an apply that carries it can create but never update.
_ONLY_CREATE = {"resourceVersion": "1"}


def is_applied(desired: Obj, live: Obj) -> bool:
    return all(annotation(live, key) == annotation(desired, key) for key in (labels.DIGEST, labels.VERSION))


async def resource_for(site: Site, obj: Obj) -> Resource:
    resource, ref = await site.api.discovery.resource_of(obj), ref_of(obj)
    if resource.namespaced != bool(ref.namespace):  # its CRD came after the render, whose privilege check it escaped
        raise ApiError(400, f"{ref.kind} has turned out {'namespaced' if resource.namespaced else 'cluster-scoped'}")
    if ref.namespace == labels.STATE_NAMESPACE:
        raise OwnershipConflict(f"{ref} would lie in outlast's own namespace")
    return resource


async def send(site: Site, resource: Resource, manifest: Obj, live: Obj | None, *, dry_run: bool = False) -> Obj:
    """Conflicts unless `live` is still the object of that name, or there is still none."""
    metadata = {**manifest["metadata"], **({"uid": live["metadata"]["uid"]} if live else _ONLY_CREATE)}
    outside = metadata.get("namespace") != site.key.namespace
    if outside and resource.group_kind in _GRANTS and not is_kept(manifest):
        metadata["ownerReferences"] = await owned_by_namespace(site.api, site.key.namespace)
    write = site.api.apply(resource, {**manifest, "metadata": metadata}, dry_run=dry_run)
    return await (write if dry_run else site.view.through(resource, *key_of(manifest), write))


async def update(site: Site, resource: Resource, manifest: Obj, live: Obj) -> Outcome:
    """Apply over a live object. Where a field cannot change, this may delete it, so that it can be created anew."""
    try:
        return Outcome(await send(site, resource, manifest, live), applied=True)
    except ApiError as error:
        if not calls_for_replacement(manifest, error):
            raise
        fields = immutable_fields(error)
    keeps_pods = group_kind(live) == objects.STATEFUL_SET and not _selects_others(manifest, live)
    propagation: Propagation = "Orphan" if keeps_pods else "Background"
    if has_finalizer(live):
        await drop_finalizer(site.api, resource, live)
    await site.api.delete(resource, *key_of(live), propagation=propagation, uid=live["metadata"]["uid"])
    return Outcome(notices=(Notice("Replaced", f"{ref_of(live)} is replaced to change {', '.join(fields)}"),))


def _selects_others(manifest: Obj, live: Obj) -> bool:
    return bool(manifest["spec"].get("selector") != live["spec"].get("selector"))


async def take_fields(
    site: Site, resource: Resource, live: Obj, managers: Callable[[str], bool], ignored: Sequence[str]
) -> Obj:
    """Become the owner of those managers' fields, so that the next apply drops the ones that are not rendered."""
    entries = drift.absorb(live, managers, ignored)
    if entries is None:
        return live
    metadata = {"managedFields": entries, "resourceVersion": live["metadata"]["resourceVersion"]}
    return await site.api.patch(resource, *key_of(live), {"metadata": metadata})
