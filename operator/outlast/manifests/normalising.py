"""Dropping from a manifest what is not the author's to say, so that applying it twice changes nothing."""

import base64
from typing import Any

import orjson

from outlast.api import labels, objects
from outlast.api.objects import Obj, annotation, dig, group_kind
from outlast.manifests.shapes import Misshapen, check_shape

_SERVER_SET = frozenset(
    {
        "creationTimestamp",
        "deletionGracePeriodSeconds",
        "deletionTimestamp",
        "generation",
        "managedFields",
        "ownerReferences",  # a UID from another time or cluster would get the object collected
        "resourceVersion",
        "selfLink",
        "uid",
    }
)
_FOREIGN_ANNOTATIONS = (
    "kubectl.kubernetes.io/last-applied-configuration",
    "deployment.kubernetes.io/revision",
    "deprecated.daemonset.template.generation",
    labels.ADDED,
    labels.ADOPTED,
    labels.DIGEST,
    labels.GENERATED,
    labels.VERSION,
)
_MAPS_OF_TEXT = ("labels", "annotations", "matchLabels", "nodeSelector")
_PLACEHOLDER_BUNDLES = ("", "Cg==")  # what kubebuilder's projects leave for an injector to fill


def normalised(manifest: Obj) -> tuple[Obj, int]:
    """A checked copy, and its size as JSON."""
    try:
        data = orjson.dumps(manifest)
    except orjson.JSONEncodeError as error:
        raise Misshapen(f"not JSON data: {error}") from None
    obj: Obj = orjson.loads(data)
    if b":null" in data:
        config = obj.get("kind") in ("Secret", "ConfigMap")
        _drop_nulls(obj, (*_MAPS_OF_TEXT, "data", "stringData") if config else _MAPS_OF_TEXT)
    check_shape(obj)
    obj.pop("status", None)
    metadata, kind = obj["metadata"], group_kind(obj)
    for field in _SERVER_SET.intersection(metadata):
        del metadata[field]
    for name in _FOREIGN_ANNOTATIONS if "annotations" in metadata else ():
        metadata["annotations"].pop(name, None)
    if annotation(obj, labels.HOOK) and kind != objects.JOB:
        raise Misshapen(f"only a Job may have the annotation {labels.HOOK}")
    if kind == objects.SECRET:
        _fold(obj)
    elif kind in objects.ROLES and "aggregationRule" in obj:
        obj.pop("rules", None)
    elif kind in objects.EXTENSIONS or kind == objects.CRD:
        _drop_empty_bundles(obj)
    return obj, len(data)


def _drop_nulls(node: Any, maps_of_text: tuple[str, ...], name: str = "") -> None:
    """Treat nulls as the API server does.

    In a map of strings the API server reads null as the empty string; elsewhere, as nothing.
    """
    for key, value in list(node.items()) if isinstance(node, dict) else enumerate(node):
        if isinstance(value, dict | list):
            _drop_nulls(value, maps_of_text, str(key) if name != "properties" else "")
        elif value is None and isinstance(node, dict):
            if name in maps_of_text:
                node[key] = ""
            else:
                del node[key]


def _fold(secret: Obj) -> None:
    """Move a Secret's stringData into its data.

    The server never returns stringData, and apply would not remove a key that leaves it.
    """
    data = secret.get("data", {})
    for key, value in data.items():
        try:
            raw = base64.b64decode(value.replace("\n", "").replace("\r", ""), validate=True)
        except ValueError:
            raise Misshapen(f"data.{key}: not base64; use stringData, or the filter b64encode") from None
        data[key] = base64.b64encode(raw).decode()
    if texts := secret.pop("stringData", None):
        secret["data"] = data | {key: base64.b64encode(text.encode()).decode() for key, text in texts.items()}


def _drop_empty_bundles(obj: Obj) -> None:
    holders: list[Any] = [obj.get("spec"), dig(obj, "spec", "conversion", "webhook", "clientConfig")]
    if group_kind(obj) in objects.WEBHOOKS:
        holders = [webhook.get("clientConfig") for webhook in obj.get("webhooks", ())]
    for holder in holders:
        if dig(holder, "caBundle") in _PLACEHOLDER_BUNDLES:
            del holder["caBundle"]
