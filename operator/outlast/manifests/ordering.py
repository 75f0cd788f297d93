"""The order in which objects are applied, and what teardown makes of them."""

from enum import IntEnum

from outlast.api import labels, objects
from outlast.api.objects import GroupKind, Obj, annotation, group_kind


class Stage(IntEnum):
    FOUNDATION = 0
    CONFIGURATION = 1
    WORKLOAD = 2
    EXTENSION = 3


# A pod that starts before one of these exists is refused, or goes without it.
_CONFIGURATION = {
    objects.SERVICE_ACCOUNT,
    objects.SECRET,
    objects.CONFIG_MAP,
    objects.CLAIM,
    *objects.ROLES,
    *objects.BINDINGS,
    ("", "LimitRange"),
    ("", "PersistentVolume"),
    ("", "ResourceQuota"),
    ("networking.k8s.io", "NetworkPolicy"),
    ("node.k8s.io", "RuntimeClass"),
    ("operators.coreos.com", "OperatorGroup"),
    ("scheduling.k8s.io", "PriorityClass"),
    ("storage.k8s.io", "StorageClass"),
}
_STAGES = {
    **dict.fromkeys((objects.NAMESPACE, objects.CRD), Stage.FOUNDATION),
    **dict.fromkeys(_CONFIGURATION, Stage.CONFIGURATION),
    **dict.fromkeys(objects.EXTENSIONS, Stage.EXTENSION),
}


def phase(obj: Obj) -> int:
    """An object's phase, or 0. Rendering refuses one that is no number, but a live object may carry that."""
    try:
        return int(annotation(obj, labels.PHASE) or 0)
    except ValueError:
        return 0


def stage(kind: GroupKind) -> Stage:
    return _STAGES.get(kind, Stage.WORKLOAD)


def is_teardown_hook(obj: Obj) -> bool:
    return annotation(obj, labels.HOOK) == "teardown" and group_kind(obj) == objects.JOB


def is_kept(obj: Obj) -> bool:
    return annotation(obj, labels.KEEP) == "true"


def in_apply_order(rendered: list[Obj]) -> list[Obj]:
    def rank(obj: Obj) -> tuple[int, Stage, bool]:
        kind = group_kind(obj)
        return phase(obj), stage(kind), kind in objects.BINDINGS  # a binding follows its role

    return sorted(rendered, key=rank)
