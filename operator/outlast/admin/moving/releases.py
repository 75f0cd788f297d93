"""Helm's own records of a release: reading them, deleting them and adding one."""

import base64
import gzip
import json
import zlib
from dataclasses import dataclass, field

from outlast.api import limits
from outlast.api.errors import OutlastError
from outlast.api.memo import cached_property
from outlast.api.objects import Key, Obj, dig, key_of, label, ref_of
from outlast.kube.client import Api
from outlast.kube.resources import CONFIG_MAPS, SECRETS, Resource
from outlast.manifests.parser import Duplicates, parse_objects
from outlast.manifests.tree import TextError

LONGEST_NAME = 53
_STORAGE = (SECRETS, CONFIG_MAPS)  # Helm's default, and HELM_DRIVER=configmap
_GZIP = b"\x1f\x8b"
_SECRET_BYTES = limits.MIB


@dataclass(frozen=True)
class HelmRelease:
    """The latest revision of a release. `data` is Helm's record of it."""

    key: Key
    storage: Resource
    data: Obj = field(repr=False)

    @property
    def revision(self) -> int:
        return int(self.data["version"])

    @property
    def status(self) -> str:
        return str(self.data["info"]["status"])

    @property
    def chart_name(self) -> str:
        return str(self.data["chart"]["metadata"]["name"])

    @property
    def chart_version(self) -> str:
        return str(self.data["chart"]["metadata"]["version"])

    def is_of(self, chart: str, version: str) -> bool:
        """Whether it runs this chart. Build metadata does not count, since Flux adds its own."""
        return (chart, version.partition("+")[0]) == (self.chart_name, self.chart_version.partition("+")[0])

    @property
    def values(self) -> Obj:
        """Those that the user gave, without the chart's defaults."""
        return self.data.get("config") or {}

    @cached_property
    def objects(self) -> list[Obj]:
        return self._parsed(self.data.get("manifest") or "")

    @cached_property
    def hooks(self) -> list[Obj]:
        return [obj for hook in self.data.get("hooks") or () for obj in self._parsed(hook.get("manifest") or "")]

    def _parsed(self, text: str) -> list[Obj]:
        try:
            documents = parse_objects(text, duplicates=Duplicates())
        except TextError as error:
            where = f"line {error.line} of the manifest of the Helm release {self.key}"
            raise OutlastError(f"{where} cannot be read: {error.problem}") from None
        return [obj for _, obj in documents if dig(obj, "metadata", "name") and {"apiVersion", "kind"} <= obj.keys()]


async def _records(api: Api, key: Key) -> list[tuple[Resource, Obj]]:
    """The metadata of each of the release's revisions, oldest first."""
    selector = f"owner=helm,name={key.name}"
    found = [
        (storage, record)
        for storage in _STORAGE
        for record in await api.list(storage, key.namespace, labels=selector, metadata_only=True)
        if (label(record, "version") or "").isdecimal()
    ]
    return sorted(found, key=lambda each: int(each[1]["metadata"]["labels"]["version"]))


async def read(api: Api, key: Key) -> HelmRelease | None:
    """The release of that name, or None if Helm knows none."""
    for storage, record in (await _records(api, key))[-1:]:
        if whole := await api.get(storage, *key_of(record)):
            return HelmRelease(key, storage, decoded(whole))
    return None


async def all_keys(api: Api, namespace: str) -> list[Key]:
    """The releases of a namespace or, with "", of the cluster."""
    records = await api.list(SECRETS, namespace, labels="owner=helm", metadata_only=True)
    return sorted({Key(key_of(record).namespace, name) for record in records if (name := label(record, "name"))})


def decoded(record: Obj) -> Obj:
    """The release in one of Helm's Secrets or ConfigMaps: JSON, gzipped, in base64."""
    try:
        packed = base64.b64decode(record["data"]["release"])
        packed = base64.b64decode(packed) if record["kind"] == "Secret" else packed
        if packed.startswith(_GZIP):
            packed = zlib.decompressobj(wbits=31).decompress(packed, limits.CHART_UNPACKED_BYTES)
        release: Obj = json.loads(packed)
        chart = release["chart"]["metadata"]
        _ = int(release["version"]), release["info"]["status"], chart["name"], chart["version"]
    except (KeyError, TypeError, ValueError, RecursionError, zlib.error):
        raise OutlastError(f"{ref_of(record)}, Helm's record of the release, is damaged") from None
    return release


def encoded(release: Obj, storage: Resource = SECRETS) -> Obj:
    """The Secret or ConfigMap in which Helm would store a release."""
    text = base64.b64encode(gzip.compress(json.dumps(release).encode(), mtime=0))
    name, revision = release["name"], release["version"]
    if len(text) > _SECRET_BYTES:
        raise OutlastError(f"the release {name} would take more than the 1 MiB that Helm can store")
    own = {"owner": "helm", "name": name, "status": release["info"]["status"], "version": str(revision)}
    metadata = {"name": f"sh.helm.release.v1.{name}.v{revision}", "namespace": release["namespace"], "labels": own}
    record = {"apiVersion": "v1", "kind": storage.kind, "metadata": metadata}
    if storage == SECRETS:
        return record | {"type": "helm.sh/release.v1", "data": {"release": base64.b64encode(text).decode()}}
    return record | {"data": {"release": text.decode()}}


async def forget(api: Api, key: Key) -> None:
    """Delete the release's records and none of its objects. The latest goes last, so this can be cut short."""
    for storage, record in await _records(api, key):
        await api.delete(storage, *key_of(record), propagation="Background", uid=record["metadata"]["uid"])


async def add(api: Api, release: Obj, latest: HelmRelease | None) -> None:
    """Store a deployed release as the revision after `latest`, which it supersedes."""
    storage = latest.storage if latest else SECRETS
    if latest and latest.status == "deployed":
        superseded = latest.data | {"info": latest.data["info"] | {"status": "superseded"}}
        await api.apply(storage, encoded(superseded, storage), manager="helm")
    record = encoded(release | {"version": latest.revision + 1 if latest else 1}, storage)
    await api.apply(storage, record, manager="helm")
