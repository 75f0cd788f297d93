"""What the operator would do with a spec, found out by rendering it and by dry runs on the API server."""

from dataclasses import dataclass, replace
from typing import Any, Literal

from outlast.admin.foresight import look_ahead
from outlast.api import labels, objects
from outlast.api.errors import RolledBack
from outlast.api.objects import Obj, Ref, clone, dig, group_kind, key_of, pod_template, ref_of
from outlast.api.record import Revision
from outlast.decisions import drift, fields
from outlast.decisions.fields import Owners
from outlast.decisions.hooks.runs import never_began, still_to_run
from outlast.decisions.operand import lingering
from outlast.decisions.operand.inventory import leftovers
from outlast.decisions.operand.status import errors_of
from outlast.decisions.policies import parts
from outlast.decisions.updates.replacement import keeps_pods
from outlast.lifecycle.hooks.adoption import is_adoption
from outlast.lifecycle.objects import jobs, write
from outlast.lifecycle.objects.delete import locate
from outlast.lifecycle.objects.intent import ignored_paths
from outlast.lifecycle.objects.ownership import is_shared, must_adopt
from outlast.lifecycle.rehearse import Rehearsal, rehearse
from outlast.lifecycle.site import Site
from outlast.manifests.ordering import is_kept
from outlast.rendering.generated import HIDDEN, redact
from outlast.sandbox.pool import Sandbox

Action = Literal["create", "adopt", "change", "replace", "prune", "hook"]

_IDENTITY = ("name", "namespace", "labels", "annotations")
# The version changes on every object of an upgrade, and is said once instead.
_BOOKKEEPING = (
    *(labels.DIGEST, labels.VERSION, labels.ADOPTED, labels.GENERATED),
    *("kubectl.kubernetes.io/last-applied-configuration", "deployment.kubernetes.io/revision"),
    "deprecated.daemonset.template.generation",
)


@dataclass(frozen=True)
class Difference:
    """What would happen to one object. `before` and `after` hold no secrets, so they may be shown."""

    ref: Ref
    action: Action
    before: Obj | None
    after: Obj | None
    restarts: bool = False  # the pods that it has now


@dataclass(frozen=True)
class Preview:
    running: str | None
    version: str
    differences: list[Difference]
    remarks: list[str]


async def preview(
    site: Site, operand: Obj | None, sandbox: Sandbox, template: Obj | None = None, policy: Obj | None = None
) -> Preview:
    """Preview `site.spec`, with the given OperandTemplate or else the one that it resolves to. Writes nothing."""
    site, seen = await look_ahead(site, operand, sandbox, template, policy)
    remarks = [f"version {seen.choice.awaiting} awaits approval"] if seen.choice.awaiting else []
    if seen.pending and seen.pending.reason != "AwaitingApproval":
        remarks.append(seen.pending.message)
    for error in errors_of(seen):
        if not isinstance(error, RolledBack):
            raise error
        remarks.append(f"the same is not tried again until `outlast reconcile`: {error}")
    revision, deployed = seen.record.current, site.record.healthy or site.record.current
    assert revision
    remarks += _policy_remarks(site.record.current, revision)
    remarks += (f"warning: {warning}" for warning in revision.warnings)
    warnings: list[str] = []
    differences = await compare(replace(site, on_warning=warnings.append), revision)
    remarks += (f"warning from the API server: {redact(text, revision.sensitive)}" for text in dict.fromkeys(warnings))
    if (run := seen.record.hook_run) and never_began(run) and await is_adoption(site, revision):
        remarks.append("an adoption runs none of the chart's hooks")
    else:
        due = still_to_run(run, revision) if run and not run.failure else {}
        remarks += (f"{event} hooks: {', '.join(str(ref_of(h.manifest)) for h in due[event])}" for event in due)
        differences += _hooks(site, revision, [hook.manifest for hooks in due.values() for hook in hooks])
    return Preview(deployed.version if deployed else None, revision.version, differences, remarks)


def _policy_remarks(current: Revision | None, revision: Revision) -> list[str]:
    changed = parts.differences(current, revision)
    if current is None:
        return [f"OperandPolicy {name} applies" for name in changed]
    return [f"this includes a change to OperandPolicy {name}, which comes in its own turn" for name in changed]


def _hooks(site: Site, revision: Revision, due: list[Obj]) -> list[Difference]:
    """The hooks that would run or have changed. They are compared with the record, since live ones come and go."""
    sensitive = [*revision.sensitive, *lingering.all_secrets(site.record)]
    current = site.record.current
    if current and not current.is_rendered:  # a rebuilt record knows no hooks
        return []
    recorded = current.hooks if current else []
    before, same = {ref_of(hook): hook for hook in recorded}, list(map(_trimmed, recorded))
    found = []
    for hook in revision.hooks:
        is_same = _trimmed(hook) in same
        if hook in due or not is_same:
            old = hook if is_same else before.get(ref_of(hook))
            found.append(Difference(ref_of(hook), "hook", *_shown(old, hook, sensitive)))
    return found


async def compare(site: Site, revision: Revision, *, everything: bool = True) -> list[Difference]:
    """Compare a revision with the live objects, by dry runs.

    Unless `everything`, it tries only the objects whose manifest is new, and so shows no repairs.
    """
    sensitive = [*revision.sensitive, *lingering.all_secrets(site.record)]
    found = []
    async for rehearsal in rehearse(
        site, revision, everything=everything, besides=() if everything else _same(site, revision)
    ):
        if difference := await _difference(site, revision, rehearsal, sensitive):
            found.append(difference)
    for ref, entry in leftovers(site.record, revision).items():
        located = None if entry.keep else await locate(site, ref, entry)
        if located and not is_kept(located[1]) and not (revision.restored and jobs.is_evidence(site, located[1])):
            found.append(Difference(ref, "prune", *_shown(located[1], None, sensitive), _has_pods(located[1])))
    return found


def _same(site: Site, revision: Revision) -> set[Ref]:
    """The objects that the Operand has been given in just this form."""
    current = site.record.current
    given = (
        {objects.annotation(obj, labels.DIGEST) for obj in current.objects} if current and current.settled else set()
    )
    return {ref for ref, obj in revision.by_ref().items() if objects.annotation(obj, labels.DIGEST) in given}


async def _difference(site: Site, revision: Revision, rehearsal: Rehearsal, sensitive: list[str]) -> Difference | None:
    desired, live, result = rehearsal.desired, rehearsal.live, rehearsal.result
    ref = ref_of(desired)
    if live is None and result is None:  # it could not be tried, and nobody has looked for it
        resource = await site.api.discovery.any_version(desired["apiVersion"], ref.kind)
        live = await site.api.get(resource, *key_of(desired)) if resource else None
    if live is None:
        if objects.annotation(desired, labels.DIGEST) in site.record.jobs:  # it has run, and was cleaned away
            return None
        return Difference(ref, "create", *_shown(None, desired, sensitive))
    if revision.restored and jobs.is_evidence(site, live):
        return None
    if is_shared(site, desired, live):
        return None
    adopting = must_adopt(site, live)
    ignored = await ignored_paths(site, revision, desired, live)
    repairing = site.spec.drift.mode == "Repair"
    if write.is_applied(desired, live) and not (repairing and drift.changes(desired, live, ignored)):
        return None
    if result is None:
        # Only the server knows the defaults, so compare what outlast would send with what it sent.
        ours = Owners.of(live).ours
        before, after = _shown({**fields.extract(live, ours), **_named(live)} if ours else live, desired, sensitive)
        if not rehearsal.replaced:
            return Difference(ref, "adopt" if adopting else "change", before, after) if before != after else None
        rolls = not keeps_pods(desired, live) or pod_template(before or {}) != pod_template(after or {})
        return Difference(ref, "replace", before, after, _has_pods(live) and rolls)
    restarts = _has_pods(live) and pod_template(live) != pod_template(result) and _rolls_by_itself(result)
    before, after = _shown(live, result, sensitive)
    if before == after and not (adopting or restarts):
        return None
    return Difference(ref, "adopt" if adopting else "change", before, after, restarts)


def _named(live: Obj) -> Obj:
    return {key: live[key] for key in ("apiVersion", "kind", "metadata")}


def _has_pods(live: Obj) -> bool:
    return group_kind(live) in objects.WORKLOADS


def _rolls_by_itself(workload: Obj) -> bool:
    return not workload["spec"].get("paused") and dig(workload, "spec", "updateStrategy", "type") != "OnDelete"


def _shown(before: Obj | None, after: Obj | None, sensitive: list[str]) -> tuple[Obj | None, Obj | None]:
    old, new = (obj and _trimmed(obj) for obj in (before, after))
    if group_kind(old or new or {}) == objects.SECRET:
        was, now = dig(old, "data") or {}, dig(new, "data") or {}
        changed = {key for key in was.keys() & now.keys() if was[key] != now[key]}
        was.update(dict.fromkeys(was, HIDDEN))
        now.update({key: f"{HIDDEN} (changed)" if key in changed else HIDDEN for key in now})
    return (_hidden(old, None, sensitive), _hidden(new, old, sensitive)) if sensitive else (old, new)


def _trimmed(obj: Obj) -> Obj:
    trimmed = clone({key: value for key, value in obj.items() if key != "status"})
    for name in _BOOKKEEPING:
        trimmed["metadata"].get("annotations", {}).pop(name, None)
    trimmed["metadata"] = {key: value for key in _IDENTITY if (value := trimmed["metadata"].get(key))}
    return trimmed


def _hidden(value: Any, earlier: Any, sensitive: list[str]) -> Any:
    """The value with its secrets hidden. Where only a secret differs from `earlier`, it is marked as changed."""
    if isinstance(value, dict):
        return {key: _hidden(item, dig(earlier, key), sensitive) for key, item in value.items()}
    if isinstance(value, list):
        before = dict(enumerate(earlier)) if isinstance(earlier, list) else {}
        return [_hidden(item, before.get(index), sensitive) for index, item in enumerate(value)]
    if not isinstance(value, str):
        return value
    shown = redact(value, sensitive)
    concealed = isinstance(earlier, str) and earlier != value and redact(earlier, sensitive) == shown
    return shown.replace(HIDDEN, f"{HIDDEN} (changed)") if concealed else shown
