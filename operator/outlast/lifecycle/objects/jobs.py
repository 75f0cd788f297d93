"""Jobs run once for each manifest, however soon they are cleaned away."""

from outlast.api import labels
from outlast.api.objects import Obj, annotation, dig, is_terminating, key_of
from outlast.api.record import JobRun
from outlast.decisions.health.builtin import job_outcome
from outlast.kube.resources import JOBS
from outlast.lifecycle.installation import Installation

_TTL = "ttlSecondsAfterFinished"


def _stamp(job: Obj) -> str:
    return annotation(job, labels.DIGEST) or ""


def without_ttl(job: Obj) -> Obj:
    """The time to live is set only once the outcome is recorded, or the Job could vanish unseen and run again."""
    return {**job, "spec": {key: value for key, value in job["spec"].items() if key != _TTL}}


async def finished(installation: Installation, desired: Obj, live: Obj | None) -> Obj | None:
    """The Job as it ended, or None if it has yet to. Records an outcome that it sees for the first time."""
    run = installation.record.jobs.get(_stamp(desired))
    same = live is not None and _stamp(live) == _stamp(desired)
    if live and same and (outcome := job_outcome(live)) and (run is None or run.uid != live["metadata"]["uid"]):
        run = JobRun(uid=live["metadata"]["uid"], outcome=outcome, status=live["status"])
        installation.record.jobs[_stamp(desired)] = run
        await installation.save()
    if run is None or run.outcome == "Retry":
        return None
    if live and same:
        return live
    return {**desired, "metadata": {**desired["metadata"], "uid": run.uid}, "status": run.status}


async def expire(installation: Installation, desired: Obj, live: Obj) -> None:
    """For the Job that stands where a finished one belongs: let it be cleaned away."""
    ttl = dig(desired, "spec", _TTL)
    if _stamp(live) != _stamp(desired):  # a rolled-back revision's
        await _delete(installation, live)
    elif ttl is not None and dig(live, "spec", _TTL) is None and not is_terminating(live):
        await installation.api.patch(JOBS, *key_of(live), {"spec": {_TTL: ttl}})


async def make_way(installation: Installation, desired: Obj, live: Obj) -> bool:
    """Delete a Job that is to run again, or whose manifest has changed. True if it did."""
    run = installation.record.jobs.get(_stamp(desired))
    stale = _stamp(live) != _stamp(desired) or (run is not None and run.uid == live["metadata"]["uid"])
    if stale:
        await _delete(installation, live)
    return stale


async def _delete(installation: Installation, job: Obj) -> None:
    await installation.api.delete(JOBS, *key_of(job), propagation="Background", uid=job["metadata"]["uid"])
