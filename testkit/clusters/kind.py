"""A kind cluster, for machines that run Docker."""

import json
import secrets
from pathlib import Path

from pytest_kind import KindCluster

from testkit.clusters import images
from testkit.clusters.cluster import Cluster
from testkit.clusters.docker import docker_obstacle
from testkit.clusters.tools import KUBERNETES, tool

# Each release of kind has node images of its own, so this changes with the pins of both kind and Kubernetes.
NODE_IMAGE = f"kindest/node:v{KUBERNETES}@sha256:08497ee19eace7b4b5348db5c6a1591d7752b164530a36f855cb0f2bdcbadd48"


class Kind(Cluster):
    """A kind cluster with three workers. It keeps no audit log, and its API server cannot be restarted."""

    backend = "kind"
    runs_pods = True

    @classmethod
    def obstacle(cls) -> str | None:
        return docker_obstacle() or images.obstacle()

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
        kind = tool("kind")
        self.workspace.on_close(kind, "delete", "cluster", "--name", self._name, "--kubeconfig", self.kubeconfig)
        KindCluster(self._name, self.kubeconfig, NODE_IMAGE, kind, tool("kubectl")).create(directory / "kind.json")
        self.kubectl("wait", "--for=condition=Ready", "nodes", "--all", "--timeout=110s")
        self.load_image(images.write_archive(directory / "images.tar"))

    def load_image(self, archive: Path) -> None:
        self.run([tool("kind"), "load", "image-archive", archive, "--name", self._name], timeout=600)

    def http_get(self, address: str, port: int, path: str = "/", timeout: float = 2) -> str:
        # The kernel sends a lost or rejected SYN again after a second, which would hide a short outage.
        limits = ["--connect-timeout", 0.9, "--max-time", timeout]
        curl = ["curl", "--silent", "--show-error", "--fail", *limits, f"http://{address}:{port}{path}"]
        finished = self.run(["docker", "exec", f"{self._name}-control-plane", *curl], check=False)
        if finished.returncode:
            raise ConnectionError(finished.stderr)
        return finished.stdout
