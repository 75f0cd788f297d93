"""Taking over a release that the real helm installed."""

import base64

import pytest

from testkit.clusters.tools import tool
from testkit.harness.waiting import eventually
from testkit.sample import PARAMETERS, PASSWORD, SERVICE, config, workload

MANIFESTS = workload(pod="enableServiceLinks: false") + SERVICE + config(data="{a: a, b: b}") + PASSWORD


@pytest.fixture
def release(cluster, namespace, tmp_path):
    plain = MANIFESTS
    values = {"operand.name": "hello", "values.image or 'app:1'": "app:1", "values.replicas": "2"}
    for expression, value in {**values, "secret('password', 24)": "chosen-by-helm"}.items():
        plain = plain.replace(f"{{{{ {expression} }}}}", value)
    (tmp_path / "templates").mkdir()
    (tmp_path / "templates" / "all.yaml").write_text(plain)
    (tmp_path / "Chart.yaml").write_text("apiVersion: v2\nname: hello\nversion: 1.0.0\n")
    cluster.run([tool("helm"), "install", "hello", tmp_path, "-n", namespace])
    eventually(lambda: cluster.get("Deployment", "hello", namespace)["status"]["availableReplicas"] == 2)
    return {pod["metadata"]["uid"] for pod in cluster.list("Pod", namespace)}


def test_a_helm_release_is_adopted_with_no_restart_and_hardened_with_its_next_rollout(release, publish, create_operand):
    template = publish(MANIFESTS, parameters=PARAMETERS)
    hello = create_operand(template, adopt=True, version="*")
    hello.wait("Ready")
    assert hello.settled_pod_uids() == release
    assert base64.b64decode(hello.object("Secret")["data"]["password"]) == b"chosen-by-helm"
    assert "meta.helm.sh/release-name" not in hello.object("Service")["metadata"]["annotations"]

    template.release("1.1.0", MANIFESTS.replace(", b: b", ""))
    eventually(lambda: hello.installed_version() == "1.1.0")
    assert hello.object("ConfigMap")["data"] == {"a": "a"}
    assert hello.pod_uids() == release

    template.release("1.2.0", workload())
    eventually(lambda: hello.installed_version() == "1.2.0")
    pod = hello.object("Deployment")["spec"]["template"]["spec"]
    assert "enableServiceLinks" not in pod
    assert pod["serviceAccountName"] == "hello" and pod["topologySpreadConstraints"]
