"""What the shipped roles keep from a tenant."""

import pytest

from testkit.clusters.client import ApiError
from testkit.harness.installation import STATE_NAMESPACE
from testkit.harness.waiting import eventually
from testkit.sample import config


def test_a_tenant_holds_one_role_in_one_namespace(tenant, editor, create_namespace):
    assert tenant.may("create", "operands", "outlast.dev")
    assert not tenant.may("get", "secrets")
    assert editor.may("get", "secrets")
    for user in (tenant, editor):
        with pytest.raises(ApiError, match="403"):
            user.list("Operand", create_namespace("other"))


@pytest.mark.cannot("Allow themselves a template, or step out of a policy")
def test_no_label_that_a_tenant_can_write_selects_a_template_or_a_policy(
    cluster, editor, namespace, publish, create_policy
):
    cluster.patch("Namespace", namespace, None, {"metadata": {"labels": {"tier": "prod"}}})
    closed, template = publish(config(), allowedNamespaces=["elsewhere"]), publish(config())
    rule = {"target": {"kind": "ConfigMap"}, "patch": [{"op": "add", "path": "/data/rule", "value": "kept"}]}
    match = {"packages": [template.package], "namespaceSelector": {"matchLabels": {"tier": "prod"}}}
    policy = create_policy(match=match, patches=[rule])
    policy.wait()
    for kind, name, where, patch in (
        ("Namespace", namespace, None, {"metadata": {"labels": {"tier": "dev"}}}),
        ("OperandTemplate", closed.name, None, {"spec": {"allowedNamespaces": ["*"]}}),
        ("OperandPolicy", policy.name, None, {"spec": {"patches": []}}),
        ("Secret", f"record.{namespace}.hello", STATE_NAMESPACE, {"data": None}),
    ):
        with pytest.raises(ApiError, match="403"):
            editor.patch(kind, name, where, patch)
    disguise = {"tier": "dev", "kubernetes.io/metadata.name": "elsewhere"}
    editor.create_operand(closed, "closed", labels=disguise).wait("Resolved", False, "NamespaceNotAllowed")
    hello = editor.create_operand(template, labels=disguise)
    hello.wait()
    assert hello.object("ConfigMap")["data"]["rule"] == "kept"


@pytest.mark.cannot("Have something deleted by forging status")
def test_a_forged_status_deletes_nothing(cluster, create_tenant, editor, publish, namespace):
    forger = create_tenant(rules=[{"apiGroups": ["outlast.dev"], "resources": ["operands/status"], "verbs": ["patch"]}])
    cluster.apply(config(name="victim"), namespace)
    hello = forger.create_operand(publish(config()))
    hello.wait()
    forged = {"objects": [{"apiVersion": "v1", "kind": "ConfigMap", "namespace": namespace, "name": "victim"}]}
    with pytest.raises(ApiError, match="403"):
        editor.patch("Operand", "hello", namespace, {"status": forged}, subresource="status")
    hello.delete()
    forger.patch("Operand", "hello", namespace, {"status": forged}, subresource="status")
    eventually(hello.is_gone)
    assert hello.object("ConfigMap") is None
    assert hello.object("ConfigMap", "victim")
