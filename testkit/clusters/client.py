"""A small blocking Kubernetes client. It shares no code with the operator, whose work it checks."""

from __future__ import annotations

import base64
import json
import ssl
import tempfile
import time
from collections.abc import Iterable, Iterator
from functools import cached_property
from pathlib import Path
from typing import Any
from urllib.parse import urlencode

import urllib3
import yaml

Object = dict[str, Any]
Objects = list[Object]

FIELD_MANAGER = "e2e"
PATCH_TYPES = {
    "merge": "application/merge-patch+json",
    "json": "application/json-patch+json",
    "strategic": "application/strategic-merge-patch+json",
}


class ApiError(Exception):
    def __init__(self, status: int, message: str) -> None:
        super().__init__(f"{status}: {message}")
        self.status = status
        self.message = message


class Client:
    """Calls the API server that a kubeconfig names.

    A kind is `Deployment`, `deployments` or, where that is ambiguous, `Subscription.operators.coreos.com`.
    """

    def __init__(self, kubeconfig: Path) -> None:
        self.kubeconfig = kubeconfig
        self._resources: dict[str, tuple[str, str, bool]] = {}

    @cached_property
    def _config(self) -> Object:
        config = yaml.safe_load(self.kubeconfig.read_text())
        return {**config["clusters"][0]["cluster"], **config["users"][0]["user"]}

    @property
    def server(self) -> str:
        return str(self._config["server"])

    @property
    def certificate_authority(self) -> str:
        return base64.b64decode(self._config["certificate-authority-data"]).decode()

    @property
    def headers(self) -> dict[str, str]:
        return {"Authorization": f"Bearer {self._config['token']}"} if "token" in self._config else {}

    def ssl_context(self) -> ssl.SSLContext:
        context = ssl.create_default_context(cadata=self.certificate_authority)
        if "client-key-data" in self._config:
            with tempfile.NamedTemporaryFile(buffering=0) as chain:
                for part in ("client-certificate-data", "client-key-data"):
                    chain.write(base64.b64decode(self._config[part]))
                context.load_cert_chain(chain.name)
        return context

    @cached_property
    def _pool(self) -> urllib3.PoolManager:
        return urllib3.PoolManager(ssl_context=self.ssl_context(), maxsize=16, retries=False)

    def _send(self, method: str, path: str, body: object, headers: dict[str, str], **options: Any) -> Any:
        try:
            response = self._pool.urlopen(
                method,
                self.server + path,
                body=None if body is None else json.dumps(body, default=str).encode(),
                headers={"Content-Type": "application/json", "User-Agent": FIELD_MANAGER, **self.headers, **headers},
                **{"timeout": 60, **options},
            )
        except urllib3.exceptions.HTTPError as error:
            raise ConnectionError(f"{method} {path}: {error}") from error
        if response.status >= 400:
            is_json = response.headers.get("Content-Type") == "application/json"
            raise ApiError(response.status, response.json().get("message") if is_json else response.data.decode())
        return response

    def request(
        self, method: str, path: str, body: object = None, headers: dict[str, str] | None = None, **query: object
    ) -> Any:
        response = self._send(method, path + _query(query), body, headers or {})
        return response.json() if "json" in response.headers.get("Content-Type", "") else response.data.decode()

    def warnings(self, method: str, path: str, body: object, headers: dict[str, str] | None = None) -> list[str]:
        """The warnings that a dry run of a write draws."""
        return [*self._send(method, f"{path}?dryRun=All", body, headers or {}).headers.getlist("Warning")]

    def path(self, kind: str, name: str | None = None, namespace: str | None = None, subresource: str = "") -> str:
        prefix, plural, namespaced = self._resource(kind)
        if namespaced and name and not namespace:
            raise ValueError(f"{kind} {name}: give a namespace")
        scope = f"namespaces/{namespace}" if namespaced and namespace else None
        return "/".join(part for part in (prefix, scope, plural, name, subresource) if part)

    def _resource(self, kind: str) -> tuple[str, str, bool]:
        deadline = time.monotonic() + 5  # a new CRD takes a moment to be discovered
        while kind.lower() not in self._resources:
            if time.monotonic() > deadline:
                raise ApiError(404, f"the cluster serves no kind {kind}")
            self._discover()
            time.sleep(0 if kind.lower() in self._resources else 0.1)
        return self._resources[kind.lower()]

    def _discover(self) -> None:
        accept = {"Accept": "application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList"}
        found: dict[str, tuple[str, str, bool]] = {}
        for root in ("/api", "/apis"):
            for group in self.request("GET", root, headers=accept)["items"]:
                name = group.get("metadata", {}).get("name", "")
                for version in group["versions"]:
                    api_version = f"{name}/{version['version']}".lstrip("/")
                    for resource in version.get("resources", []):
                        entry = (f"{root}/{api_version}", resource["resource"], resource["scope"] == "Namespaced")
                        for word in (resource["responseKind"]["kind"].lower(), resource["resource"]):
                            for key in (word, f"{word}.{name}", f"{word}.{api_version}"):
                                found.setdefault(key, entry)
        self._resources = found

    def get(self, kind: str, name: str, namespace: str | None = None) -> Any:
        """The object, or None if there is none."""
        try:
            return self.request("GET", self.path(kind, name, namespace))
        except ApiError as error:
            if error.status != 404:
                raise
            return None

    def list(self, kind: str, namespace: str | None = None, labels: str | None = None) -> Objects:
        found = self.request("GET", self.path(kind, None, namespace), labelSelector=labels)
        typed = {"apiVersion": found["apiVersion"], "kind": found["kind"].removesuffix("List")}
        return [{**typed, **item} for item in found["items"]]

    def create(self, manifest: Object, namespace: str | None = None, manager: str = FIELD_MANAGER) -> Any:
        path = self.path(_kind_of(manifest), None, manifest["metadata"].get("namespace", namespace))
        return self.request("POST", path, manifest, fieldManager=manager, fieldValidation="Strict")

    def apply(
        self, manifests: str | Object | Iterable[Object], namespace: str | None = None, manager: str = FIELD_MANAGER
    ) -> Any:
        """Apply YAML text, an object or several, server-side and by force. Returns the last as stored."""
        if isinstance(manifests, str):
            manifests = filter(None, yaml.safe_load_all(manifests))
        stored = None
        for manifest in [manifests] if isinstance(manifests, dict) else manifests:
            metadata = manifest["metadata"]
            path = self.path(_kind_of(manifest), metadata["name"], metadata.get("namespace", namespace))
            headers = {"Content-Type": "application/apply-patch+yaml"}
            stored = self.request("PATCH", path, manifest, headers, fieldManager=manager, force="true")
        return stored

    def patch(
        self,
        kind: str,
        name: str,
        namespace: str | None,
        patch: Object | Objects,
        *,
        type: str = "merge",
        subresource: str = "",
        manager: str = FIELD_MANAGER,
    ) -> Any:
        """A list is a JSON patch. `namespace` is None for a cluster-scoped kind."""
        headers = {"Content-Type": PATCH_TYPES[type if isinstance(patch, dict) else "json"]}
        return self.request(
            "PATCH", self.path(kind, name, namespace, subresource), patch, headers, fieldManager=manager
        )

    def delete(
        self, kind: str, name: str | None, namespace: str | None = None, propagation: str = "Background"
    ) -> None:
        """Does not wait, and does not mind absence. With None for the name, deletes all of the kind."""
        try:
            self.request("DELETE", self.path(kind, name, namespace), {"propagationPolicy": propagation})
        except ApiError as error:
            if error.status != 404:
                raise

    def follow(self, path: str) -> Iterator[tuple[str, Object]]:
        """Every change to a collection, for ever. After any gap, all objects come again as LISTED."""
        while True:
            try:
                listed = self.request("GET", path)
                yield from (("LISTED", item) for item in listed["items"])
                query = _query({"watch": "true", "resourceVersion": listed["metadata"]["resourceVersion"]})
                for line in self._send("GET", path + query, None, {}, timeout=None, preload_content=False):
                    event = json.loads(line)
                    if event["type"] != "ERROR":
                        yield event["type"], event["object"]
            except (ApiError, OSError, urllib3.exceptions.HTTPError):
                time.sleep(0.3)


def write_kubeconfig(path: Path, server: str, certificate_authority: str, token: str) -> Path:
    cluster = {
        "server": server,
        "certificate-authority-data": base64.b64encode(certificate_authority.encode()).decode(),
    }
    config = {
        "apiVersion": "v1",
        "kind": "Config",
        "clusters": [{"name": "outlast", "cluster": cluster}],
        "users": [{"name": "outlast", "user": {"token": token}}],
        "contexts": [{"name": "outlast", "context": {"cluster": "outlast", "user": "outlast"}}],
        "current-context": "outlast",
    }
    path.write_text(yaml.safe_dump(config))
    return path


def _kind_of(manifest: Object) -> str:
    return f"{manifest['kind']}.{manifest['apiVersion']}"


def _query(parameters: dict[str, object]) -> str:
    given = {key: value for key, value in parameters.items() if value is not None}
    return f"?{urlencode(given)}" if given else ""
