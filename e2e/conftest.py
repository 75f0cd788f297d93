"""Tests here run one at a time on one cluster with real nodes, which starts with nothing of outlast on it."""

from collections.abc import Iterator

import pytest

from e2e.clusters import backends
from e2e.clusters.cluster import Cluster
from e2e.clusters.tools import unavailable
from e2e.harness import installation, sharing
from e2e.harness.operator import Operator
from e2e.harness.plugin import WORKSPACE


@pytest.fixture(scope="session")
def cluster(pytestconfig: pytest.Config) -> Cluster:
    backend, passed_over = backends.choose()
    if not backend.runs_pods:
        unavailable("; ".join(passed_over) or f"{backend.backend} runs no pods")
    return sharing.started(backend(pytestconfig.stash[WORKSPACE].child("e2e")))


@pytest.fixture(scope="module")
def _installed(cluster: Cluster) -> Iterator[None]:
    installation.install_crds(cluster)
    yield
    Operator(cluster).stop()
    installation.remove_everything(cluster)


@pytest.fixture
def operator(cluster: Cluster, token: str, _installed: None) -> Operator:
    """Out of cluster. It is removed, with its CRDs and RBAC, when the module ends."""
    installation.sweep(cluster)
    return sharing.ensure_operator(cluster)
