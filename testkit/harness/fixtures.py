"""Fixtures for any back end. The conftest.py of a suite supplies `cluster` and `operator`."""

import contextlib
import itertools
import re
import secrets
from collections.abc import Callable, Iterator
from typing import Any

import pytest

from testkit.clusters.client import ApiError, Object
from testkit.clusters.cluster import Cluster
from testkit.harness import installation
from testkit.harness.findings import Findings
from testkit.harness.handles import Operand, Policy, Source, Template
from testkit.harness.status_watch import MARK

# What a test may leave outside its namespaces; it is removed if its name holds the test's token.
CLUSTER_SCOPED = ("operandpolicies.outlast.dev", "templatesources.outlast.dev", "operandtemplates.outlast.dev")


@pytest.fixture
def token() -> str:
    """A word that is unique to the test, and valid as a Kubernetes name or as part of one."""
    return f"t{secrets.token_hex(3)}"


@pytest.fixture(autouse=True)
def _no_findings(request: pytest.FixtureRequest) -> Iterator[None]:
    if "cluster" not in request.fixturenames:
        yield
        return
    findings = Findings(request.getfixturevalue("cluster").workspace.directory)
    findings.begin(token := request.getfixturevalue("token"))
    yield
    found = findings.claim(token)
    if request.node.get_closest_marker("allow_tracebacks"):
        found = [finding for finding in found if finding.startswith(MARK)]
    if found:
        pytest.fail("\n\n".join(found[:3]), pytrace=False)


@pytest.fixture
def create_namespace(cluster: Cluster, token: str, request: pytest.FixtureRequest) -> Iterator[Callable[..., str]]:
    created: list[str] = []
    topic = re.sub("[^a-z0-9]+", "-", request.node.name.removeprefix("test_").lower())[:24].strip("-")

    def create(prefix: str = topic, labels: Object | None = None) -> str:
        name = f"{prefix}-{token}-{len(created)}"
        cluster.create({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name, "labels": labels or {}}})
        created.append(name)
        return name

    yield create
    cluster.recover()
    for name in created:
        cluster.delete("Namespace", name)


@pytest.fixture
def namespace(create_namespace: Callable[..., str]) -> str:
    return create_namespace()


@pytest.fixture
def new_package(cluster: Cluster, token: str) -> Iterator[Callable[[], str]]:
    """Makes package names. Their templates and sources go when the test ends, whoever published them."""
    numbers = itertools.count()
    yield lambda: f"app-{token}-{next(numbers)}"
    cluster.recover()
    metadata_only = {"Accept": "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1"}
    for kind in CLUSTER_SCOPED:
        with contextlib.suppress(ApiError):  # the test may have deleted the CRD
            for left in cluster.request("GET", cluster.path(kind), headers=metadata_only)["items"] or ():
                if token in left["metadata"]["name"]:
                    cluster.delete(kind, left["metadata"]["name"])


@pytest.fixture
def package(new_package: Callable[[], str]) -> str:
    return new_package()


@pytest.fixture
def publish(cluster: Cluster, new_package: Callable[[], str]) -> Callable[..., Template]:
    def publish(manifests: str | None, version: str = "1.0.0", package: str | None = None, **spec: Any) -> Template:
        return Template.publish(cluster, package or new_package(), version, manifests, spec)

    return publish


@pytest.fixture
def create_operand(cluster: Cluster, namespace: str) -> Callable[..., Operand]:
    def create(
        package: Template | str,
        name: str = "hello",
        namespace: str = namespace,
        labels: Object | None = None,
        annotations: Object | None = None,
        **spec: Any,
    ) -> Operand:
        metadata = {"name": name, "namespace": namespace, "labels": labels or {}, "annotations": annotations or {}}
        return Operand.create(cluster, metadata, {"package": getattr(package, "package", package), **spec})

    return create


@pytest.fixture
def create_source(cluster: Cluster, package: str) -> Callable[..., Source]:
    def create(name: str | None = None, package: str = package, **spec: Any) -> Source:
        return Source.create(cluster, {"name": name or package}, {"package": package, **spec})

    return create


@pytest.fixture
def create_policy(cluster: Cluster, token: str, new_package: Callable[[], str]) -> Callable[..., Policy]:
    """Unless `match` is given, a policy matches the packages of this test alone."""

    def create(name: str = "policy", **spec: Any) -> Policy:
        return Policy.create(cluster, {"name": f"{name}-{token}"}, {"match": {"packages": [f"*{token}*"]}, **spec})

    return create


@pytest.fixture
def grant(cluster: Cluster, token: str) -> Callable[..., None]:
    roles: list[str] = []

    def grant(group: str, *plurals: str) -> None:
        roles.append(f"grant-{token}-{len(roles)}")
        installation.grant_kinds(cluster, roles[-1], group, list(plurals))

    # The roles stay: the operator goes on watching a kind, and tearing its objects down, after the test.
    return grant
