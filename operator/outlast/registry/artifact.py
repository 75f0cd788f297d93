"""A template as an OCI artifact: one layer, which is its folder as a .tar.gz, and a second for its chart if it has one.

The folder is made from the loaded spec, not copied from disk, so that line endings, file times and stray files cannot
change the digest. Its template.yaml is JSON, so that the operator's own process never parses a stranger's YAML.
"""

import asyncio
from dataclasses import dataclass

import orjson
from pydantic import ValidationError

from outlast.api import limits
from outlast.api.base import explain
from outlast.api.errors import InvalidTemplate
from outlast.api.objects import Obj, dig
from outlast.api.template import TemplateSpec
from outlast.authoring.charts.offering import chart_fields, check_alone_if_open
from outlast.authoring.charts.packing import PackedChart, fingerprints
from outlast.registry import content
from outlast.registry.archive import read_archive, write_archive
from outlast.registry.charts import oci
from outlast.registry.client import Client
from outlast.registry.content import BadContent, Descriptor
from outlast.rendering import bundle

ARTIFACT = "application/vnd.outlast.template.v1"
CONFIG = "application/vnd.outlast.template.config.v1+json"
LAYER = "application/vnd.outlast.template.content.v1.tar+gzip"

_SPEC_FILE = "template.yaml"
_CHART_TITLE = {"org.opencontainers.image.title": "chart.tgz"}
_OTHERS = {
    "application/vnd.oci.image.config.v1+json": "a container image",
    "application/vnd.docker.container.image.v1+json": "a container image",
    oci.CONFIG: "a Helm chart",
}


@dataclass(frozen=True)
class Artifact:
    manifest: bytes
    blobs: tuple[bytes, ...]

    @property
    def digest(self) -> str:
        return content.digest_of(self.manifest)


def files_of(spec: TemplateSpec) -> dict[str, bytes]:
    """The template as a folder, however its manifests are stored. Its chart is not among the files."""
    fields = spec.wire()
    fields.get("chart", {}).pop("archive", None)
    rest = {name: value for name, value in fields.items() if name not in ("manifests", "manifestsGzip")}
    files = {_SPEC_FILE: orjson.dumps(rest, option=orjson.OPT_SORT_KEYS | orjson.OPT_INDENT_2) + b"\n"}
    for name, text, jinja in bundle.unpack(fields):
        stored = name if name.endswith(".j2") == jinja else f"{name}.yaml.j2" if jinja else f"{name}.yaml"
        if stored in files:
            raise InvalidTemplate(f"the manifests hold two files named {stored}")
        files[stored] = text.encode() if text.endswith("\n") else f"{text}\n".encode()
    return files


def same_template(one: TemplateSpec, other: TemplateSpec) -> bool:
    """Whether they hold the same fields and files, however those are packed."""
    return files_of(one) == files_of(other) and same_chart(one, other)


def same_chart(one: TemplateSpec, other: TemplateSpec) -> bool:
    return _chart_files(one) == _chart_files(other)


def _chart_files(spec: TemplateSpec) -> dict[str, str]:
    return fingerprints(spec.chart.packed()) if spec.chart else {}


def same_release(one: TemplateSpec, other: TemplateSpec) -> bool:
    """Whether they agree in all that a release freezes."""
    editable = {"allowed_namespaces": None, "rollout": None, "withdrawn": None}
    return same_template(one.model_copy(update=editable), other.model_copy(update=editable))


def pack(spec: TemplateSpec) -> Artifact:
    layer = write_archive(files_of(spec))
    charts = [spec.chart.packed()] if spec.chart else []
    try:
        unpack(layer, *map(oci.repacked, charts))
    except BadContent as error:
        raise InvalidTemplate(f"no cluster would accept this template: {error}") from None
    config = orjson.dumps({"package": spec.package, "version": spec.version})
    title = {"org.opencontainers.image.title": f"{spec.package}-{spec.version}.tar.gz"}  # what `oras pull` saves
    manifest = {
        "schemaVersion": 2,
        "mediaType": content.MANIFEST,
        "artifactType": ARTIFACT,
        "config": content.describe(CONFIG, config),
        "layers": [
            {**content.describe(LAYER, layer), "annotations": title},
            *({**content.describe(oci.LAYER, chart), "annotations": _CHART_TITLE} for chart in charts),
        ],
        "annotations": {
            "org.opencontainers.image.title": spec.package,
            "org.opencontainers.image.version": spec.version,
        },
    }
    return Artifact(orjson.dumps(manifest), (config, layer, *charts))


def unpack(layer: bytes, chart: PackedChart | None = None) -> TemplateSpec:
    files = read_archive(layer)
    if _SPEC_FILE not in files:
        raise BadContent(f"its archive holds no {_SPEC_FILE}")
    fields = content.document(files.pop(_SPEC_FILE), f"its {_SPEC_FILE}, unlike those that `outlast push` writes,")
    if not all(name.isprintable() for name in files):
        raise BadContent("its archive holds a file with a control character in its name")
    if (chart is None) == isinstance(fields.get("chart"), dict):
        raise BadContent(f"its {_SPEC_FILE} and its layers disagree on whether it has a chart")
    if chart:
        stated = fields["chart"]
        fields["chart"] = chart_fields(chart, open=stated.get("open", False), values=stated.get("values"))
    try:
        texts = (bundle.File(name, files[name].decode("utf-8-sig"), name.endswith(".j2")) for name in sorted(files))
        spec = TemplateSpec.model_validate(fields | (bundle.pack(texts) if files or not chart else {}), by_name=False)
        return check_alone_if_open(spec, _SPEC_FILE)
    except UnicodeDecodeError:
        raise BadContent("its archive holds a file that is not UTF-8 text") from None
    except ValidationError as error:
        raise BadContent(f"{_SPEC_FILE}: {explain(error, '')}") from None
    except InvalidTemplate as error:
        raise BadContent(str(error)) from None


async def pull(client: Client, digest: str) -> TemplateSpec:
    return await _pull_template(client, await client.manifest(digest))


async def pull_either(client: Client, digest: str) -> TemplateSpec | PackedChart:
    """What `outlast push` or `helm push` made."""
    manifest = await client.manifest(digest)
    if oci.is_chart(manifest):
        return await oci.pull_layer(client, oci.layer_of(manifest))
    return await _pull_template(client, manifest)


async def _pull_template(client: Client, manifest: Obj) -> TemplateSpec:
    config, layer, *charts = _parts(manifest)
    described = content.document(await client.blob(config, 64 * limits.KIB), "its config")
    chart = await oci.pull_layer(client, charts[0]) if charts else None
    spec = await asyncio.to_thread(unpack, await client.blob(layer, limits.ARCHIVE_BYTES), chart)
    if (described.get("package"), described.get("version")) != (spec.package, spec.version):
        raise BadContent(f"its config and its {_SPEC_FILE} name different packages or versions")
    return spec


def _parts(manifest: Obj) -> list[Descriptor]:
    kind = str(dig(manifest, "config", "mediaType"))
    if "manifests" in manifest:
        raise BadContent("it is a container image index, not an outlast template")
    if kind != CONFIG:
        other = _OTHERS.get(kind) or f"of type {str(manifest.get('artifactType') or kind)[:100]}"
        raise BadContent(f"it is {other}, not an outlast template")
    parts = content.descriptors({"parts": [manifest["config"], *content.entries(manifest, "layers")]}, "parts")
    if [part.media_type for part in parts] not in ([CONFIG, LAYER], [CONFIG, LAYER, oci.LAYER]):
        raise BadContent(f"its manifest must list a config and one layer, of type {LAYER}, besides any chart")
    return parts
