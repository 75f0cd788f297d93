"""Whether an OperandTemplate is on offer, and to whom."""

from outlast.api import labels
from outlast.api.objects import Obj, annotation, dig, label
from outlast.api.source import key_fingerprint
from outlast.decisions.versions import Release


def release_of(template: Obj, sources: list[Obj]) -> Release:
    """Describe a template as a release that Operands may choose.

    `sources` are the TemplateSources of its package.
    """
    spec = template["spec"]
    allowed = spec.get("allowedNamespaces")
    is_trusted = any(_vouches_for(source, template) for source in sources) if sources else not _refused(template)
    return Release(
        name=template["metadata"]["name"],
        version=spec["version"],
        allowed=None if allowed is None else tuple(allowed),
        privileged=bool(spec.get("clusterScoped") or spec.get("targetNamespaces") or dig(spec, "chart", "open")),
        offered=is_trusted and not spec.get("withdrawn"),
        withdrawn=bool(spec.get("withdrawn")),
        content=template.get("digest", ""),
    )


def _refused(template: Obj) -> bool:
    """Say whether the template failed its last verification. Deleting its source must not undo that."""
    return bool(annotation(template, labels.VERIFIED_WITH)) and not annotation(template, labels.VERIFIED_BY)


def _vouches_for(source: Obj, template: Obj) -> bool:
    """Say whether the source, with its present keys, offers this template.

    A change of keys takes effect here at once, whether or not the registry can be reached.
    """
    keys = dig(source, "spec", "verify", "publicKeys")
    verified = not keys or annotation(template, labels.VERIFIED_BY) in set(map(key_fingerprint, keys))
    return label(template, labels.SOURCE) == source["metadata"]["name"] and verified
