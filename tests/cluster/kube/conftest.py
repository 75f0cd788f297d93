import asyncio
import inspect
from collections.abc import Iterator

import pytest

from testkit.clusters.client import write_kubeconfig
from testkit.harness.proxy import Proxy


@pytest.hookimpl(tryfirst=True)
def pytest_pyfunc_call(pyfuncitem: pytest.Function) -> bool | None:
    """Tests here may be coroutines."""
    if not inspect.iscoroutinefunction(pyfuncitem.obj):
        return None
    asyncio.run(pyfuncitem.obj(*(pyfuncitem.funcargs[name] for name in inspect.signature(pyfuncitem.obj).parameters)))
    return True


@pytest.fixture
def proxy(cluster) -> Iterator[Proxy]:
    with Proxy(cluster) as proxy:
        yield proxy


@pytest.fixture
def kubeconfig(cluster, proxy, tmp_path) -> str:
    """The administrator's, through `proxy`."""
    token = cluster.headers["Authorization"].removeprefix("Bearer ")
    return str(write_kubeconfig(tmp_path / "kubeconfig", proxy.url, cluster.certificate_authority, token))
