"""Settling, at the start of a pass, what the Operand may adopt."""

from dataclasses import replace

from outlast.controllers.guard import Guard
from outlast.decisions.adoption import leave
from outlast.decisions.operand.facts import Observation
from outlast.decisions.operand.proposals import Inputs
from outlast.lifecycle.site import Site


async def permitted(guard: Guard, site: Site, seen: Observation) -> tuple[Site, Observation]:
    """The site with this pass's permit, and the observation with the leave in its record."""
    record, operand, given = seen.record, seen.operand, None
    if seen.spec.adopt:
        is_known = record.leave is not None and record.leave.stamp == leave.stamp_of(operand)
        if not is_known and (doubt := await guard.doubt(operand)):
            site, given = replace(site, permit=doubt), leave.suspended(record, operand)
        else:
            sources = leave.sources_digest(seen.inputs.sourced) if isinstance(seen.inputs, Inputs) else None
            given = leave.granted(record, operand, sources)
            site = replace(site, permit=leave.permit_of(given, operand))
    return site, seen if given == record.leave else replace(seen, record=record.but(leave=given))
