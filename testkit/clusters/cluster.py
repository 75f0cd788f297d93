"""What every back end offers: an administrator's view of a running cluster."""

import os
import secrets
import subprocess
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import ClassVar

from testkit.clusters.audit import AuditLog
from testkit.clusters.client import Client, write_kubeconfig
from testkit.clusters.tools import tool
from testkit.clusters.workspace import Workspace

Finished = subprocess.CompletedProcess[str]


class Cluster(Client):
    """A cluster, as its administrator.

    All its state is in the workspace, so a second process attaches by constructing one and not starting it.
    """

    backend: ClassVar[str]
    runs_pods: ClassVar[bool]

    def __init__(self, workspace: Workspace) -> None:
        super().__init__(workspace.directory / "kubeconfig")
        self.workspace = workspace
        self.audit = AuditLog(workspace.directory / "audit.jsonl")

    @classmethod
    def obstacle(cls) -> str | None:
        """Why this back end cannot run on this machine, if it cannot."""
        return None

    def start(self) -> None:
        raise NotImplementedError

    def recover(self) -> None:
        """Start whatever part of the cluster a test stopped."""

    def load_image(self, archive: Path) -> None:
        """Import a Docker or OCI image archive into every node."""
        raise NotImplementedError(f"the {self.backend} back end runs no containers")

    def http_get(self, address: str, port: int, path: str = "/", timeout: float = 2) -> str:
        """The body of a 2xx answer from an address inside the cluster. Anything else raises OSError."""
        raise NotImplementedError(f"the {self.backend} back end has no pod network")

    def service_address(self, service: str, namespace: str) -> tuple[str, int]:
        spec = self.request("GET", self.path("Service", service, namespace))["spec"]
        return spec["clusterIP"], spec["ports"][0]["port"]

    def fetch(self, service: str, namespace: str, path: str = "/") -> str:
        return self.http_get(*self.service_address(service, namespace), path)

    def run(
        self,
        command: Sequence[object],
        *,
        input: str | None = None,
        check: bool = True,
        timeout: float = 120,
        env: Mapping[str, str] | None = None,
        cwd: Path | None = None,
    ) -> Finished:
        """Run any program with KUBECONFIG set to this cluster."""
        words = [str(word) for word in command]
        own = {"KUBECONFIG": str(self.kubeconfig), "KUBECACHEDIR": str(self.workspace.directory / "kubectl-cache")}
        finished = subprocess.run(
            words,
            input=input or "",
            capture_output=True,
            text=True,
            timeout=timeout,
            env={**os.environ, **own, **(env or {})},
            cwd=cwd,
        )
        if check and finished.returncode:
            raise AssertionError(f"{' '.join(words)} exited {finished.returncode}:\n{finished.stdout}{finished.stderr}")
        return finished

    def kubectl(self, *arguments: object, input: str | None = None, check: bool = True, timeout: float = 120) -> str:
        """Run kubectl and return its standard output. With check=False it may fail, and standard error is appended."""
        finished = self.run([tool("kubectl"), *arguments], input=input, check=check, timeout=timeout)
        return finished.stdout if check else finished.stdout + finished.stderr

    def outlast(
        self,
        *arguments: object,
        input: str | None = None,
        check: bool = True,
        timeout: float = 120,
        env: Mapping[str, str] | None = None,
    ) -> Finished:
        command = [sys.executable, "-m", "outlast", *arguments]
        return self.run(command, input=input, check=check, timeout=timeout, env={"COLUMNS": "200", **(env or {})})

    def token(self, service_account: str, namespace: str) -> str:
        path = self.path("ServiceAccount", service_account, namespace, "token")
        return str(self.request("POST", path, {"spec": {"expirationSeconds": 7 * 24 * 3600}})["status"]["token"])

    def kubeconfig_for(
        self, service_account: str, namespace: str, server: str | None = None, certificate_authority: str | None = None
    ) -> Path:
        return write_kubeconfig(
            self.workspace.directory / f"{service_account}-{secrets.token_hex(4)}.kubeconfig",
            server or self.server,
            certificate_authority or self.certificate_authority,
            self.token(service_account, namespace),
        )
