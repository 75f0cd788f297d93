"""Charts that are too large for their OperandTemplate, stored in parts as ConfigMaps of outlast-state."""

import base64
import hashlib

from outlast.api import labels
from outlast.api.errors import RenderFailed
from outlast.api.objects import Obj, dig, digest
from outlast.api.template import TemplateSpec
from outlast.kube.client import Api
from outlast.kube.resources import CONFIG_MAPS


class PartMissing(RenderFailed):
    """A part of a chart is gone or altered. Publishing the chart again puts it back."""

    retry = True


async def whole(api: Api, template: Obj) -> TemplateSpec:
    """The spec of an OperandTemplate, with all of its chart in `chart.archive`. Raises PartMissing."""
    spec = template["spec"]
    if parts := dig(spec, "chart", "parts"):
        packed = b"".join([await _read_part(api, spec, part) for part in parts])
        spec = spec | {"chart": spec["chart"] | {"parts": None, "archive": base64.b64encode(packed).decode()}}
    return TemplateSpec.stored(spec)


async def _read_part(api: Api, spec: Obj, part: str) -> bytes:
    name = _name(spec, part)
    found = await api.get(CONFIG_MAPS, labels.STATE_NAMESPACE, name)
    data = base64.b64decode(dig(found, "binaryData", "part") or "")
    if hashlib.sha256(data).hexdigest() != part:
        raise PartMissing(
            f"ConfigMap {labels.STATE_NAMESPACE}/{name}, a part of the chart of {spec['package']} {spec['version']}, "
            f"{'was altered' if found else 'is missing'}; publish the chart again"
        )
    return data


def _family(spec: Obj) -> str:
    return digest([spec["package"], spec["version"]])[:24]


def _name(spec: Obj, part: str) -> str:
    return f"chart.{_family(spec)}.{part[:16]}"
