"""The actions by which a pass chooses its revision. They write nothing, so a command can take them to look ahead."""

from dataclasses import replace
from functools import partial

from outlast.api.errors import OwnershipConflict, Refused, StepError
from outlast.api.notices import Notice
from outlast.api.objects import Obj, ref_of
from outlast.decisions.operand import effects
from outlast.decisions.operand.actions import Amend, Begin, DryRun, Hold, Keep, Rebuild, Render
from outlast.decisions.operand.decide import decide
from outlast.decisions.operand.facts import Observation
from outlast.decisions.operand.proposals import Inputs
from outlast.lifecycle import revise
from outlast.lifecycle.observe import World, observe
from outlast.lifecycle.policies import render_with_policies
from outlast.lifecycle.rebuild import has_strangers, rebuild
from outlast.lifecycle.rehearse import rehearse
from outlast.lifecycle.site import Site
from outlast.sandbox.pool import Sandbox


async def rebuilt(site: Site, seen: Observation, world: World) -> Observation:
    """Rebuild the record and observe everything anew, since what runs decides which version is chosen."""
    record = await rebuild(site.api, seen.record, seen.operand, seen.visited)
    notices = []
    if record.rebuilt and record.current and record.current is not seen.record.current:
        what = "was older than what runs" if seen.is_stored else "was lost"
        message = f"the record {what}, and is rebuilt from {len(record.inventory)} labelled objects"
        notices.append(Notice("RecordRebuilt", message, warning=True))
    anew = await observe(site.with_record(record), seen.operand, world, is_stored=seen.is_stored)
    return effects.did(replace(anew, visited=seen.visited), Rebuild(), None, *notices)


async def rendered(site: Site, seen: Observation, action: Render, world: World, sandbox: Sandbox) -> Observation:
    assert isinstance(seen.inputs, Inputs)
    try:
        render = partial(revise.render, site, sandbox, await world.template(action.offer), action.offer.digest)
        revision = await render_with_policies(render, seen.inputs, seen.proposals[0].change)
    except StepError as error:
        return effects.rendered(seen, error)
    # An Operand with no record may have objects already: kept ones, or ones restored from a backup.
    if not (seen.is_stored and seen.record.inventory):
        # Only the render tells in which other namespaces to look, so a rebuild that found nothing gets a second try.
        visited = frozenset(ref_of(obj).namespace for obj in revision.objects) - {"", site.key.namespace}
        may_find = Rebuild not in seen.done or (bool(visited) and not seen.visited and not seen.record.rebuilt)
        if may_find and await has_strangers(site, revision.objects):
            return replace(seen, has_strangers=True, visited=visited, done=seen.done - {Rebuild})
    return effects.rendered(seen, revision)


async def rehearsed(site: Site, seen: Observation, action: DryRun) -> Observation:
    try:
        async for _ in rehearse(site, action.revision, everything=False):
            pass
    except (Refused, OwnershipConflict) as error:
        return effects.rehearsed(seen, error)
    return effects.rehearsed(seen, None)


async def foresee(site: Site, operand: Obj, world: World, sandbox: Sandbox) -> tuple[Site, Observation]:
    """Decide as the operator would until a revision is chosen. The dry run is left to the caller, who wants its result.

    Returns the site as it is today, with its record rebuilt if need be, and the observation after the choice.
    """
    seen = await observe(site, operand, world, is_stored=True)
    while True:
        match action := decide(seen):
            case Rebuild():
                seen = await rebuilt(site, seen, world)
                site = site.with_record(seen.record)
            case Render():
                seen = await rendered(site, seen, action, world, sandbox)
            case DryRun():
                seen = effects.rehearsed(seen, None)
            case Keep() | Hold() | Amend() | Begin():
                seen = effects.taken(seen, action)
            case _:
                return site, seen
