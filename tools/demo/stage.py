"""The best cluster that this machine can run, and the best way to run the operator on it."""

import signal
import sys
from collections.abc import Callable

from testkit.clusters import backends
from testkit.clusters.cluster import Cluster
from testkit.clusters.workspace import OwnedWorkspace
from testkit.harness import installation
from testkit.harness.operator import Operator
from testkit.image.build import can_build, load_images
from tools.demo.terminal import heading, note, run, show


class AsPods:
    """The operator as users run it, from an image built from the Dockerfile."""

    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        load_images(cluster)

    def install(self) -> None:
        run(self._cluster, "outlast install --wait")

    def uninstall(self) -> None:
        run(self._cluster, "outlast uninstall")


class AsProcess:
    """The operator on this machine, under the ServiceAccount and RBAC that its pods would have."""

    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self._operator = Operator(cluster)

    def install(self) -> None:
        run(self._cluster, "outlast install --crds-only")
        installation.grant_access(self._cluster)
        self._operator.start()
        show("Started `outlast run` on this machine, under the shipped ServiceAccount and RBAC.")

    def uninstall(self) -> None:
        self._operator.stop()
        show("Stopped `outlast run`.")
        run(self._cluster, "outlast uninstall")


Installer = AsPods | AsProcess


def perform(act: Callable[[Cluster, Installer], None]) -> None:
    """Start a cluster, hand it over, and remove it whatever happens."""
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        backend, passed_over = backends.choose()
    except ValueError as error:
        sys.exit(f"error: {error}")
    try:
        with OwnedWorkspace() as workspace:
            heading(f"Start a cluster (back end: {backend.backend})")
            for reason in passed_over:
                note(f"Passed over: {reason}.")
            cluster = backend(workspace)
            cluster.start()
            run(cluster, "kubectl get nodes")
            if not cluster.runs_pods:
                note("The API server and its controllers are real. A stand-in marks pods Ready; no container runs.")
            can_build_image = cluster.runs_pods and can_build()
            act(cluster, AsPods(cluster) if can_build_image else AsProcess(cluster))
    except KeyboardInterrupt:
        show("\nThe cluster is gone.")
        sys.exit(128 + signal.SIGINT)
