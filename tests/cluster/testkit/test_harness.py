"""The harness itself: what other tests take on trust."""

import pytest

from testkit.clusters.client import ApiError, Client
from testkit.harness.findings import Findings
from testkit.harness.installation import NAMESPACE, SERVICE_ACCOUNT
from testkit.harness.waiting import eventually

SETTINGS = "{apiVersion: v1, kind: ConfigMap, metadata: {name: settings}}"


def test_the_audit_log_shows_what_the_operator_wrote_and_not_what_the_test_did(
    cluster, operator, namespace, publish, create_operand
):
    cluster.apply(SETTINGS.replace("settings", "by-hand"), namespace)
    create_operand(publish(SETTINGS)).wait("Ready")

    assert {write.name for write in operator.writes(namespace) if write.resource == "configmaps"} == {"settings"}


def test_the_operator_is_no_administrator(cluster, operator):
    with pytest.raises(ApiError, match="403"):
        Client(cluster.kubeconfig_for(SERVICE_ACCOUNT, NAMESPACE)).delete("Node", "none")


@pytest.mark.exclusive
def test_a_false_status_is_caught_by_the_watch(cluster, namespace, token):
    manifest = {"apiVersion": "outlast.dev/v1alpha1", "kind": "Operand", "metadata": {"name": "liar"}}
    cluster.create({**manifest, "spec": {"package": "none"}}, namespace)
    ready = {"type": "Ready", "status": "True", "reason": "Succeeded", "lastTransitionTime": "2020-01-01T00:00:00Z"}
    status = {"status": {"observedGeneration": 1, "conditions": [{**ready, "message": "", "observedGeneration": 1}]}}
    cluster.patch("Operand", "liar", namespace, status, subresource="status", manager="outlast")

    (finding,) = eventually(lambda: Findings(cluster.workspace.directory).claim(token))

    assert "Ready is True without Installed" in finding
