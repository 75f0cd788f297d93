"""The reconciler of Operands."""

from functools import partial

from outlast.api import conditions, labels
from outlast.api.conditions import Condition, Report
from outlast.api.errors import ApplyFailed, RecordLost, RolledBack
from outlast.api.objects import Key, Obj, Ref, condition_of, dig, has_finalizer, is_terminating, label
from outlast.api.operand import OperandSpec
from outlast.api.record import Revision
from outlast.controllers.caches import KINDS, CachedSurroundings
from outlast.controllers.fleet import Standing
from outlast.controllers.operand import findings, recording, reporting
from outlast.controllers.operand.choose import choose_revision, running_version
from outlast.controllers.operand.conclude import Course, conclude
from outlast.controllers.operand.context import Pass, Services
from outlast.controllers.operand.deletion import Deletions
from outlast.kube.errors import ApiError
from outlast.kube.finalizers import drop_finalizer
from outlast.kube.queue import Retry
from outlast.lifecycle.apply import Deployed, apply, survey
from outlast.lifecycle.installation import Installation
from outlast.lifecycle.objects.refusals import Refused
from outlast.lifecycle.orphan import orphan

_QUIET_TRIES = 3  # a hiccup of the API server is not worth a change of status


class OperandReconciler:
    def __init__(self, services: Services) -> None:
        self._services = services
        self._deletions = Deletions()
        self._mishaps: dict[Key, int] = {}

    async def reconcile(self, key: Key) -> float | None:
        services = self._services
        services.caches.interests.clear(key)
        operand = services.caches.operands.get(*key)
        if operand is None or (is_terminating(operand) and not has_finalizer(operand)):
            await self._forget(key)
            return None
        this = await self._start(key, operand)
        try:
            if not is_terminating(operand):
                await self._tend(this)
            elif await self._proceed_with_deletion(this):
                return None
            await self._release_held(key, this.spared)
            self._mishaps.pop(key, None)
        except ApiError as error:
            self._report_mishap(this, error)
        finally:
            reporting.tell_notices(services, this)
        try:
            await reporting.publish_status(services, this)
        except ApiError as error:
            if not error.absent:
                raise
        if this.retry:
            raise Retry(this.again)
        return this.again

    async def _tend(self, this: Pass) -> None:
        services = self._services
        try:
            await recording.open_record(services, this)
        except RecordLost as error:
            return self._report_unreadable(this, error)
        if not services.fleet.knows(this.key):
            services.fleet.note(this.key, _standing(this))
        await choose_revision(services, this)
        await self._run_revision(this)
        services.fleet.note(this.key, _standing(this))
        this.status["history"] = reporting.history(this.record.history)
        return None

    async def _run_revision(self, this: Pass) -> None:
        services, revision = self._services, this.record.current
        if revision is None:
            this.spared = set()
            return findings.report_installed(this)
        deployed = await self._deploy(this, revision)
        verdict = await services.judge.verdict(this.installation, revision, deployed.live)
        course = await conclude(services, this, revision, deployed, verdict)
        if course is Course.ROLLED_BACK and this.record.failure:
            this.fail(RolledBack(this.record.failure.message))
            return await self._run_revision(this)
        findings.report_findings(services, this, revision, deployed, verdict, course)
        this.report.add(await services.independence.check(this.key, revision.objects))
        if this.status.get("availableVersion") == this.status["installedVersion"]:
            this.status["availableVersion"] = None
        return None

    async def _deploy(self, this: Pass, revision: Revision) -> Deployed:
        services, installation = self._services, this.installation
        if installation.spec.suspend:
            deployed = await survey(installation, revision)
        else:
            gate = partial(services.judge.passes, installation, revision)
            may_repair = partial(services.fights.may_repair, this.key)
            deployed = await apply(installation, revision, gate, may_repair, confined=this.confined)
        if any(isinstance(error, Refused) and error.unserved for error in deployed.errors):
            services.caches.interests.note(this.key, KINDS)
        this.spared = deployed.tended
        return deployed

    async def _start(self, key: Key, operand: Obj) -> Pass:
        caches = self._services.caches
        spec, slot = OperandSpec.stored(operand["spec"]), await caches.store.slot(key)
        around = CachedSurroundings(caches, key)
        return Pass(operand, Installation(recording.blank_record(operand), spec, slot, caches.mirror, around))

    async def _proceed_with_deletion(self, this: Pass) -> bool:
        self._services.fleet.note(this.key, None)
        self._services.judge.forget(this.key)
        return await self._deletions.proceed(this)

    async def _release_held(self, key: Key, spared: set[Ref] | None) -> None:
        """A deleted workload that will not be recreated must still lose the finalizer."""
        api = self._services.caches.api
        for ref, workload in list(self._services.caches.held.get(key, {}).items()):
            if spared is not None and ref not in spared:
                await drop_finalizer(api, await api.discovery.resource_of(workload), workload)

    async def _forget(self, key: Key) -> None:
        services = self._services
        await self._release_held(key, set())
        if services.fleet.knows(key) and (await services.caches.store.slot(key)).secret:
            await orphan(services.caches.api, key)  # it went without us: someone took its finalizer off
        services.fleet.note(key, None)
        services.metrics.operand_is(key, None)
        self._mishaps.pop(key, None)
        for keeper in (services.judge, services.fights, self._deletions):
            keeper.forget(key)

    def _report_unreadable(self, this: Pass, error: RecordLost) -> None:
        self._services.fleet.note(this.key, None)
        this.fail(error)
        this.report.add(Condition("Installed", "Unknown", "LookupFailed", str(error)))
        this.spared = set()

    def _report_mishap(self, this: Pass, error: ApiError) -> None:
        """The pass was cut short, so its findings are void. Only a failure that lasts is shown."""
        self._services.fleet.heard_from(this.key)
        tries = self._mishaps[this.key] = self._mishaps.get(this.key, 0) + 1
        if error.conflict or error.absent or tries < _QUIET_TRIES:
            raise Retry(this.again) from error
        this.report, this.status = Report(conditions.OPERAND, this.shown.get("conditions", ())), {}
        this.fail(ApplyFailed(this.installation.redact(str(error))))
        findings.report_installed(this)


def _standing(this: Pass) -> Standing:
    spec, record = this.installation.spec, this.record
    healthy = this.report["Healthy"]
    wave = label(this.operand, labels.WAVE) or "0"
    return Standing(
        package=spec.package,
        wanted=spec.version,
        approved=tuple(spec.approved_versions),
        wave=int(wave) if wave.isdigit() else 0,
        running=running_version(this),
        settled=bool(record.current and record.current.settled),
        healthy=(healthy.status if healthy else dig(condition_of(this.operand, "Healthy"), "status")) == "True",
        upgrade=record.upgrade and record.upgrade.model_copy(),
        blocked=this.blocked,
    )
