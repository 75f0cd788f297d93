"""Finding the policy that is to blame for a render that fails."""

from collections.abc import Awaitable, Callable
from dataclasses import replace

from outlast.api.errors import InvalidValues, PolicyDoesNotFit, RenderFailed
from outlast.api.record import Revision
from outlast.decisions.operand.proposals import Change, Inputs

Render = Callable[[Inputs], Awaitable[Revision]]


async def render_with_policies(render: Render, inputs: Inputs, change: Change | None) -> Revision:
    """Raises PolicyDoesNotFit if a change fails, or if the render would work without the last so many policies."""
    try:
        return await render(inputs.after(change) if change else inputs)
    except (InvalidValues, RenderFailed) as error:
        if error.retry:
            raise
        if change:
            raise PolicyDoesNotFit(f"{change} does not fit: {error}", change.name) from None
        cause = error
        for index, shape in reversed(list(enumerate(inputs.policies))):
            if shape.spec.keys().isdisjoint({"values", "patches"}):
                continue
            try:
                await render(replace(inputs, policies=inputs.policies[:index]))
            except (InvalidValues, RenderFailed) as earlier:
                cause = earlier
            else:
                raise PolicyDoesNotFit(f"OperandPolicy {shape.name} does not fit: {cause}", shape.name) from None
        raise
