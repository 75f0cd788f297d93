"""One cluster and one operator for all pytest-xdist workers, coordinated by file locks."""

import contextlib
import fcntl
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import TypeVar

from testkit.clusters.cluster import Cluster
from testkit.clusters.workspace import Workspace
from testkit.harness import installation, status_watch
from testkit.harness.operator import LEASE, Operator, operators

C = TypeVar("C", bound=Cluster)


@contextlib.contextmanager
def _locked(path: Path, mode: int = fcntl.LOCK_EX) -> Iterator[None]:
    with open(path, "w") as file:
        fcntl.flock(file, mode)
        yield


@contextlib.contextmanager
def turn(workspace: Workspace, exclusive: bool) -> Iterator[None]:
    """A readers-writer lock. A writer waits inside the gate, so that later readers cannot starve it."""
    with contextlib.ExitStack() as held:
        with _locked(workspace.directory / "gate.lock"):
            held.enter_context(
                _locked(workspace.directory / "turn.lock", fcntl.LOCK_EX if exclusive else fcntl.LOCK_SH)
            )
        yield


def started(cluster: C) -> C:
    """Start the cluster unless another worker has."""
    directory = cluster.workspace.directory
    with _locked(directory / "setup.lock"):
        if not (directory / "started").exists():
            if (directory / "attempted").exists():
                raise RuntimeError("the cluster failed to start; see the first error")
            (directory / "attempted").touch()
            cluster.start()
            cluster.workspace.daemon("status-watch").start(
                [sys.executable, "-m", status_watch.__name__, cluster.kubeconfig]
            )
            (directory / "started").touch()
    return cluster


def ensure_crds(cluster: Cluster) -> None:
    with _locked(cluster.workspace.directory / "setup.lock"):
        if not (done := cluster.workspace.directory / "crds-in-order").exists():
            installation.install_crds(cluster)
            done.touch()


def ensure_operator(cluster: Cluster) -> Operator:
    operator = Operator(cluster)
    with _locked(cluster.workspace.directory / "setup.lock"):
        if not (done := cluster.workspace.directory / "operator-in-order").exists() or not operator.running:
            installation.grant_access(cluster)
            if operator.running and not (operator.is_as_shipped() and operator.is_ready()):
                operator.kill()
            if not operator.running:
                cluster.delete(*LEASE)
                operator.start()
            done.touch()
    operator.mark()
    return operator


def assume_disorder(cluster: Cluster) -> None:
    """Tidy up after a test that may have done anything to the cluster.

    Stopped parts of the cluster start again. If a second replica still runs, all operators are killed. The next test to
    need the CRDs or the operator puts them back.
    """
    for marker in cluster.workspace.directory.glob("*-in-order"):
        marker.unlink()
    cluster.recover()
    first, *replicas = [Operator(cluster), *(each for each in operators(cluster) if each.daemon.name != "operator")]
    if replicas := [replica for replica in replicas if replica.running]:
        for each in (first, *replicas):
            each.kill()
    first.thaw()
