"""Replacing an object to change what cannot be updated: whether that is allowed, and what becomes of its pods."""

import re
from collections.abc import Sequence
from contextlib import suppress

from outlast.api import labels, objects
from outlast.api.objects import Obj, annotation, condition_of, dig, group_kind, is_terminating, selects
from outlast.decisions.quantities import quantity
from outlast.decisions.versions import is_upgrade
from outlast.manifests.ordering import Stage, stage

HOLDS_DATA = frozenset({objects.CLAIM, objects.CRD, objects.NAMESPACE, ("", "PersistentVolume")})


def may_replace(manifest: Obj, live: Obj, *, rolling_back: bool) -> bool:
    """Whether an object may be deleted and made anew, to change what cannot be updated.

    A revision that was allowed to replace an object also allows the way back from it, to a lower version too.
    """
    kind = group_kind(manifest)
    if kind in HOLDS_DATA:
        return False
    there, wanted = (annotation(obj, labels.VERSION) for obj in (live, manifest))
    with suppress(ValueError):  # anyone can write the annotation
        rolling_back = rolling_back or bool(there and wanted and is_upgrade(wanted, there))
    asked = is_replaceable(manifest) or (rolling_back and is_replaceable(live))
    return asked or kind == objects.JOB or stage(kind) is Stage.CONFIGURATION


def is_replaceable(obj: Obj) -> bool:
    return annotation(obj, labels.REPLACE) == "true"


def keeps_pods(manifest: Obj, live: Obj) -> bool:
    """Whether the successor of a workload will adopt its pods, and then roll them as any update would."""
    pod_labels = dig(live, "spec", "template", "metadata", "labels") or {}
    return group_kind(live) in objects.WORKLOADS and selects(dig(manifest, "spec", "selector"), pod_labels)


def misfits(stateful_set: Obj, pods: Sequence[Obj]) -> list[Obj]:
    """The pods, lowest first, that a replaced StatefulSet has inherited and that its controller cannot bring in line.

    It tries to add a new claim to a running pod, which is forbidden, and goes no further. It never looks at the
    subdomain, which a pod takes from `serviceName`.
    """
    spec, name = stateful_set["spec"], stateful_set["metadata"]["name"]
    if dig(spec, "updateStrategy", "type") == "OnDelete":
        return []
    own = [pod for pod in pods if re.fullmatch(rf"{re.escape(name)}-\d+", pod["metadata"]["name"])]
    own.sort(key=lambda pod: int(pod["metadata"]["name"].rpartition("-")[2]))
    return [pod for pod in own if _lacks_claim(stateful_set, pod) or _subdomain(pod) != (spec.get("serviceName") or "")]


def next_to_go(stateful_set: Obj, pods: Sequence[Obj]) -> Obj | None:
    """Choose the misfit to delete now: the lowest, since the controller recreates no pod above one it is stuck on."""
    spec, status = stateful_set["spec"], stateful_set.get("status") or {}
    pod = next(iter(misfits(stateful_set, pods)), None)
    if pod is None or is_terminating(pod) or status.get("observedGeneration") != stateful_set["metadata"]["generation"]:
        return None
    if not _is_ready(pod):
        return pod
    wanted = spec.get("replicas", 1)
    all_serve = min(sum(map(_is_ready, pods)), status.get("availableReplicas", 0)) >= wanted
    controller_rolls = status.get("updatedReplicas", 0) < wanted and not _lacks_claim(stateful_set, pod)
    return pod if all_serve and not controller_rolls else None


def _subdomain(pod: Obj) -> str:
    return pod["spec"].get("subdomain") or ""


def _is_ready(pod: Obj) -> bool:
    return dig(condition_of(pod, "Ready"), "status") == "True" and not is_terminating(pod)


def _lacks_claim(stateful_set: Obj, pod: Obj) -> bool:
    mounted = {dig(volume, "persistentVolumeClaim", "claimName") for volume in pod["spec"].get("volumes") or ()}
    return any(f"{name}-{pod['metadata']['name']}" not in mounted for name in _claim_templates(stateful_set))


def _claim_templates(stateful_set: Obj) -> dict[str, Obj]:
    templates = dig(stateful_set, "spec", "volumeClaimTemplates") or ()
    return {dig(template, "metadata", "name"): template.get("spec") or {} for template in templates}


def template_of(claim: Obj, stateful_set: Obj) -> Obj | None:
    """The spec of the claim template that a claim is named after."""
    suffix = rf"-{re.escape(stateful_set['metadata']['name'])}-\d+"
    templates = _claim_templates(stateful_set).items()
    return next(
        (spec for name, spec in templates if re.fullmatch(re.escape(name) + suffix, claim["metadata"]["name"])), None
    )


def growth(claim: Obj, template: Obj) -> str | None:
    """The size to give a claim that is smaller than its template now asks."""
    has, wants = (dig(spec, "resources", "requests", "storage") for spec in (claim["spec"], template))
    return str(wants) if (quantity(wants) or 0) > (quantity(has) or 0) else None


def lasting_differences(claim: Obj, template: Obj) -> list[str]:
    """The fields of its template that an existing claim cannot follow."""
    fixed = ("accessModes", "storageClassName", "volumeMode")
    return [f"spec.{name}" for name in fixed if template.get(name) not in (None, claim["spec"].get(name))]
