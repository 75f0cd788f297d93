"""A bad release on real nodes."""

from e2e.clusters.images import WEB, WEB_BROKEN
from e2e.harness.traffic import RequestLoop
from e2e.harness.waiting import eventually

MANIFESTS = """
apiVersion: apps/v1
kind: Deployment
metadata: {name: hello}
spec:
  replicas: 2
  selector: {matchLabels: {app: hello}}
  template:
    metadata: {labels: {app: hello}}
    spec:
      terminationGracePeriodSeconds: 7
      containers: [{name: main, image: "IMAGE", readinessProbe: {httpGet: {port: 8080}, periodSeconds: 1}}]
---
apiVersion: v1
kind: Service
metadata: {name: hello}
spec: {selector: {app: hello}, ports: [{port: 80, targetPort: 8080}]}
"""


def test_the_old_pods_serve_throughout_a_failed_upgrade(cluster, operator, namespace, publish, create_operand):
    first = publish(MANIFESTS.replace("IMAGE", WEB))
    hello = create_operand(first, version="*")
    hello.wait(timeout=90)
    pods = hello.pod_uids()
    with RequestLoop(cluster, "hello", namespace, limit=120) as loop:
        first.release("1.1.0", MANIFESTS.replace("IMAGE", WEB_BROKEN))
        hello.wait("Ready", False, "Unhealthy", "exit code 3", timeout=60)
        hello.patch(timeout="1s")
        hello.wait("Ready", False, "RolledBack", "exit code 3")
        eventually(lambda: hello.pod_uids() == pods and hello.matching("Healthy"))
    assert loop.failures == []
    assert list(loop.answers) == [f"Hello from {WEB}"]
    assert hello.installed_version() == "1.0.0"
