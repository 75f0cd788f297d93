"""Charts that are too large for their OperandTemplate, stored in parts as ConfigMaps of outlast-state.

The template owns its parts, so they go with it, with or without an operator. The archive keeps a whole copy.
"""

import base64
import hashlib
import time
from collections.abc import Awaitable, Callable, Container, Iterable
from contextlib import suppress
from datetime import datetime

import orjson

from outlast.api import labels, limits
from outlast.api.errors import RenderFailed
from outlast.api.objects import Obj, dig, digest
from outlast.api.template import TERMS, TemplateSpec
from outlast.kube.client import Api
from outlast.kube.errors import ApiError
from outlast.kube.lease import ensure_state_namespace
from outlast.kube.resources import CONFIG_MAPS, TEMPLATES

_ABANDONED_SECONDS = 3600  # until then, a part with no template may be of a publish that is still at work


class PartMissing(RenderFailed):
    """A part of a chart is gone or altered. Publishing the chart again puts it back."""

    retry = True


async def whole(api: Api, template: Obj) -> TemplateSpec:
    """The spec of an OperandTemplate, with all of its chart in `chart.archive`. Raises PartMissing."""
    return TemplateSpec.stored((await joined(api, template))["spec"])


async def joined(api: Api, template: Obj) -> Obj:
    """The same, as an OperandTemplate."""
    spec = template["spec"]
    if not (parts := dig(spec, "chart", "parts")):
        return template
    packed = b"".join([await _read_part(api, spec, part) for part in parts])
    return holding(template, {"archive": base64.b64encode(packed).decode()})


def split(template: Obj) -> tuple[Obj, dict[str, bytes]]:
    """An OperandTemplate as the API server takes it, and the parts that it names, by their hashes."""
    spec = template["spec"]
    content = {field: value for field, value in spec.items() if field not in TERMS}
    if not dig(spec, "chart", "archive") or len(orjson.dumps(content)) <= limits.STORED_TEMPLATE_BYTES:
        return template, {}
    pieces = _pieces(spec["chart"]["archive"])
    return holding(template, {"parts": [part for part, _ in pieces]}), dict(pieces)


def identity(chart: Obj) -> list[object]:
    """All that `spec.chart` says, with the hashes of its pieces in place of an archive."""
    try:
        parts = chart.get("parts") or [part for part, _ in _pieces(chart.get("archive") or "")]
    except ValueError:  # not base64, which the template's status reports
        parts = chart["archive"]
    return [chart["name"], chart["version"], bool(chart.get("open")), chart.get("values"), parts]


def _pieces(archive: str) -> list[tuple[str, bytes]]:
    packed, size = base64.b64decode(archive), limits.CHART_PART_BYTES
    pieces = (packed[start : start + size] for start in range(0, len(packed), size))
    return [(hashlib.sha256(piece).hexdigest(), piece) for piece in pieces]


async def publish(api: Api, template: Obj, write: Callable[[Obj], Awaitable[Obj]]) -> Obj:
    """Store any OperandTemplate, through `write`. Its parts come first, so that no Operand finds it without them."""
    stored, parts = split(template)
    spec = stored["spec"]
    if not parts:
        return await write(stored)
    await ensure_state_namespace(api)
    before = {part["metadata"]["name"] for part in await _parts_of(api, spec)}
    for part, data in parts.items():
        if _name(spec, part) not in before:
            await api.apply(CONFIG_MAPS, _config_map(spec, part, data))
    try:
        written = await write(stored)
    except ApiError as error:
        if error.code in (400, 403, 413, 422):  # after another failure, the template may be there all the same
            with suppress(ApiError):
                await _delete_parts(api, spec, sparing=before)
        raise
    # Whole, since one that was there may be damaged, or on its way out with an earlier template of this version.
    for part, data in parts.items():
        await api.apply(CONFIG_MAPS, _config_map(spec, part, data, owner=written))
    await _delete_parts(api, spec, sparing={_name(spec, part) for part in parts})
    return written


async def sweep(api: Api, templates: Callable[[], Iterable[Obj]]) -> None:
    """Finish what an interrupted publish left: give each part to its template, and delete those that none names."""
    parts = await api.list(CONFIG_MAPS, labels.STATE_NAMESPACE, labels=labels.CHART_OF, metadata_only=True)
    users = {_name(t["spec"], part): t for t in templates() for part in dig(t, "spec", "chart", "parts") or ()}
    for part in parts:
        metadata = part["metadata"]
        age = time.time() - datetime.fromisoformat(metadata["creationTimestamp"]).timestamp()
        if metadata["name"] in users and not metadata.get("ownerReferences"):
            owned = {"metadata": {"ownerReferences": _references(users[metadata["name"]])}}
            await api.patch(CONFIG_MAPS, labels.STATE_NAMESPACE, metadata["name"], owned)
        elif metadata["name"] not in users and age > _ABANDONED_SECONDS:
            await _delete(api, part)


def holding(template: Obj, content: Obj) -> Obj:
    """The template with this `archive` or these `parts` in place of what its chart has."""
    chart = {field: value for field, value in template["spec"]["chart"].items() if field not in ("archive", "parts")}
    return template | {"spec": template["spec"] | {"chart": chart | content}}


def _config_map(spec: Obj, part: str, data: bytes, owner: Obj | None = None) -> Obj:
    metadata = {
        "name": _name(spec, part),
        "namespace": labels.STATE_NAMESPACE,
        "labels": {labels.CHART_OF: _family(spec)},
        "annotations": {labels.CHART_OF: f"{spec['package']} {spec['version']}"},
        **({"ownerReferences": _references(owner)} if owner else {}),
    }
    content = {"part": base64.b64encode(data).decode()}
    return {"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "binaryData": content}


def _references(template: Obj) -> list[Obj]:
    identity = {field: template["metadata"][field] for field in ("name", "uid")}
    return [{"apiVersion": labels.API_VERSION, "kind": TEMPLATES.kind, **identity}]


async def _parts_of(api: Api, spec: Obj) -> list[Obj]:
    selector = f"{labels.CHART_OF}={_family(spec)}"
    return await api.list(CONFIG_MAPS, labels.STATE_NAMESPACE, labels=selector, metadata_only=True)


async def _delete_parts(api: Api, spec: Obj, *, sparing: Container[str]) -> None:
    for part in await _parts_of(api, spec):
        if part["metadata"]["name"] not in sparing:
            await _delete(api, part)


async def _delete(api: Api, part: Obj) -> None:
    name, uid = part["metadata"]["name"], part["metadata"]["uid"]
    await api.delete(CONFIG_MAPS, labels.STATE_NAMESPACE, name, propagation="Background", uid=uid)


async def _read_part(api: Api, spec: Obj, part: str) -> bytes:
    name = _name(spec, part)
    found = await api.get(CONFIG_MAPS, labels.STATE_NAMESPACE, name)
    data = base64.b64decode(dig(found, "binaryData", "part") or "")
    if hashlib.sha256(data).hexdigest() != part:
        raise PartMissing(
            f"ConfigMap {labels.STATE_NAMESPACE}/{name}, a part of the chart of {spec['package']} {spec['version']}, "
            f"{'was altered' if found else 'is missing'}; publish the chart again or, if a TemplateSource "
            "published it, delete the OperandTemplate"
        )
    return data


def _family(spec: Obj) -> str:
    return digest([spec["package"], spec["version"]])[:24]


def _name(spec: Obj, part: str) -> str:
    return f"chart.{_family(spec)}.{part[:16]}"
