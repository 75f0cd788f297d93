"""The tenants of these tests have the rights that they are said to have, and no more."""

import pytest

from testkit.clusters.client import ApiError


def test_a_tenant_holds_one_role_in_one_namespace(tenant, editor, create_namespace):
    assert tenant.may("create", "operands", "outlast.dev")
    assert not tenant.may("get", "secrets")
    assert editor.may("get", "secrets")
    for user in (tenant, editor):
        with pytest.raises(ApiError, match="403"):
            user.list("Operand", create_namespace("other"))
