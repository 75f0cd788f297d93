"""What only one object can have at a time, so that an old object must give it up before a new one can work."""

import re
from collections.abc import Iterable, Iterator, Sequence

from outlast.api.objects import CLAIM, DAEMON_SET, SERVICE, WORKLOADS, GroupKind, Obj, Ref, dig, group_kind, ref_of

AUTOSCALER = ("autoscaling", "HorizontalPodAutoscaler")
_INGRESS = ("networking.k8s.io", "Ingress")
_PRIORITY_CLASS = ("scheduling.k8s.io", "PriorityClass")
# The API server, or an ingress controller's webhook, refuses the second of two such objects.
_GUARDED = frozenset({SERVICE, _INGRESS, _PRIORITY_CLASS})


def scale_target(scaler: Obj) -> Ref | None:
    """What an autoscaler scales. KEDA's ScaledObject has the same field, and takes a Deployment for granted."""
    target = dig(scaler, "spec", "scaleTargetRef")
    if not isinstance(target, dict) or not isinstance(target.get("name"), str):
        return None
    group = str(target.get("apiVersion") or "apps/v1").rpartition("/")[0]
    return Ref(group, str(target.get("kind") or "Deployment"), ref_of(scaler).namespace, target["name"])


def is_scaled_by(ref: Ref, objects: Iterable[Obj]) -> bool:
    return any(scale_target(obj) == ref for obj in objects)


def rival_kinds(kind: GroupKind) -> frozenset[GroupKind]:
    """The kinds of object that can stand in the way of one of this kind."""
    return WORKLOADS if kind in WORKLOADS else _GUARDED & {kind}


def contested(new: Obj, old: Obj, rendered: Sequence[Obj]) -> list[str]:
    """What both want and only one can have, in words. `rendered` is searched for the claims that workloads mount."""
    if ref_of(new) == ref_of(old) or group_kind(old) not in rival_kinds(group_kind(new)):
        return []
    everywhere = DAEMON_SET in (group_kind(new), group_kind(old))  # otherwise the scheduler can keep them apart
    return sorted(set(_holdings(new, rendered, everywhere)) & set(_holdings(old, rendered, everywhere)))


def _holdings(obj: Obj, rendered: Sequence[Obj], everywhere: bool) -> Iterator[str]:
    kind, spec = group_kind(obj), obj.get("spec") or {}
    if kind == SERVICE:
        yield from (f"node port {port}" for port in (*node_ports(obj), spec.get("healthCheckNodePort")) if port)
        if spec.get("clusterIP") not in (None, "", "None"):
            yield f"the address {spec['clusterIP']}"
    elif kind == _INGRESS:
        for rule in spec.get("rules") or ():
            for path in dig(rule, "http", "paths") or ():
                yield f"the route {dig(rule, 'host') or '*'}{dig(path, 'path') or '/'}"
    elif kind == _PRIORITY_CLASS and obj.get("globalDefault"):
        yield "the place of the default priority"
    elif kind in WORKLOADS:
        pod = dig(spec, "template", "spec") or {}
        yield from _host_ports(pod) if everywhere else ()
        mounted = {dig(volume, "persistentVolumeClaim", "claimName") for volume in pod.get("volumes") or ()}
        for claim in rendered if mounted - {None} else ():
            ref = ref_of(claim)
            if ref.group_kind == CLAIM and ref.name in mounted and ref.namespace == ref_of(obj).namespace:
                modes = dig(claim, "spec", "accessModes") or ()
                yield from () if any(str(mode).endswith("Many") for mode in modes) else (str(ref),)


def node_ports(service: Obj) -> list[int | None]:
    """One for each of its ports."""
    return [dig(port, "nodePort") for port in dig(service, "spec", "ports") or ()]


def are_node_ports(contested: Iterable[str], service: Obj) -> bool:
    """Whether all that is contested are the node ports of this Service's ports, which can change."""
    return {f"node port {port}" for port in node_ports(service)}.issuperset(contested)


def _host_ports(pod: Obj) -> Iterator[str]:
    for container in pod.get("containers") or ():
        for port in container.get("ports") or ():
            if number := dig(port, "containerPort" if pod.get("hostNetwork") else "hostPort"):
                yield f"host port {number}/{port.get('protocol') or 'TCP'}"


def is_displaced(old: Obj, previous: Sequence[Obj], rendered: Sequence[Obj]) -> bool:
    """Whether an object that a revision has dropped stands in that revision's way, and so must not be put back."""
    if group_kind(old) == AUTOSCALER:
        refs = set(map(ref_of, rendered))
        return scale_target(old) in refs and ref_of(old) not in refs
    kinds = rival_kinds(group_kind(old))
    if not kinds or not any(_holdings(old, rendered, everywhere=True)):
        return False
    known = set(map(ref_of, previous)) if kinds == WORKLOADS else set()  # those have run beside it
    return any(
        contested(new, old, rendered) for new in rendered if group_kind(new) in kinds and ref_of(new) not in known
    )


def is_about_a_rival(kind: GroupKind, refusal: str) -> bool:
    """Whether a refusal says that something is taken. An old object must not go for a manifest that is just wrong."""
    return kind in _GUARDED and re.search(r"\balready\b|\bconflicts? with\b", refusal) is not None
