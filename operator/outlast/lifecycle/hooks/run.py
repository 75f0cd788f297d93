"""Taking one step of a run of hooks."""

from contextlib import suppress
from dataclasses import dataclass

from outlast.api import labels
from outlast.api.errors import HookFailed, OwnershipConflict, Refused, StepError
from outlast.api.notices import Notice
from outlast.api.objects import CRD, JOB, Obj, Ref, annotation, dig, group_kind, is_terminating, key_of, ref_of
from outlast.api.record import HookRun, Record, Revision
from outlast.decisions.health.builtin import assess, job_outcome
from outlast.decisions.hooks import runs, steps
from outlast.decisions.operand import inventory
from outlast.kube.errors import ApiError
from outlast.kube.resources import JOBS, Resource
from outlast.lifecycle.hooks import adoption
from outlast.lifecycle.hooks.failures import why_it_failed
from outlast.lifecycle.objects import jobs, ownership, write
from outlast.lifecycle.objects.delete import locate
from outlast.lifecycle.objects.refusals import refused
from outlast.lifecycle.site import Site
from outlast.rendering.helm.hooks import Hook


@dataclass(frozen=True)
class Stepped:
    """What a step did. With `to_record`, save that and take the next; otherwise the run stands still for now."""

    to_record: Record | None = None
    waiting: str = ""
    running: Obj | None = None  # the hook that is waited for
    error: StepError | None = None
    notices: tuple[Notice, ...] = ()


async def take(site: Site, revision: Revision, step: steps.Step) -> Stepped:
    """Take one step of the hooks. A step may be taken again after a crash, and then does nothing twice."""
    record, run = site.record, site.record.hook_run
    assert run
    try:
        match step:
            case steps.Open():
                return Stepped(await adoption.open_install(site, revision, run))
            case steps.Run(hook):
                return await _run(site, revision, run, hook)
            case steps.Tidy():
                if not revision.revoked:
                    await _rewrite(site, revision, run)
                return Stepped(await _tidy(site, run))
            case steps.Wait(why):
                return Stepped(waiting=why)
            case steps.Report(failure):
                raise HookFailed(failure)
            case steps.Close():
                return Stepped(record.but(hook_run=None))
    except ApiError as error:
        if error.conflict:
            raise
        problem: StepError = Refused(site.redact(f"the {run.operation} hooks: {error}"), transient=error.transient)
        if isinstance(step, steps.Run):
            problem = refused(step.hook.manifest, error, revision, site.record)
            problem.args = (f"the {run.event} hook {problem}",)
    except OwnershipConflict as error:
        problem = OwnershipConflict(f"the {run.event} hook {error}") if isinstance(step, steps.Run) else error
    except HookFailed as error:
        problem = error
    return Stepped(waiting=str(problem), error=problem)


async def _run(site: Site, revision: Revision, run: HookRun, hook: Hook) -> Stepped:
    ref, resource = ref_of(hook.manifest), await write.resource_for(site, hook.manifest)
    await site.find(hook.manifest)  # starts the watch that sees it end
    if runs.entered(site.record, [hook.manifest]) is not site.record:
        return Stepped(await _entered(site, revision, run, hook))
    # The mark tells this run's object from an earlier one, also after a crash that came before the next save.
    mark, named = f"{run.event} {run.finished} {run.started:.3f}", f"the {run.event} hook {ref}"
    live = await site.api.get(resource, ref.namespace, ref.name)
    if not (live and ownership.is_ours(site, live) and annotation(live, labels.HOOK_RUN) == mark):
        if live and await _lingers_after_making_way(site, resource, hook, live):
            return Stepped(waiting=f"waiting for an earlier {ref} to go, before the {run.event} hook")
        live = await write.send(
            site, resource, _to_send(hook.manifest, mark), None if runs.is_replaced(site.record, hook) else live
        )
    has_succeeded = _has_succeeded(live)
    if has_succeeded is None:
        return Stepped(waiting=f"waiting for the {run.event} hook {ref.kind} {ref.name}", running=live)
    if has_succeeded:
        notices = (
            (Notice("HookSucceeded", f"{named} has finished"),) if ref.group_kind in runs.RUN_TO_COMPLETION else ()
        )
        return Stepped(site.record.but(hook_run=runs.succeeded(run, revision)), notices=notices)
    where = f" ({hook.origin})" if hook.origin else ""
    failure = site.redact(f"{named}{where} {await why_it_failed(site, live)}")
    return Stepped(site.record.but(hook_run=runs.failed(run, revision, failure)))


async def _entered(site: Site, revision: Revision, run: HookRun, hook: Hook) -> Record:
    """The record with this hook in its inventory and, to save writes, the later ones whose kinds can be looked up."""
    manifests = []
    for later in runs.hooks_for(revision, run.event)[run.finished + 1 :]:
        with suppress(ApiError):  # its turn will report it
            await site.find(later.manifest)
            manifests.append(later.manifest)
    return runs.entered(site.record, [*manifests, hook.manifest])


async def _lingers_after_making_way(site: Site, resource: Resource, hook: Hook, old: Obj) -> bool:
    """Delete the object that has the hook's name, if it is to be replaced. Raises OwnershipConflict."""
    if await ownership.may_adopt(site, resource, old):
        await adoption.label(site, resource, old)  # so that the watch sees it go
    if is_terminating(old):
        return True
    if not runs.is_replaced(site.record, hook):
        return False
    is_running = group_kind(old) == JOB and job_outcome(old) is None  # then its pods go first: two must never overlap
    lingering = await site.api.delete(
        resource, *key_of(old), propagation="Foreground" if is_running else "Background", uid=old["metadata"]["uid"]
    )
    return lingering is not None


def _to_send(manifest: Obj, mark: str) -> Obj:
    if group_kind(manifest) == JOB and "spec" in manifest:
        manifest = jobs.without_ttl(manifest)
    annotations = {**manifest["metadata"]["annotations"], labels.HOOK_RUN: mark}
    return {**manifest, "metadata": {**manifest["metadata"], "annotations": annotations}}


def _has_succeeded(live: Obj) -> bool | None:
    """Whether a hook succeeded, or None until it has ended. All but a Job, Pod or CRD succeed by existing."""
    if group_kind(live) == CRD:
        return {"Healthy": True, "Unhealthy": False}.get(assess(live).state)
    if group_kind(live) not in runs.RUN_TO_COMPLETION:
        return True
    state = job_outcome(live) if group_kind(live) == JOB else dig(live, "status", "phase")
    return state != "Failed" if state in ("Complete", "Succeeded", "Failed") else None


async def _rewrite(site: Site, revision: Revision, run: HookRun) -> None:
    """Write renewed certificates into the objects that hooks made. One that a delete policy removed stays deleted."""
    for ref, manifest in {ref_of(manifest): manifest for manifest in revision.hooks}.items():
        entry = site.record.inventory.get(ref.id)
        if ref.id in run.outdated and entry and entry.hook and (found := await locate(site, ref, entry)):
            resource, live = found
            await write.send(site, resource, _to_send(manifest, annotation(live, labels.HOOK_RUN) or ""), live)


async def _tidy(site: Site, run: HookRun) -> Record:
    record, gone = site.record, []
    for id in (*run.doomed, *run.expiring):
        ref, entry = Ref.from_id(id), record.inventory.get(id)
        if entry is None or runs.is_also_an_object(record, ref):
            continue
        found = await locate(site, ref, entry)
        if found and id in run.expiring:
            await site.api.patch(JOBS, ref.namespace, ref.name, {"spec": {"ttlSecondsAfterFinished": run.expiring[id]}})
        elif found is None or not await site.api.delete(
            found[0], ref.namespace, ref.name, propagation="Background", uid=found[1]["metadata"]["uid"]
        ):
            gone.append(ref)
    return inventory.without(record, gone).but(hook_run=runs.tidied(run))
