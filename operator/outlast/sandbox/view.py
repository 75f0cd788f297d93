"""The read-only view of the cluster that Helm is pointed at: a small API server on loopback, inside the worker.

It holds no credential. For each object it asks the parent process, which decides what this Operand may see.
"""

import secrets
import socketserver
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler
from typing import Any
from urllib.parse import unquote

import orjson

from outlast.api.objects import Obj
from outlast.rendering.helm.runs import Kind

Read = Callable[[Kind, str, str], list[Obj] | None]  # by namespace and name, either of which may be ""; None: refused

_JSON = "application/json"
_AGGREGATED = f"{_JSON};g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList"
_VERBS = ["get", "list"]
_STACK_BYTES = 512 * 1024  # stacks count against the worker's memory


class Scene:
    """What one run of Helm sees."""

    def __init__(self, version: str, kinds: Iterable[Kind], read: Read) -> None:
        self._version, self._read = version, read
        self._groups: dict[str, dict[str, dict[str, Kind]]] = {"": {}}
        for kind in kinds:
            self._groups.setdefault(kind.group, {}).setdefault(kind.version, {}).setdefault(kind.plural, kind)

    def answer(self, steps: list[str]) -> tuple[int, str, Obj]:
        """The status, content type and body for a GET of this path."""
        match steps:
            case ["version"]:
                major, minor, *_ = self._version.removeprefix("v").split(".")
                return 200, _JSON, {"major": major, "minor": minor, "gitVersion": self._version}
            case ["api" | "apis" as root]:
                groups = [self._group(name) for name in self._groups if (name == "") == (root == "api")]
                summary = {"apiVersion": "apidiscovery.k8s.io/v2", "kind": "APIGroupDiscoveryList", "items": groups}
                return 200, _AGGREGATED, summary
            case ["api", version, *rest] if version in self._groups[""]:
                return self._within("", version, rest)
            case ["apis", group, version, *rest] if group and version in self._groups.get(group, ()):
                return self._within(group, version, rest)
        return _failure(404, "NotFound")

    def _group(self, name: str) -> Obj:
        def entry(kind: Kind) -> Obj:
            response = {"group": kind.group, "version": kind.version, "kind": kind.kind}
            scope = "Namespaced" if kind.namespaced else "Cluster"
            names = {"resource": kind.plural, "singularResource": kind.kind.lower()}
            return {**names, "responseKind": response, "scope": scope, "verbs": _VERBS}

        served = self._groups[name].items()
        versions = [{"version": version, "resources": list(map(entry, kinds.values()))} for version, kinds in served]
        return {"metadata": {"name": name}, "versions": versions}

    def _within(self, group: str, version: str, steps: list[str]) -> tuple[int, str, Obj]:
        kinds, api_version = self._groups[group][version], f"{group}/{version}".lstrip("/")
        match steps:
            case []:
                entries = [
                    {"name": each.plural, "kind": each.kind, "namespaced": each.namespaced, "verbs": _VERBS}
                    for each in kinds.values()
                ]
                return 200, _JSON, {"kind": "APIResourceList", "groupVersion": api_version, "resources": entries}
            case ["namespaces", namespace, plural, *names] if plural in kinds and kinds[plural].namespaced:
                pass
            case [plural, *names] if plural in kinds and not (names and kinds[plural].namespaced):
                namespace = ""
            case _:
                return _failure(404, "NotFound")
        if len(names) > 1 or not all(map(_is_name, (*names, namespace or "all"))):  # a subresource, or a way out
            return _failure(404, "NotFound")
        found = self._read(kinds[plural], namespace, "".join(names))
        if found is None:
            return _failure(403, "Forbidden")
        if not names:
            return 200, _JSON, {"apiVersion": api_version, "kind": f"{kinds[plural].kind}List", "items": found}
        return (200, _JSON, found[0]) if found else _failure(404, "NotFound")


def _is_name(step: str) -> bool:
    return step not in ("", ".", "..") and step.isprintable() and not set(step) & set("/%?#")


def _failure(code: int, reason: str) -> tuple[int, str, Obj]:
    return code, _JSON, {"apiVersion": "v1", "kind": "Status", "status": "Failure", "reason": reason, "code": code}


class View(socketserver.ThreadingTCPServer):
    """Serves only while a scene is shown, and only under that scene's secret path."""

    daemon_threads = True

    def __init__(self) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.scenes: dict[str, Scene] = {}
        threading.stack_size(_STACK_BYTES)
        threading.Thread(target=self.serve_forever, args=(None,), daemon=True).start()

    @contextmanager
    def showing(self, scene: Scene) -> Iterator[str]:
        """Serve a scene, and give its URL. Helm sends no token over plain HTTP, so the path is the token."""
        token = secrets.token_hex(16)
        self.scenes[token] = scene
        try:
            yield f"http://127.0.0.1:{self.server_address[1]}/{token}"
        finally:
            del self.scenes[token]

    def handle_error(self, request: Any, client_address: Any) -> None:
        """Helm reports a request that failed. A traceback would reach the operator's log."""


class _Handler(BaseHTTPRequestHandler):
    """Any other method than GET is answered with 501."""

    server: View
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    timeout = 30

    def do_GET(self) -> None:
        token, *steps = map(unquote, self.path.partition("?")[0].removeprefix("/").split("/"))
        scene = self.server.scenes.get(token)
        code, form, body = scene.answer(steps) if scene else _failure(404, "NotFound")
        data = orjson.dumps(body)
        self.send_response_only(code)
        self.send_header("Content-Type", form)
        self.send_header("Content-Length", str(len(data)))
        self.end_headers()
        self.wfile.write(data)

    def log_message(self, format: str, *args: Any) -> None:
        pass
