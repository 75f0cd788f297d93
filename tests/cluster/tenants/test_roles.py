"""What the shipped roles keep from a tenant."""

import pytest

from testkit.clusters.client import ApiError
from testkit.harness.installation import STATE_NAMESPACE
from testkit.harness.waiting import eventually
from testkit.sample import config


@pytest.fixture
def keep_forgery(cluster, namespace):
    """Refuse all writes of a status but a tenant's, or the operator would put a forged one right at once."""
    head = {"apiVersion": "admissionregistration.k8s.io/v1", "metadata": {"name": namespace}}
    rule = {"apiGroups": ["outlast.dev"], "apiVersions": ["*"], "resources": ["operands/status"], "operations": ["*"]}
    here = {"matchLabels": {"kubernetes.io/metadata.name": namespace}}
    policy = {
        "matchConstraints": {"resourceRules": [rule], "namespaceSelector": here},
        "validations": [{"expression": "request.userInfo.username.contains('tenant-')", "message": "it stays forged"}],
    }
    specs = {
        "ValidatingAdmissionPolicy": policy,
        "ValidatingAdmissionPolicyBinding": {"policyName": namespace, "validationActions": ["Deny"]},
    }

    def is_refused():
        try:
            cluster.patch("Operand", "hello", namespace, {"status": {}}, subresource="status")
        except ApiError as error:
            return "it stays forged" in str(error)

    def keep():
        cluster.apply({**head, "kind": kind, "spec": spec} for kind, spec in specs.items())
        eventually(is_refused)

    yield keep
    for kind in specs:
        cluster.delete(kind, namespace)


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
def test_a_forged_status_deletes_nothing(cluster, create_tenant, editor, publish, namespace, keep_forgery):
    forger = create_tenant(rules=[{"apiGroups": ["outlast.dev"], "resources": ["operands/status"], "verbs": ["patch"]}])
    cluster.apply(config(name="victim"), namespace)
    hello = forger.create_operand(publish(config()))
    hello.wait()
    forged = {"objects": [{"apiVersion": "v1", "kind": "ConfigMap", "namespace": namespace, "name": "victim"}]}
    with pytest.raises(ApiError, match="403"):
        editor.patch("Operand", "hello", namespace, {"status": forged}, subresource="status")
    keep_forgery()
    forger.patch("Operand", "hello", namespace, {"status": forged}, subresource="status")
    hello.delete()
    eventually(hello.is_gone)
    assert hello.object("ConfigMap") is None
    assert hello.object("ConfigMap", "victim")
