"""Stand-ins on loopback for an API server, an OIDC issuer and a proxy. They note who called, and how."""

import base64
import json
import select
import socket
import socketserver
import ssl
import threading
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from http.server import BaseHTTPRequestHandler
from ipaddress import ip_address

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

# It reaches this machine, but Go does not count it as loopback, for which it never uses a proxy.
ELSEWHERE = "0.0.0.0"
_AGGREGATED = "application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList"
_PODS = {"resource": "pods", "responseKind": {"kind": "Pod"}, "scope": "Namespaced", "verbs": ["list"]}
_CORE = {"metadata": {}, "versions": [{"version": "v1", "resources": [_PODS]}]}


def write_certificates(directory):
    """Write a root, an intermediate and their leaves. Like older EKS ones, none has key identifiers."""
    addresses = [x509.IPAddress(ip_address(address)) for address in ("127.0.0.1", ELSEWHERE)]
    keys, now = {}, datetime.now(UTC)
    for name, issuer, extension in [
        ("root", "root", x509.BasicConstraints(ca=True, path_length=None)),
        ("stranger", "stranger", x509.BasicConstraints(ca=True, path_length=None)),
        ("intermediate", "root", x509.BasicConstraints(ca=True, path_length=None)),
        ("server", "intermediate", x509.SubjectAlternativeName([*addresses, x509.DNSName("kubernetes")])),
        ("carol", "root", x509.BasicConstraints(ca=False, path_length=None)),
    ]:
        keys[name] = ec.generate_private_key(ec.SECP256R1())
        builder = x509.CertificateBuilder(
            *(x509.Name.from_rfc4514_string(f"CN={who}") for who in (issuer, name)),
            keys[name].public_key(),
            x509.random_serial_number(),
            now - timedelta(hours=1),
            now + timedelta(days=1),
        )
        certificate = builder.add_extension(extension, critical=False).sign(keys[issuer], hashes.SHA256())
        (directory / f"{name}.crt").write_bytes(certificate.public_bytes(serialization.Encoding.PEM))
        (directory / f"{name}.key").write_bytes(
            keys[name].private_bytes(
                serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
            )
        )
    (directory / "chain.crt").write_text(
        "".join((directory / f"{n}.crt").read_text() for n in ("server", "intermediate"))
    )


def id_token(expires):
    return f"e30.{base64.urlsafe_b64encode(json.dumps({'exp': expires}).encode()).decode().rstrip('=')}.c2ln"


@dataclass(frozen=True)
class Caller:
    cluster: str
    proof: str = ""  # the Authorization header
    certificate: str = ""
    impersonates: tuple[str, ...] = ()
    namespace: str = "default"
    prefix: str = ""  # of the path


class _Server(socketserver.ThreadingTCPServer):
    daemon_threads = True
    request_queue_size = 64

    def __init__(self, handler):
        super().__init__(("127.0.0.1", 0), handler)
        self.port = self.server_address[1]
        threading.Thread(target=self.serve_forever, args=(0.005,), daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def handle_error(self, *_):
        """Clients hang up, or refuse the certificate."""


class ApiServer(_Server):
    """Serves discovery, and an empty list for any other path. It also plays an OIDC issuer."""

    def __init__(self, name, certificates=None):
        self.name, self.tls = name, None
        self.callers = set()  # of namespaced lists that were answered
        self.requests = 0
        self.accepts = lambda proof: True
        self.warnings = []
        self.refresh_tokens = []
        if certificates:
            self.tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            self.tls.load_cert_chain(certificates / "chain.crt", certificates / "server.key")
            self.tls.load_verify_locations(certificates / "root.crt")
            self.tls.verify_mode = ssl.CERT_OPTIONAL
        super().__init__(_Answer)
        self.url = f"{'https' if certificates else 'http'}://127.0.0.1:{self.port}"

    def finish_request(self, request, address):
        with self.tls.wrap_socket(request, server_side=True) if self.tls else request as connection:
            super().finish_request(connection, address)


class _Answer(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *_):
        pass

    def do_POST(self):
        self.server.refresh_tokens.append(self.rfile.read(int(self.headers["Content-Length"])).decode())
        self._send({"access_token": "unused", "id_token": id_token(2**32), "refresh_token": "second"})

    def do_GET(self):
        path, proof = self.path.partition("?")[0], self.headers.get("Authorization", "")
        self.server.requests += 1
        if path.endswith("/openid-configuration"):
            self._send({"token_endpoint": f"{self.server.url}/token"})
        elif not self.server.accepts(proof):
            self._send({"kind": "Status", "apiVersion": "v1", "message": "Unauthorized", "code": 401}, 401)
        elif path.endswith("/version"):
            self._send({"gitVersion": "v1.34.0"})
        elif path.endswith(("/api", "/apis")):
            groups = {"kind": "APIGroupDiscoveryList", "items": [_CORE] if path.endswith("/api") else []}
            self._send({"apiVersion": "apidiscovery.k8s.io/v2", **groups}, content_type=_AGGREGATED)
        else:
            if path.endswith(("/pods", "/operands")) and "/namespaces/" in path:
                self.server.callers.add(self._caller(path, proof))
            self._send({"apiVersion": "v1", "kind": "PodList", "metadata": {}, "items": []})

    def _caller(self, path, proof):
        peer = self.connection.getpeercert() if self.server.tls else None
        headers = (f"{name.lower()}={value}" for name, value in self.headers.items())
        return Caller(
            self.server.name,
            proof,
            peer["subject"][0][0][1] if peer else "",
            tuple(sorted(h.removeprefix("impersonate-") for h in headers if h.startswith("impersonate-"))),
            path.split("/")[-2],
            path.partition("/api")[0],
        )

    def _send(self, body, code=200, content_type="application/json"):
        data = json.dumps(body).encode()
        self.send_response(code)
        for name, value in [("Content-Type", content_type), ("Content-Length", len(data))]:
            self.send_header(name, value)
        for warning in self.server.warnings:
            self.send_header("Warning", warning)
        self.end_headers()
        self.wfile.write(data)


class Proxy(_Server):
    """Speaks HTTP CONNECT and SOCKS5, and leads only to one port of loopback."""

    def __init__(self, to):
        self.to = to
        self.greetings = []  # all that it was told in the clear
        super().__init__(_Tunnel)


class _Tunnel(socketserver.BaseRequestHandler):
    def handle(self):
        near = self.request
        greeting = near.recv(65536)
        self.server.greetings.append(greeting)
        if greeting.startswith(b"\x05"):
            near.sendall(b"\x05\x00")
            near.recv(512)
            near.sendall(b"\x05\x00\x00\x01" + bytes(6))
        else:
            near.sendall(b"HTTP/1.1 200 OK\r\n\r\n")
        with socket.create_connection(("127.0.0.1", self.server.to)) as far, suppress(OSError):
            while ready := select.select([near, far], [], [], 30)[0]:
                if not (data := ready[0].recv(65536)):
                    return
                (far if ready[0] is near else near).sendall(data)
