"""What the commands that change a resource have in common: asking for a pass, and waiting for its outcome."""

import asyncio
from collections.abc import Callable, Sequence
from datetime import UTC, datetime
from functools import partial

from outlast.admin.presence import operator_is_running
from outlast.api import labels
from outlast.api.objects import Obj, annotation, condition_of, dig
from outlast.cli import output
from outlast.cli.exits import Exit
from outlast.cli.progress import State, follow
from outlast.cli.targets import Target, fetch
from outlast.kube.client import Api
from outlast.kube.informer import Informer
from outlast.kube.resources import POLICIES, TEMPLATES


def token() -> str:
    """A value for an annotation that asks the operator for something. Each request needs a new one."""
    return datetime.now(UTC).isoformat(timespec="microseconds").replace("+00:00", "Z")


async def request_pass(api: Api, target: Target, annotations: dict[str, str] | None = None) -> Obj:
    patch = {"metadata": {"annotations": {labels.REQUESTED_AT: token(), **(annotations or {})}}}
    return await api.patch(target.resource, target.namespace, target.name, patch)


def is_handled(obj: Obj) -> bool:
    """Whether the status describes today's spec and the latest request."""
    requested = annotation(obj, labels.REQUESTED_AT)
    current = (dig(obj, "status", "observedGeneration") or 0) >= obj["metadata"]["generation"]
    return current and requested in (None, "", dig(obj, "status", "lastHandledReconcileAt"))


def holding(obj: Obj, type: str) -> Obj | None:
    """The condition of this type, if it is True."""
    condition = condition_of(obj, type)
    return condition if condition and condition["status"] == "True" else None


def latest_revision(operand: Obj) -> Obj:
    return next(iter(dig(operand, "status", "history") or ()), {})


def has_given_up(obj: Obj) -> bool:
    """Whether waiting is of no use: it is stalled, or the dry run has refused its revision and will do so again."""
    refused = (
        latest_revision(obj).get("outcome") == "Failed" and dig(condition_of(obj, "Ready"), "reason") == "ApplyFailed"
    )
    return refused or holding(obj, "Stalled") is not None


def described(condition: Obj) -> str:
    return ": ".join(part for part in (condition["reason"], condition.get("message")) if part)


def tell(message: str, format: str | None) -> None:
    """Say what was done. With -o it goes to stderr, so that stdout holds only the data."""
    output.say(message, err=format is not None)


async def conclude(
    api: Api,
    changed: Sequence[tuple[Target, Obj]],
    wait: float | None,
    format: str | None,
    *,
    quiet: bool = False,
    must_move: bool = False,
) -> None:
    """Honour --wait and -o for resources that were just written."""
    if changed and await operator_is_running(api) is False:
        output.warn("no operator is running, so nothing happens until one is")
    results = []
    for target, written in changed:
        if wait is None:
            results.append(written)
            continue
        if target.resource == TEMPLATES:
            from outlast.cli.fleet import wait_for_fleet

            tell(await wait_for_fleet(api, written, wait), format)
        else:
            outcome = await follow_one(api, target, partial(progress_of, target, must_move=must_move), wait)
            if not quiet:
                tell(outcome, format)
        results.append(await fetch(api, target))
    if format:
        for result in results:
            result["metadata"].pop("managedFields", None)
        output.print_data(
            results[0] if len(results) == 1 else {"apiVersion": "v1", "kind": "List", "items": results}, format
        )


async def follow_one(api: Api, target: Target, judge: Callable[[Obj | None], State], timeout: float) -> str:
    """Watch one resource until `judge`, which gets None once it is deleted, finds an outcome. See `follow`."""
    changed = asyncio.Event()
    one = f"metadata.name={target.name}"
    informer = Informer(api, target.resource, lambda *_: changed.set(), namespace=target.namespace, fields=one)
    return await follow([informer], changed, lambda: judge(informer.get(target.namespace, target.name)), timeout)


def progress_of(target: Target, live: Obj | None, *, must_move: bool = False) -> State:
    """Say how far a resource has come, for --wait.

    With `must_move`, an upgrade that cannot go ahead is a failure, even of an Operand that is Ready.
    """
    if live is None:
        return State(f"{target} was deleted", Exit.NO)
    ready = condition_of(live, "Ready")
    if ready is None or not is_handled(live):
        return State(f"{target.name}: waiting for the operator")
    if live["spec"].get("suspend"):
        return State(f"{target}: the operator has seen that it is suspended", Exit.OK)
    pending = holding(live, "UpgradePending") or {"reason": ""}
    if pending["reason"] == "AwaitingRollout":
        return State(f"{target.name}: {described(pending)}")
    if ready["reason"] == "RolledBack" and latest_revision(live).get("outcome") == "Progressing":
        return State(f"{target.name}: rolling back")  # how far it gets is part of the outcome
    if has_given_up(live):
        return State(f"{target}: {described(ready)}", Exit.NO)
    if target.resource == POLICIES and (dig(live, "status", "updating") or dig(live, "status", "waiting")):
        return State(f"{target.name}: {ready.get('message')}")
    is_stuck = pending["reason"] in ("RolloutHalted", "ValuesDoNotFit", "AwaitingWindow", "Frozen")
    if is_stuck and must_move:
        return State(f"{target}: {described(pending)}", Exit.NO)
    if ready["status"] == "True":
        why = (f"it stays on this version ({pending['reason']})",) if is_stuck else ()
        return State(f"{target} is Ready: {ready.get('message', '')}", Exit.OK, why)
    return State(f"{target.name}: {ready.get('message') or ready['reason']}")
