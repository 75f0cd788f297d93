from collections.abc import Iterator

import pytest

from testkit.clusters.client import write_kubeconfig
from testkit.harness.proxy import Proxy


@pytest.fixture
def proxy(cluster) -> Iterator[Proxy]:
    with Proxy(cluster) as proxy:
        yield proxy


@pytest.fixture
def kubeconfig(cluster, proxy, tmp_path) -> str:
    """The administrator's, through `proxy`."""
    token = cluster.headers["Authorization"].removeprefix("Bearer ")
    return str(write_kubeconfig(tmp_path / "kubeconfig", proxy.url, cluster.certificate_authority, token))
