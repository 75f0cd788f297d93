"""Order, upgrades, replacement, Jobs and pruning."""

import pytest

from testkit.harness.looking import uid
from testkit.harness.waiting import eventually
from testkit.sample import CLAIM, PARAMETERS, ROLE, SERVICE, config, job, workload

REPLACE = '{outlast.dev/replace: "true"}'


@pytest.fixture
def upgrade(publish, create_operand):
    """Installs the first manifests, then publishes the second. Gives the Operand, and the first version's objects."""

    def install_and_upgrade(first, second, *kinds, **spec):
        template = publish(first, parameters=PARAMETERS)
        hello = create_operand(template, version="*", **spec)
        hello.wait("Ready")
        before = {kind: hello.objects(kind) for kind in kinds}
        template.release("2.0.0", second)
        return hello, before

    return install_and_upgrade


def arrives(hello):
    eventually(lambda: hello.installed_version() == "2.0.0" and hello.is_ready())


def test_a_phase_waits_until_those_before_it_are_healthy(cluster, publish, create_operand, namespace):
    manifests = workload(annotations='{outlast.dev/phase: "1"}') + job(image="slow")
    hello = create_operand(publish(manifests, parameters=PARAMETERS))
    hello.wait("Ready", "False", message="phase 1 waits")
    assert hello.object("Deployment") is None and hello.condition("Installed")["reason"] == "Absent"
    eventually(lambda: cluster.list("Pod", namespace))
    cluster.release_pods(namespace)
    hello.wait("Ready")


def test_an_operand_waits_for_its_dependency(cluster, publish, create_operand, namespace):
    template = publish(workload(), parameters=PARAMETERS)
    app = create_operand(template, name="app", dependsOn=[{"name": "db"}])
    app.wait("Ready", "False", "DependencyNotReady", "db, which does not exist")
    db = create_operand(template, name="db", values={"image": "slow", "replicas": 1})
    app.wait("Ready", "False", "DependencyNotReady", "db, which is not Ready")
    assert app.object("Deployment") is None
    eventually(db.pods)
    cluster.release_pods(namespace)
    app.wait("Ready")


def test_a_cycle_of_dependencies_is_reported(publish, create_operand):
    template = publish(config())
    first = create_operand(template, name="a", dependsOn=[{"name": "b"}])
    second = create_operand(template, name="b", dependsOn=[{"name": "a"}])
    first.wait("Ready", "False", "DependencyNotReady", "cycle: a -> b -> a")
    second.patch(dependsOn=None)
    first.wait("Ready")


def test_a_crd_and_its_resource_are_applied_in_order_and_repaired(
    cluster, grant, publish, create_operand, namespace, token
):
    group = f"{token}.example.org"
    grant(group, "widgets")
    manifests = f"""
        apiVersion: {group}/v1
        kind: Widget
        metadata: {{name: hello}}
        spec: {{size: 1}}
        ---
        apiVersion: apiextensions.k8s.io/v1
        kind: CustomResourceDefinition
        metadata: {{name: widgets.{group}}}
        spec:
          group: {group}
          scope: Namespaced
          names: {{kind: Widget, plural: widgets}}
          versions:
          - {{name: v1, served: true, storage: true,
             schema: {{openAPIV3Schema: {{type: object, x-kubernetes-preserve-unknown-fields: true}}}}}}
    """
    hello = create_operand(publish(manifests, clusterScoped=True, allowedNamespaces=[namespace]))
    hello.wait("Ready")
    widget = f"Widget.{group}"
    cluster.patch(widget, "hello", namespace, {"spec": {"size": 2, "extra": True}}, manager="kubectl-edit")
    eventually(lambda: hello.object(widget)["spec"] == {"size": 1})
    old = hello.object(widget)
    cluster.delete("CustomResourceDefinition", f"widgets.{group}")
    eventually(lambda: uid(hello.object(widget)) != uid(old))
    hello.delete(wait=True)
    assert hello.object(widget) is None
    assert cluster.get("CustomResourceDefinition", f"widgets.{group}")
    cluster.delete("CustomResourceDefinition", f"widgets.{group}")


def test_an_upgrade_that_the_dry_run_refuses_writes_nothing(upgrade):
    bad_service = SERVICE.replace("port: 80", "port: 99999")
    hello, before = upgrade(config() + SERVICE, config(data="{greeting: new}") + bad_service, "ConfigMap")
    hello.wait("Ready", "False", "ApplyFailed", "spec.ports[0].port")
    assert hello.objects("ConfigMap") == before["ConfigMap"]
    assert hello.installed_version() == "1.0.0"


def test_what_leaves_the_template_goes_but_only_once_the_new_revision_is_healthy(cluster, upgrade, namespace):
    first = workload() + config(data="{a: a, b: b}") + config(name="dropped") + CLAIM
    hello, _ = upgrade(first, workload(image="slow") + config(data="{a: a}"))
    hello.wait("Healthy", "False")
    assert hello.object("ConfigMap")["data"] == {"a": "a"}
    old = hello.object("ConfigMap", "dropped")
    cluster.delete("ConfigMap", "dropped", namespace)
    eventually(lambda: uid(hello.object("ConfigMap", "dropped")) != uid(old))
    eventually(lambda: cluster.release_pods(namespace) or hello.installed_version() == "2.0.0")
    eventually(lambda: hello.object("ConfigMap", "dropped") is None)
    assert hello.object("PersistentVolumeClaim")


def test_a_changed_job_binding_and_immutable_config_are_replaced(upgrade):
    frozen = config() + "immutable: true\n"
    rebound = ROLE.replace('kind: Role, name: "{{ operand.name }}"', "kind: ClusterRole, name: view")
    kinds = ("Job", "RoleBinding", "ConfigMap")
    hello, before = upgrade(job() + ROLE + frozen, job(image="new") + rebound + frozen.replace("hello}", "hi}"), *kinds)
    arrives(hello)
    for kind in kinds:
        assert uid(hello.objects(kind)[0]) != uid(before[kind][0])


def reselected(manifest):
    return manifest.replace("{app: ", "{tier: web, app: ")


def test_a_new_selector_is_refused_with_the_annotation_that_allows_it(upgrade):
    hello, before = upgrade(workload(), reselected(workload()), "Deployment")
    hello.wait("Ready", "False", "ApplyFailed", 'spec.selector cannot change; annotate it outlast.dev/replace: "true"')
    assert uid(hello.object("Deployment")) == uid(before["Deployment"][0])


def test_with_that_annotation_it_is_replaced_and_leaves_no_pod_behind(cluster, upgrade, namespace):
    hello, _ = upgrade(workload(), reselected(workload(annotations=REPLACE)))
    arrives(hello)
    eventually(lambda: [pod["metadata"]["labels"].get("tier") for pod in cluster.list("Pod", namespace)] == ["web"] * 2)


def test_a_replaced_stateful_set_keeps_its_pods(publish, create_operand):
    template = publish(workload("StatefulSet"), parameters=PARAMETERS)
    hello = create_operand(template, version="*")
    hello.wait("Ready")
    pods, old = hello.pod_uids(), hello.object("StatefulSet")
    template.release("2.0.0", workload("StatefulSet", annotations=REPLACE, spec="podManagementPolicy: Parallel"))
    arrives(hello)
    assert uid(hello.object("StatefulSet")) != uid(old)
    assert hello.pod_uids() == pods


def test_a_claim_is_never_replaced(upgrade):
    changed = CLAIM.replace("ReadWriteOnce", "ReadWriteMany").replace('}}"}', f'}}}}", annotations: {REPLACE}}}')
    hello, before = upgrade(CLAIM, changed, "PersistentVolumeClaim")
    hello.wait("Ready", "False", "ApplyFailed", "never replaced")
    assert uid(hello.object("PersistentVolumeClaim")) == uid(before["PersistentVolumeClaim"][0])


def test_a_job_that_cleans_itself_away_runs_once(operator, upgrade, namespace):
    fleeting = job(spec="ttlSecondsAfterFinished: 0")
    hello, _ = upgrade(fleeting, fleeting + config())
    arrives(hello)
    eventually(lambda: hello.object("Job", "migrate") is None)
    hello.reconcile()
    hello.next_pass()
    assert hello.object("Job", "migrate") is None and hello.is_ready()
    assert len([w for w in operator.writes(namespace) if w.resource == "jobs" and w.code == 201]) == 1


def test_a_failed_job_runs_again_only_on_request(publish, create_operand):
    hello = create_operand(publish(job(image="crash")))
    eventually(lambda: hello.object("Job", "migrate")["status"]["failed"])
    hello.wait("Ready", "False", "Unhealthy", "migrate")
    failed = uid(hello.object("Job", "migrate"))
    eventually(lambda: "Failed" in {c["type"] for c in hello.object("Job", "migrate")["status"]["conditions"]})
    hello.next_pass()
    assert uid(hello.object("Job", "migrate")) == failed
    hello.reconcile()
    eventually(lambda: uid(hello.object("Job", "migrate")) != failed)


def test_the_added_budget_gives_way_to_any_other_and_comes_back(cluster, publish, create_operand, namespace):
    hello = create_operand(publish(workload(), parameters=PARAMETERS))
    hello.wait("Ready")

    def budgets():
        return [budget["metadata"]["name"] for budget in cluster.list("PodDisruptionBudget", namespace)]

    own = (
        "apiVersion: policy/v1\nkind: PodDisruptionBudget\nmetadata: {name: own}\nspec: {minAvailable: 1, selector: {}}"
    )
    cluster.apply(own, namespace)
    eventually(lambda: budgets() == ["own"])
    cluster.delete("PodDisruptionBudget", "own", namespace)
    eventually(lambda: budgets() == ["hello"])
