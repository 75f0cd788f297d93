"""Rendering a chart as the next revision of a release, and carrying its random values from one to the next."""

import asyncio
import time
from collections.abc import Sequence
from dataclasses import replace

from outlast.api.errors import InvalidValues
from outlast.api.objects import SECRET, ref_of
from outlast.api.record import ChartState, Record, Revision
from outlast.decisions.handover import predates_adoption
from outlast.kube.resources import CONFIG_MAPS, SECRETS
from outlast.lifecycle.charts.lookups import ClusterReader
from outlast.lifecycle.site import Site
from outlast.rendering import generated
from outlast.rendering.helm.runs import Kind
from outlast.rendering.request import Memory, Release, Rendering, Request
from outlast.sandbox.pool import Sandbox

Steps = Sequence[tuple[float, dict[str, list[str]]]]


async def release_of(site: Site, attempt: str) -> Release:
    """What the Operand's past means for the chart."""
    record = site.record
    states = [revision.chart for revision in reversed(record.revisions) if revision.chart]
    states = [] if predates_adoption(record, site.spec) else states
    upgrade = record.healthy is not None or any(state.upgrade for state in states)
    return Release(
        upgrade=upgrade or (site.spec.adopt and await _has_helm_release(site)),
        memory={field: pieces for state in states for field, pieces in state.memory.items()},
        inherit=not states and (site.spec.adopt or record.rebuilt or record.current is not None),
        attempt=attempt,
        shelved=shelved_secrets(record),
    )


def shelved_secrets(record: Record) -> tuple[str, ...]:
    """The Secrets that were kept when a part of the chart was switched off. Its data still needs their passwords."""
    listed = {ref_of(obj) for revision in record.revisions for obj in (*revision.objects, *revision.hooks)}
    kept = (ref for ref, entry in record.entries().items() if entry.keep and ref.group_kind == SECRET)
    return tuple(ref.id for ref in kept if ref not in listed)


async def _has_helm_release(site: Site) -> bool:
    selector = f"owner=helm,name={site.key.name}"
    for storage in (SECRETS, CONFIG_MAPS):
        if await site.api.finds(storage, site.key.namespace, bool, labels=selector):
            return True
    return False


async def render(site: Site, sandbox: Sandbox, request: Request) -> Rendering:
    """Render a chart with a view of the cluster. Raises InvalidValues or RenderFailed.

    The operator never runs a `test` hook, so a broken one does not stop it.
    """
    served = (await site.api.discovery.survey()).resources.values()
    request = replace(request, kinds=tuple(map(Kind._make, served)), skips_broken_tests=True)
    reader, is_trial = ClusterReader(site, request.template), False
    # An object without Helm's annotations, such as a hook, is known to be adopted only once the chart has rendered it.
    try:
        rendering = await sandbox.render(request, reader)
    except InvalidValues:  # the chart may insist on finding it, in an upgrade
        if not reader.adoptable:
            raise
        rendering, is_trial = await sandbox.render(replace(request, release=Release()), reader), True
    rendered = {ref_of(obj) for obj in (*rendering.objects, *(hook.manifest for hook in rendering.hooks))}
    if is_trial or reader.adoptable & rendered:
        reader = ClusterReader(site, request.template, rendered)
        rendering = await sandbox.render(request, reader)
    return replace(rendering, looked_up=tuple(sorted(reader.borrowed)))


def state_after(site: Site, release: Release, rendering: Rendering) -> ChartState:
    """What a new revision remembers of its chart's render. A renewal that is under way carries on."""
    before = site.record.current.chart if site.record.current else None
    return _state(rendering.memory, before.steps if before else (), release.upgrade, time.time())


async def renewed(revision: Revision, now: float) -> Revision | None:
    """The revision with its chart's certificates one step on, and not yet stamped. None if no step is due."""
    state = revision.chart
    if state is None or state.renew_at is None or now < state.renew_at:
        return None
    from outlast.rendering.helm import renewal

    manifests, count = [*revision.objects, *revision.hooks], len(revision.objects)
    done = await asyncio.to_thread(renewal.renew, manifests, state.memory, state.steps, now)  # RSA is slow
    return revision.but(
        objects=done.objects[:count],
        hooks=done.objects[count:],
        chart=_state(done.memory, done.steps, state.upgrade, now),
        sensitive=[*revision.sensitive, *generated.disguises(done.keys)],
    )


def _state(memory: Memory, steps: Steps, upgrade: bool, now: float) -> ChartState:
    """Build a chart's state. Its due times are worked out here, so that a pass at rest reads no certificate."""
    state = ChartState(upgrade=upgrade, memory=memory, steps=list(steps))
    if not steps and not state.has_pem:
        return state
    from outlast.rendering.helm import renewal  # `cryptography` loads only with a certificate

    renew_at, renders = renewal.due_times(memory, steps)
    # One that is overdue after a render is kept by the chart itself, and another render would not help.
    return state.but(renew_at=renew_at, render_at=next((due for due in renders if due > now), None))
