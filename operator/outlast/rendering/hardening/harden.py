"""Adding to authored objects what keeps them running, where the author has not."""

from collections.abc import Container

from outlast.api import labels
from outlast.api.objects import (
    BUDGET,
    CLAIM,
    CRD,
    NAMESPACE,
    SECRET,
    SERVICE_ACCOUNT,
    STATEFUL_SET,
    SUBSCRIPTION,
    WEBHOOKS,
    WORKLOADS,
    GroupKind,
    Key,
    Obj,
    Ref,
    annotation,
    clone,
    dig,
    group_kind,
    pod_template,
    ref_of,
)
from outlast.api.operand import Availability, OperandSpec
from outlast.manifests.ordering import in_apply_order
from outlast.manifests.pods import named_account
from outlast.rendering.hardening import availability


def harden(objects: list[Obj], key: Key, spec: OperandSpec, version: str, *, spared: Container[Ref] = ()) -> list[Obj]:
    """New objects, in apply order. The pod template of a `spared` workload stays as it is, so its pods do too."""
    authored = [clone(obj) for obj in objects]
    additions = _Additions(authored)
    for obj in authored:
        kind = group_kind(obj)
        if pod_template(obj) is not None and ref_of(obj) not in spared:
            _give_identity(obj, additions)
        if kind in availability.REPLICATED:
            _make_available(obj, authored, spec.availability, additions, spared=ref_of(obj) in spared)
        elif kind in WEBHOOKS:
            _exempt(obj, authored, key.namespace)
        elif kind == SUBSCRIPTION and spec.approved_csvs:
            obj.setdefault("spec", {})["installPlanApproval"] = "Manual"
    hardened = authored + additions.objects
    keeps_data = any(map(_keeps_data, authored))
    for obj in hardened:
        _mark(obj, key, version, keeps_data)
    return in_apply_order(hardened)


class _Additions:
    """Objects made for a workload and named after it. They never take a name that the template has or refers to."""

    def __init__(self, authored: list[Obj]) -> None:
        self.objects: list[Obj] = []
        self._taken = {ref_of(obj) for obj in authored}
        for obj in authored:
            if (template := pod_template(obj)) is not None:
                for name in ("default", named_account(template["spec"])):
                    self._taken.add(Ref(*SERVICE_ACCOUNT, ref_of(obj).namespace, name))

    def add(self, kind: GroupKind, workload: Obj, **fields: Obj) -> str:
        owner = ref_of(workload)
        ref = Ref(*kind, owner.namespace, owner.name)
        suffix = f"-{owner.kind.lower()}"
        if owner.group_kind not in WORKLOADS:  # so that adding a Job never renames a workload's account
            ref = ref._replace(name=ref.name + suffix)
        while ref in self._taken:
            ref = ref._replace(name=ref.name + suffix)
        self._taken.add(ref)
        inherited = {name: value for name in (labels.PHASE, labels.KEEP) if (value := annotation(workload, name))}
        metadata = {"name": ref.name, "namespace": ref.namespace, "annotations": {labels.ADDED: "true", **inherited}}
        api_version = f"{ref.group}/v1".lstrip("/")
        self.objects.append({"apiVersion": api_version, "kind": ref.kind, "metadata": metadata, **fields})
        return ref.name


def _give_identity(workload: Obj, additions: _Additions) -> None:
    pod = dig(pod_template(workload), "spec")
    if not named_account(pod):
        pod.pop("serviceAccount", None)
        pod["serviceAccountName"] = additions.add(SERVICE_ACCOUNT, workload)


def _make_available(
    workload: Obj, authored: list[Obj], wanted: Availability, additions: _Additions, *, spared: bool
) -> None:
    if wanted.disruption_budget and (budget := availability.budget_spec(workload, authored)):
        additions.add(BUDGET, workload, spec=budget)
    if wanted.spread and not spared:
        availability.spread(workload)
    if wanted.pre_stop_sleep and not spared and availability.is_served(workload, authored):
        availability.pause_before_stop(workload, wanted.pre_stop_sleep)


def _exempt(configuration: Obj, authored: list[Obj], namespace: str) -> None:
    """Make a webhook configuration skip the namespaces that it must never block.

    A webhook that is down must not keep its own pods from starting, nor outlast from writing its records.
    """
    running = {ref_of(obj).namespace for obj in authored if pod_template(obj)}
    for webhook in configuration.get("webhooks", ()):
        if _is_harmless(webhook, authored):
            continue
        own = dig(webhook, "clientConfig", "service", "namespace") or namespace
        exempt = sorted({own, *running, labels.STATE_NAMESPACE})
        term = {"key": "kubernetes.io/metadata.name", "operator": "NotIn", "values": exempt}
        terms = webhook.setdefault("namespaceSelector", {}).setdefault("matchExpressions", [])
        if term not in terms:
            terms.append(term)


def _is_harmless(webhook: Obj, authored: list[Obj]) -> bool:
    """Say whether a webhook can do without that exemption.

    It sees only users' writes to the template's own kinds, which often belong in its namespace, as MetalLB's do.
    """
    defined = {obj["spec"]["group"] for obj in authored if group_kind(obj) == CRD}
    groups = defined - {group_kind(obj)[0] for obj in authored}
    rules = webhook.get("rules", ())
    return bool(rules) and all(
        set(rule.get("apiGroups", "*")) <= groups and set(rule.get("operations", "*")) <= {"CREATE", "UPDATE"}
        for rule in rules
    )


def _keeps_data(obj: Obj) -> bool:
    if group_kind(obj) == STATEFUL_SET:
        deleted = dig(obj, "spec", "persistentVolumeClaimRetentionPolicy", "whenDeleted") == "Delete"
        return bool(obj["spec"].get("volumeClaimTemplates")) and not deleted
    return group_kind(obj) == CLAIM and annotation(obj, labels.KEEP) != "false"


def _mark(obj: Obj, key: Key, version: str, keeps_data: bool) -> None:
    kind, metadata = group_kind(obj), obj["metadata"]
    metadata.setdefault("labels", {}).update(labels.owner_labels(*key))
    annotations = metadata.setdefault("annotations", {})
    annotations[labels.VERSION] = version
    if kind in (CLAIM, CRD, NAMESPACE) or (kind == SECRET and keeps_data and labels.GENERATED in annotations):
        annotations.setdefault(labels.KEEP, "true")
    if kind in WORKLOADS and labels.FINALIZER not in metadata.setdefault("finalizers", []):
        metadata["finalizers"].append(labels.FINALIZER)
