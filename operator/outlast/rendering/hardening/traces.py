"""Recognising in a live workload what hardening added earlier, so that the next apply does not roll its pods."""

from outlast.api import labels
from outlast.api.objects import Obj, clone, dig, group_kind, pod_template
from outlast.manifests.pods import named_account
from outlast.rendering.hardening import availability


def was_hardened(authored: Obj, hardened: Obj, live: Obj) -> bool:
    """Say whether a workload that is to be adopted has outlast's additions already, as an ejected one does.

    Sparing it would take them away, and so restart its pods. `hardened` is `authored` with additions and checksum.
    """
    return _has_checksum(live) or _additions(authored) != _additions(hardened) == _additions(live)


def _has_checksum(workload: Obj) -> bool:
    return dig(pod_template(workload), "metadata", "annotations", labels.CHECKSUM) is not None


def _additions(workload: Obj) -> tuple[object, ...]:
    pod = dig(pod_template(workload), "spec") or {}
    pauses = {
        c.get("name"): pause for c in pod.get("containers", ()) if (pause := dig(c, "lifecycle", "preStop", "sleep"))
    }
    return named_account(pod), pod.get("topologySpreadConstraints"), pauses, _has_checksum(workload)


def as_first_stored(desired: Obj, live: Obj) -> Obj:
    """Return the manifest without `matchLabelKeys` in the added anti-affinity, if the live workload has it so.

    Kubernetes 1.30 drops that field. A later version would accept it at the next apply, and roll the pods.
    """
    stored = dig(live, "spec", "template", "spec", "affinity", "podAntiAffinity")
    wanted = dig(desired, "spec", "template", "spec", "affinity", "podAntiAffinity")
    if group_kind(desired) not in availability.REPLICATED or not stored or not wanted or stored == wanted:
        return desired
    added = availability.anti_affinity(desired)
    if wanted != added:
        return desired
    del added["preferredDuringSchedulingIgnoredDuringExecution"][0]["podAffinityTerm"]["matchLabelKeys"]
    if stored != added:
        return desired
    manifest = clone(desired)
    manifest["spec"]["template"]["spec"]["affinity"]["podAntiAffinity"] = added
    return manifest
