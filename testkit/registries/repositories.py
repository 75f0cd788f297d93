"""Filling a repository in an open registry, with good templates and with what `outlast push` would never write."""

import hashlib
import io
import json
import tarfile
from dataclasses import dataclass
from typing import Any

import urllib3

from outlast.api.template import TemplateSpec
from outlast.authoring.folder import template_from_files
from outlast.registry import artifact
from testkit.registries.front import INDEX

MANIFEST = "application/vnd.oci.image.manifest.v1+json"
SETTINGS = """\
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ operand.name }}
data:
  version: "{{ template.version }}"
"""


def template(package: str, version: str, manifests: str = SETTINGS, **spec: Any) -> TemplateSpec:
    fields = json.dumps({"package": package, "version": version, **spec})
    return template_from_files({"template.yaml": fields.encode(), "app.yaml.j2": manifests.encode()})


def archive(*entries: tuple[str | tarfile.TarInfo, bytes]) -> bytes:
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w:gz") as tar:
        for name, data in entries:
            entry = tarfile.TarInfo(name) if isinstance(name, str) else name
            entry.size = len(data)
            tar.addfile(entry, io.BytesIO(data))
    return packed.getvalue()


def digest_of(data: bytes) -> str:
    return f"sha256:{hashlib.sha256(data).hexdigest()}"


@dataclass(frozen=True)
class Repository:
    """It writes with no questions asked. Each method that writes a manifest returns its reference by digest."""

    host: str
    name: str

    @property
    def url(self) -> str:
        return f"oci://{self}"

    def __str__(self) -> str:
        return f"{self.host}/{self.name}"

    def put(self, spec: TemplateSpec, tag: str | None = None) -> str:
        packed = artifact.pack(spec)
        for blob in packed.blobs:
            self.put_blob(blob)
        return self.put_manifest(tag or spec.version.replace("+", "_"), packed.manifest)

    def release(self, version: str, manifests: str = SETTINGS, **spec: Any) -> str:
        """A version of the package that the repository is named after."""
        return self.put(template(self.name, version, manifests, **spec))

    def put_layer(self, version: str, layer: bytes) -> str:
        """What looks like a template's artifact, around any layer."""
        config = json.dumps({"package": self.name, "version": version}).encode()
        manifest = {
            "schemaVersion": 2,
            "mediaType": MANIFEST,
            "config": {"mediaType": artifact.CONFIG, **self.put_blob(config)},
            "layers": [{"mediaType": artifact.LAYER, **self.put_blob(layer)}],
        }
        return self.put_manifest(version, json.dumps(manifest).encode())

    def put_blob(self, data: bytes) -> dict[str, Any]:
        self._request("POST", f"blobs/uploads/?digest={digest_of(data)}", data)
        return {"digest": digest_of(data), "size": len(data)}

    def put_manifest(self, tag: str, data: bytes) -> str:
        self._request("PUT", f"manifests/{tag}", data, json.loads(data)["mediaType"])
        return f"{self}@{digest_of(data)}"

    def manifest(self, reference: str) -> Any:
        return json.loads(self._request("GET", f"manifests/{reference.rpartition('@')[2]}"))

    def tags(self) -> list[str]:
        return sorted(json.loads(self._request("GET", "tags/list"))["tags"])

    def delete(self, tag: str) -> None:
        self._request("DELETE", f"manifests/{tag}")

    def copy_signatures(self, signed: str, other: str) -> None:
        """Attach one artifact's signatures to another, in both formats, as anyone who may push could."""
        old, new = (reference.rpartition("@")[2].replace(":", "-") for reference in (signed, other))
        tags = [tag for tag in self.tags() if tag.startswith(old)]
        assert tags, f"{signed} has no signature to copy"
        for tag in tags:
            self.put_manifest(tag.replace(old, new), self._request("GET", f"manifests/{tag}"))

    def _request(self, method: str, path: str, body: bytes | None = None, type: str = "") -> bytes:
        headers = {"Content-Type": type or "application/octet-stream", "Accept": f"{MANIFEST}, {INDEX}"}
        response = urllib3.request(method, f"http://{self.host}/v2/{self.name}/{path}", body=body, headers=headers)
        assert response.status < 300, f"{method} {path}: {response.status} {response.data!r}"
        return response.data
