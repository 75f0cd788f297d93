"""Most clusters outside the clouds have no zone labels."""

import pytest

from testkit.clusters.images import BUSYBOX

ZONE = "topology.kubernetes.io/zone"


@pytest.fixture
def no_zones(cluster, nodes):
    zones = {name: cluster.get("Node", name)["metadata"]["labels"][ZONE] for name in nodes.names}
    for name in zones:
        cluster.patch("Node", name, None, {"metadata": {"labels": {ZONE: None}}})
    yield
    for name, zone in zones.items():
        cluster.patch("Node", name, None, {"metadata": {"labels": {ZONE: zone}}})


def test_replicas_spread_though_one_node_is_emptier(cluster, nodes, no_zones, serve, create_namespace):
    elsewhere = create_namespace("ballast")
    cluster.apply("{apiVersion: v1, kind: ServiceAccount, metadata: {name: ballast}}", elsewhere)
    for name in nodes.names[1:]:
        cores = int(cluster.get("Node", name)["status"]["capacity"]["cpu"])
        container = {"name": "main", "image": BUSYBOX, "resources": {"requests": {"cpu": f"{cores * 400}m"}}}
        spec = {"nodeName": name, "containers": [container], "terminationGracePeriodSeconds": 0}
        pod = {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name, "namespace": elsewhere}}
        cluster.create(pod | {"spec": spec | {"serviceAccountName": "ballast"}})

    hello = serve()
    assert len(set(nodes.of(hello))) == 2

    # The control: the spread constraints alone. Given by a patch, they count as the author's, so nothing is added.
    constraints = hello.object("Deployment")["spec"]["template"]["spec"]["topologySpreadConstraints"]
    for constraint in constraints:
        constraint["labelSelector"]["matchLabels"]["app.kubernetes.io/instance"] = "control"
    operation = {"op": "add", "path": "/spec/template/spec/topologySpreadConstraints", "value": constraints}
    control = serve(name="control", patches=[{"target": {"kind": "Deployment"}, "patch": [operation]}])
    assert len(set(nodes.of(control))) == 1
