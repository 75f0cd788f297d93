import asyncio
from collections.abc import Awaitable, Callable
from typing import Any

import pytest

from outlast.registry import repository as naming
from outlast.registry.client import Client, connect
from testkit.registries.fixtures import *  # noqa: F403
from testkit.registries.repositories import Repository


@pytest.fixture
def repository(crane, token) -> Repository:
    return Repository(crane.host, f"app-{token}")


@pytest.fixture
def ask(repository):
    """Run one call of outlast's client, by default against `repository`."""

    def ask(call: Callable[[Client], Awaitable[Any]], host=repository.host, name=repository.name, **options):
        async def connected():
            async with connect(naming.Repository(host, name, options.pop("insecure", True)), **options) as client:
                return await call(client)

        return asyncio.run(connected())

    return ask
