"""Following watched objects until an outcome, with live progress on stderr."""

import asyncio
import logging
from collections.abc import Callable, Iterator, Sequence
from contextlib import AsyncExitStack, contextmanager, suppress
from dataclasses import dataclass

from rich.console import Group, RenderableType
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.spinner import Spinner

from outlast.cli import output
from outlast.cli.exits import Exit, Failure
from outlast.kube.informer import Informer

_FRAME = 0.1  # a fleet changes faster than anyone reads, and each look decodes all of it


@dataclass(frozen=True)
class State:
    headline: str
    outcome: Exit | None = None  # None while it goes on
    details: tuple[str, ...] = ()
    fraction: float | None = None


async def follow(
    informers: Sequence[Informer], changed: asyncio.Event, look: Callable[[], State], timeout: float
) -> str:
    """Call `look` at every change until it has an outcome. Returns the headline of a good one; raises a bad one."""
    logging.getLogger("outlast.kube").setLevel(logging.ERROR)  # an informer's trouble is shown as progress
    state = State("waiting")
    async with AsyncExitStack() as stack:
        for informer in informers:
            await (await stack.enter_async_context(informer)).synced()
        with display() as show, suppress(TimeoutError):
            async with asyncio.timeout(timeout):
                while True:
                    changed.clear()
                    if (state := look()).outcome is not None:
                        break
                    trouble = next((informer.error for informer in informers if informer.error), None)
                    show(State(f"retrying: {trouble}") if trouble else state)
                    await asyncio.sleep(_FRAME)
                    with suppress(TimeoutError):  # an informer does not announce that it has lost the server
                        async with asyncio.timeout(2):
                            await changed.wait()
    account = "\n  ".join((state.headline, *state.details))
    if state.outcome is None:
        raise Failure(f"gave up waiting after {timeout:g}s: {account}", Exit.TIMEOUT)
    if state.outcome is not Exit.OK:
        raise Failure(account, state.outcome)
    return account


@contextmanager
def display() -> Iterator[Callable[[State], None]]:
    """Redraws in a terminal. In a log it prints each line once, when it appears."""
    screen = output.console(err=True)
    if not screen.is_terminal:
        shown: set[str] = set()

        def log(state: State) -> None:
            lines = [state.headline, *(f"  {detail}" for detail in state.details)]
            for line in lines:
                if line not in shown:
                    output.note(line)
            shown.clear()
            shown.update(lines)

        yield log
        return
    spinner = Spinner("dots")
    with Live(spinner, console=screen, transient=True, redirect_stdout=False) as live:

        def draw(state: State) -> None:
            spinner.update(text=output.styled(state.headline))
            parts: list[RenderableType] = [spinner, *(output.styled(f"  {d}", "dim") for d in state.details)]
            if state.fraction is not None:
                parts.append(ProgressBar(total=1, completed=state.fraction, width=40))
            live.update(Group(*parts))

        yield draw
