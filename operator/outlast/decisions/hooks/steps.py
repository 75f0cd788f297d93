"""The next step of a run of hooks."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

from outlast.api.objects import Obj, Ref, ref_of
from outlast.api.record import HookRun, Revision
from outlast.decisions.health.builtin import assess
from outlast.decisions.hooks.runs import goes_first, hooks_for, never_began
from outlast.rendering.helm.hooks import Hook


@dataclass(frozen=True)
class Open:
    """Begin. An install first finds out that it is one: its objects may be there to adopt, or be someone else's."""


@dataclass(frozen=True)
class Run:
    """Create the hook unless this run has already, and see whether it has ended."""

    hook: Hook


@dataclass(frozen=True)
class Tidy:
    """Delete what the policies doom, give finished Jobs their time to live, and rewrite what a renewal has outdated."""


@dataclass(frozen=True)
class Wait:
    """Do nothing in this pass."""

    why: str


@dataclass(frozen=True)
class Report:
    """Do nothing until the next revision: a hook has failed."""

    failure: str


@dataclass(frozen=True)
class Close:
    """Take the run out of the record."""


Step = Open | Run | Tidy | Wait | Report | Close


def next_step(
    run: HookRun, revision: Revision, wanted: Sequence[Obj], live: Mapping[Ref, Obj], *, paused: bool = False
) -> Step:
    """The next step for an Operand that is not being deleted. `live` are those of `wanted` that are applied."""
    if run.operation == "delete":  # an earlier Operand of this name was let go in mid-teardown
        return Close()
    if run.is_untidy and not paused:
        return Tidy()
    if run.failure:
        return Report(run.failure)
    if paused:
        return Wait(f"the {run.operation} hooks have not finished")
    if not run.is_open:
        return Open()
    hooks = hooks_for(revision, run.event)
    if run.finished >= len(hooks):
        return Close()
    for obj in wanted:
        ref = ref_of(obj)
        # Like Helm without --wait, it does not wait for health: a post-install hook may be what the pods lack.
        is_missing = run.part == "post" and ref not in live
        if is_missing or (goes_first(obj, revision) and (ref not in live or assess(live[ref]).state != "Healthy")):
            return Wait(f"the {run.event} hooks wait for {ref}")
    return Run(hooks[run.finished])


def next_delete_step(run: HookRun | None, revision: Revision, part: Literal["pre", "post"]) -> Step | None:
    """The next step of a teardown's hooks, or None if the teardown may go on.

    It asks for `pre` before it deletes anything, and for `post` afterwards.
    """
    if run and never_began(run):  # the objects may be someone else's
        return None
    hooks = hooks_for(revision, f"{part}-delete")
    if run is None or run.operation != "delete":
        return Open() if hooks else None
    if run.is_untidy:
        return Tidy()
    if run.failure:
        return Report(run.failure)
    if run.part != part:
        return None
    if run.is_open:
        return Run(hooks[run.finished])
    return Open() if hooks else None
