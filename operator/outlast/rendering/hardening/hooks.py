"""Marking a chart's hooks as an Operand's. They get no other hardening, since they are not kept running."""

from collections.abc import Iterable

from outlast.api import labels
from outlast.api.objects import CLAIM, CRD, NAMESPACE, Key, Obj, clone, group_kind
from outlast.rendering.hardening.checksums import stamp_digests
from outlast.rendering.helm.hooks import Hook


def marked(hooks: Iterable[Hook], key: Key, version: str) -> list[Obj]:
    """The manifests for a revision to record. A hook that only `helm test` would run is left out."""
    manifests = [clone(hook.manifest) for hook in hooks if set(hook.events) - {"test"}]
    for manifest in manifests:
        metadata = manifest["metadata"]
        metadata.setdefault("labels", {}).update(labels.owner_labels(*key))
        metadata["annotations"][labels.VERSION] = version
        if group_kind(manifest) in (CLAIM, CRD, NAMESPACE):
            metadata["annotations"].setdefault(labels.KEEP, "true")
    return stamp_digests(manifests)
