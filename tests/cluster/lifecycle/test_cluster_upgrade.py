"""What an older Kubernetes stored does not roll when a newer one would accept more."""

import pytest

from testkit.harness.waiting import eventually
from testkit.sample import PARAMETERS, workload


@pytest.mark.parametrize("kind", ["Deployment", "StatefulSet"])
def test_pods_stay_though_1_30_dropped_match_label_keys(cluster, namespace, publish, create_operand, kind):
    hello = create_operand(publish(workload(kind), parameters=PARAMETERS), values={"replicas": 1})
    hello.wait()
    # A stand-in for 1.30: the field is missing, and outlast still owns the list, as after its own apply there.
    owners = hello.object(kind)["metadata"]["managedFields"]
    path = "/spec/template/spec/affinity/podAntiAffinity/preferredDuringSchedulingIgnoredDuringExecution/0"
    drop = [{"op": "remove", "path": f"{path}/podAffinityTerm/matchLabelKeys"}]
    hello.patch(suspend=True)
    hello.next_pass()
    stored = cluster.patch(kind, "hello", namespace, drop)["spec"]["template"]
    cluster.patch(kind, "hello", namespace, [{"op": "replace", "path": "/metadata/managedFields", "value": owners}])

    hello.patch(suspend=False, values={"replicas": 2})
    eventually(lambda: hello.object(kind)["spec"]["replicas"] == 2)
    assert hello.object(kind)["spec"]["template"] == stored

    first = hello.object(kind)["metadata"]["uid"]
    cluster.delete(kind, "hello", namespace)
    eventually(lambda: hello.object(kind)["metadata"]["uid"] != first)
    assert hello.object(kind)["spec"]["template"] == stored
