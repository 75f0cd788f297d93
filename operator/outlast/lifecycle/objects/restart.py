"""Rolling pods once after their ServiceAccount was deleted: their tokens died with it."""

from datetime import UTC, datetime

from outlast.api import labels
from outlast.api.objects import WORKLOADS, Obj, clone, dig, group_kind, key_of, ref_of
from outlast.api.record import Revision
from outlast.kube.resources import SERVICE_ACCOUNTS
from outlast.lifecycle.installation import Installation, Notice

_RESTARTED_AT = ("spec", "template", "metadata", "annotations", labels.RESTARTED_AT)


async def plan_restarts(installation: Installation, account: Obj, revision: Revision) -> None:
    """Call it before the account is created, so that a crash in between cannot lose the restart."""
    namespace, name = key_of(account)
    users = []
    for obj in revision.objects:
        if group_kind(obj) in WORKLOADS and ref_of(obj).namespace == namespace:
            live = await installation.find(obj)
            if dig(live, "spec", "template", "spec", "serviceAccountName") == name:
                users.append(ref_of(obj))
    if users and await installation.api.get(SERVICE_ACCOUNTS, namespace, name, metadata_only=True) is None:
        now = datetime.now(UTC).isoformat()
        installation.record.restarts.update({user.id: now for user in users})
        await installation.save()
        names = ", ".join(map(str, users))
        installation.notices.append(Notice("Restarted", f"{ref_of(account)} was deleted, so {names} gets new pods"))


def is_due(installation: Installation, live: Obj) -> bool:
    due = installation.record.restarts.get(ref_of(live).id)
    return due is not None and due != dig(live, *_RESTARTED_AT)


def with_restart(installation: Installation, manifest: Obj) -> Obj:
    due = installation.record.restarts.get(ref_of(manifest).id)
    if due is None:
        return manifest
    manifest = clone(manifest)
    manifest["spec"]["template"].setdefault("metadata", {}).setdefault("annotations", {})[labels.RESTARTED_AT] = due
    return manifest
