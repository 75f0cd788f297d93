"""Choosing the revision to run: resolve, render, and record."""

import time

from outlast.api import labels
from outlast.api.conditions import Condition
from outlast.api.errors import NamespaceNotAllowed, OwnershipConflict, RolledBack, StepError
from outlast.api.objects import Obj, condition_of, dig, ref_of
from outlast.api.record import Revision, Upgrade
from outlast.controllers.caches import KINDS
from outlast.controllers.fleet import is_upgrade, rollout_token
from outlast.controllers.operand import dependencies, recording
from outlast.controllers.operand.context import Pass, Services
from outlast.decisions import revisions
from outlast.lifecycle import revise
from outlast.lifecycle.installation import Notice
from outlast.lifecycle.objects.refusals import Refused
from outlast.lifecycle.rehearse import rehearse
from outlast.rendering import generated


class Suspended(StepError):
    condition = "Applied"
    reason = "Suspended"


def running_version(this: Pass) -> str | None:
    current = this.record.current
    return current.version if current and current.package in ("", this.installation.spec.package) else None


async def choose_revision(services: Services, this: Pass) -> None:
    """Whatever fails here, the recorded revision stays, and is still repaired."""
    try:
        await _pursue(services, this, _resolve(services, this))
    except StepError as error:
        this.confined = isinstance(error, NamespaceNotAllowed)
        this.fail(error)
        if isinstance(error, Refused) and error.unserved:
            services.caches.interests.note(this.key, KINDS)
    try:
        dependencies.refuse_cycle(services.caches, this.key, this.operand)
    except StepError as error:
        this.fail(error)
    if not this.installation.spec.suspend:
        await _refresh(this)


def _resolve(services: Services, this: Pass) -> Obj:
    spec = this.installation.spec
    services.caches.interests.note(this.key, ("package", spec.package))
    package = services.catalog.package(spec.package)
    choice = package.choose(this.key.namespace, spec.version, spec.approved_versions, running_version(this))
    this.status["availableVersion"] = choice.available
    this.report.add(Condition("UpgradePending", "False"))
    if choice.approved:
        this.report.add(choice.approved)
    if choice.awaiting and this.record.current:
        _pending(this, "AwaitingApproval", f"run `outlast approve {this.key.name} {choice.awaiting}` to move to it")
    if choice.error:
        raise choice.error
    assert choice.release
    this.report.succeed("Resolved", f"OperandTemplate {choice.release.name}")
    this.template = services.catalog.template(spec.package, choice.release.name)
    return this.template


def _pending(this: Pass, reason: str, message: str) -> None:
    this.report.add(Condition("UpgradePending", "True", reason, message))


async def _pursue(services: Services, this: Pass, template: Obj) -> None:
    spec, version = this.installation.spec, template["spec"]["version"]
    upgrading = this.blocked = is_upgrade(running_version(this), version)
    if upgrading and spec.suspend:
        _pending(this, "Suspended", f"{version} waits until the Operand is resumed")
        return await _stay(services, this)
    revision = await _render(services, this, template)
    if revision is None:
        return None
    if this.installation.slot.secret is None and await recording.has_remains(this, revision):
        await recording.recover(services, this)
        if this.record.rebuilt:
            return await _pursue(services, this, _resolve(services, this))
    if await _changes_nothing(services, this, template, revision):
        return None
    if spec.suspend:
        raise Suspended(f"a change waits for `outlast resume {this.key.name}`")
    dependencies.refuse_cycle(services.caches, this.key, this.operand)
    dependencies.require_ready(services.caches, this.key, this.operand)
    this.blocked = False
    asked = this.record.annotations.get(labels.REQUESTED_AT, "")
    if upgrading and not services.fleet.admits(this.key, template, this.record.upgrade, asked):
        if services.fleet.is_halted(template):
            resume = f"`outlast reconcile template/{template['metadata']['name']}` resumes it"
            _pending(this, "RolloutHalted", f"the rollout of {version} is halted by failures; {resume}")
        else:
            _pending(this, "AwaitingRollout", f"it waits for its turn to move to {version}")
        return await _stay(services, this)
    was_healthy = dig(condition_of(this.operand, "Healthy"), "status") == "True"
    upgrade = Upgrade(version=version, was_healthy=was_healthy, requested_at=asked) if upgrading else None
    await _rehearse(this, template, revision, upgrade)
    return await _begin(services, this, template, revision, upgrade)


async def _stay(services: Services, this: Pass) -> None:
    """While an upgrade waits, changes to the values still reach the version that runs."""
    package, running, blocked = this.installation.spec.package, running_version(this), this.blocked
    release = services.catalog.package(package).choose(this.key.namespace, running, (), running).release
    try:
        if release:
            await _pursue(services, this, services.catalog.template(package, release.name))
    finally:
        this.blocked = blocked


async def _render(services: Services, this: Pass, template: Obj) -> Revision | None:
    """None when the current revision is of these very inputs."""
    installation, record = this.installation, this.record
    inputs = await revise.gather(installation, template["digest"])
    if failure := record.failure:
        if failure.inputs == inputs.digest and not await revise.has_changed(installation, failure.watched):
            this.report.succeed("Rendered")
            raise RolledBack(failure.message)
        record.failure = None
        await installation.save()
    revision = None
    if record.current is None or record.current.inputs != inputs.digest or await _is_misplaced(this, record.current):
        services.metrics.renders.inc()
        spec = await services.catalog.spec(template)
        revision = await revise.render(installation, services.sandbox, spec, template["digest"], inputs)
    this.report.succeed("Rendered")
    return revision


async def _is_misplaced(this: Pass, revision: Revision) -> bool:
    """A kind that was unknown at the render was taken to be namespaced."""
    if revision.settled:
        return False
    scopes = (await this.installation.api.discovery.survey()).scopes
    return any(ref.namespace and scopes.get(ref.group_kind) is False for ref in map(ref_of, revision.objects))


async def _changes_nothing(services: Services, this: Pass, template: Obj, revision: Revision) -> bool:
    """If so, only the new inputs are recorded. A revision that has not settled is begun anew, as a fresh try."""
    current = this.record.current
    if current is None or not current.settled or not revision.same_objects(current):
        return False
    await services.caches.archive.keep(template["digest"], template, services.catalog.fetch)
    revisions.amend(this.record, current, revision)
    await this.installation.reach(revision.objects)
    await this.installation.save()
    return True


async def _rehearse(this: Pass, template: Obj, revision: Revision, upgrade: Upgrade | None) -> None:
    record = this.record
    if record.current is None and not this.installation.spec.adopt:  # nothing runs that a refusal could harm
        return
    try:
        async for _ in rehearse(this.installation, revision, everything=False):
            pass
    except (Refused, OwnershipConflict) as error:
        final = isinstance(error, OwnershipConflict) or not error.transient
        if final and record.current and revisions.refuse(record, revision, str(error), time.time()):
            if upgrade:
                of_the_release = isinstance(error, Refused) and not error.denied
                upgrade.failed, upgrade.blamed = True, upgrade.was_healthy and of_the_release
                upgrade.rollout_token, record.upgrade = rollout_token(template), upgrade
            await this.installation.save()
        this.blocked = upgrade is not None and final
        raise


async def _begin(services: Services, this: Pass, template: Obj, revision: Revision, upgrade: Upgrade | None) -> None:
    installation, record = this.installation, this.record
    await services.caches.archive.keep(template["digest"], template, services.catalog.fetch)
    await recording.hold(services, this)
    if before := record.current:
        installation.notices.append(Notice("Revised", _difference(before, revision)))
    revisions.begin(record, revision, time.time())
    record.upgrade = upgrade or record.upgrade
    await installation.reach(revision.objects)
    await installation.save()


def _difference(before: Revision, after: Revision) -> str:
    if before.version != after.version:
        return f"moving from {before.version} to {after.version}"
    return f"applying a new revision of {after.version}"


async def _refresh(this: Pass) -> None:
    """Renew certificates and follow watched configuration, neither of which needs the template."""
    installation, current = this.installation, this.record.current
    if current is None:
        return
    revision = await revise.refreshed(installation, current)
    if revision is not current:
        if revision.same_objects(current):
            revisions.amend(this.record, current, revision)
        else:
            why = "watched configuration changed" if revision.watched != current.watched else "a certificate is renewed"
            installation.notices.append(Notice("Revised", why))
            revisions.begin(this.record, revision, time.time())
        await installation.save()
    if (due := generated.renew_at(revision.generated)) is not None:
        this.again_in(max(due - time.time(), 1))
