"""Following a version's rollout over all the Operands that want it."""

import asyncio
from collections import Counter

from outlast.admin.published import read_published
from outlast.api.objects import Obj, condition_of, dig, is_terminating, key_of
from outlast.cli.changes import described, has_given_up, holding, is_handled, latest_revision
from outlast.cli.exits import Exit
from outlast.cli.output import count
from outlast.cli.progress import State, follow
from outlast.decisions.versions import Package, version_key
from outlast.kube.client import Api
from outlast.kube.informer import Informer
from outlast.kube.resources import OPERANDS, TEMPLATES

_NAMED = 10


async def look_at_fleet(api: Api, template: Obj) -> State:
    package = (await read_published(api, template["spec"]["package"])).package
    operands = [operand for operand in await api.list(OPERANDS) if operand["spec"]["package"] == package.name]
    return progress_of_fleet(template, package, operands)


async def wait_for_fleet(api: Api, template: Obj, timeout: float) -> str:
    name, package = template["metadata"]["name"], (await read_published(api, template["spec"]["package"])).package
    changed = asyncio.Event()

    def member(operand: Obj) -> Obj | None:
        if operand["spec"]["package"] != package.name:
            return None
        operand["metadata"].pop("managedFields", None)
        operand.get("status", {}).pop("objects", None)
        return operand

    templates = Informer(api, TEMPLATES, lambda *_: changed.set(), fields=f"metadata.name={name}")
    operands = Informer(api, OPERANDS, lambda *_: changed.set(), keep=member)

    def look() -> State:
        live = templates.get("", name)
        if live is None:
            return State(f"OperandTemplate {name} was deleted", Exit.NO)
        return progress_of_fleet(live, package, list(operands))

    return await follow([templates, operands], changed, look, timeout)


def progress_of_fleet(template: Obj, package: Package, operands: list[Obj]) -> State:
    """Say how far a rollout has come. It counts the Operands itself, since the template's status lags behind."""
    name, version, status = template["metadata"]["name"], template["spec"]["version"], template.get("status", {})
    title = f"{package.name} {version}"
    ready = condition_of(template, "Ready")
    if ready is None or not is_handled(template):
        return State(f"{title}: waiting for the operator")
    if ready["reason"] == "InvalidTemplate":
        return State(f"{title}: {described(ready)}", Exit.NO)

    if template["spec"].get("withdrawn"):
        return _progress_of_withdrawal(template, operands)

    excuses = [_why_not(operand, package, name, version) for operand in operands]
    fleet = [operand for operand, excuse in zip(operands, excuses, strict=True) if excuse is None]
    behind = [operand for operand in fleet if not _has_arrived(operand, version)]
    misfits = [operand for operand in behind if _does_not_fit(operand, version)]
    fitting = [operand for operand in behind if not _does_not_fit(operand, version)]
    failed = [operand for operand in fitting if _has_failed(operand, version)]
    moving = [operand for operand in fitting if _is_moving(operand) and not _has_failed(operand, version)]
    waiting = len(behind) - len(failed) - len(moving)
    counts = (("updating", len(moving)), ("waiting", waiting), ("failed", len(failed)))
    done = len(fleet) - len(behind)
    headline = (
        f"{title}: {done} of {count(len(fleet), 'Operand')} updated" if fleet else f"{title}: no Operand takes it"
    )
    headline += "".join(f", {number} {what}" for what, number in counts if number)
    details = tuple(f"{key_of(o)}: {_doing(o) or described(ready)}" for o in (failed + moving)[:_NAMED])

    if status.get("halted"):
        advice = f"the rollout has halted; publish a fix, or go on with `outlast resume template/{name}`"
        return State(headline, Exit.NO, (*details, advice))
    details += tuple(f"{key_of(o)}: {described(holding(o, 'UpgradePending') or ready)}" for o in misfits[:_NAMED])
    if waiting and any(_fails_since(operand, version) for operand in failed):
        details += (f"the rest may wait until these recover, or for `outlast resume template/{name}`",)
    if len(behind) > len(failed) + len(misfits):
        return State(headline, None, details, done / len(fleet))
    details += tuple(f"{count(number, 'Operand')} {why}" for why, number in Counter(excuses).items() if why)
    return State(headline, Exit.NO if failed or misfits else Exit.OK, details)


def _progress_of_withdrawal(template: Obj, operands: list[Obj]) -> State:
    name, version = template["metadata"]["name"], template["spec"]["version"]
    on_it = [operand for operand in operands if _still_runs(operand, version) and not is_terminating(operand)]
    stuck = [operand for operand in on_it if _cannot_leave(operand)]
    going = len(on_it) - len(stuck)
    headline = f"{template['spec']['package']} {version} is withdrawn: "
    parts = [f"{count(going, 'Operand')} yet to go back"] * bool(going) + [f"{len(stuck)} staying"] * bool(stuck)
    headline += ", ".join(parts) or "no Operand runs it"
    details = tuple(f"{key_of(o)}: {described(holding(o, 'Withdrawn') or {'reason': ''})}" for o in stuck[:_NAMED])
    if dig(template, "status", "halted"):
        return State(headline, Exit.NO, (*details, f"it has halted; go on with `outlast resume template/{name}`"))
    return State(headline, None if going else Exit.NO if stuck else Exit.OK, details)


def _still_runs(operand: Obj, version: str) -> bool:
    latest, told = latest_revision(operand), dig(holding(operand, "Withdrawn"), "message") or ""
    is_moving_to_it = (latest.get("version"), latest.get("outcome")) == (version, "Progressing")
    return dig(operand, "status", "installedVersion") == version or is_moving_to_it or f" {version} is" in told


def _cannot_leave(operand: Obj) -> bool:
    withdrawn, pending = holding(operand, "Withdrawn"), dig(holding(operand, "UpgradePending"), "reason")
    if withdrawn is None or pending == "AwaitingRollout":
        return False
    return withdrawn["reason"] != "Leaving" or pending in ("Suspended", "ValuesDoNotFit") or has_given_up(operand)


def _is_moving(operand: Obj) -> bool:
    return bool(holding(operand, "Reconciling") or dig(operand, "status", "soakingUntil"))


def _doing(operand: Obj) -> str | None:
    if holding(operand, "Ready") and (until := dig(operand, "status", "soakingUntil")):
        return f"healthy, and soaking until {until}"
    return described(ready) if (ready := condition_of(operand, "Ready")) else None


def _fails_since(operand: Obj, version: str) -> bool:
    """Whether the Operand was updated to this version and became healthy, but is unhealthy now."""
    latest = latest_revision(operand)
    was_updated = (latest.get("version"), latest.get("outcome")) == (version, "Healthy")
    was_updated = was_updated and "Version" in latest.get("triggers", ())
    return was_updated and dig(condition_of(operand, "Healthy"), "reason") == "Unhealthy"


def _why_not(operand: Obj, package: Package, template: str, version: str) -> str | None:
    """Why the Operand is no part of this template's rollout, or None if it is."""
    spec, running = operand["spec"], dig(operand, "status", "installedVersion")
    if is_terminating(operand):
        return "being deleted"
    choice = package.choose(key_of(operand).namespace, spec.get("version"), spec.get("approvedVersions", ()), running)
    if choice.release and choice.release.name == template:
        if running != version and dig(holding(operand, "UpgradePending"), "reason") in ("AwaitingWindow", "Frozen"):
            return "waiting for a window"
        return "suspended" if spec.get("suspend") and running != version else None
    if choice.awaiting == version:
        return "awaiting approval"
    return "on another version, by spec.version or allowedNamespaces"


def _has_arrived(operand: Obj, version: str) -> bool:
    unproven = latest_revision(operand).get("outcome") in ("Progressing", "Failed") and not holding(operand, "Ready")
    unproven = unproven or bool(dig(operand, "status", "soakingUntil")) or _fails_since(operand, version)
    return bool(dig(operand, "status", "installedVersion") == version and not unproven)


def _does_not_fit(operand: Obj, version: str) -> bool:
    """Whether this version refuses the Operand's values. The template counts it as waiting, but no wait helps."""
    pending = holding(operand, "UpgradePending") or {}
    return pending.get("reason") == "ValuesDoNotFit" and f" {version}:" in pending.get("message", "")


def _has_failed(operand: Obj, version: str) -> bool:
    """Whether the Operand has failed on this version. A stall counts only once its status knows of the release."""
    known = (dig(operand, "status", "availableVersion"), latest_revision(operand).get("version"))
    if not any(each and version_key(each) >= version_key(version) for each in known):
        return False
    queued = dig(holding(operand, "UpgradePending"), "reason") == "AwaitingRollout"
    return (has_given_up(operand) and not queued) or _fails_since(operand, version)
