"""Rolling pods once after their ServiceAccount was deleted: their tokens died with it."""

from datetime import UTC, datetime

from outlast.api import labels
from outlast.api.notices import Notice
from outlast.api.objects import WORKLOADS, Obj, clone, dig, group_kind, key_of, ref_of
from outlast.api.record import Revision
from outlast.kube.resources import SERVICE_ACCOUNTS
from outlast.lifecycle.objects.outcome import Outcome
from outlast.lifecycle.site import Site

_RESTARTED_AT = ("spec", "template", "metadata", "annotations", labels.RESTARTED_AT)


async def plan_restarts(site: Site, account: Obj, revision: Revision) -> Outcome | None:
    """The restarts to record before the account is created, so that a crash in between cannot lose them."""
    namespace, name = key_of(account)
    users = []
    for obj in revision.objects:
        if group_kind(obj) in WORKLOADS and ref_of(obj).namespace == namespace:
            live = await site.find(obj)
            if dig(live, "spec", "template", "spec", "serviceAccountName") == name and not (
                live and is_due(site, live)
            ):
                users.append(ref_of(obj))
    if users and await site.api.get(SERVICE_ACCOUNTS, namespace, name, metadata_only=True) is None:
        now = datetime.now(UTC).isoformat()
        record = site.record.but(restarts=site.record.restarts | {user.id: now for user in users})
        message = f"{ref_of(account)} was deleted, so {', '.join(map(str, users))} gets new pods"
        return Outcome(notices=(Notice("Restarted", message),), to_record=record)
    return None


def is_due(site: Site, live: Obj) -> bool:
    due = site.record.restarts.get(ref_of(live).id)
    return due is not None and due != dig(live, *_RESTARTED_AT)


def with_restart(site: Site, manifest: Obj) -> Obj:
    due = site.record.restarts.get(ref_of(manifest).id)
    if due is None:
        return manifest
    manifest = clone(manifest)
    manifest["spec"]["template"].setdefault("metadata", {}).setdefault("annotations", {})[labels.RESTARTED_AT] = due
    return manifest
