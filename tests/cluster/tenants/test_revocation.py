"""Once a namespace has lost a template, nothing that its tenant does brings a deleted grant back."""

import asyncio

import pytest

from outlast.controllers.departures import Departures
from outlast.kube.client import connect
from outlast.records.archive import content_digest
from testkit.charts import chart, hook
from testkit.harness import olm_crds
from testkit.harness.waiting import eventually
from testkit.sample import ROLE, config, job
from tests.cluster.controllers.test_subscriptions import SUBSCRIPTION, V1, StandInOlm

RBAC = "rbac.authorization.k8s.io"
KEEP = pytest.mark.cannot("Keep a privilege that was taken away")
REGAIN = pytest.mark.cannot("Get a privilege back through a hook, a rollback or a new Operand")


def binding_body(namespace):
    role = f"roleRef: {{apiGroup: {RBAC}, kind: ClusterRole, name: view}}"
    return f"{role}\nsubjects: [{{kind: ServiceAccount, name: hello, namespace: {namespace}}}]\n"


@pytest.fixture
def privileged(publish, namespace, token):
    binding = f"---\napiVersion: {RBAC}/v1\nkind: ClusterRoleBinding\nmetadata: {{name: {token}}}\n"
    return publish(
        config() + ROLE + binding + binding_body(namespace), clusterScoped=True, allowedNamespaces=[namespace]
    )


@pytest.fixture
def stays_away(cluster, namespace, token):
    """Delete the grants and the ConfigMap, as an administrator. Only the ConfigMap may come back."""

    def check(hello):
        cluster.delete("ClusterRoleBinding", token)
        for kind in ("RoleBinding", "ConfigMap"):
            cluster.delete(kind, "hello", namespace)
        eventually(lambda: hello.object("ConfigMap"))
        hello.next_pass()
        assert cluster.get("ClusterRoleBinding", token) is hello.object("RoleBinding") is None

    return check


@KEEP
def test_a_revoked_grant_stays_away_until_the_template_allows_it_again(cluster, tenant, privileged, stays_away, token):
    hello, stored = tenant.create_operand(privileged), privileged.get()
    hello.wait()
    privileged.patch(allowedNamespaces=[])
    hello.wait("Ready", False, "NamespaceNotAllowed")
    stays_away(hello)
    hello.wait("Applied", False, message="may no longer use its template")
    hello.patch(version="9.x")
    stays_away(hello)
    privileged.delete(wait=True)
    hello.patch(version=None)
    hello.wait("Resolved", False, "TemplateNotFound")
    stays_away(hello)
    cluster.create(stored | {"metadata": {"name": privileged.name}})
    hello.wait()
    assert cluster.get("ClusterRoleBinding", token) and hello.object("RoleBinding")


@KEEP
def test_the_same_holds_for_a_template_that_is_only_restricted(tenant, publish, stays_away):
    template = publish(config() + ROLE, allowedNamespaces=[tenant.namespace])
    hello = tenant.create_operand(template)
    hello.wait()
    template.patch(allowedNamespaces=["elsewhere"])
    hello.wait("Ready", False, "NamespaceNotAllowed")
    stays_away(hello)


@KEEP
def test_no_install_plan_is_approved_under_a_revoked_template(cluster, tenant, publish):
    """OLM is a stand-in."""
    olm_crds.install(cluster)
    template = publish(SUBSCRIPTION)
    hello = tenant.create_operand(template, approvedCSVs=["other.v1"])
    olm = StandInOlm(hello)
    olm.plan("one", V1)
    template.patch(allowedNamespaces=[])
    hello.wait("Resolved", False, "NamespaceNotAllowed")
    hello.patch(approvedCSVs=[V1])
    hello.wait("InstallPlans", None, "InstallPlanRequiresApproval", "may not use its template")
    assert olm.approved() == []


@pytest.mark.cannot("Keep an old version's privilege, or hold off a policy, with `drift.ignore`")
def test_an_ignored_path_keeps_no_right_and_no_policy_off(tenant, publish, create_policy):
    template = publish(config() + ROLE.replace("[configmaps]", "[secrets]"))
    ignore = [{"kind": "Role", "paths": ["/rules"]}, {"kind": "ConfigMap", "paths": ["/data/greeting", "/data/rule"]}]
    hello = tenant.create_operand(template, version="*", drift={"ignore": ignore})
    hello.wait()
    template.release("1.1.0", config(data="{greeting: newer}") + ROLE)
    eventually(lambda: hello.installed_version() == "1.1.0")
    assert hello.object("Role")["rules"][0]["resources"] == ["configmaps"]
    create_policy(
        patches=[{"target": {"kind": "ConfigMap"}, "patch": [{"op": "add", "path": "/data/rule", "value": "on"}]}]
    )
    eventually(lambda: hello.object("ConfigMap")["data"] == {"greeting": "hello", "rule": "on"})


@pytest.mark.cannot("Install a withdrawn release by claiming to run it")
def test_objects_that_claim_a_withdrawn_version_do_not_bring_its_grants(cluster, editor, publish):
    """An object that is marked to be kept outlives the record, and keeps the labels that outlast gave it."""
    template = publish(config())
    template.release("1.1.0", config() + ROLE, withdrawn=True)
    old = editor.create_operand(template)
    old.wait()

    def annotate(**annotations):
        marks = {f"outlast.dev/{name}": value for name, value in annotations.items()}
        editor.patch("ConfigMap", "hello", editor.namespace, {"metadata": {"annotations": marks}})

    annotate(keep="true")
    old.delete(wait=True)
    annotate(keep=None, version="1.1.0")
    hello = editor.create_operand(template, version="1.1.0")
    editor.patch("Operand", "hello", editor.namespace, {"metadata": {"finalizers": ["outlast.dev/lifecycle"]}})
    hello.wait("Resolved", False, "NoMatchingVersion", "no record shows")
    assert hello.object("RoleBinding") is None


@REGAIN
def test_an_orphans_record_gives_a_new_operand_nothing(cluster, tenant, privileged, stays_away):
    """No pass sees the revocation: the template has gone by the time that there is an Operand again."""
    old, content = tenant.create_operand(privileged, deletionPolicy="Orphan"), content_digest(privileged.get())
    old.wait()
    old.delete(wait=True)
    privileged.patch(allowedNamespaces=[])
    privileged.delete()

    async def as_a_new_leader_finds_it():
        async with connect(str(cluster.kubeconfig)) as api:
            return await Departures(api).release(content)

    eventually(lambda: not asyncio.run(as_a_new_leader_finds_it()).allows(tenant.namespace))
    hello = tenant.create_operand("no-such-package")
    hello.wait("Resolved", False, "TemplateNotFound")
    stays_away(hello)


@REGAIN
def test_a_rollback_does_not_return_to_a_revoked_template(cluster, tenant, privileged, token):
    hello = tenant.create_operand(privileged, version="*")
    hello.wait()
    privileged.release("1.1.0", config(), clusterScoped=False, allowedNamespaces=None)
    eventually(lambda: hello.installed_version() == "1.1.0" and cluster.get("ClusterRoleBinding", token) is None)
    privileged.patch(allowedNamespaces=[])
    eventually(lambda: privileged.status()["observedGeneration"] == 2)
    refused = tenant.outlast("rollback", "hello", "--to", "1", "--wait", check=False)
    assert refused.returncode == 1 and "no longer on offer" in refused.stdout + refused.stderr
    assert cluster.get("ClusterRoleBinding", token) is None


@REGAIN
@pytest.mark.parametrize("how", ["deleted", "removed as an orphan"])
def test_a_teardown_runs_no_hook_of_a_revoked_template(cluster, tenant, publish, namespace, token, how):
    hooks = "".join(
        hook("ClusterRoleBinding", f"{token}-{event}", event, binding_body(namespace), api_version=f"{RBAC}/v1")
        for event in ("pre-delete", "post-delete")
    )
    farewell = job("farewell", "job:1", "{outlast.dev/hook: teardown}")
    packed = chart(config(name="hello") + hooks, wrapper="")
    template = publish(farewell, chart=packed, clusterScoped=True, allowedNamespaces=[namespace])
    hello = tenant.create_operand(template, deletionPolicy="Delete" if how == "deleted" else "Orphan")
    hello.wait()
    since = cluster.audit.position()
    hello.delete()
    template.patch(allowedNamespaces=[])  # in the pause before the teardown, or when no pass can see it
    eventually(hello.is_gone)
    if how == "deleted":
        eventually(lambda: sum("may no longer use its template" in e["message"] for e in hello.events()) == 3)
    else:
        assert cluster.outlast("remove", "hello", "-n", namespace, "--yes").stderr.count("is not run") == 3
    assert hello.object("ConfigMap") is None
    writes = (request for request in cluster.audit.requests(since) if request.verb in ("create", "patch"))
    made = {w.resource for w in writes if w.namespace == namespace or token in (w.name or "")}
    assert "operandtemplates" in made and not made & {"clusterrolebindings", "jobs"}
