"""`outlast eject --to-helm`, judged by the real helm."""

import json

import pytest

from testkit.charts import chart, write_chart
from testkit.harness.looking import secret_value
from testkit.harness.waiting import eventually
from testkit.sample import APP as JINJA_APP
from testkit.sample import PARAMETERS
from tests.cluster.moving.conftest import APP, PASSWORD


@pytest.fixture
def install(cluster, shop, create_operand):
    def install(template, **spec):
        create_operand(template, "shop", **spec).wait()
        return shop.pods()

    return install


def test_helm_upgrades_what_was_ejected_with_the_same_pods_however_often_that_was_cut_off(
    cluster, shop, install, grant
):
    folder = shop.write(extras=True)
    grant(shop.group, "widgets")
    cluster.outlast("publish", folder, "--allow-namespace", shop.namespace)
    pods = install(shop.package, values={"password": PASSWORD})
    assert "topologySpreadConstraints" in str(pods)

    def runs_on():
        assert shop.pods() == pods

    assert shop.one_write_at_a_time("eject", "--to-helm", "--yes", after_each=runs_on) > 8
    assert "a Helm release already" in shop.outlast("eject", "--to-helm").stderr
    (listed,) = json.loads(shop.helm("list", "-o", "json"))
    assert (listed["chart"], listed["status"], listed["revision"]) == (f"{shop.package}-1.0.0", "deployed", "1")
    assert json.loads(shop.helm("get", "values", "shop", "-o", "json")) == {"password": PASSWORD}
    assert "pre-install" in shop.helm("get", "hooks", "shop")

    shop.helm("upgrade", "shop", folder, "--reuse-values")
    assert shop.pods() == pods and cluster.get("CustomResourceDefinition", f"widgets.{shop.group}")
    assert cluster.get("ServiceAccount", "shop", shop.namespace)
    shop.helm("upgrade", "shop", folder, "--reuse-values", "--set", "replicas=3", "--server-side=true")
    eventually(lambda: pods < shop.pods())

    pods = shop.pods()
    shop.outlast("adopt", "--yes")
    assert shop.pods() == pods and shop.releases() == []


def test_a_wrapped_chart_leaves_the_values_that_its_wrapper_made(cluster, shop, install, publish):
    wrapped = chart(APP, {"replicas": 2, "image": "app:1"}, wrapper='password: {{ secret("login") }}\n')
    extra = "{apiVersion: v1, kind: ConfigMap, metadata: {name: alerts}}"
    pods = install(publish(extra, chart=wrapped, clusterScoped=True, allowedNamespaces=[shop.namespace]))
    password = secret_value(shop.operand, "password", "login")
    shop.outlast("eject", "--to-helm", "--yes")
    shop.helm("upgrade", "shop", shop.write(), "--reuse-values", "--server-side=true")
    assert shop.pods() == pods and secret_value(shop.operand, "password", "login") == password
    assert cluster.get("ConfigMap", "alerts", shop.namespace)


def test_a_template_without_a_chart_becomes_a_release_of_its_manifests(cluster, shop, install, publish):
    pods = install(publish(JINJA_APP, parameters=PARAMETERS))
    namesake = write_chart(shop.folder / "namesake", "{apiVersion: v1, kind: ConfigMap, metadata: {name: other}}")
    shop.helm("install", "shop", namesake)
    assert "another Helm release" in shop.outlast("eject", "--to-helm", "--yes", check=False).stderr
    shop.helm("uninstall", "shop")

    shop.outlast("eject", "--to-helm", "--yes")
    shop.helm("upgrade", "shop", write_chart(shop.folder / "made", shop.helm("get", "manifest", "shop")))
    assert shop.pods() == pods
    shop.helm("uninstall", "shop")
    eventually(lambda: not cluster.list("Pod", shop.namespace))
