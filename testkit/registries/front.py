"""A stand-in for what the real registries here lack: the referrers API, paged tags, outages and a log of requests.

It is a proxy on loopback. What it does not handle itself, it passes to a real registry.
"""

import contextlib
import hashlib
import http.client
import json
import ssl
import threading
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any, Self
from urllib.parse import parse_qsl, urlsplit

INDEX = "application/vnd.oci.image.index.v1+json"


@dataclass(frozen=True)
class Asked:
    method: str
    target: str
    headers: Mapping[str, str]
    body: bytes

    @property
    def path(self) -> str:
        return urlsplit(self.target).path

    @property
    def query(self) -> dict[str, str]:
        return dict(parse_qsl(urlsplit(self.target).query))


@dataclass(frozen=True)
class Answer:
    status: int
    body: bytes = b""
    headers: Mapping[str, str] = field(default_factory=dict)


def json_answer(document: object, **headers: str) -> Answer:
    return Answer(200, json.dumps(document).encode(), headers)


class Front:
    """`intercept` answers a request itself, or returns None to let it through."""

    def __init__(self, upstream: str | None = None, *, referrers: bool = False, page: int | None = None) -> None:
        self.intercept: Callable[[Asked], Answer | None] = lambda asked: None
        self.log: list[Asked] = []
        self._upstream = upstream
        self._referrers: dict[tuple[str, str], list[dict[str, Any]]] | None = {} if referrers else None
        self._page = page
        self._tls: ssl.SSLContext | None = None
        self._released = threading.Event()
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), _handler(self), bind_and_activate=False)
        self._server.request_queue_size = 128
        self._server.server_bind()
        self._server.server_activate()
        self.host = f"127.0.0.1:{self._server.server_port}"

    def __enter__(self) -> Self:
        threading.Thread(target=self._server.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self._released.set()
        self._server.shutdown()
        self._server.server_close()

    def use_tls(self, certificate: Path, key: Path) -> None:
        self._tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        self._tls.load_cert_chain(certificate, key)

    def go_down(self) -> None:
        self.intercept = lambda asked: Answer(503, headers={"Retry-After": "0"})

    def hang(self) -> None:
        """Take each request, and answer none."""
        self._released.clear()
        self.intercept = lambda asked: Answer(504) if self._released.wait(600) else None

    def alter(self, digest: str) -> None:
        """Flip one bit of a blob. In a .tar.gz it is a bit of the timestamp, so only the digest can tell."""

        def altered(asked: Asked) -> Answer | None:
            if not asked.path.endswith(f"/blobs/{digest}"):
                return None
            data = bytearray(self.forward(asked).body)
            data[4] ^= 1
            return Answer(200, bytes(data))

        self.intercept = altered

    def recover(self) -> None:
        self.intercept = lambda asked: None
        self._released.set()

    def polls(self) -> int:
        return sum(asked.target.endswith("/tags/list") for asked in list(self.log))

    def downloads(self) -> list[str]:
        return [asked.path for asked in list(self.log) if asked.method == "GET" and "/blobs/" in asked.path]

    def forward(self, asked: Asked) -> Answer:
        assert self._upstream, f"nothing answers {asked.method} {asked.target}"
        with contextlib.closing(http.client.HTTPConnection(self._upstream, timeout=30)) as connection:
            connection.request(asked.method, asked.target, asked.body or None, dict(asked.headers))
            response = connection.getresponse()
            return Answer(response.status, response.read(), dict(response.getheaders()))

    def answer(self, asked: Asked) -> Answer:
        self.log.append(asked)
        if intercepted := self.intercept(asked):
            return intercepted
        repository, _, subject = asked.path.rpartition("/referrers/")
        if self._referrers is not None and repository:
            found = self._referrers.get((repository, subject), [])
            return json_answer({"schemaVersion": 2, "mediaType": INDEX, "manifests": found}, **{"Content-Type": INDEX})
        if self._page and asked.path.endswith("/tags/list"):
            return self._tags(asked, self._page)
        if self._referrers is not None and asked.method == "PUT" and "/manifests/" in asked.path:
            _note_referrer(self._referrers, asked)
        return self.forward(asked)

    def _tags(self, asked: Asked, page: int) -> Answer:
        whole = self.forward(Asked("GET", asked.path, asked.headers, b""))
        if whole.status != 200:
            return whole
        left = sorted(tag for tag in json.loads(whole.body)["tags"] if tag > asked.query.get("last", ""))
        link = {"Link": f'<{asked.path}?n={page}&last={left[page - 1]}>; rel="next"'} if len(left) > page else {}
        return json_answer({"tags": left[:page]}, **link)


def _note_referrer(referrers: dict[tuple[str, str], list[dict[str, Any]]], put: Asked) -> None:
    manifest = json.loads(put.body)
    if "subject" in manifest:
        descriptor = {key: manifest[key] for key in ("mediaType", "artifactType", "annotations") if key in manifest}
        descriptor |= {"digest": f"sha256:{hashlib.sha256(put.body).hexdigest()}", "size": len(put.body)}
        repository = put.path.rpartition("/manifests/")[0]
        referrers.setdefault((repository, manifest["subject"]["digest"]), []).append(descriptor)


def _handler(front: Front) -> type[BaseHTTPRequestHandler]:
    class Handler(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"
        disable_nagle_algorithm = True

        def setup(self) -> None:
            if front._tls:
                self.request = front._tls.wrap_socket(self.request, server_side=True, do_handshake_on_connect=False)
            super().setup()

        def handle(self) -> None:
            with contextlib.suppress(OSError):  # clients do give up
                super().handle()

        def serve(self) -> None:
            body = self.read_body()
            headers = {name: value for name, value in self.headers.items() if name != "Transfer-Encoding"}
            answer = front.answer(Asked(self.command, self.path, headers, body))
            self.send_response_only(answer.status)
            length = answer.headers.get("Content-Length", 0) if self.command == "HEAD" else len(answer.body)
            for name, value in {**answer.headers, "Content-Length": length}.items():
                if name != "Transfer-Encoding":
                    self.send_header(name, str(value))
            self.end_headers()
            self.wfile.write(b"" if self.command == "HEAD" else answer.body)

        def read_body(self) -> bytes:
            if "Transfer-Encoding" not in self.headers:
                return self.rfile.read(int(self.headers.get("Content-Length", 0)))
            body = b""
            while size := int(self.rfile.readline(), 16):
                body += self.rfile.read(size + 2)[:-2]
            self.rfile.readline()
            return body

        do_GET = do_HEAD = do_POST = do_PUT = do_PATCH = do_DELETE = serve

    return Handler
