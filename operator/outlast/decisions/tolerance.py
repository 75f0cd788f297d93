"""How far a tenant's `drift.ignore` reaches. It keeps no right that a revision takes away, and holds off no policy."""

from collections.abc import Iterator
from functools import partial

from outlast.api import labels, objects
from outlast.api.objects import Obj, annotation, dig, digest, pod_template, ref_of
from outlast.api.operand import Drift
from outlast.api.record import Revision
from outlast.decisions.fields import entries
from outlast.decisions.grants import (
    HOST_NAMESPACES,
    exposing_fields,
    host_ports,
    outside_volumes,
    reaches_the_node,
)
from outlast.manifests.pods import account_of

_TO_THE_NODE = (
    *HOST_NAMESPACES,
    "volumes",
    "securityContext",
    "containers/*/securityContext",
    "initContainers/*/securityContext",
)
_ANY = ("*", "-")
_PORTS = ("containers/*/ports", "initContainers/*/ports")


def tolerated(drift: Drift, revision: Revision, desired: Obj, live: Obj | None) -> Drift:
    """The tenant's `drift`, without the paths that would keep an earlier manifest's rights, or a policy's patch off."""
    if not drift.ignore or live is None or not (binding := _binding(revision, desired, live)):
        return drift
    ref = ref_of(desired)
    own = (rule for rule in drift.ignore if rule.matches(ref.group, ref.kind, ref.name))
    rules = [rule.model_copy(update={"paths": _outside(rule.paths, binding)}) for rule in own]
    return drift.model_copy(update={"ignore": rules})


def still_tolerated(paths: list[str], revision: Revision, desired: Obj, old: Obj) -> list[str]:
    """The same for the paths that were ignored in a deleted object, whose successor may be of a later revision."""
    return _outside(paths, _binding(revision, desired, old))


def _binding(revision: Revision, desired: Obj, live: Obj) -> list[str]:
    if annotation(live, labels.DIGEST) == annotation(desired, labels.DIGEST):
        return []
    return [*_rights_in(live, desired), *_patched_by_policies(revision, ref_of(desired))]


def _outside(paths: list[str], binding: list[str]) -> list[str]:
    bound = [other.split("/") for other in binding]
    return [path for path in paths if not any(map(partial(_overlap, path.split("/")), bound))]


def _rights_in(live: Obj, desired: Obj) -> list[str]:
    kind = ref_of(live).group_kind
    if kind in objects.ROLES | objects.BINDINGS:
        return ["/rules", "/aggregationRule", "/subjects", "/roleRef"]
    if kind == objects.SERVICE:  # what someone has set by hand, they had the right to set
        ours = [
            dig(entry, "fieldsV1", "f:spec") or {} for entry in entries(live) if entry.get("manager") == labels.MANAGER
        ]
        return [f"/spec/{field}" for field in exposing_fields(live) if any(f"f:{field}" in spec for spec in ours)]
    if (template := pod_template(live)) is None:
        return []
    pod, wanted = template.get("spec") or {}, dig(pod_template(desired), "spec") or {}
    fields = [*_TO_THE_NODE] if reaches_the_node(pod) else []
    fields += ["volumes"] if {*map(digest, outside_volumes(pod))} - {*map(digest, outside_volumes(wanted))} else ()
    fields += _PORTS if set(host_ports(pod)) - set(host_ports(wanted)) else ()
    fields += ("serviceAccountName", "serviceAccount") if account_of(pod) != account_of(wanted) else ()
    root = "/spec/jobTemplate/spec/template/spec" if kind == objects.CRON_JOB else "/spec/template/spec"
    return [f"{root}/{field}" for field in fields]


def _patched_by_policies(revision: Revision, ref: objects.Ref) -> Iterator[str]:
    for patch in (patch for shape in revision.policies for patch in shape.spec.get("patches", ())):
        if all(patch["target"].get(field) in (None, getattr(ref, field)) for field in ("group", "kind", "name")):
            yield from (operation["path"] for operation in patch["patch"])


def _overlap(one: list[str], other: list[str]) -> bool:
    """Whether one JSON pointer leads into the other. `*` is any step, and `-` any end of a list."""
    return all(a == b or a in _ANY or b in _ANY for a, b in zip(one, other, strict=False))
