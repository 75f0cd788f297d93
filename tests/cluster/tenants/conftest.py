"""Real users who hold one role in one namespace, and nothing else. `testkit.harness.tenants` has their methods."""

import itertools

import pytest

from testkit.harness.tenants import OPERANDS_ONLY, Tenant


@pytest.fixture
def create_tenant(cluster, operator, namespace):
    """A tenant with a ClusterRole, and any further RBAC `rules`. By default they may only write Operands."""
    numbers = itertools.count()

    def create(role=OPERANDS_ONLY, namespace=namespace, rules=()):
        return Tenant.admit(cluster, f"tenant-{next(numbers)}", namespace, role, rules)

    return create


@pytest.fixture
def tenant(create_tenant):
    """May read and write Operands in `namespace`."""
    return create_tenant()


@pytest.fixture
def editor(create_tenant):
    """Has Kubernetes' `edit` role in `namespace`."""
    return create_tenant("edit")
