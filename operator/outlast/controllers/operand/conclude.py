"""What follows from how a revision is doing: it settles and is pruned, or it fails and is rolled back."""

import time
from enum import Enum, auto

from outlast.api.objects import STATEFUL_SET, Obj, dig, group_kind, is_terminating, key_of, label, ref_of
from outlast.api.operand import DEFAULT_TIMEOUT
from outlast.api.record import Revision
from outlast.api.times import seconds
from outlast.controllers.fleet import rollout_of, rollout_token
from outlast.controllers.operand.context import Pass, Services
from outlast.controllers.operand.judge import Verdict
from outlast.decisions import revisions
from outlast.kube.resources import PODS
from outlast.lifecycle.apply import Deployed
from outlast.lifecycle.installation import Notice
from outlast.lifecycle.objects.refusals import Refused
from outlast.lifecycle.prune import prune
from outlast.lifecycle.rollback import is_on_trial, way_back

_NEW_LEADER_GRACE = 60.0  # a revision cannot be blamed for the time that nobody was applying it


class Course(Enum):
    GOING_ON = auto()
    TIMED_OUT = auto()
    ROLLED_BACK = auto()


async def conclude(services: Services, this: Pass, revision: Revision, deployed: Deployed, verdict: Verdict) -> Course:
    installation, record = this.installation, this.record
    problem = str(deployed.errors[0]) if deployed.errors else verdict.problem() or deployed.shortfall
    if problem is None:
        if not revision.settled:
            revisions.settle(record, revision)
            await installation.save()
        if not installation.spec.suspend:
            await prune(installation, revision)
        return Course.GOING_ON
    if revision.settled or installation.spec.suspend:
        return Course.GOING_ON
    await _unstick(services, this, verdict.ailing)

    # A tenant's own rules and timeout can fail its revision, but say nothing about the release.
    upgrade = record.upgrade if record.upgrade and record.upgrade.version == revision.version else None
    rollout = rollout_of(this.template) if upgrade and this.template else None
    own_limit, fleet_limit = installation.spec.timeout, rollout.timeout if rollout else None
    release_at_fault = bool(deployed.errors or verdict.problem(by_template_alone=True))
    refused = is_on_trial(installation) and any(map(_is_final, deployed.errors))
    limit = min(own_limit, fleet_limit, key=seconds) if fleet_limit and release_at_fault else own_limit
    fleet_wait = _left(services, revision, fleet_limit or DEFAULT_TIMEOUT)
    if not refused and (wait := _left(services, revision, limit)) > 0:
        this.again_in(min(wait, fleet_wait) if upgrade and fleet_wait > 0 else wait)
        # While only its own rules are left to wait for, it holds no place in the rollout.
        if upgrade and not release_at_fault and (deployed.complete or fleet_wait <= 0):
            record.upgrade = None
            await installation.save()
        return Course.GOING_ON

    cause = installation.redact(problem if refused else f"not healthy after {limit}: {problem}")
    if upgrade and not upgrade.failed:
        evident = refused or fleet_wait <= 0 or (fleet_limit is None and verdict.health.state == "Unhealthy")
        upgrade.failed, upgrade.blamed = True, upgrade.was_healthy and release_at_fault and evident
        upgrade.rollout_token = rollout_token(this.template) if this.template else ""
    if restored := await way_back(installation, revision):
        revisions.roll_back(record, revision, restored, cause, time.time())
        await installation.save()
        services.metrics.rollbacks.inc()
        return Course.ROLLED_BACK
    if revisions.conclude(record, revision, "Failed", cause):
        await installation.save()
    return Course.TIMED_OUT


def _is_final(error: Exception) -> bool:
    return not (isinstance(error, Refused) and (error.transient or error.unserved or error.denied))


def _left(services: Services, revision: Revision, limit: str) -> float:
    allowed = seconds(limit)
    return max(revision.started + allowed, services.leading_since + min(allowed, _NEW_LEADER_GRACE)) - time.time()


async def _unstick(services: Services, this: Pass, ailing: list[Obj]) -> None:
    """A StatefulSet waits for ever on an unready pod of a template that has since been replaced. Delete that pod."""
    for workload in ailing:
        status = workload.get("status") or {}
        current = status.get("observedGeneration") == workload["metadata"].get("generation")
        if group_kind(workload) != STATEFUL_SET or not current or _is_manual(workload):
            continue
        wanted = (status.get("currentRevision"), status.get("updateRevision"))
        for pod in services.pods.unready(ref_of(workload)):
            if label(pod, "controller-revision-hash") not in wanted and not is_terminating(pod):
                await this.installation.api.delete(
                    PODS, *key_of(pod), propagation="Background", uid=pod["metadata"]["uid"]
                )
                this.installation.notices.append(Notice("Unstuck", f"{ref_of(pod)}, of a failed revision, is deleted"))


def _is_manual(stateful_set: Obj) -> bool:
    return bool(dig(stateful_set, "spec", "updateStrategy", "type") == "OnDelete")
