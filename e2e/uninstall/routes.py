"""Each way of putting the operator on a cluster, and of taking it off, with the commands that the manual gives."""

from typing import Protocol

from testkit.clusters.cluster import Cluster
from testkit.clusters.tools import tool
from testkit.clusters.workspace import REPOSITORY
from testkit.image.build import IMAGE

CONFIG = REPOSITORY / "config"


class Route(Protocol):
    namespace: str

    def install(self) -> None: ...

    def uninstall(self) -> None: ...


class Helm:
    namespace = "outlast-helm"

    def __init__(self, cluster: Cluster) -> None:
        self.cluster = cluster

    def install(self, *options: str) -> None:
        # Another route may have left the CRDs.
        adopt = ("--take-ownership", "--force-conflicts")
        self._helm("upgrade", "--install", "outlast", CONFIG / "helm", "--create-namespace", *adopt, *options)

    def uninstall(self) -> None:
        self._helm("uninstall", "outlast", "--ignore-not-found")

    def _helm(self, *arguments: object) -> None:
        home = str(self.cluster.workspace.directory / "helm")
        own = dict.fromkeys(("HELM_CACHE_HOME", "HELM_CONFIG_HOME", "HELM_DATA_HOME"), home)
        self.cluster.run([tool("helm"), *arguments, "--namespace", self.namespace], env=own)


class Kustomize:
    namespace = "outlast-system"

    def __init__(self, cluster: Cluster) -> None:
        self.cluster = cluster

    def install(self) -> None:
        self.cluster.kubectl("apply", "-k", CONFIG)

    def uninstall(self) -> None:
        """It waits for the CRDs and the namespace to go, so it ends only if nothing hangs."""
        self.cluster.kubectl("delete", "-k", CONFIG, "--ignore-not-found")


class CommandLine:
    namespace = "outlast-system"

    def __init__(self, cluster: Cluster) -> None:
        self.cluster = cluster

    def install(self, image: str = IMAGE) -> None:
        self.cluster.outlast("install", "--image", image, "--wait", timeout=240)

    def uninstall(self) -> None:
        self.cluster.outlast("uninstall")
