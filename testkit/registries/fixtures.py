"""Fixtures for registries and signing keys. They are not loaded by default: a test module imports those it needs."""

from collections.abc import Iterator
from functools import partial

import pytest

from testkit.clusters.workspace import OwnedWorkspace, Workspace
from testkit.registries import servers, tokens
from testkit.registries.front import Front
from testkit.registries.programs import Signer
from testkit.registries.servers import Registry

__all__ = ["basic_registry", "crane", "front", "registry_workspace", "signer", "stranger", "token_registry"]


@pytest.fixture(scope="session")
def registry_workspace() -> Iterator[Workspace]:
    with OwnedWorkspace() as workspace:
        yield workspace


@pytest.fixture(scope="session")
def crane(registry_workspace: Workspace) -> Registry:
    return servers.crane_registry(registry_workspace.child("crane"))


@pytest.fixture
def front(crane: Registry) -> Iterator[Front]:
    with Front(crane.host) as front:
        yield front


@pytest.fixture(scope="session")
def basic_registry(registry_workspace: Workspace) -> Registry:
    return servers.docker_registry(registry_workspace.child("basic"))


@pytest.fixture(scope="session")
def token_registry(registry_workspace: Workspace) -> Iterator[Registry]:
    workspace = registry_workspace.child("token")
    with Front() as service:
        registry = servers.docker_registry(workspace, f"https://{service.host}/token")
        service.use_tls(workspace.directory / "server.crt", workspace.directory / "server.key")
        service.intercept = partial(tokens.grant, workspace.directory)
        yield registry


@pytest.fixture(scope="session")
def signer(registry_workspace: Workspace) -> Signer:
    return Signer(registry_workspace.directory / "signer")


@pytest.fixture(scope="session")
def stranger(registry_workspace: Workspace) -> Signer:
    return Signer(registry_workspace.directory / "stranger")
