import pytest

from outlast.api.errors import InvalidValues
from outlast.api.objects import pod_template
from outlast.authoring.folder import shipped_templates

SHIPPED = {template.package: template for template in shipped_templates()}


def rule(group, resource, *verbs):
    return {"apiGroups": [group], "resources": [resource], "verbs": list(verbs)}


def test_only_templates_that_grant_nothing_are_open_to_every_namespace():
    assert {name: template.privileged for name, template in SHIPPED.items()} == {
        "admission-controller": True,
        "controller": True,
        "node-agent": False,
        "olm-operator": True,
        "web-service": False,
    }
    assert all(template.allowed_namespaces is None for template in SHIPPED.values())


def test_a_controller_gets_the_rights_that_it_asks_for_within_bounds(rendering):
    own = [rule("apps", "deployments", "create"), rule("", "secrets", "get")]
    wide = [rule("example.org", "widgets/status", "update"), rule("", "nodes", "list")]
    objects = rendering(SHIPPED["controller"], {"image": "i", "rules": own, "clusterRules": wide}).objects
    rules = {(obj["kind"], obj["metadata"]["name"]): obj["rules"] for obj in objects if "rules" in obj}
    assert (rules["Role", "hello"], rules["ClusterRole", "operand:team:hello"]) == (own, wide)


@pytest.mark.parametrize(
    ("field", "wanted"),
    [
        ("clusterRules", rule("*", "widgets", "get")),
        ("clusterRules", rule("", "*", "get")),
        ("clusterRules", rule("", "secrets", "list")),
        ("clusterRules", rule("", "nodes/proxy", "get")),
        ("clusterRules", rule("apps", "daemonsets", "create")),
        ("clusterRules", rule("outlast.dev", "operandtemplates", "create")),
        ("clusterRules", rule("rbac.authorization.k8s.io", "clusterrolebindings", "create")),
        ("clusterRules", rule("example.org", "pods", "create") | {"apiGroups": ["example.org", ""]}),
        ("clusterRules", rule("example.org", "widgets", "get") | {"nonResourceURLs": ["*"]}),
        ("rules", rule("", "serviceaccounts", "impersonate")),
        ("rules", rule("", "serviceaccounts/token", "create")),
        ("rules", rule("", "namespaces", "patch")),
        ("rules", rule("rbac.authorization.k8s.io", "roles", "create")),
    ],
)
def test_a_controller_cannot_ask_for_more(rendering, field, wanted):
    with pytest.raises(InvalidValues, match=rf"values\.{field}\[0\]"):
        rendering(SHIPPED["controller"], {"image": "i", field: [wanted]})


def test_the_webhook_and_its_controller_have_separate_identities(rendering):
    objects = rendering(SHIPPED["admission-controller"], {"image": "i", "teardown": {"args": ["ungate"]}}).objects
    pods = {o["metadata"]["name"]: o["spec"]["template"]["spec"] for o in objects if o["kind"] in ("Deployment", "Job")}
    assert {name: pod["serviceAccountName"] for name, pod in pods.items()} == {
        "hello-controller": "hello-controller",
        "hello-teardown": "hello-controller",
        "hello-webhook": "hello-webhook",
    }


@pytest.mark.parametrize("package", ["web-service", "node-agent", "controller", "admission-controller"])
def test_openshift_chooses_the_user_unless_the_operand_does(rendering, package):
    def users(apis, template=SHIPPED[package], **values):
        objects = rendering(template, {"image": "i", **values}, apis=apis).objects
        return {pod["spec"]["securityContext"].get("runAsUser") for obj in objects if (pod := pod_template(obj))}

    openshift = ["security.openshift.io/v1"]
    assert (users([]), users(openshift), users(openshift, runAsUser=65532)) == ({65532}, {None}, {65532})
    assert users(openshift, SHIPPED[package].model_copy(update={"package": "my-copy"})) == {65532}
