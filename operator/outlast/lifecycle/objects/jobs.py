"""Jobs run once for each manifest, however soon they are cleaned away."""

from outlast.api import labels
from outlast.api.objects import JOB, Obj, annotation, dig, group_kind, is_terminating, key_of
from outlast.api.record import JobRun, Record
from outlast.decisions.health.builtin import job_outcome
from outlast.kube.resources import JOBS
from outlast.lifecycle.site import Site

_TTL = "ttlSecondsAfterFinished"


def _stamp(job: Obj) -> str:
    return annotation(job, labels.DIGEST) or ""


def without_ttl(job: Obj) -> Obj:
    """The time to live is set only once the outcome is recorded, or the Job could vanish unseen and run again."""
    return {**job, "spec": {key: value for key, value in job["spec"].items() if key != _TTL}}


def note_outcome(site: Site, desired: Obj, live: Obj | None) -> Record | None:
    """The record with the outcome of a Job that has finished, if it lacks that yet."""
    run = site.record.jobs.get(_stamp(desired))
    if live is None or _stamp(live) != _stamp(desired) or (run and run.uid == live["metadata"]["uid"]):
        return None
    if (outcome := job_outcome(live)) is None:
        return None
    run = JobRun(uid=live["metadata"]["uid"], outcome=outcome, status=live["status"])
    return site.record.but(jobs=site.record.jobs | {_stamp(desired): run})


def finished(site: Site, desired: Obj, live: Obj | None) -> Obj | None:
    """The Job as it ended according to the record, or None if it has yet to."""
    run = site.record.jobs.get(_stamp(desired))
    same = live is not None and _stamp(live) == _stamp(desired)
    if run is None or run.outcome == "Retry":
        return None
    if live and same:
        return live
    return {**desired, "metadata": {**desired["metadata"], "uid": run.uid}, "status": run.status}


def is_evidence(site: Site, job: Obj) -> bool:
    """Whether this Job failed, and its revision was rolled back. It stays with its logs until the next revision."""
    current = site.record.current
    return current is not None and current.restored and group_kind(job) == JOB and job_outcome(job) == "Failed"


def _has_succeeded(job: Obj) -> bool:
    return job_outcome(job) == "Complete"


async def expire(site: Site, desired: Obj, live: Obj) -> None:
    """For the Job that stands where a finished one belongs: let it be cleaned away, unless it has failed."""
    ttl = dig(desired, "spec", _TTL)
    if _stamp(live) != _stamp(desired):  # a rolled-back revision's
        if not is_evidence(site, live):
            await _delete(site, live)
    elif ttl is not None and dig(live, "spec", _TTL) is None and _has_succeeded(live) and not is_terminating(live):
        await site.api.patch(JOBS, *key_of(live), {"spec": {_TTL: ttl}})


async def make_way(site: Site, desired: Obj, live: Obj) -> bool:
    """Delete a Job that is to run again, or whose manifest has changed. True if it did."""
    run = site.record.jobs.get(_stamp(desired))
    stale = _stamp(live) != _stamp(desired) or (run is not None and run.uid == live["metadata"]["uid"])
    if stale:
        await _delete(site, live)
    return stale


async def _delete(site: Site, job: Obj) -> None:
    await site.api.delete(JOBS, *key_of(job), propagation="Background", uid=job["metadata"]["uid"])
