"""The dry run: finding out that the API server would refuse a revision before any of it is written."""

from collections.abc import AsyncIterator, Container
from dataclasses import dataclass

from outlast.api import labels, objects
from outlast.api.objects import Obj, Ref, annotation, dig, is_terminating, key_of, ref_of
from outlast.api.record import Revision
from outlast.decisions.updates.replacement import may_replace
from outlast.decisions.updates.rivals import is_about_a_rival
from outlast.kube.errors import ApiError, UnknownKind
from outlast.lifecycle.apply import wanted_objects
from outlast.lifecycle.hooks.adoption import check_new_names
from outlast.lifecycle.objects import make_way, ownership, write
from outlast.lifecycle.objects.intent import ignored_paths, update_for
from outlast.lifecycle.objects.refusals import Unchangeable, refused
from outlast.lifecycle.site import Site
from outlast.manifests.ordering import phase
from outlast.turns.turn import checkpoint


@dataclass(frozen=True)
class Rehearsal:
    desired: Obj
    live: Obj | None
    result: Obj | None  # as the server would store it; None if it is replaced, or cannot be tried ahead of its turn
    replaced: bool = False


async def rehearse(
    site: Site, revision: Revision, *, everything: bool, besides: Container[Ref] = ()
) -> AsyncIterator[Rehearsal]:
    """Each object in turn or, unless `everything`, each whose manifest is new. Raises Refused or OwnershipConflict."""
    await check_new_names(site, revision)
    wanted = await wanted_objects(site, revision)
    first_phase = min(map(phase, wanted), default=0)
    unborn: set[str] = set()  # namespaces and API groups that this revision has yet to make or change
    for obj in wanted:
        await checkpoint()
        if (ref := ref_of(obj)) in besides:
            continue
        try:
            if ref.namespace in unborn or ref.group in unborn or ref.group_kind == objects.POD:
                rehearsal: Rehearsal | None = Rehearsal(obj, None, None)
            else:
                rehearsal = await _try(site, revision, obj, everything)
        except ApiError as error:
            if not (isinstance(error, UnknownKind) and phase(obj) > first_phase):  # an earlier phase may bring it
                raise refused(obj, error, revision, site.record) from None
            rehearsal = Rehearsal(obj, None, None)
        if rehearsal is None:
            continue
        if ref.group_kind == objects.NAMESPACE and rehearsal.live is None:
            unborn.add(ref.name)
        if ref.group_kind == objects.CRD and not (rehearsal.live and _has_manifest(obj, rehearsal.live)):
            unborn.add(dig(obj, "spec", "group"))
        yield rehearsal


def _has_manifest(desired: Obj, live: Obj) -> bool:
    return annotation(live, labels.DIGEST) == annotation(desired, labels.DIGEST)


async def _try(site: Site, revision: Revision, desired: Obj, everything: bool) -> Rehearsal | None:
    resource = await write.resource_for(site, desired)
    live = await site.view.get(resource, *key_of(desired))
    if live and _has_manifest(desired, live) and not everything:
        return None
    run = site.record.jobs.get(annotation(desired, labels.DIGEST) or "")
    if live is None and run and run.outcome == "Complete":  # it was cleaned away, and will not run again
        return None
    live = live or await site.api.get(resource, *key_of(desired))
    if ownership.is_shared(site, desired, live):
        return None
    adopting = live is not None and await ownership.may_adopt(site, resource, live)
    if live and is_terminating(live):
        return Rehearsal(desired, live, None)
    try:
        if live is None:
            return Rehearsal(desired, None, await write.send(site, resource, desired, None, dry_run=True))
        unscaled = bool(await make_way.dropped_autoscalers(site, revision, desired))
        ignored = await ignored_paths(site, revision, desired, live, unscaled=unscaled)
        change = await update_for(site, resource, desired, live, ignored, adopting=adopting, unscaled=unscaled)
        return Rehearsal(desired, live, (await change.plan(exact=everything)).result)
    except Unchangeable:
        if not (live and may_replace(desired, live, rolling_back=revision.restored)):
            raise
        return Rehearsal(desired, live, None, replaced=True)
    except ApiError as error:
        if not (
            is_about_a_rival(resource.group_kind, str(error)) and await make_way.rivals_of(site, revision, desired)
        ):
            raise
        return Rehearsal(desired, live, None)
