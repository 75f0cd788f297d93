"""A run of hooks: which revisions have one, and how the record follows it. Each function returns a new value."""

import re
from collections.abc import Iterable

from outlast.api.objects import CRD, JOB, POD, Obj, Ref, dig, ref_of
from outlast.api.record import Entry, HookRun, Operation, Record, Revision
from outlast.manifests.ordering import is_kept, phase
from outlast.manifests.pods import account_of, pod_spec
from outlast.rendering.helm.hooks import Hook

RUN_TO_COMPLETION = (JOB, POD)
_IN_CRDS = re.compile(r"[^/]+/(charts/[^/]+/)*crds/")


def hooks_for(revision: Revision, event: str) -> list[Hook]:
    """A revision's hooks for one event, such as pre-upgrade, in running order."""
    hooks = (Hook.of(obj, revision.origins.get(ref_of(obj).id, "")) for obj in revision.hooks)
    return [hook for hook in hooks if event in hook.events]


def run_for(record: Record, revision: Revision, now: float) -> HookRun | None:
    """The run that a revision begins with. `record` is from before it began."""
    current, earlier = record.current, record.hook_run
    if current and current.inputs == revision.inputs:  # only certificates or checksums differ
        return _with_renewals(earlier, current, revision, now)
    operation = _operation(record, revision)
    run = HookRun(operation=operation or "upgrade", started=now, is_open=operation != "install")
    if current and earlier and earlier.operation != "delete":
        earlier = earlier if earlier.failure else failed(earlier, current, "it was given up")
        run = run.but(doomed=earlier.doomed, expiring=earlier.expiring, outdated=earlier.outdated)
    # Every install is followed, even with no hooks of its own, to know whether the delete hooks have anything to undo.
    if operation == "install" and revision.hooks:
        return run
    run = _at_first_event(run, revision) if operation else run.but(part="done")
    return None if run.part == "done" and not run.is_untidy else run


def _with_renewals(run: HookRun | None, before: Revision, after: Revision, now: float) -> HookRun | None:
    """The run for a revision in which only certificates or checksums have changed.

    No hook runs, but a Secret that one made must get its new certificate along with those who trust it.
    """
    changed = (ref_of(manifest) for manifest in after.hooks if manifest not in before.hooks)
    if not (outdated := [ref.id for ref in changed if ref.group_kind not in RUN_TO_COMPLETION]):
        return run
    run = run or HookRun(operation="upgrade", part="done", started=now)
    return run.but(outdated=list(dict.fromkeys([*run.outdated, *outdated])))


def _operation(record: Record, revision: Revision) -> Operation | None:
    current, earlier = record.current, record.hook_run
    if revision.restored:
        return "rollback"
    if current and not current.is_rendered:  # the record was lost, so only another version is known to be a change
        return None if revision.version == current.version else "upgrade"
    if current is None or current.package != revision.package or (earlier and never_began(earlier)):
        return "install"
    return "upgrade" if record.healthy or (revision.chart and revision.chart.upgrade) else "install"


def _at_first_event(run: HookRun, revision: Revision) -> HookRun:
    parts = (part for part in ("pre", "post") if hooks_for(revision, f"{part}-{run.operation}"))
    return run.but(part=next(parts, "done"))


def still_to_run(run: HookRun, revision: Revision) -> dict[str, list[Hook]]:
    """The hooks that this run has yet to finish, by event and in order."""
    events = {"pre": ("pre", "post"), "post": ("post",), "done": ()}[run.part]
    found = {event: hooks_for(revision, event) for event in (f"{part}-{run.operation}" for part in events)}
    found = {event: hooks[run.finished if event == run.event else 0 :] for event, hooks in found.items()}
    return {event: hooks for event, hooks in found.items() if hooks}


def never_began(run: HookRun) -> bool:
    """Whether it is an install that has not yet made sure that the objects are free for it."""
    return run.operation == "install" and not run.is_open


def opened(run: HookRun, revision: Revision) -> HookRun:
    return _at_first_event(run.but(is_open=True), revision)


def succeeded(run: HookRun, revision: Revision) -> HookRun:
    """The run after its next hook has ended well.

    As in Helm, hook-succeeded deletes nothing until the event is over.
    """
    run, hooks = run.but(finished=run.finished + 1), hooks_for(revision, run.event)
    if run.finished < len(hooks):
        return run
    return moved_on(_tidied_later(run, [(hook, "hook-succeeded") for hook in reversed(hooks)]))


def moved_on(run: HookRun) -> HookRun:
    """The run at its next event. The post-delete hooks are opened only once the objects have gone."""
    part = "post" if run.part == "pre" else "done"
    return run.but(part=part, finished=0, failure="", is_open=run.event != "pre-delete")


def is_past_the_objects(run: HookRun | None) -> bool:
    """Whether a teardown has deleted the ordinary objects, and so has reached its post-delete hooks."""
    return run is not None and run.operation == "delete" and run.part != "pre" and run.is_open


def failed(run: HookRun, revision: Revision, message: str) -> HookRun:
    """The run after its next hook has failed. The hooks before it are deleted as if the event had succeeded."""
    hooks = hooks_for(revision, run.event) if run.is_open else []
    ended = [(hook, "hook-failed") for hook in hooks[run.finished : run.finished + 1]]
    ended += [(hook, "hook-succeeded") for hook in reversed(hooks[: run.finished])]
    return _tidied_later(run, ended).but(failure=message)


def _tidied_later(run: HookRun, ended: Iterable[tuple[Hook, str]]) -> HookRun:
    """Note in the run what to delete or let expire. Each hook comes with the policy that would delete it now."""
    doomed, expiring = list(run.doomed), dict(run.expiring)
    for hook, policy in ended:
        ref, ttl = ref_of(hook.manifest), dig(hook.manifest, "spec", "ttlSecondsAfterFinished")
        if policy in hook.delete_policies and ref.group_kind != CRD:
            doomed.append(ref.id)
        elif ref.group_kind == JOB and isinstance(ttl, int):
            expiring[ref.id] = ttl
    return run.but(doomed=list(dict.fromkeys(doomed)), expiring=expiring)


def tidied(run: HookRun) -> HookRun:
    return run.but(doomed=[], expiring={}, outdated=[])


def goes_first(obj: Obj, revision: Revision) -> bool:
    """Whether an object is applied before any hook runs: it is from crds/, or a wrapper gave it a negative phase."""
    return phase(obj) < 0 or (phase(obj) == 0 and bool(_IN_CRDS.match(revision.origins.get(ref_of(obj).id, ""))))


def holds_objects(run: HookRun | None) -> bool:
    """Whether the current revision's objects must wait: for the pre- hooks, and for what their policies delete."""
    return run is not None and run.operation != "delete" and (run.part == "pre" or bool(run.doomed))


def holds_back(record: Record, revision: Revision, obj: Obj) -> bool:
    return holds_objects(record.hook_run) and not goes_first(obj, revision)


def is_also_an_object(record: Record, ref: Ref) -> bool:
    """Whether a hook has the name of an ordinary object, which running pods may need."""
    return not is_past_the_objects(record.hook_run) and any(ref in each.by_ref() for each in record.revisions)


def entered(record: Record, manifests: Iterable[Obj]) -> Record:
    """The record with these hooks in its inventory: itself, if it has them already."""
    objects = record.current.by_ref() if record.current else {}
    inventory = dict(record.inventory)
    for manifest in manifests:
        ref = ref_of(manifest)
        if ref in objects and ref.id in inventory:
            inventory[ref.id] = inventory[ref.id].but(reachable=True)
        else:
            entry = inventory.get(ref.id) or Entry(api_version="", pending=True)
            fresh = {"api_version": manifest["apiVersion"], "keep": is_kept(manifest), "phase": 0, "reachable": True}
            inventory[ref.id] = entry.but(**fresh, hook=True)
    return record if inventory == record.inventory else record.but(inventory=inventory)


def is_replaced(record: Record, hook: Hook) -> bool:
    """Whether what an earlier run left is deleted first, and not updated in place.

    A Job or Pod always is, or it would not run. Where Helm would lose data or the tokens of running pods, nothing is.
    """
    manifest, ref = hook.manifest, ref_of(hook.manifest)
    if ref.group_kind in RUN_TO_COMPLETION:
        return True
    is_needed = is_kept(manifest) or is_also_an_object(record, ref) or _is_account_in_use(record, ref)
    return "before-hook-creation" in hook.delete_policies and not is_needed


def _is_account_in_use(record: Record, ref: Ref) -> bool:
    beside = (obj for each in record.revisions for obj in each.objects if ref_of(obj).namespace == ref.namespace)
    return ref.kind == "ServiceAccount" and ref.name in map(account_of, filter(None, map(pod_spec, beside)))
