"""`outlast catalog`, for a user with no role at all."""

import json

import yaml

from testkit.charts import chart
from testkit.harness.packages import ask, listed
from testkit.harness.waiting import eventually
from tests.cluster.packages.schemas import PLAIN, TEXT, mapping

MANIFESTS = "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: secret-recipe}\n"


def test_anyone_finds_what_their_namespace_may_use(cluster, operator, publish, package, namespace):
    def catalog(*arguments, check=True):
        return cluster.outlast("catalog", *arguments, "-n", namespace, "--as", "newcomer", check=check)

    publish(MANIFESTS, "1.0.0", package, parameters=mapping(old=TEXT))
    publish(MANIFESTS, "1.1.0", package, parameters=PLAIN, description="Serves pages.")
    publish(MANIFESTS, "2.0.0", package, parameters=PLAIN, allowedNamespaces=["elsewhere"])
    opened = publish(None, chart=chart("", {"replicaCount": 1}), allowedNamespaces=[namespace]).package
    barred = publish(MANIFESTS, clusterScoped=True).package
    eventually(lambda: len(listed(cluster, package)["spec"]["versions"]) == 3)
    eventually(lambda: listed(cluster, opened) and listed(cluster, barred))
    assert "secret-recipe" not in json.dumps(listed(cluster, package))

    rows = [" ".join(line.split()) for line in catalog().stdout.splitlines()]
    assert {f"{package} 1.1.0 Serves pages.", f"{opened} 1.0.0 -"} <= set(rows)
    assert not [row for row in rows if barred in row]
    rows = [" ".join(line.split()) for line in catalog(package).stdout.splitlines()]
    assert {"replicas integer 2 How many pods.", "image string (required) What to run."} <= set(rows)
    assert "replicaCount: 1" in catalog(opened).stdout
    assert "old" in catalog(package, "--version", "1.0", "-o", "schema").stdout
    assert "it has 1.1.0, 1.0.0" in catalog(package, "--version", "2", check=False).stderr
    assert "did you mean" in catalog(package.replace("app", "ap"), check=False).stderr

    spec = yaml.safe_load(catalog(package, "-o", "operand").stdout)["spec"]
    assert spec == {"package": package, "version": "1.1.0", "values": {"image": "example"}}
    assert not ask(cluster, namespace, spec)
