from collections.abc import Iterator

import pytest

from testkit.harness import installation
from testkit.harness.operator import LEASE, Operator
from testkit.harness.proxy import Proxy


@pytest.fixture
def proxy(cluster) -> Iterator[Proxy]:
    with Proxy(cluster) as proxy:
        yield proxy


@pytest.fixture
def proxied(cluster, proxy) -> Iterator[Operator]:
    """The operator, behind `proxy`. For exclusive tests that ask for neither `operator` nor `create_operand`."""
    installation.grant_access(cluster)
    cluster.delete(*LEASE)
    operator = Operator(cluster).start(server=proxy.url)
    yield operator
    operator.kill()
    print("\n".join(operator.logs().splitlines()[-25:]))  # pytest shows it if the test failed
