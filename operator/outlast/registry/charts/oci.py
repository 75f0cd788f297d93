"""A chart as `helm push` stores it in an OCI registry."""

import asyncio
import re
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor

from outlast.api import limits
from outlast.api.errors import InvalidTemplate
from outlast.api.objects import Obj, dig
from outlast.authoring.charts.metadata import semver_of
from outlast.authoring.charts.packing import PackedChart, repack
from outlast.registry import content
from outlast.registry.client import Client
from outlast.registry.content import BadContent, Descriptor
from outlast.registry.repository import version_of

CONFIG = "application/vnd.cncf.helm.config.v1+json"
LAYER = "application/vnd.cncf.helm.chart.content.v1.tar+gzip"
_OLD_LAYER = "application/tar+gzip"  # before Helm 3.7
_REFERENCE = re.compile(
    r"(?P<repository>oci://[^/]*/[^:@]*)(?::(?P<tag>[\w.+-]+))?(?:@(?P<digest>sha256:[0-9a-f]{64}))?"
)
# One chart at a time, since each may unpack to 100 MiB.
_UNPACKER = ThreadPoolExecutor(1, "chart")


def split_reference(reference: str) -> tuple[str, str | None]:
    """The repository of oci://HOST/NAME:TAG@DIGEST, and its digest or else its tag, if it has either."""
    match = _REFERENCE.fullmatch(reference)
    if match is None:
        return reference, None
    return match["repository"], match["digest"] or (match["tag"] and match["tag"].replace("+", "_"))


def versions_of(tags: Iterable[str]) -> dict[str, str]:
    """The tags that Helm takes for versions, by strict SemVer version. Of 1.2.0 and v1.2, the strict one counts."""
    ranked = sorted(tags, key=lambda tag: (version_of(tag) is not None, tag.count("."), tag))
    return {version: tag for tag in ranked if (version := semver_of(tag.replace("_", "+")))}


def is_chart(manifest: Obj) -> bool:
    return bool(dig(manifest, "config", "mediaType") == CONFIG)


async def is_chart_of(client: Client, digest: str, version: str) -> bool:
    """Tell a chart whose version is spelled v1.2 from a tag of that name that only points to the latest 1.2.x."""
    try:
        manifest = await client.manifest(digest)
        configs = content.descriptors({"config": [manifest.get("config")]}, "config")
        if not is_chart(manifest) or not configs:
            return False
        described = content.document(await client.blob(configs[0], limits.MIB), "its config")
    except content.Altered:
        raise
    except BadContent:
        return False
    return semver_of(str(described.get("version"))) == version


def layer_of(manifest: Obj) -> Descriptor:
    """The layer with the chart. A provenance file beside it is not read."""
    layers = [layer for layer in content.descriptors(manifest, "layers") if layer.media_type in (LAYER, _OLD_LAYER)]
    if len(layers) != 1:
        raise BadContent(f"its manifest must list one layer of type {LAYER}, and lists {len(layers)}")
    return layers[0]


async def pull_layer(client: Client, layer: Descriptor) -> PackedChart:
    return await repacked_in_turn(await client.blob(layer, limits.CHART_BYTES))


def repacked(archive: bytes) -> PackedChart:
    """A downloaded chart, checked and in the form that is stored. Raises BadContent."""
    try:
        return repack(archive)
    except InvalidTemplate as error:
        raise BadContent(str(error)) from None


async def repacked_in_turn(archive: bytes) -> PackedChart:
    return await asyncio.get_running_loop().run_in_executor(_UNPACKER, repacked, archive)
