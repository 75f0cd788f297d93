"""What an update of one object is to do: which fields it leaves alone, and whose fields it takes away."""

from outlast.api import labels, objects
from outlast.api.objects import Obj, annotation, dig, ref_of
from outlast.api.record import Revision
from outlast.decisions import drift, fields
from outlast.decisions.tolerance import tolerated
from outlast.decisions.updates import places, rivals
from outlast.decisions.updates.installers import installers
from outlast.kube.resources import Resource
from outlast.lifecycle.objects import ownership, restart
from outlast.lifecycle.objects.plan import Update
from outlast.lifecycle.objects.trials import Trials
from outlast.lifecycle.site import Site
from outlast.turns.bulk import over_object

_REPLICAS = places.of_fields("spec", "replicas")


async def ignored_paths(
    site: Site, revision: Revision, desired: Obj, live: Obj | None, *, unscaled: bool = False
) -> list[str]:
    """Return the fields that keep their live value. `unscaled` says that the object's autoscaler is being deleted."""
    ref, autoscaled = ref_of(desired), False
    if live is not None and dig(live, "spec", "replicas") is not None:
        autoscaled = not unscaled and await site.around.is_autoscaled(ref)
        autoscaled = autoscaled or rivals.is_scaled_by(ref, revision.objects)  # it may be yet to be created
    earlier = _earlier(site, desired, live) if live else None
    adopting = live is not None and not ownership.is_ours(site, live)
    spec = tolerated(site.spec.drift, revision, desired, live)
    return drift.ignored_paths(
        desired, live, spec, autoscaled, settled=revision.settled, adopting=adopting, earlier=earlier
    )


async def update_for(
    site: Site, resource: Resource, desired: Obj, live: Obj, ignored: list[str], *, adopting: bool, unscaled: bool
) -> Update:
    """Describe the update of a live object. It takes over the fields of its installers, or those added by hand."""
    return await over_object(live, _update_for, site, resource, desired, live, ignored, adopting, unscaled)


def _update_for(
    site: Site, resource: Resource, desired: Obj, live: Obj, ignored: list[str], adopting: bool, unscaled: bool
) -> Update:
    absorbed = None
    if adopting and resource.group_kind != objects.JOB:  # a Job that lost a field would be replaced, and run again
        absorbed = drift.absorb(live, installers(desired, live).__contains__, ignored)
    elif not adopting and site.spec.drift.mode == "Repair":
        was_added_to = any(change.added for change in drift.changes(desired, live, ignored))
        absorbed = drift.absorb(live, fields.by_hand, ignored) if was_added_to else None
    return Update(
        Trials(site.api, resource, live),
        restart.with_restart(site, drift.manifest(desired, live, ignored)),
        ignored,
        absorbed=absorbed,
        earlier=_earlier(site, desired, live),
        unwanted=(_REPLICAS,) if unscaled else (),
    )


def _earlier(site: Site, desired: Obj, live: Obj) -> Obj | None:
    """Return the manifest that a live object still has from the last healthy revision, if it is to get another."""
    healthy, stamp = site.record.healthy, annotation(live, labels.DIGEST)
    if healthy is None or stamp in (None, annotation(desired, labels.DIGEST)):
        return None
    return next((obj for obj in healthy.objects if annotation(obj, labels.DIGEST) == stamp), None)
