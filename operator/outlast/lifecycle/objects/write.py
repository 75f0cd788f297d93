"""Writing one rendered object, without ever touching an object that is not ours."""

from outlast.api import labels, objects
from outlast.api.errors import OwnershipConflict
from outlast.api.objects import Obj, annotation, key_of, ref_of
from outlast.kube.errors import ApiError
from outlast.kube.resources import Resource
from outlast.lifecycle.objects.plan import Update
from outlast.lifecycle.objects.refusals import refused_fields
from outlast.lifecycle.objects.trials import ONLY_CREATE
from outlast.lifecycle.site import Site
from outlast.manifests.ordering import is_kept
from outlast.records.store import owned_by_namespace

_GRANTS = objects.ROLES | objects.BINDINGS | objects.EXTENSIONS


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
    metadata = {**manifest["metadata"], **({"uid": live["metadata"]["uid"]} if live else ONLY_CREATE)}
    outside = metadata.get("namespace") != site.key.namespace
    if outside and resource.group_kind in _GRANTS and not is_kept(manifest):
        metadata["ownerReferences"] = await owned_by_namespace(site.api, site.key.namespace)
    write = site.api.apply(resource, {**manifest, "metadata": metadata}, dry_run=dry_run)
    return await (write if dry_run else site.view.through(resource, *key_of(manifest), write))


async def update(site: Site, resource: Resource, change: Update) -> Obj:
    """Apply over a live object, so that it ends as a new one would. Raises Unchangeable if it cannot."""
    live = change.live
    if change.is_routine:
        try:
            return await send(site, resource, change.manifest, live)
        except ApiError as error:
            if not refused_fields(error):
                raise
    plan = await change.plan()
    if plan.managed_fields:
        metadata = {"managedFields": plan.managed_fields, "resourceVersion": live["metadata"]["resourceVersion"]}
        await site.api.patch(resource, *key_of(live), {"metadata": metadata})
    return await send(site, resource, plan.manifest, live)
