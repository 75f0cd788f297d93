"""The tests share three operands, which live through every route in turn."""

from collections.abc import Generator, Iterator

import pytest

from e2e.uninstall.operands import PLACED, SPECS, Operands
from e2e.uninstall.routes import Helm
from e2e.uninstall.site import SLOW, Site
from testkit.clusters.cluster import Cluster
from testkit.harness import installation, olm
from testkit.harness.waiting import eventually
from testkit.image.build import load_images


@pytest.fixture(scope="module")
def site(cluster: Cluster) -> Iterator[Site]:
    load_images(cluster)
    site = Site(cluster)
    yield site
    site.clear()
    namespaces = (*SPECS, PLACED, Helm.namespace, olm.NAMESPACE)
    for name in namespaces:
        cluster.delete("Namespace", name)
    installation.install_crds(cluster)
    installation.remove_everything(cluster)
    eventually(lambda: not any(cluster.get("Namespace", name) for name in namespaces), SLOW)


@pytest.fixture
def operands(cluster: Cluster) -> Operands:
    return Operands(cluster)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item: pytest.Item) -> Generator[None, pytest.TestReport, pytest.TestReport]:
    report = yield
    if report.failed and (site := getattr(item, "funcargs", {}).get("site")):
        report.sections.append(("pods, and the logs of outlast's", site.describe()))
    return report
