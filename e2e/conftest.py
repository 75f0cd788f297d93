"""Tests here run one at a time on one cluster with real nodes, which starts with nothing of outlast on it."""

from collections.abc import Iterator
from pathlib import Path

import pytest

from testkit.clusters import backends
from testkit.clusters.cluster import Cluster
from testkit.harness import installation, sharing
from testkit.harness.operator import Operator
from testkit.harness.plugin import WORKSPACE


def pytest_collection_modifyitems(items: list[pytest.Item]) -> None:
    """Tests that start a cluster of their own go before the shared one is up, so that only one runs at a time."""
    here = Path(__file__).parent
    items.sort(key=lambda item: not item.path.is_relative_to(here) or "cluster" in getattr(item, "fixturenames", ()))


@pytest.fixture(scope="session")
def cluster(pytestconfig: pytest.Config) -> Cluster:
    backend = backends.running_pods()
    return sharing.started(backend(pytestconfig.stash[WORKSPACE].child("e2e")))


@pytest.fixture
def operator(cluster: Cluster, token: str, request: pytest.FixtureRequest) -> Iterator[Operator]:
    """Out of cluster. It is removed, with its CRDs and RBAC, unless the next test asks for it too."""
    sharing.ensure_crds(cluster)
    installation.sweep(cluster)
    yield sharing.ensure_operator(cluster)
    tests = request.session.items
    following = tests[tests.index(request.node) + 1 :][:1]
    if not any("operator" in getattr(test, "fixturenames", ()) for test in following):
        Operator(cluster).stop()
        installation.remove_everything(cluster)
        sharing.assume_disorder(cluster)
