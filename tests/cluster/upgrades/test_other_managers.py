"""Upgrades and repairs of objects in which someone else has fields."""

import base64
import json

import pytest

from testkit.harness.waiting import eventually
from tests.cluster.upgrades import builders as b
from tests.cluster.upgrades.installs import documents

POD = "/spec/template/spec"
MAIN = f"{POD}/containers/0"
SIDECAR = {"op": "add", "path": f"{POD}/containers/-", "value": {"name": "proxy", "image": "mesh"}}
FULL = b.deployment(
    main={
        "ports": [{"containerPort": 8080}],
        "env": [{"name": "MODE", "value": "fast"}],
        "volumeMounts": [{"name": "data", "mountPath": "/data"}],
        "livenessProbe": {"httpGet": {"port": 8080}},
    },
    pod={"volumes": [{"name": "data", "emptyDir": {}}]},
)


def edit(hello, kind, *operations, manager="dashboard"):
    return hello.cluster.patch(kind, "hello", hello.namespace, list(operations), manager=manager)


def replace(path, value):
    return {"op": "replace", "path": path, "value": value}


def swap(old, new, value):
    return {"op": "remove", "path": old}, {"op": "add", "path": new, "value": value}


def test_an_edited_list_key_or_choice_is_put_back_and_a_sidecar_stays(install):
    hello, _ = install([FULL, b.service(type="NodePort")])
    edit(hello, "Deployment", SIDECAR, manager="injector")
    edits = [
        ("Service", [replace("/spec/ports/0/port", 83)]),
        ("Service", [replace("/spec/ports/0/protocol", "UDP")]),
        ("Deployment", [replace(f"{MAIN}/ports/0/containerPort", 8083)]),
        ("Deployment", [replace(f"{MAIN}/env/0/name", "MOOD")]),
        ("Deployment", [replace(f"{MAIN}/volumeMounts/0/mountPath", "/other")]),
        ("Service", [replace("/spec/ports/0/port", 83), replace("/spec/ports/0/targetPort", 83)]),
        ("Deployment", swap(f"{MAIN}/livenessProbe/httpGet", f"{MAIN}/livenessProbe/exec", {"command": ["true"]})),
        ("Deployment", [replace(f"{MAIN}/name", "renamed")]),
    ]
    for kind, operations in edits:
        print(kind, operations)  # a failure shows how far it got
        before = _spec(hello.object(kind))
        assert _spec(edit(hello, kind, *operations)) != before
        eventually(lambda kind=kind, before=before: _spec(hello.object(kind)) == before)
    told = "/spec/ports/0 changed by dashboard"
    eventually(lambda: any(event["reason"] == "Repaired" and told in event["message"] for event in hello.events()))


def _spec(live):
    """A container that is put back comes after those of other managers, so their order is left out."""
    if live["kind"] == "Deployment":
        live["spec"]["template"]["spec"]["containers"].sort(key=lambda container: container["name"])
    return live["spec"]


def test_an_upgrade_removes_only_those_of_anothers_fields_that_stand_in_its_way(install):
    hello, upgrade = install([b.deployment(), b.service()], drift={"mode": "Report"})
    edit(hello, "Deployment", replace(f"{MAIN}/name", "renamed"))
    surge = replace("/spec/strategy/rollingUpdate/maxSurge", 3)
    edit(hello, "Deployment", SIDECAR, surge, replace("/spec/revisionHistoryLimit", 3))
    metrics = {"op": "add", "path": "/spec/ports/-", "value": b.port(9090, "metrics")}
    edit(hello, "Service", replace("/spec/ports/0/port", 83), metrics)
    upgrade([b.deployment(strategy={"type": "Recreate"}), b.service(ports=[b.port(targetPort=8080)])])
    spec = hello.object("Deployment")["spec"]
    assert (spec["strategy"], spec["revisionHistoryLimit"]) == ({"type": "Recreate"}, 3)
    assert {each["name"] for each in spec["template"]["spec"]["containers"]} == {"main", "proxy"}
    assert {each["port"] for each in hello.object("Service")["spec"]["ports"]} == {80, 9090}


def test_a_field_that_leaves_the_template_goes_whoever_owns_it_too(cluster, install):
    hello, upgrade = install([b.config_map(data={"a": "1", "shared": "1", "edited": "1"})], drift={"mode": "Report"})
    theirs = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "hello"}}
    cluster.apply({**theirs, "data": {"shared": "1", "edited": "2", "own": "1"}}, hello.namespace, manager="other")
    upgrade([b.config_map(data={"a": "1"})])
    assert hello.object("ConfigMap")["data"] == {"a": "1", "own": "1"}


def test_a_crd_gives_up_its_conversion_webhook_with_the_bundle_that_was_injected(cluster, install, token):
    def definition(**spec):
        crd = json.loads(json.dumps(b.crd()).replace("NAME.SPACE", token))
        return [{**crd, "spec": {**crd["spec"], **spec}}]

    webhook = {"conversionReviewVersions": ["v1"], "clientConfig": {"url": "https://127.0.0.1/never-called"}}
    _, upgrade = install(definition(conversion={"strategy": "Webhook", "webhook": webhook}), privileged=True)
    kind, name = "CustomResourceDefinition", f"sprockets.{token}.example.org"
    bundle = {"caBundle": base64.b64encode(cluster.certificate_authority.encode()).decode()}
    cluster.patch(kind, name, None, {"spec": {"conversion": {"webhook": {"clientConfig": bundle}}}}, manager="injector")
    upgrade(definition())
    assert cluster.get(kind, name)["spec"]["conversion"] == {"strategy": "None"}
    cluster.delete(kind, name)


def test_a_refusal_is_resolved_or_explained_where_a_quota_allows_no_twin(cluster, install, namespace):
    hello, upgrade = install([b.deployment()])
    cluster.apply(b.manifest("v1", "ResourceQuota", "one", spec={"hard": {"count/deployments.apps": "1"}}), namespace)
    eventually(lambda: cluster.get("ResourceQuota", "one", namespace)["status"]["used"])
    upgrade([b.deployment(strategy={"type": "Recreate"})])
    upgrade([b.deployment(select={"app": "other"})], wait=False)
    hello.wait("Ready", "False", "ApplyFailed", "spec.selector cannot change")


def test_nothing_is_replaced_by_a_manifest_that_would_be_refused_in_its_turn(install):
    hello, upgrade = install([b.service(clusterIP="None")])
    before = hello.object("Service")
    upgrade([b.service(annotations=b.REPLACE, ports=[b.port(99999)])], wait=False)
    hello.wait("Ready", "False", "ApplyFailed", 'Service "hello" is invalid')
    assert hello.object("Service") == before


def test_an_object_without_managed_fields_is_adopted_whole(cluster, install, namespace):
    cluster.apply(documents([b.config_map(data={"a": "1", "b": "2"})], "hello"), namespace)
    cluster.patch("ConfigMap", "hello", namespace, {"metadata": {"managedFields": [{}]}})
    hello, _ = install([b.config_map(data={"a": "1"})], adopt=True)
    assert hello.object("ConfigMap")["data"] == {"a": "1"}


def test_terms_that_a_controller_appends_to_a_webhooks_selector_are_no_drift(cluster, install, operator, token):
    def term(key):
        return {"key": key, "operator": "DoesNotExist"}

    def configuration(*keys, timeout=5):
        webhook = {
            "name": "a.example.org",
            "sideEffects": "None",
            "admissionReviewVersions": ["v1"],
            "clientConfig": {"url": "https://127.0.0.1/never-called"},
            "namespaceSelector": {"matchExpressions": list(map(term, keys))},
            "timeoutSeconds": timeout,
        }
        return [b.manifest("admissionregistration.k8s.io/v1", kind, token, webhooks=[webhook])]

    def keys():
        terms = cluster.get(kind, token)["webhooks"][0]["namespaceSelector"]["matchExpressions"]
        return {each["key"] for each in terms if each["operator"] == "DoesNotExist"}

    def patch(operation, position, manager):
        path = f"/webhooks/0/namespaceSelector/matchExpressions/{position}"
        cluster.patch(kind, token, None, [{"op": operation, "path": path, "value": term("aks")}], manager=manager)

    kind = "ValidatingWebhookConfiguration"
    hello, upgrade = install(configuration("a", "b"), privileged=True)
    patch("add", "-", "admissionsenforcer")  # a stand-in for the controller of that name in AKS
    upgrade(configuration("a", "b", timeout=6))
    assert keys() == {"a", "b", "aks"} and hello.condition("Drifted")["status"] == "False"

    upgrade(configuration("a"))
    assert keys() == {"a"}
    for operation, position, manager in (("replace", 0, "admissionsenforcer"), ("add", "-", "kubectl-edit")):
        patch(operation, position, manager)
        eventually(lambda: keys() == {"a"})


@pytest.mark.parametrize("rendered", [["ours"], []])
def test_a_pull_secret_that_leaves_the_template_goes_although_a_controller_has_added_one(install, rendered):
    def account(*names):
        return [b.account(**({"imagePullSecrets": [{"name": name} for name in names]} if names else {}))]

    hello, upgrade = install(account(*rendered, "old"))
    edit(hello, "ServiceAccount", {"op": "add", "path": "/imagePullSecrets/-", "value": {"name": "theirs"}})
    upgrade(account(*rendered))
    assert [each["name"] for each in hello.object("ServiceAccount").get("imagePullSecrets", ())] == rendered
