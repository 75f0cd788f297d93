"""Finding in a hardened workload what hardening added to its pod template, for a tool that must leave that alone."""

import json
from collections.abc import Container

from outlast.api import labels
from outlast.api.objects import Obj, dig, group_kind, pod_template
from outlast.rendering.hardening import availability

Place = tuple[str, ...]  # in the keys of managedFields


def additions(workload: Obj, added_accounts: Container[str]) -> list[Place]:
    """The places of the additions. An author's field that looks the same is among them."""
    if (template := pod_template(workload)) is None:
        return []
    is_direct = dig(workload, "spec", "template") is template
    top = ("f:spec", "f:template") if is_direct else ("f:spec", "f:jobTemplate", "f:spec", "f:template")
    pod: Obj = template["spec"]
    stamps = (labels.CHECKSUM, labels.RESTARTED_AT)
    found: list[Place] = [("f:metadata", "f:annotations", f"f:{name}") for name in stamps]
    if pod.get("serviceAccountName") in added_accounts:
        found.append(("f:spec", "f:serviceAccountName"))
    if group_kind(workload) in availability.REPLICATED:
        if availability.has_added_spread(workload):
            found += [("f:spec", "f:topologySpreadConstraints"), ("f:spec", "f:affinity", "f:podAntiAffinity")]
        for container in pod["containers"]:
            if seconds := dig(container, "lifecycle", "preStop", "sleep", "seconds"):
                key = "k:" + json.dumps({"name": container["name"]}, separators=(",", ":"))
                found.append(("f:spec", "f:containers", key, "f:lifecycle", "f:preStop"))
                if pod.get("terminationGracePeriodSeconds") == availability.DEFAULT_GRACE + seconds:
                    found.append(("f:spec", "f:terminationGracePeriodSeconds"))
    return [(*top, *place) for place in found]
