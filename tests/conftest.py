"""Tests here that ask for a cluster share one control plane, with the CRDs on it, and one operator."""

import asyncio
import inspect
from collections.abc import Callable, Iterator

import pytest

from testkit.clusters.control_plane import ControlPlane
from testkit.harness import installation, sharing
from testkit.harness.handles import Operand
from testkit.harness.operator import Operator
from testkit.harness.plugin import WORKSPACE, is_exclusive


@pytest.hookimpl(tryfirst=True)
def pytest_pyfunc_call(pyfuncitem: pytest.Function) -> bool | None:
    """Tests here may be coroutines."""
    if not inspect.iscoroutinefunction(pyfuncitem.obj):
        return None
    asyncio.run(pyfuncitem.obj(*(pyfuncitem.funcargs[name] for name in inspect.signature(pyfuncitem.obj).parameters)))
    return True


@pytest.fixture(scope="session")
def cluster(pytestconfig: pytest.Config) -> ControlPlane:
    cluster = sharing.started(ControlPlane(pytestconfig.stash[WORKSPACE].child("tests")))
    sharing.ensure_crds(cluster)
    return cluster


@pytest.fixture(autouse=True)
def _cluster_in_order(request: pytest.FixtureRequest) -> Iterator[None]:
    if "cluster" not in request.fixturenames:
        yield
        return
    cluster = request.getfixturevalue("cluster")
    sharing.ensure_crds(cluster)
    if is_exclusive(request.node):
        if "operator" not in request.fixturenames:
            Operator(cluster).stop()
        installation.sweep(cluster)
    yield
    if is_exclusive(request.node):
        sharing.assume_disorder(cluster)


@pytest.fixture
def operator(cluster: ControlPlane, token: str) -> Operator:
    return sharing.ensure_operator(cluster)


@pytest.fixture
def create_operand(create_operand: Callable[..., Operand], operator: Operator) -> Callable[..., Operand]:
    return create_operand
