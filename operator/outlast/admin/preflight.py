"""What an uninstall of the operator, or a drain of a node, would harm."""

from collections.abc import AsyncIterator, Iterator
from dataclasses import dataclass
from typing import Literal

from outlast.admin.census import Subject, unless
from outlast.admin.examine import Examination, Examiner
from outlast.admin.presence import operator_is_running
from outlast.api import labels, objects
from outlast.api.objects import Obj, Ref, condition_of, dig, has_finalizer, is_terminating, ref_of
from outlast.api.times import timestamp
from outlast.decisions.drain import Neighbours, Risk, drain_risks
from outlast.decisions.health.builtin import is_available
from outlast.decisions.operand.refreshing import renewal_due
from outlast.installers.access import SELECTOR
from outlast.kube import resources
from outlast.kube.client import Api
from outlast.kube.resources import Resource

Check = Literal["uninstall", "drain"]
_RELEASER = Ref("apps", "Deployment", labels.STATE_NAMESPACE, labels.RELEASER)
_KUBERNETES_OWN = ("kubernetes.io", "k8s.io")


@dataclass(frozen=True)
class Finding:
    check: Check
    operand: str | None  # None for what concerns them all
    object: Ref | None
    risk: Risk


async def uninstall_findings(api: Api, examined: list[tuple[Subject, Examination]]) -> list[Finding]:
    findings = [Finding("uninstall", None, ref, risk) async for ref, risk in _of_the_operator(api, examined)]
    for subject, examination in examined:
        name = str(subject.key)
        findings += (Finding("uninstall", name, None, risk) for risk in _of_an_operand(subject))
        for live in (seen.live for seen in examination.seen if seen.live):
            findings += [Finding("uninstall", name, ref_of(live), risk) async for risk in _of_an_object(api, live)]
    return findings


async def drain_findings(examiner: Examiner, examined: list[tuple[Subject, Examination]]) -> list[Finding]:
    findings: list[Finding] = []
    nodes = await examiner.beside(resources.NODES, "")
    for subject, examination in examined:
        for seen in examination.seen:
            if seen.ref.group_kind not in objects.WORKLOADS | {objects.POD}:
                continue
            kinds = (resources.PODS, resources.BUDGETS, resources.SERVICES)
            pods, budgets, services = [await examiner.beside(kind, seen.ref.namespace) for kind in kinds]
            if seen.state == "Unknown" or pods is None or budgets is None or services is None:
                risks = [Risk("NotChecked", "you may not read it, or its pods, budgets and Services")]
            else:
                risks = list(drain_risks(seen.live, Neighbours(pods, budgets, services, nodes))) if seen.live else []
            findings += (Finding("drain", str(subject.key), seen.ref, risk) for risk in risks)
    return findings


async def _of_the_operator(
    api: Api, examined: list[tuple[Subject, Examination]]
) -> AsyncIterator[tuple[Ref | None, Risk]]:
    """Report a risk if nothing would take outlast's finalizers off after an uninstall."""
    held = [obj for s, e in examined for obj in (s.operand, *(seen.live for seen in e.seen)) if obj]
    if not any(map(has_finalizer, held)):
        return
    operators = await unless(403, api.list(resources.DEPLOYMENTS, labels=SELECTOR))
    if operators is None:
        yield _RELEASER, Risk("NotChecked", "only an administrator can see whether it is ready", harmful=False)
    elif operators:
        releaser = await api.get(resources.DEPLOYMENTS, _RELEASER.namespace, _RELEASER.name)
        if releaser is None or not releaser["spec"].get("replicas") or not is_available(releaser):
            state = "is missing" if releaser is None else "has no ready pod"
            advice = "so deletions would hang; use `outlast uninstall`, or run `outlast release` afterwards"
            yield _RELEASER, Risk("NoReleaser", f"it {state}, {advice}")
    elif await operator_is_running(api):
        message = "the operator runs outside the cluster, with no releaser; run `outlast release` once it has stopped"
        yield None, Risk("NoReleaser", message, harmful=False)
    else:
        yield None, Risk("FinalizersLeft", "no operator is running, so deletions hang; run `outlast release`")


def _of_an_operand(subject: Subject) -> Iterator[Risk]:
    operand, record = subject.operand, subject.record
    if subject.unreadable:
        yield Risk("RecordLost", str(subject.unreadable))
    if operand:
        independent = condition_of(operand, "Independent") or {}
        if independent.get("status") in ("False", "Unknown"):
            yield Risk(independent["reason"], independent.get("message", ""))
        if is_terminating(operand) and operand["spec"].get("deletionPolicy") != "Orphan":
            yield Risk("BeingDeleted", "its teardown would stop half-way; `outlast remove` would have to finish it")
        elif dig(next(iter(dig(operand, "status", "history") or ()), None), "outcome") == "Progressing":
            yield Risk("RollingOut", "nothing would finish its new revision, or roll it back; wait until it is Ready")
    if record and record.current and (due := renewal_due(record.current)):
        message = (
            f"a generated certificate is due for renewal on {timestamp(due)[:10]}, and only the operator renews it"
        )
        yield Risk("CertificateExpires", message, harmful=False)


async def _of_an_object(api: Api, live: Obj) -> AsyncIterator[Risk]:
    kind = objects.group_kind(live)
    if own := _foreign_finalizers(live):
        yield Risk("OwnFinalizer", f"deleting it hangs on {', '.join(own)} once the controller of that is gone")
    if kind == objects.API_SERVICE and dig(live, "spec", "service"):
        yield Risk("APIService", "once its server is gone no namespace can be deleted; delete it before its pods")
    if kind == objects.CRD:
        spec = live["spec"]
        version = next((version["name"] for version in spec["versions"] if version["served"]), "")
        resource = Resource(spec["group"], version, spec["names"]["plural"], spec["names"]["kind"])
        instances = await unless(404, unless(403, api.list(resource, metadata_only=True))) or []
        if held := [instance for instance in instances if _foreign_finalizers(instance)]:
            more = f" and {len(held) - 1} more" if len(held) > 1 else ""
            finalizers = ", ".join(_foreign_finalizers(held[0]))
            message = f"deleting {ref_of(held[0])}{more} hangs on {finalizers} once this operand's pods are gone"
            yield Risk("OwnFinalizer", message)


def _foreign_finalizers(obj: Obj) -> list[str]:
    """The finalizers of an object that neither outlast nor Kubernetes itself will take off."""

    def is_own(finalizer: str) -> bool:
        domain = f".{finalizer.partition('/')[0]}"
        built_in = domain.endswith(tuple(f".{own}" for own in _KUBERNETES_OWN))
        return built_in or finalizer in (labels.FINALIZER, "orphan", "foregroundDeletion")

    return [finalizer for finalizer in obj["metadata"].get("finalizers", ()) if not is_own(finalizer)]
