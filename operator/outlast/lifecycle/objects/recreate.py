"""Letting a deleted workload go without its pods, so that its successor can adopt them."""

import asyncio

from outlast.api import objects
from outlast.api.objects import Obj, dig, group_kind, has_finalizer, key_of, ref_of, selector_query
from outlast.api.record import Carried, Record, Revision
from outlast.decisions import drift
from outlast.decisions.tolerance import still_tolerated
from outlast.kube.client import Api
from outlast.kube.finalizers import drop_finalizer
from outlast.kube.resources import CLAIMS, CONTROLLER_REVISIONS, PODS, REPLICA_SETS, Resource
from outlast.lifecycle.site import Site

_VACANCY = 0.25  # seconds; more than a round trip from a laptop to a distant cluster
_DEPENDENTS = {
    objects.DEPLOYMENT: (REPLICA_SETS,),
    objects.STATEFUL_SET: (PODS, CONTROLLER_REVISIONS, CLAIMS),
    objects.DAEMON_SET: (PODS, CONTROLLER_REVISIONS),
}


def note_carried(site: Site, revision: Revision, desired: Obj, live: Obj, ignored: list[str]) -> Record | None:
    """For a deleted workload, the record with the values that its successor must keep, if it lacks them yet."""
    if not has_finalizer(live):
        return None
    successor = drift.carried(desired, live, still_tolerated(ignored, revision, desired, live))
    if successor == successor_of(site, revision, desired):
        return None
    old = {key: value for key, value in live.items() if key != "status"}
    carried = {id: each for id, each in site.record.carried.items() if id != ref_of(live).id}
    if successor != desired:
        carried[ref_of(live).id] = Carried(old=old, paths=ignored)
    return site.record.but(carried=carried)


async def let_go(site: Site, resource: Resource, live: Obj) -> bool:
    """One step for a terminating object. True once it is gone; until then, a change to it calls for the next step."""
    api, finalizers = site.api, live["metadata"].get("finalizers", ())
    if not has_finalizer(live) or "orphan" in finalizers:
        return False
    # A second plain delete strips the orphan finalizer, so its absence proves nothing. Only the dependents do.
    if "foregroundDeletion" not in finalizers and await _has_dependents(api, live):
        await api.delete(resource, *key_of(live), propagation="Orphan", uid=live["metadata"]["uid"])
        return False
    await drop_finalizer(api, resource, live)
    return await api.get(resource, *key_of(live), metadata_only=True) is None


async def leave_vacant() -> None:
    """Wait a moment before creating the successor of an object that lingered on its way out.

    `kubectl delete` reads such an object, and then lists it to start a watch. If it finds the old one in the first call
    and the new one in the second, it waits for ever for the new one to go.
    """
    await asyncio.sleep(_VACANCY)


def successor_of(site: Site, revision: Revision, desired: Obj) -> Obj:
    if (carried := site.record.carried.get(ref_of(desired).id)) is None:
        return desired
    return drift.carried(desired, carried.old, still_tolerated(carried.paths, revision, desired, carried.old))


async def _has_dependents(api: Api, workload: Obj) -> bool:
    namespace, uid = workload["metadata"]["namespace"], workload["metadata"]["uid"]
    selector = selector_query(dig(workload, "spec", "selector") or {})

    def is_dependent(obj: Obj) -> bool:
        return any(owner["uid"] == uid for owner in obj["metadata"].get("ownerReferences", ()))

    for resource in _DEPENDENTS.get(group_kind(workload), ()):
        if await api.finds(resource, namespace, is_dependent, labels="" if resource == CLAIMS else selector):
            return True
    return False
