"""A kind cluster, for machines that run Docker."""

import json
import secrets
import shutil
import subprocess
from pathlib import Path

from pytest_kind import KindCluster

from testkit.clusters import images
from testkit.clusters.cluster import Cluster
from testkit.clusters.tools import tool


class Kind(Cluster):
    """It keeps no audit log, and its API server cannot be restarted."""

    backend = "kind"
    runs_pods = True

    @classmethod
    def obstacle(cls) -> str | None:
        if missing := [program for program in ("kind", "docker", "busybox") if not shutil.which(program)]:
            return f"needs {', '.join(missing)}"
        return "needs a Docker engine" if subprocess.run(["docker", "info"], capture_output=True).returncode else None

    @property
    def _name(self) -> str:
        return (self.workspace.directory / "kind-name").read_text()

    def start(self) -> None:
        directory = self.workspace.directory
        (directory / "kind-name").write_text(f"outlast-{secrets.token_hex(3)}")
        workers = [{"role": "worker", "labels": {"topology.kubernetes.io/zone": f"z{n}"}} for n in (1, 2, 3)]
        config = {
            "kind": "Cluster",
            "apiVersion": "kind.x-k8s.io/v1alpha4",
            "nodes": [{"role": "control-plane"}, *workers],
        }
        (directory / "kind.json").write_text(json.dumps(config))
        self.workspace.on_close("kind", "delete", "cluster", "--name", self._name, "--kubeconfig", self.kubeconfig)
        kind = Path(str(shutil.which("kind")))
        KindCluster(self._name, self.kubeconfig, kind_path=kind, kubectl_path=tool("kubectl")).create(
            directory / "kind.json"
        )
        self.kubectl("wait", "--for=condition=Ready", "nodes", "--all", "--timeout=110s")
        self.load_image(images.write_archive(directory / "images.tar"))

    def load_image(self, archive: Path) -> None:
        self.run(["kind", "load", "image-archive", archive, "--name", self._name], timeout=600)

    def http_get(self, address: str, port: int, path: str = "/", timeout: float = 2) -> str:
        curl = ["curl", "--silent", "--show-error", "--fail", "--max-time", timeout, f"http://{address}:{port}{path}"]
        finished = self.run(["docker", "exec", f"{self._name}-control-plane", *curl], check=False)
        if finished.returncode:
            raise ConnectionError(finished.stderr)
        return finished.stdout
