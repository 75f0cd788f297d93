"""Labels and annotations that are meant to steer outlast, and would not."""

import re
from collections.abc import Iterator

from outlast.api import labels
from outlast.api.objects import CRON_JOB, WORKLOADS, Obj, dig, group_kind, pod_template, ref_of
from outlast.api.spelling import near_names
from outlast.authoring.lint.findings import Level, Remark
from outlast.rendering.request import Path

_PREFIX = f"{labels.GROUP}/"
# Every constant of that module counts, so a new annotation needs no entry here.
_KNOWN = {name for name in vars(labels).values() if isinstance(name, str) and name.startswith(_PREFIX)}
_STEERING = {labels.PHASE, labels.KEEP, labels.REPLACE, labels.RESTART_ON_CHANGE, labels.HOOK}
_LABELS = {labels.WATCH, labels.AGGREGATE}
_DOMAIN = re.compile(r"(outlast|outl\w+(?=\.dev))(\.\w+)?[./]", re.IGNORECASE)  # ours, or a slip for it


def check_annotations(obj: Obj) -> Iterator[Remark]:
    holders: list[tuple[Path, object]] = [(("metadata",), obj["metadata"])]
    if template := pod_template(obj):
        above = ("spec", "jobTemplate") if group_kind(obj) == CRON_JOB else ()
        holders.append(((*above, "spec", "template", "metadata"), template.get("metadata")))
    for path, metadata in holders:
        for field in ("labels", "annotations"):
            for key in dig(metadata, field) or ():
                if found := _mistake(obj, key, field, on_pods=len(path) > 1):
                    yield Remark(ref_of(obj), (*path, field, key), *found, certain=True)


def _mistake(obj: Obj, key: str, field: str, *, on_pods: bool) -> tuple[Level, str] | None:
    if key in _STEERING:
        if field == "labels" or on_pods:
            return "warning", f"has no effect here; it belongs in the {obj['kind']}'s own metadata.annotations"
        if key == labels.RESTART_ON_CHANGE and group_kind(obj) not in WORKLOADS:
            return "warning", "has no effect here; it belongs on a Deployment, StatefulSet or DaemonSet"
    elif key in _LABELS and field == "annotations":
        return "warning", "has no effect as an annotation; it is a label"
    elif key not in _KNOWN and (domain := _DOMAIN.match(key)):
        name, wanted = key[domain.end() :], [known.removeprefix(_PREFIX) for known in _KNOWN]
        if near := [name] if name in wanted else near_names(name, wanted):
            return "error", f"outlast does not know it; did you mean {_PREFIX}{near[0]}?"
        if key.startswith(_PREFIX):
            return "warning", f"outlast does not know it, and {_PREFIX} is for outlast's own {field}"
    return None
