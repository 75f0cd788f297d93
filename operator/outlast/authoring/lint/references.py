"""Objects that name something which will not be there when they need it."""

from collections.abc import Iterator, Mapping
from typing import Any

from outlast.api import objects
from outlast.api.objects import Obj, Ref, dig, group_kind, pod_template, ref_of, selects
from outlast.api.spelling import did_you_mean
from outlast.authoring.lint.findings import Remark
from outlast.manifests.ordering import is_teardown_hook, phase
from outlast.rendering.helm.hooks import Hook
from outlast.rendering.request import Path, Rendering

# Where a pod names an object that it cannot start without. "*" is each item of a list.
_IN_CONTAINERS = {
    "env.*.valueFrom.secretKeyRef.name": objects.SECRET,
    "env.*.valueFrom.configMapKeyRef.name": objects.CONFIG_MAP,
    "envFrom.*.secretRef.name": objects.SECRET,
    "envFrom.*.configMapRef.name": objects.CONFIG_MAP,
}
_NEEDS = {
    **{f"{part}.*.{path}": kind for part in ("initContainers", "containers") for path, kind in _IN_CONTAINERS.items()},
    "volumes.*.secret.secretName": objects.SECRET,
    "volumes.*.configMap.name": objects.CONFIG_MAP,
    "volumes.*.projected.sources.*.secret.name": objects.SECRET,
    "volumes.*.projected.sources.*.configMap.name": objects.CONFIG_MAP,
    "volumes.*.persistentVolumeClaim.claimName": objects.CLAIM,
    "serviceAccountName": objects.SERVICE_ACCOUNT,
    "priorityClassName": ("scheduling.k8s.io", "PriorityClass"),
    "runtimeClassName": ("node.k8s.io", "RuntimeClass"),
}


def check_references(rendered: list[Obj]) -> Iterator[Remark]:
    by_ref = {ref_of(obj): obj for obj in rendered}
    crds = [obj for obj in rendered if group_kind(obj) == objects.CRD]
    definitions = {(crd["spec"]["group"], crd["spec"]["names"]["kind"]): crd for crd in crds}
    for ref, obj in by_ref.items():
        yield from _too_late(obj, ("kind",), definitions.get(ref.group_kind))
        yield from _too_late(obj, ("metadata", "namespace"), by_ref.get(Ref(*objects.NAMESPACE, "", ref.namespace)))
        if pod := obj if ref.group_kind == objects.POD else pod_template(obj):
            above: Path = ("spec", "jobTemplate") if ref.group_kind == objects.CRON_JOB else ()
            at = ("spec",) if pod is obj else (*above, "spec", "template", "spec")
            yield from _needs(obj, pod["spec"], at, by_ref)
            yield from _within_the_pod(obj, pod, at)


def check_hook(hook: Hook, rendering: Rendering) -> Iterator[Remark]:
    """A hook that runs before a chart is installed cannot use the chart's own objects."""
    obj = hook.manifest
    pod = obj if group_kind(obj) == objects.POD else pod_template(obj)
    if "pre-install" not in hook.events or pod is None or group_kind(obj) == objects.CRON_JOB:
        return
    early = {ref_of(each.manifest) for each in rendering.hooks if "pre-install" in each.events}
    later = set(map(ref_of, rendering.objects)) - early
    at: Path = ("spec",) if pod is obj else ("spec", "template", "spec")
    for path, needed, _ in _needed(pod["spec"], at, ref_of(obj).namespace):
        if needed in later:
            problem = (
                f"it is a pre-install hook and needs {needed.kind} {needed.name}, which comes after it, so a first "
                "install waits for ever; make that a pre-install hook of a lower weight"
            )
            yield Remark(ref_of(obj), path, "error", problem)


def _needed(pod_spec: Obj, at: Path, namespace: str) -> Iterator[tuple[Path, Ref, Obj]]:
    """What a pod cannot start without: where it says so, the object, and the mapping that names it."""
    for pattern, kind in _NEEDS.items():
        for path, name, holder in _named(pod_spec, pattern.split("."), at):
            if not holder.get("optional"):
                yield path, Ref(*kind, "" if kind[0] else namespace, name), holder


def _named(node: Any, pattern: list[str], path: Path) -> Iterator[tuple[Path, str, Obj]]:
    """Each name at a pattern: its path, itself, and the mapping that holds it."""
    step, *rest = pattern
    if step == "*":
        for index, item in enumerate(node if isinstance(node, list) else ()):
            yield from _named(item, rest, (*path, index))
    elif rest:
        yield from _named(dig(node, step), rest, (*path, step))
    elif isinstance(name := dig(node, step), str):
        yield (*path, step), name, node


def _too_late(obj: Obj, path: Path, needed: Obj | None) -> Iterator[Remark]:
    if needed and phase(needed) > phase(obj) and not is_teardown_hook(obj):
        problem = (
            f"it is in phase {phase(obj)} and needs {needed['kind']} {needed['metadata']['name']} of phase "
            f"{phase(needed)}, so a first install waits for ever; move that to phase {phase(obj)}"
        )
        yield Remark(ref_of(obj), path, "error", problem, certain=True)


def _needs(obj: Obj, pod_spec: Obj, at: Path, by_ref: Mapping[Ref, Obj]) -> Iterator[Remark]:
    ref = ref_of(obj)
    starts = ref.group_kind != objects.CRON_JOB and obj["spec"].get("replicas") != 0
    for path, named, holder in _needed(pod_spec, at, ref.namespace):
        if (needed := by_ref.get(named)) is None:
            continue
        if starts:
            yield from _too_late(obj, path, needed)
        key, keys = holder.get("key"), [*needed.get("data", ()), *needed.get("binaryData", ())]
        # Only a near miss, since a Job or a controller may add keys later.
        if isinstance(key, str) and key not in keys and (advice := did_you_mean(key, keys)):
            yield Remark(ref, (*path[:-1], "key"), "warning", f"{named.kind} {named.name} has no key {key}{advice}")


def _within_the_pod(obj: Obj, pod: Obj, at: Path) -> Iterator[Remark]:
    ref, spec = ref_of(obj), pod["spec"]
    volumes = [name for _, name, _ in _named(spec, ["volumes", "*", "name"], ())]
    volumes += (name for _, name, _ in _named(obj["spec"], ["volumeClaimTemplates", "*", "metadata", "name"], ()))
    for part in ("initContainers", "containers"):
        for path, name, _ in _named(spec, [part, "*", "volumeMounts", "*", "name"], at):
            if name not in volumes:
                yield Remark(ref, path, "error", f"the pod has no volume {name}{did_you_mean(name, volumes)}")
    if ref.group_kind in objects.WORKLOADS:
        if not selects(obj["spec"]["selector"], dig(pod, "metadata", "labels") or {}):
            yield Remark(ref, ("spec", "selector"), "error", "it does not match the labels of spec.template")
    elif pod is not obj and spec.get("restartPolicy") not in ("Never", "OnFailure"):
        yield Remark(ref, (*at, "restartPolicy"), "warning", "a Job's pods need Never or OnFailure")
