"""Plain manifests to the files of a template that renders the same objects."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

from outlast.api import labels, limits
from outlast.api.errors import OutlastError
from outlast.api.objects import (
    BINDINGS,
    JOB,
    NAMESPACE,
    SECRET,
    Obj,
    Ref,
    annotation,
    dig,
    group_kind,
    pod_template,
    ref_of,
)
from outlast.manifests.files import dump
from outlast.manifests.normalising import normalised
from outlast.manifests.parser import parse_objects
from outlast.manifests.shapes import Misshapen
from outlast.manifests.tree import TextError
from outlast.rendering.scopes import Scopes

_MARK = "outlast-expression-3c9f1e7a:"  # stands for an expression while the YAML is written
_JINJA_OPENS = re.compile(r"\{[{%#]")


@dataclass
class Imported:
    spec: Obj = field(default_factory=dict)  # the parameters and privileges, for template.yaml
    files: dict[str, str] = field(default_factory=dict)
    namespace: str | None = None  # where its Operand belongs
    objects: int = 0
    warnings: list[str] = field(default_factory=list)


def import_manifests(texts: Mapping[str, str]) -> Imported:
    """Make one template of these files, each given by its name."""
    result, name = Imported(), next(iter(texts)) if len(texts) == 1 else "the input"
    found: dict[Ref, tuple[str, Obj]] = {}
    for file, text in texts.items():
        for line, obj in _read(text, file):
            first, same = found.setdefault(ref_of(obj), (f"{file}:{line}", obj))
            if same != obj:
                raise OutlastError(f"{file}:{line}: {ref_of(obj)} appears twice, with different contents; see {first}")
    objects = [obj for _, obj in found.values() if _translate_hooks(obj, result.warnings)]
    if not objects:
        raise OutlastError(f"{name} holds no Kubernetes objects")
    if len(objects) > limits.OBJECTS:
        raise OutlastError(f"{name} holds {len(objects)} objects, past the limit of {limits.OBJECTS}")
    result.objects = len(objects)
    result.spec["parameters"] = _parametrise(objects)
    _settle(objects, result)
    for obj in objects:
        if group_kind(obj) == SECRET and obj.get("data"):
            result.warnings.append(
                f"{ref_of(obj)} is now in the template, for all who may read templates; use secret() or valuesFrom"
            )
        _add_file(obj, result.files)
    return result


def _read(text: str, name: str) -> Iterator[tuple[int, Obj]]:
    try:
        documents = parse_objects(text)
    except TextError as error:
        raise OutlastError(f"{name}:{error.line}: {error.problem}") from None
    for line, root in documents:
        if root.get("kind") == "Kustomization" and not dig(root, "metadata", "name"):
            raise OutlastError(f"{name} is a kustomization; pipe the output of `kustomize build` into `--from -`")
        try:
            obj = normalised(root)[0]
        except Misshapen as error:
            raise OutlastError(f"{name}:{line}: {error}") from None
        for key in (labels.OPERAND, labels.NAMESPACE):
            obj["metadata"].get("labels", {}).pop(key, None)
        yield line, obj


def _translate_hooks(obj: Obj, warnings: list[str]) -> bool:
    """Put Helm's hook annotations in our terms, and return False for an object to leave out.

    Applied as it stands, a hook for deletion would run at once.
    """
    annotations = obj["metadata"].get("annotations", {})
    if annotation(obj, "helm.sh/resource-policy") == "keep":
        annotations.setdefault(labels.KEEP, "true")
    hooks = {hook.strip() for hook in annotations.get("helm.sh/hook", "").split(",")} - {"", "crd-install"}
    if hooks & {"pre-install", "pre-upgrade"}:
        annotations.setdefault(labels.PHASE, "-1")
    elif hooks & {"post-install", "post-upgrade"}:
        annotations.setdefault(labels.PHASE, "1")
    elif "pre-delete" in hooks and obj["kind"] != "Pod":
        if group_kind(obj) == JOB:
            annotations[labels.HOOK] = "teardown"
    elif hooks:
        warnings.append(f"{ref_of(obj)} is left out: it is a Helm hook for {', '.join(sorted(hooks))}")
        return False
    return True


def _settle(objects: list[Obj], result: Imported) -> None:
    """Decide the template's namespaces and privileges.

    What lives in one namespace can move to any Operand's. Anything wider stays where it is, and is privileged.
    """
    scopes = Scopes(None, objects)
    namespaced = [obj for obj in objects if scopes.is_namespaced(obj)]
    named = Counter(namespace for obj in namespaced if (namespace := obj["metadata"].get("namespace")))
    accounts = {obj["metadata"]["name"] for obj in objects if obj["kind"] == "ServiceAccount"}
    subjects = [
        subject
        for obj in objects
        if group_kind(obj) in BINDINGS
        for subject in obj.get("subjects", ())
        if subject.get("kind") == "ServiceAccount" and isinstance(subject.get("namespace"), str)
    ]
    likely = named or Counter(subject["namespace"] for subject in subjects if subject.get("name") in accounts)
    home = likely.most_common(1)[0][0] if likely else None
    created = {obj["metadata"]["name"] for obj in objects if group_kind(obj) == NAMESPACE}
    result.namespace = None if home in created else home  # an Operand cannot create the namespace that it is in
    if len(namespaced) < len(objects):
        result.spec["clusterScoped"] = True
    if len(namespaced) < len(objects) or len(named) > 1:
        if named:
            result.spec["targetNamespaces"] = sorted(named)
        return
    for subject in subjects:
        if subject["namespace"] == home:
            subject["namespace"] = f"{_MARK}operand.namespace"
    for obj in objects:
        obj["metadata"].pop("namespace", None)
        if home and f".{home}.svc" in dump(obj):
            result.warnings.append(f"{ref_of(obj)} holds an address in {home}, so it works only in that namespace")


def _parametrise(objects: list[Obj]) -> Obj:
    workloads = [obj for obj in objects if pod_template(obj)]
    if len(workloads) == 1:
        return _mapping(_parameters(workloads[0], "values"))
    properties: Obj = {}
    for workload in workloads:
        name = _identifier(workload["metadata"]["name"], properties)
        properties[name] = _mapping(_parameters(workload, f"values.{name}"))
    return _mapping(properties)


def _parameters(workload: Obj, prefix: str) -> Obj:
    """Replaces the workload's images and replicas by expressions. Absent replicas stay so: an autoscaler sets them."""
    pod, properties = dig(pod_template(workload), "spec"), {}

    def take(holder: Obj, key: str, path: str, **schema: object) -> Obj:
        default, holder[key] = holder[key], f"{_MARK}{prefix}.{path}"
        return {**schema, "default": default}

    containers = [c for c in (*pod["containers"], *pod.get("initContainers", ())) if "image" in c]
    if len(containers) == 1:
        properties["image"] = take(containers[0], "image", "image", type="string")
    elif containers:
        images: Obj = {}
        for container in containers:
            name = _identifier(str(container.get("name", "")), images)
            images[name] = take(container, "image", f"images.{name}", type="string")
        properties["images"] = _mapping(images)
    if "replicas" in workload["spec"]:
        properties["replicas"] = take(workload["spec"], "replicas", "replicas", type="integer", minimum=0)
    return properties


def _mapping(properties: Obj) -> Obj:
    return {"type": "object", "properties": properties}


def _identifier(name: str, taken: Obj) -> str:
    first, *rest = re.findall("[A-Za-z0-9]+", name) or ["main"]
    stem = ("app" if first[0].isdigit() else "") + first + "".join(word.capitalize() for word in rest)
    return next(name for name in (stem, *(f"{stem}{n}" for n in range(2, len(taken) + 3))) if name not in taken)


def _add_file(obj: Obj, files: dict[str, str]) -> None:
    text = dump(obj)
    suffix = ".yaml.j2" if _MARK in text else ".yaml"
    stem = re.sub("[^a-z0-9.]+", "-", f"{obj['kind']}-{obj['metadata']['name']}".lower())[:120]
    names = (f"{stem}{f'-{n}' if n > 1 else ''}{suffix}" for n in range(1, len(files) + 2))
    body = "\n".join(map(_as_jinja, text.split("\n"))) if _MARK in text else text
    files[next(name for name in names if name not in files)] = body


def _as_jinja(line: str) -> str:
    before, marked, expression = line.partition(_MARK)
    if marked:
        return f"{before}{{{{ {expression} }}}}"
    if not (opens := _JINJA_OPENS.search(line)):
        return line
    parts = re.split(r"(?<=\{)(?=%[-+]?\s*endraw)", line[opens.start() :])
    return line[: opens.start()] + "".join(f"{{% raw %}}{part}{{% endraw %}}" for part in parts)
