"""Real registries: crane's, which is open, and Debian's docker-registry, with TLS and a login."""

import base64
import json
import socket
import subprocess
from dataclasses import dataclass
from pathlib import Path

from testkit.clusters.pki import Authority
from testkit.clusters.tools import system_program, tool
from testkit.clusters.workspace import Daemon, Workspace, free_port

USER = "publisher"
PASSWORD = "correct:horse-battery"


@dataclass(frozen=True)
class Registry:
    host: str
    daemon: Daemon

    @property
    def ca_file(self) -> Path:
        return self.daemon.workspace.directory / "ca.crt"

    def docker_config(self, password: str = PASSWORD) -> str:
        return json.dumps({"auths": {self.host: {"auth": base64.b64encode(f"{USER}:{password}".encode()).decode()}}})


def _started(workspace: Workspace, port: int, command: list[object]) -> Registry:
    def listening() -> bool:
        socket.create_connection(("127.0.0.1", port), 1).close()
        return True

    daemon = workspace.daemon("registry").start(command)
    daemon.wait_until(listening)
    return Registry(f"127.0.0.1:{port}", daemon)


def crane_registry(workspace: Workspace) -> Registry:
    """Start an open registry on plain HTTP. It has no referrers API, so cosign falls back to a tag."""
    port = free_port()
    return _started(workspace, port, [tool("crane"), "registry", "serve", "--address", f"127.0.0.1:{port}"])


def docker_registry(workspace: Workspace, token_realm: str | None = None) -> Registry:
    """TLS from a private CA. Basic auth, or bearer tokens signed with token.key if a realm is given."""
    program, directory, port = system_program("docker-registry", "docker-registry"), workspace.directory, free_port()
    authority = Authority(directory, "ca")
    authority.issue("server", ["127.0.0.1"])
    authority.issue("token")
    if token_realm:
        bundle = str(directory / "ca.crt")
        auth = {"token": {"realm": token_realm, "service": "registry", "issuer": "tests", "rootcertbundle": bundle}}
    else:
        htpasswd = system_program("htpasswd", "apache2-utils")
        subprocess.run([htpasswd, "-Bbc", directory / "users", USER, PASSWORD], check=True, capture_output=True)
        auth = {"htpasswd": {"realm": "tests", "path": str(directory / "users")}}
    tls = {"certificate": str(directory / "server.crt"), "key": str(directory / "server.key")}
    config = {
        "version": "0.1",
        "storage": {"filesystem": {"rootdirectory": str(directory / "storage")}},
        "http": {"addr": f"127.0.0.1:{port}", "tls": tls},
        "auth": auth,
    }
    (directory / "config.yaml").write_text(json.dumps(config))
    return _started(workspace, port, [program, "serve", directory / "config.yaml"])
