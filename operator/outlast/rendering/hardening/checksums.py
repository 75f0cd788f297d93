"""The checksums on rendered objects: of each manifest, and of the configuration that a workload rolls for."""

from collections import ChainMap
from collections.abc import Container, Iterator, Mapping
from typing import Any

from outlast.api import labels
from outlast.api.objects import (
    CONFIG_MAP,
    SECRET,
    WORKLOADS,
    Obj,
    Ref,
    annotation,
    dig,
    digest,
    group_kind,
    pod_template,
    ref_of,
)
from outlast.manifests.pods import containers_of

_CONFIG = (CONFIG_MAP, SECRET)


def _named(pod_spec: Obj) -> Iterator[tuple[str, Any]]:
    for volume in pod_spec.get("volumes") or ():
        yield "Secret", dig(volume, "secret", "secretName")
        for source in (volume, *(dig(volume, "projected", "sources") or ())):
            yield "ConfigMap", dig(source, "configMap", "name")
            yield "Secret", dig(source, "secret", "name")
    for container in containers_of(pod_spec):
        for source in container.get("envFrom") or ():
            yield "ConfigMap", dig(source, "configMapRef", "name")
            yield "Secret", dig(source, "secretRef", "name")
        for variable in container.get("env") or ():
            if "valueFrom" in variable:
                yield "ConfigMap", dig(variable, "valueFrom", "configMapKeyRef", "name")
                yield "Secret", dig(variable, "valueFrom", "secretKeyRef", "name")


def config_used(pod_spec: Obj, namespace: str) -> set[Ref]:
    """The Secrets and ConfigMaps that a pod mounts or takes variables from."""
    return {Ref("", kind, namespace, name) for kind, name in _named(pod_spec) if isinstance(name, str)}


def data_digest(config: Obj) -> str:
    return digest([config.get("data") or {}, config.get("binaryData") or {}])


def _rolls_for(workload: Obj) -> set[Ref]:
    """Find the Secrets and ConfigMaps whose changes restart the workload's pods.

    A Job is left out: it runs again only when its manifest changes.
    """
    if group_kind(workload) not in WORKLOADS or annotation(workload, labels.RESTART_ON_CHANGE) == "false":
        return set()
    return config_used(dig(workload, "spec", "template", "spec") or {}, ref_of(workload).namespace)


def _rendered(objects: list[Obj]) -> dict[Ref, Obj]:
    return {ref_of(obj): obj for obj in objects if group_kind(obj) in _CONFIG}


def _digests(used: set[Ref], rendered: Mapping[Ref, Obj], watched: Mapping[str, str]) -> dict[str, str]:
    found = {ref.id: data_digest(rendered[ref]) if ref in rendered else watched.get(ref.id) for ref in used}
    return {id: value for id, value in found.items() if value is not None}


def external_config(objects: list[Obj]) -> set[Ref]:
    return {ref for obj in objects for ref in _rolls_for(obj)} - _rendered(objects).keys()


def watched_by(objects: list[Obj], *known: Mapping[str, str]) -> dict[str, str]:
    """By Ref.id, the digests of the configuration that these objects' pods use, from the first map that has each."""
    digests = ChainMap(*map(dict, known))
    return {ref.id: digests[ref.id] for ref in external_config(objects) if ref.id in digests}


def stamp_checksums(objects: list[Obj], watched: Mapping[str, str], *, spared: Container[Ref] = ()) -> list[Obj]:
    """Return the objects with a checksum of its configuration in each workload's pod template.

    `watched` maps the Ref.id of each labelled Secret or ConfigMap to a digest of its data. Changes no argument.
    """
    rendered = _rendered(objects)

    def stamped(obj: Obj) -> Obj:
        used = _rolls_for(obj)
        if not used or ref_of(obj) in spared:
            return obj
        template = obj["spec"]["template"]
        old = dig(template, "metadata", "annotations") or {}
        new = {key: value for key, value in old.items() if key != labels.CHECKSUM}
        if digests := _digests(used, rendered, watched):
            new[labels.CHECKSUM] = digest(digests)
        if new == old:
            return obj
        metadata = {key: value for key, value in template.get("metadata", {}).items() if key != "annotations"}
        if new:
            metadata["annotations"] = new
        return {**obj, "spec": {**obj["spec"], "template": {**template, "metadata": metadata}}}

    return [stamped(obj) for obj in objects]


def pod_digest(workload: Obj, objects: list[Obj]) -> str:
    """A digest that changes exactly when the workload would roll without hardening. The objects must be unhardened."""
    return digest([pod_template(workload), _digests(_rolls_for(workload), _rendered(objects), {})])


def stamp_digests(objects: list[Obj]) -> list[Obj]:
    """Give each manifest its digest. That leaves out the version, so that an unchanged Job does not run again."""

    def annotated(obj: Obj, annotations: dict[str, str]) -> Obj:
        return {**obj, "metadata": {**obj["metadata"], "annotations": annotations}}

    def stamp(obj: Obj) -> Obj:
        annotations = obj["metadata"]["annotations"]
        bare = {key: value for key, value in annotations.items() if key not in (labels.DIGEST, labels.VERSION)}
        return annotated(obj, {**annotations, labels.DIGEST: digest(annotated(obj, bare))})

    return [stamp(obj) for obj in objects]
