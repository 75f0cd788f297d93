"""The control: the same program under the installer's ServiceAccount. If it survived, the suite would prove nothing."""

from e2e.uninstall.operands import sleeper
from e2e.uninstall.routes import Helm
from e2e.uninstall.site import Site
from testkit.clusters.cluster import Cluster
from testkit.harness.handles import Operand, Template
from testkit.harness.waiting import consistently, eventually
from testkit.image.build import PLACEMENT_IMAGE

DOMAIN = "control.example"
MANIFESTS = f"""
apiVersion: apps/v1
kind: Deployment
metadata: {{name: control}}
spec:
  selector: {{matchLabels: {{app: control}}}}
  template:
    metadata: {{labels: {{app: control}}}}
    spec:
      serviceAccountName: outlast-operator
      containers:
      - name: controller
        image: {PLACEMENT_IMAGE}
        args: [controller]
        env: [{{name: DOMAIN, value: {DOMAIN}}}]
"""


class Control:
    def __init__(self, cluster: Cluster) -> None:
        self.cluster = cluster
        self.template = Template.publish(cluster, "control", "1.0.0", MANIFESTS, {})
        self.operand = Operand.create(cluster, {"name": "control", "namespace": Helm.namespace}, {"package": "control"})

    def gated_pod(self) -> str:
        pod = sleeper({"schedulingGates": [{"name": f"{DOMAIN}/gate"}]}, labels={f"{DOMAIN}/state": "gated"})
        return str(self.cluster.create(pod, "default")["metadata"]["name"])

    def assert_broken(self, site: Site) -> None:
        cluster, (pod,) = self.cluster, self.operand.pods()
        eventually(lambda: "cannot place pods: HTTP Error 40" in site.log(pod))
        stuck = self.gated_pod()
        consistently(lambda: cluster.get("Pod", stuck, "default")["spec"].get("schedulingGates"))

        cluster.delete("Pod", pod["metadata"]["name"], Helm.namespace)
        eventually(
            lambda: 'serviceaccount "outlast-operator" not found' in str(self.operand.object("Deployment")["status"])
        )
        assert not self.operand.pods()

    def remove(self) -> None:
        self.operand.delete()
        self.template.delete()
        self.cluster.delete("Deployment", "control", Helm.namespace)
        self.cluster.kubectl("delete", "pods", "-n", "default", "-l", f"{DOMAIN}/state", "--wait=false")
