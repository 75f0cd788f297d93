"""Telling an install from an adoption, which runs no hooks and takes over what Helm's hooks left behind."""

from contextlib import suppress

from outlast.api import labels
from outlast.api.errors import OwnershipConflict
from outlast.api.objects import CLAIM, CONFIG_MAP, SECRET, SERVICE_ACCOUNT, Obj, key_of, ref_of
from outlast.api.record import HookRun, Record, Revision
from outlast.decisions.hooks import runs
from outlast.kube.errors import ApiError
from outlast.kube.resources import Resource
from outlast.lifecycle.objects import ownership
from outlast.lifecycle.objects.refusals import refused
from outlast.lifecycle.site import Site
from outlast.manifests.ordering import is_kept
from outlast.rendering.helm.hooks import is_hook

_USED_BY_PODS = (SERVICE_ACCOUNT, SECRET, CONFIG_MAP, CLAIM)


async def open_install(site: Site, revision: Revision, run: HookRun) -> Record:
    """Begin an install's hooks, or skip them if it is an adoption, and return the record to go on from.

    Raises OwnershipConflict, so that no hook runs against someone else's application.
    """
    if await is_adoption(site, revision):
        return await _adopt(site, revision, run)
    return site.record.but(hook_run=runs.opened(run, revision))


async def is_adoption(site: Site, revision: Revision) -> bool:
    """Whether the revision takes over something that runs. Raises OwnershipConflict.

    Kept objects have no say: claims and CRDs also remain where nothing runs.
    """
    for obj in (obj for obj in revision.objects if not is_kept(obj)):
        found = await find_live(site, obj)
        if found and not is_hook(found[1]) and ownership.must_adopt(site, found[1]):
            return True
    return False


async def check_new_names(site: Site, revision: Revision) -> None:
    """Raise OwnershipConflict if a change gives a hook the name of someone else's object that a pod could use.

    An upgrade runs no install hook, so nothing else would notice before the pods start with that account or Secret.
    """
    if site.record.current is None:
        return
    known = set(map(ref_of, site.record.healthy.hooks)) if site.record.healthy else set()
    for ref, manifest in {ref_of(manifest): manifest for manifest in revision.hooks}.items():
        if ref.group_kind in _USED_BY_PODS and ref not in known:
            try:
                if found := await find_live(site, manifest):
                    await ownership.may_adopt(site, *found)
            except ApiError as error:
                raise refused(manifest, error, revision, site.record) from None


async def _adopt(site: Site, revision: Revision, run: HookRun) -> Record:
    left = []
    for manifest in {ref_of(manifest): manifest for manifest in revision.hooks}.values():
        found = await find_live(site, manifest)
        with suppress(OwnershipConflict):  # the hook meets it again when it is due
            if found and is_hook(found[1]) and await ownership.may_adopt(site, *found):
                left.append((manifest, *found))
    if (record := runs.entered(site.record, [manifest for manifest, _, _ in left])) is not site.record:
        return record
    for _, resource, live in left:
        await label(site, resource, live)
    return record.but(hook_run=run.but(is_open=True, part="done"))


async def label(site: Site, resource: Resource, live: Obj) -> None:
    """Make an object the Operand's, and change nothing else about it."""
    metadata = {"uid": live["metadata"]["uid"], "labels": labels.owner_labels(*site.key)}
    await site.api.patch(resource, *key_of(live), {"metadata": metadata})


async def find_live(site: Site, obj: Obj) -> tuple[Resource, Obj] | None:
    """Read an object from the API server, since the cache holds only those that carry outlast's labels."""
    try:
        resource = await site.api.discovery.resource_of(obj)
        live = await site.api.get(resource, *key_of(obj))
    except ApiError as error:
        if error.unserved:  # a hook may bring the kind
            return None
        raise
    return (resource, live) if live else None
