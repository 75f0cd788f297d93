"""The operands that every route must leave unharmed: the pod-placement program, a web service, and a Helm chart."""

import secrets

from e2e.uninstall.site import SLOW, is_ready
from testkit.clusters import images
from testkit.clusters.client import Object
from testkit.clusters.cluster import Cluster
from testkit.harness.handles import API_VERSION, Operand
from testkit.harness.waiting import eventually
from testkit.image.build import PLACEMENT_IMAGE
from testkit.sample_chart import app_chart

DOMAIN = "placement.example"
PLACED = "placed"  # the namespace whose pods the webhook gates
SPECS = {
    "placement": {
        "package": "admission-controller",
        "values": {
            "image": PLACEMENT_IMAGE,
            "controller": {"replicas": 1, "args": ["controller"]},
            "webhook": {"args": ["webhook"], "namespaceLabels": {f"{DOMAIN}/enabled": "true"}},
            "teardown": {"args": ["ungate"]},
        },
    },
    "web": {"package": "web-service", "values": {"image": images.WEB}},
    "chart": {"package": "chart"},
}
CHART = {
    "apiVersion": API_VERSION,
    "kind": "OperandTemplate",
    "metadata": {"name": "chart-1.0.0"},
    "spec": {"package": "chart", "version": "1.0.0", "chart": app_chart()},
}
# It shapes the pods of a Jinja template and of a chart, so they would roll if an uninstall took it from them.
POLICY = {
    "apiVersion": API_VERSION,
    "kind": "OperandPolicy",
    "metadata": {"name": "labelled"},
    "spec": {
        "match": {"namespaces": ["web", "chart"]},
        "patches": [
            {
                "target": {"kind": "Deployment"},
                "patch": [{"op": "add", "path": "/spec/template/metadata/labels/shaped", "value": "by-policy"}],
            }
        ],
    },
}
PODS = 6


class Operands:
    """Each lives in a namespace of its own name."""

    def __init__(self, cluster: Cluster) -> None:
        self.cluster = cluster
        self.placement, self.web, self.chart = self.all = [Operand(cluster, name, name) for name in SPECS]

    def apply(self) -> None:
        """As a GitOps tool would, first and after any uninstall. The operator publishes the shipped templates."""
        eventually(lambda: self.cluster.apply(CHART))
        eventually(lambda: self.cluster.apply(POLICY))
        self.cluster.apply(_namespace(PLACED, {f"{DOMAIN}/enabled": "true"}))
        for name, spec in SPECS.items():
            operand = {"apiVersion": API_VERSION, "kind": "Operand", "metadata": {"name": name}, "spec": spec}
            self.cluster.apply(_namespace(name, {"pod-security.kubernetes.io/enforce": "restricted"}))
            eventually(lambda operand=operand, name=name: self.cluster.apply(operand, name))
        allowed = {"spec": {"allowedNamespaces": ["placement", "spare-*"]}}
        for template in eventually(lambda: self._templates("admission-controller"), SLOW):
            self.cluster.patch("OperandTemplate", template["metadata"]["name"], None, allowed)

    def _templates(self, package: str) -> list[Object]:
        return [each for each in self.cluster.list("OperandTemplate") if each["spec"]["package"] == package]

    def wait_until_ready(self) -> None:
        for operand in self.all:
            operand.wait("Ready", timeout=SLOW)
        eventually(self.are_shaped, SLOW)
        eventually(self.are_running, SLOW)

    def are_shaped(self) -> bool:
        return all("shaped" in pod["metadata"]["labels"] for each in (self.web, self.chart) for pod in each.pods())

    def are_running(self) -> bool:
        pods = [pod for operand in self.all for pod in operand.pods()]
        return len(pods) == PODS and all(map(is_ready, pods))

    def lives(self) -> dict[str, int]:
        """The restart count of each pod, by its name and UID."""
        return {
            f"{pod['metadata']['name']} {pod['metadata']['uid']}": pod["status"]["containerStatuses"][0]["restartCount"]
            for operand in self.all
            for pod in operand.pods()
        }

    def workloads(self) -> dict[str, object]:
        """Equal before and after only if nothing was recreated or rolled, and no hook ran."""
        return {
            each["metadata"]["name"]: (each["metadata"]["uid"], each["spec"])
            for operand in self.all
            for each in (*operand.objects("Deployment"), *operand.objects("Job"))
        }

    def gated_pod(self, annotations: Object | None = None) -> str:
        """The webhook fails closed, and reads the namespace with its own rights on every call."""
        pod = self.cluster.create(sleeper(annotations=annotations or {}), PLACED)
        assert pod["spec"].get("schedulingGates") == [{"name": f"{DOMAIN}/gate"}]
        return str(pod["metadata"]["name"])

    def assert_a_new_pod_is_placed(self) -> None:
        name = self.gated_pod()
        eventually(lambda: is_placed(self.cluster.get("Pod", name, PLACED)))
        self.cluster.delete("Pod", name, PLACED)

    def kill_a_pod_of_each(self) -> None:
        """And wait for the new ones, which need their ServiceAccounts and the certificate's Secret."""
        victims = {
            pod["metadata"]["ownerReferences"][0]["uid"]: pod["metadata"] for each in self.all for pod in each.pods()
        }
        assert len(victims) == 4
        for victim in victims.values():
            self.cluster.delete("Pod", victim["name"], victim["namespace"])
        eventually(self.are_running, SLOW)
        # Until the old controller has gone, it could be the one that places the next pod.
        (controller,) = (victim for victim in victims.values() if "controller" in victim["name"])
        eventually(lambda: self.cluster.get("Pod", controller["name"], controller["namespace"]) is None)

    def add_spare(self) -> Operand:
        """An operand to delete after the uninstall, with workloads and cluster-wide grants but no pods to wait for."""
        name = f"spare-{secrets.token_hex(3)}"
        self.cluster.create(_namespace(name, {}))
        idle = {"replicas": 0}
        webhook = {**idle, "namespaceLabels": {name: "true"}}
        values = {"image": PLACEMENT_IMAGE, "controller": idle, "webhook": webhook}
        spec = {"package": "admission-controller", "values": values}
        spare = Operand.create(self.cluster, {"name": "spare", "namespace": name}, spec)
        spare.wait("Ready")
        return spare


def sleeper(spec: Object | None = None, **metadata: Object) -> Object:
    return {
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {"generateName": "new-", **metadata},
        "spec": {"containers": [{"name": "main", "image": images.BUSYBOX}], **(spec or {})},
    }


def is_placed(pod: Object) -> bool:
    """It runs, with the affinity that the controller works out from the nodes."""
    return pod["status"]["phase"] == "Running" and "kubernetes.io/arch" in str(pod["spec"].get("affinity"))


def _namespace(name: str, labels: Object) -> Object:
    return {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name, "labels": labels}}
