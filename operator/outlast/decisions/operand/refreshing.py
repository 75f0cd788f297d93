"""Bringing a recorded revision's secrets and checksums up to date, which needs no template."""

from collections.abc import Mapping

from outlast.api import labels
from outlast.api.objects import WORKLOADS, annotation, dig, group_kind, ref_of
from outlast.api.record import Revision
from outlast.decisions.operand.facts import Observation
from outlast.decisions.outputs import renewed
from outlast.rendering import generated
from outlast.rendering.hardening import checksums


def refreshed(seen: Observation, revision: Revision, config: Mapping[str, str]) -> Revision:
    """The revision with today's generated values and this configuration: itself, if it has those already."""
    known = {**seen.record.generated, **seen.renewals}
    today = {id: known.get(id, value) for id, value in revision.generated.items()}
    today |= {id: value for id, value in seen.renewals.items() if f"crt:{id.partition(':')[2]}" in today}
    current = seen.record.current
    watched = checksums.watched_by(revision.objects, config, current.watched if current else {})
    if (today, watched) == (revision.generated, revision.watched):
        return revision
    objects = generated.refresh(revision.objects, revision.generated, today)
    spared = {
        ref_of(obj)
        for obj in objects
        if group_kind(obj) in WORKLOADS and annotation(obj, labels.ADOPTED)
        if checksums.watched_by([obj], watched) == checksums.watched_by([obj], revision.watched)
        if today == revision.generated and not dig(obj, "spec", "template", "metadata", "annotations", labels.CHECKSUM)
    }
    return renewed(revision, today).but(
        objects=checksums.stamp_digests(checksums.stamp_checksums(objects, watched, spared=spared)),
        hooks=checksums.stamp_digests(generated.refresh(revision.hooks, revision.generated, today)),
        generated=today,
        watched=watched,
        sensitive=[*revision.sensitive, *generated.disguises(set(today.values()) - set(revision.generated.values()))],
        rotations=seen.record.rotations,
        restored=False,
    )


def restamped(before: Revision, renewed: Revision) -> Revision:
    """The renewed revision with checksums that roll only the pods whose certificates changed."""
    spared = {
        ref_of(old)
        for old, new in zip(before.objects, renewed.objects, strict=True)
        if annotation(old, labels.ADOPTED)
        and not dig(old, "spec", "template", "metadata", "annotations", labels.CHECKSUM)
        if checksums.pod_digest(old, before.objects) == checksums.pod_digest(new, renewed.objects)
    }
    objects = checksums.stamp_checksums(renewed.objects, renewed.watched, spared=spared)
    hooks = checksums.stamp_digests(renewed.hooks)
    return renewed.but(objects=checksums.stamp_digests(objects), hooks=hooks, restored=False)


def renewal_due(revision: Revision) -> float | None:
    """When one of its certificates next needs the operator."""
    times = generated.renew_at(revision.generated), revision.chart_due
    return min((time for time in times if time is not None), default=None)
