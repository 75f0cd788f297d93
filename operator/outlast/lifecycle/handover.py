"""What one Operand leaves to another: the objects that it keeps, and the passwords that go with their data."""

import re
from contextlib import suppress

from outlast.api import labels
from outlast.api.notices import Notice
from outlast.api.objects import (
    CLAIM,
    STATEFUL_SET,
    WORKLOADS,
    Obj,
    Ref,
    dig,
    group_kind,
    is_terminating,
    key_of,
    owner_of,
    ref_of,
)
from outlast.decisions.ownership import SEALED, is_sealed, was_labelled_by_outlast
from outlast.kube.errors import ApiError
from outlast.kube.resources import CLAIMS, SECRETS
from outlast.lifecycle.objects.delete import locate
from outlast.lifecycle.objects.ownership import is_ours, why_not_adopted
from outlast.lifecycle.site import Site
from outlast.manifests.ordering import is_kept
from outlast.rendering import generated

_NAMED = 8


async def inherited_passwords(site: Site, rendered: list[Obj]) -> dict[str, str]:
    """Find the generated secrets of each Operand whose claim or StatefulSet this one adopts."""
    found: dict[str, str] = {}
    for obj in (obj for obj in rendered if site.spec.adopt and group_kind(obj) in (CLAIM, STATEFUL_SET)):
        live = await site.api.get(await site.api.discovery.resource_of(obj), *key_of(obj))
        if live and (former := owner_of(live)) and former != site.key and not why_not_adopted(site, live):
            for secret in await site.api.list(
                SECRETS, site.key.namespace, labels=labels.owner_selector(*former), keep=was_labelled_by_outlast
            ):
                found |= {id: text for id, text in generated.read_back(secret).items() if id.startswith("secret:")}
    return found


async def has_moved(site: Site) -> bool:
    """Whether another Operand has adopted one of its workloads. Its teardown Jobs would then harm that one."""
    revision = site.record.healthy or site.record.current
    for obj in revision.objects if revision else ():
        live = await site.find(obj) if group_kind(obj) in WORKLOADS else None
        if live and owner_of(live) not in (None, site.key) and not is_ours(site, live):
            return True
    return False


async def seal_kept(site: Site) -> None:
    """At the end of a teardown, mark what an Operand with `adopt` keeps in its namespace.

    The next Operand of that name must then adopt it too, so it stays closed to those who may not.
    """
    for ref, entry in site.record.entries().items() if site.spec.adopt else ():
        found = await locate(site, ref, entry, trust_view=True) if ref.namespace == site.key.namespace else None
        if found and not is_sealed(found[1]) and not is_terminating(found[1]):
            metadata = {"uid": found[1]["metadata"]["uid"], "annotations": {labels.DIGEST: SEALED}}
            if entry.keep or is_kept(found[1]):
                await site.api.patch(found[0], ref.namespace, ref.name, {"metadata": metadata})


async def kept_notices(site: Site) -> tuple[Notice, ...]:
    """At the end of a teardown, name what stays."""
    kept = await _claims_of_stateful_sets(site)
    for ref, entry in site.record.entries().items():
        with suppress(ApiError):  # the teardown is done, and must not fail for a message
            found = await locate(site, ref, entry, trust_view=True)
            if found and (entry.keep or is_kept(found[1])) and not is_terminating(found[1]):
                kept.append(ref)
    if not kept:
        return ()
    kept.sort(key=lambda ref: (ref.group_kind != CLAIM, ref))
    named = ", ".join(map(str, kept[:_NAMED])) + (f" and {len(kept) - _NAMED} more" if len(kept) > _NAMED else "")
    return (Notice("Kept", f"these stay until you delete them, or an Operand takes them again: {named}"),)


async def _claims_of_stateful_sets(site: Site) -> list[Ref]:
    """Kubernetes makes these, so they are in no inventory."""
    names: dict[str, set[str]] = {}
    for obj in (obj for revision in site.record.revisions for obj in revision.objects):
        for template in dig(obj, "spec", "volumeClaimTemplates") or () if group_kind(obj) == STATEFUL_SET else ():
            namespace, name = key_of(obj)
            names.setdefault(namespace, set()).add(f"{dig(template, 'metadata', 'name')}-{name}")
    found: list[Ref] = []
    for namespace, prefixes in names.items():
        with suppress(ApiError):
            async for claims, _ in site.api.pages(CLAIMS, namespace, metadata_only=True):
                found += (ref_of(claim) for claim in claims if _stays(claim, prefixes))
    return found


def _stays(claim: Obj, prefixes: set[str]) -> bool:
    is_going = is_terminating(claim) or claim["metadata"].get("ownerReferences")
    return re.sub(r"-[0-9]+$", "", claim["metadata"]["name"]) in prefixes and not is_going
