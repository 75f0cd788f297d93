"""A tenant's values, patches and rules do only what the template lets them."""

import pytest

from testkit.sample import PARAMETERS, app, config
from tests.cluster.controllers.test_rules import ALLOCATES

OPEN = {"properties": {"data": {"type": "object", "default": {}}, "where": {"type": "string", "default": ""}}}
ROLE = "{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: {{ operand.name }} }, rules: []}"
VISITOR = "{apiVersion: v1, kind: ConfigMap, metadata: {name: visitor, namespace: {{ values.where }} }}"
ENDLESS = "{% for a in range(values.replicas) %}{% for b in range(values.replicas) %}{% endfor %}{% endfor %}"
LOOPS = "[[1, 2]]" + ".map(x, x + x)" * 14 + "[0].all(y, y > 0)"


@pytest.mark.cannot("Add objects or fields through a value")
def test_strings_that_look_like_something_else_arrive_as_they_are(tenant, publish):
    smuggled = "x\n---\napiVersion: v1\nkind: ConfigMap\nmetadata: {name: smuggled}\n"
    texts = ["no", "1.10", "0777", "1e3", "null", "2024-01-01", "-----BEGIN-----\n a\n-----END-----\n", "{{ 7*7 }}"]
    data = {f"k{index}": text for index, text in enumerate([*texts, smuggled, "x\nimmutable: true"])}
    hello = tenant.create_operand(publish(config(data="{{ values.data }}"), parameters=OPEN), values={"data": data})
    hello.wait()
    assert hello.object("ConfigMap")["data"] == data and "immutable" not in hello.object("ConfigMap")
    assert hello.object("ConfigMap", "smuggled") is None
    hello.patch(values={"immutable": True})
    hello.wait("Rendered", False, "InvalidValues", "unknown value")


@pytest.mark.cannot("Reach outside the namespace")
def test_a_template_gets_only_the_privileges_that_it_declares(cluster, tenant, publish, create_namespace, token):
    other, third = create_namespace("other"), create_namespace("third")
    tenant.create_operand(publish(ROLE), token).wait("Rendered", False, "RenderFailed", "clusterScoped")
    plain = tenant.create_operand(publish(VISITOR, parameters=OPEN), "plain", values={"where": other})
    plain.wait("Rendered", False, "RenderFailed", "targetNamespaces")
    privileged = publish(VISITOR, parameters=OPEN, targetNamespaces=["other-*", "outlast-*"])
    visitor = tenant.create_operand(privileged, "visitor", values={"where": other})
    visitor.wait("Resolved", False, "NamespaceNotAllowed")
    assert cluster.get("ClusterRole", token) is cluster.get("ConfigMap", "visitor", other) is None
    privileged.patch(allowedNamespaces=[tenant.namespace])
    visitor.wait()
    assert cluster.get("ConfigMap", "visitor", other)
    for where in (third, "outlast-state", f"{other}/../{third}"):
        visitor.patch(values={"where": where})
        visitor.wait("Ready", False)
    assert cluster.get("ConfigMap", "visitor", third) is cluster.get("ConfigMap", "visitor", "outlast-state") is None


@pytest.mark.cannot("Patch in a privilege")
def test_a_patch_reaches_only_the_patchable_paths(tenant, publish):
    pod = "/spec/template/spec"
    hello = tenant.create_operand(publish(app(), parameters=PARAMETERS))
    hello.wait()
    for operation in (
        {"op": "add", "path": f"{pod}/serviceAccountName", "value": "admin"},
        {"op": "add", "path": f"{pod}/containers/0/securityContext", "value": {"privileged": True}},
        {"op": "replace", "path": pod, "value": {"hostPID": True}},
        {"op": "move", "from": f"{pod}/containers/0/env", "path": f"{pod}/nodeSelector"},
    ):
        hello.patch(patches=[{"target": {"kind": "Deployment"}, "patch": [operation]}])
        hello.wait("Rendered", False, "RenderFailed", "is not patchable")
    assert hello.object("Deployment")["metadata"]["generation"] == 1


@pytest.mark.cannot("Make a template or a rule run without end")
def test_a_runaway_render_or_rule_is_stopped_while_others_converge(tenant, create_tenant, create_namespace, publish):
    template = publish(config() + ENDLESS, parameters=PARAMETERS)

    def ruled(user, name, expression):
        rule = {"condition": "Open", "target": {"kind": "ConfigMap"}, "celExpressions": [expression]}
        return user.create_operand(template, name, conditionRules=[rule])

    endless = tenant.create_operand(template, "endless", values={"replicas": 99999})
    greedy = [ruled(tenant, "loops", LOOPS), ruled(tenant, "allocates", ALLOCATES)]
    ruled(create_tenant(namespace=create_namespace("quiet")), "quiet", "true").wait("Open")
    endless.wait("Stalled", True, "RenderFailed", "limit on CPU time")
    for operand in greedy:
        message = operand.wait("Open", False, "ConditionRuleExpressionError")["message"]
        assert "budget" in message or "limit" in message
        operand.wait()
