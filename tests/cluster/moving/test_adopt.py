"""`outlast adopt`, from releases of the real helm and from what kubectl applied."""

import json

import pytest
import yaml

from outlast.api import labels
from testkit.harness.looking import secret_value
from testkit.harness.waiting import eventually
from tests.cluster.moving.conftest import APP, PASSWORD


def is_untouched(shop):
    templates = [each for each in shop.cluster.list("OperandTemplate") if each["spec"]["package"] == shop.package]
    secret = shop.cluster.get("Secret", "shop-outlast-values", shop.namespace)
    return shop.operand.is_gone() and not templates and not secret


def test_a_release_is_adopted_whole_with_its_pods_however_often_the_command_is_cut_off(cluster, shop):
    chart, pods = shop.install(extras=True), shop.pods()
    shop.helm("upgrade", "shop", chart, "--reuse-values")
    preview = shop.outlast("adopt", "--chart", chart, "--dry-run").stdout
    assert f"adopt    ClusterRole {shop.namespace}\n" in preview and "No pod would restart" in preview
    assert PASSWORD not in preview and is_untouched(shop)

    def someone_has_it():
        assert shop.pods() == pods
        records = cluster.list("Secret", shop.namespace, "owner=helm,status=deployed")
        assert records or shop.operand.is_ready()

    assert shop.one_write_at_a_time("adopt", "--chart", chart, "--yes", after_each=someone_has_it) > 7
    assert shop.pods() == pods and not cluster.list("Secret", shop.namespace, "owner=helm")
    assert len(shop.operand.objects("ClusterRole")) == 2 and shop.operand.objects("CustomResourceDefinition")
    operand = shop.operand.get()
    assert PASSWORD not in json.dumps(operand) and operand["spec"]["deletionPolicy"] == "Delete"
    assert yaml.safe_load(secret_value(shop.operand, "values.yaml", "shop-outlast-values")) == {"password": PASSWORD}
    assert "an Operand already" in shop.outlast("adopt", "--chart", chart).stdout

    shop.operand.patch(values={"replicas": 3})
    shop.operand.wait()
    assert pods < shop.pods()
    shop.operand.delete(wait=True)
    assert not shop.operand.objects("ClusterRole")


def test_what_stops_an_adoption_changes_nothing_and_says_what_to_do(cluster, shop):
    chart, pods = shop.install(env={"HELM_DRIVER": "configmap"}), shop.pods()

    def refusal(*arguments, code=2):
        finished = shop.outlast("adopt", *arguments, check=False)
        assert finished.returncode == code, finished.stderr
        return finished.stderr

    assert f"name the chart {shop.package} 1.0.0 with --chart" in refusal()
    assert "adopt with the same chart" in refusal("--chart", shop.write("newer", version="1.1.0"))
    assert "not confirmed" in refusal("--chart", chart, code=1)
    cluster.patch("Service", "web", shop.namespace, {"metadata": {"labels": {"helm.toolkit.fluxcd.io/name": "shop"}}})
    assert "Flux's HelmRelease shop" in refusal("--chart", chart, "--yes")
    other = shop.write("other", app=APP.replace("{name: web, image", "{name: web, args: [x], image"))
    assert "--allow-restart" in refusal("--chart", other, "--yes", "--ignore-gitops", code=1)
    assert is_untouched(shop) and shop.pods() == pods

    shop.outlast("adopt", "--chart", other, "--yes", "--ignore-gitops", "--allow-restart", "--inline-values")
    assert shop.operand.get()["spec"]["values"] == {"password": PASSWORD} and shop.pods().isdisjoint(pods)
    assert not cluster.list("ConfigMap", shop.namespace, "owner=helm")


def test_helm_keeps_a_release_whose_operand_is_not_ready_and_deleting_that_operand_harms_nothing(cluster, shop):
    chart, pods = shop.install(), shop.pods()
    cluster.make_pods("crash", shop.namespace)
    eventually(lambda: not cluster.get("Deployment", "shop", shop.namespace)["status"].get("readyReplicas"))
    failed = shop.outlast("adopt", "--chart", chart, "--yes", "--timeout=2s", check=False)
    assert failed.returncode and "Helm still has the release" in failed.stderr
    eventually(lambda: shop.operand.objects("Deployment"))
    shop.operand.delete(wait=True)
    assert shop.releases() == ["shop"] and shop.pods() == pods

    cluster.release_pods(shop.namespace)
    shop.outlast("adopt", "--yes")  # the chart is published by now
    assert shop.releases() == [] and shop.pods() == pods


def test_what_kubectl_applied_is_adopted_with_a_template(cluster, shop):
    chart, values = shop.write(), shop.folder / "values.yaml"
    values.write_bytes(b"\xef\xbb\xbf# ours\r\npassword: x\r\n")
    cluster.kubectl("apply", "-n", shop.namespace, "-f", "-", input=shop.helm("template", "shop", chart, "-f", values))
    pods = eventually(lambda: len(shop.pods()) == 2 and shop.pods())
    tracked = {"metadata": {"annotations": {"argocd.argoproj.io/tracking-id": "store:apps/Deployment:x/shop"}}}
    cluster.patch("Deployment", "shop", shop.namespace, tracked)
    advice = shop.outlast("adopt", "--chart", chart, check=False).stderr
    assert "argocd app delete store --cascade=false" in advice and "--template" in advice

    shop.outlast("adopt", "--template", chart, "--values", values, "--ignore-gitops", "--yes")
    assert shop.pods() == pods and shop.operand.objects("ClusterRole")


ROLE = """
    apiVersion: rbac.authorization.k8s.io/v1
    kind: ClusterRole
    metadata: {name: "{{ operand.namespace }}"}
    rules: []
"""


@pytest.mark.parametrize("word", ["helm", "offer"])
def test_an_object_outside_the_namespace_is_adopted_only_on_its_own_word(cluster, shop, publish, create_operand, word):
    def given_to(name):
        by_helm = dict(zip(labels.HELM_RELEASE, (shop.namespace, name), strict=True))
        return {"annotations": by_helm if word == "helm" else {labels.ADOPTABLE_BY: f"{shop.namespace}/{name}"}}

    metadata = {"name": shop.namespace, **given_to("another")}
    cluster.create({"apiVersion": "rbac.authorization.k8s.io/v1", "kind": "ClusterRole", "metadata": metadata})
    hello = create_operand(publish(ROLE, clusterScoped=True, allowedNamespaces=[shop.namespace]), adopt=True)
    hello.wait("Ready", "False", "OwnershipConflict", f"{labels.ADOPTABLE_BY}={shop.namespace}/hello")
    cluster.patch("ClusterRole", shop.namespace, None, {"metadata": given_to("hello")})
    hello.reconcile()
    hello.wait()
    assert hello.objects("ClusterRole")


def test_a_crd_with_the_same_schema_is_shared_and_its_owner_moves_it_on(
    cluster, shop, operator, publish, create_operand
):
    template = publish(shop.crd, clusterScoped=True, allowedNamespaces=[shop.namespace])
    template.release("2.0.0", shop.crd.replace("nullable: false", "properties: {size: {type: integer}}"))
    first = create_operand(template, "first", version="1.0.0")
    first.wait()
    second = create_operand(template, "second", version="1.0.0")
    second.wait()
    third = create_operand(template, "third", version="2.0.0")
    third.wait("Ready", "False", "OwnershipConflict", "first, whose schema for it differs")

    first.patch(version="2.0.0")
    eventually(lambda: first.installed_version() == "2.0.0")
    second.next_pass()
    assert second.is_ready()
    third.reconcile()
    third.wait()
    assert first.objects("CustomResourceDefinition")

    first.delete(wait=True)
    offer = {"metadata": {"annotations": {labels.ADOPTABLE_BY: f"{shop.namespace}/third"}}}
    cluster.patch("CustomResourceDefinition", f"widgets.{shop.group}", None, offer)
    third.patch(adopt=True)
    eventually(lambda: third.objects("CustomResourceDefinition"))
    cluster.outlast("eject", "third", "-n", shop.namespace, "--yes")
    second.next_pass()
    assert second.is_ready()
