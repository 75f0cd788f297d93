"""Deleting an object so that it can be created with fields that cannot be updated, and seeing to what it leaves."""

from dataclasses import replace
from functools import partial

from outlast.api.notices import Notice
from outlast.api.objects import (
    STATEFUL_SET,
    Obj,
    dig,
    group_kind,
    has_finalizer,
    key_of,
    owner_of,
    ref_of,
    selector_query,
)
from outlast.api.record import Revision
from outlast.decisions.health.builtin import assess
from outlast.decisions.updates import replacement
from outlast.kube.client import Api, Propagation
from outlast.kube.errors import ApiError
from outlast.kube.finalizers import drop_finalizer
from outlast.kube.resources import CLAIMS, PODS, Resource
from outlast.lifecycle.objects.outcome import Outcome
from outlast.lifecycle.site import Site


async def remove(api: Api, resource: Resource, manifest: Obj, live: Obj, fields: list[str]) -> tuple[Notice, ...]:
    """Delete the live object. Its pods stay if its successor will adopt them."""
    notices = [Notice("Replaced", f"{ref_of(live)} is replaced to change {', '.join(fields)}")]
    if group_kind(live) == STATEFUL_SET:
        notices += await _follow_templates(api, manifest)
    propagation: Propagation = "Orphan" if replacement.keeps_pods(manifest, live) else "Background"
    if owner_of(live) is None:  # it is being adopted, and without these labels no watch would see it go
        metadata = {"labels": manifest["metadata"]["labels"], "uid": live["metadata"]["uid"]}
        live = await api.patch(resource, *key_of(live), {"metadata": metadata})
    if has_finalizer(live):
        await drop_finalizer(api, resource, live)
    await api.delete(resource, *key_of(live), propagation=propagation, uid=live["metadata"]["uid"])
    return tuple(notices)


async def _follow_templates(api: Api, stateful_set: Obj) -> list[Notice]:
    """Grow a StatefulSet's existing claims to the size of their templates, and say how else they differ."""
    notices, template_of = [], partial(replacement.template_of, stateful_set=stateful_set)
    for claim in await api.list(CLAIMS, ref_of(stateful_set).namespace, keep=template_of):
        template = template_of(claim) or {}
        kept = replacement.lasting_differences(claim, template)
        if size := replacement.growth(claim, template):
            try:
                await api.patch(CLAIMS, *key_of(claim), {"spec": {"resources": {"requests": {"storage": size}}}})
                notices.append(Notice("Resized", f"{ref_of(claim)} grows to {size}"))
            except ApiError as error:
                if error.transient:
                    raise
                kept.append(f"its size ({error})")
        if kept:
            advice = "to have it made anew, without its data, delete it and its pod"
            notices.append(Notice("ClaimKept", f"{ref_of(claim)} keeps {', '.join(kept)}; {advice}", warning=True))
    return notices


async def roll_misfits(site: Site, revision: Revision, outcome: Outcome) -> Outcome:
    """Take one step in replacing the pods that an applied StatefulSet has inherited, and that its controller cannot.

    While any is left, a StatefulSet that looks healthy does not count as applied.
    """
    api, live, previous = site.api, outcome.live, site.record.previous
    if live is None or revision.settled or not (revision.number > 1 or site.spec.adopt):  # a first install has none
        return outcome
    earlier = previous.by_ref().get(ref_of(live), live) if previous else live
    if not (revision.restored or replacement.is_replaceable(live) or replacement.is_replaceable(earlier)):
        return outcome
    pods = await api.list(PODS, ref_of(live).namespace, labels=selector_query(dig(live, "spec", "selector") or {}))
    if pod := replacement.next_to_go(live, pods):
        await api.delete(PODS, *key_of(pod), propagation="Background", uid=pod["metadata"]["uid"])
        outcome = outcome.telling(Notice("Restarted", f"{ref_of(pod)} is deleted: {ref_of(live)} cannot update it"))
    unfinished = replacement.misfits(live, pods) and assess(live).state == "Healthy"
    return replace(outcome, applied=False) if unfinished else outcome
