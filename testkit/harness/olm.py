"""Installing the real bundle's files: through OLM where the cluster has it, else by a stand-in for OLM."""

import copy

import yaml

from testkit.clusters.client import Object
from testkit.clusters.cluster import Cluster
from testkit.clusters.workspace import REPOSITORY
from testkit.harness.installation import may_patch
from testkit.harness.waiting import eventually

BUNDLE = REPOSITORY / "config" / "bundle"
NAMESPACE = "outlast-olm"
CRD = "CustomResourceDefinition"
RBAC = "rbac.authorization.k8s.io"
_OLM = "operators.coreos.com"
# What the real OLM v1 puts on each object. It installs through Helm's library.
OLM_V1_MARKS = {
    "labels": {
        "app.kubernetes.io/managed-by": "Helm",
        "olm.operatorframework.io/owner-kind": "ClusterExtension",
        "olm.operatorframework.io/owner-name": "outlast",
    },
    "annotations": {"meta.helm.sh/release-name": "outlast", "meta.helm.sh/release-namespace": NAMESPACE},
}


def read_bundle() -> tuple[Object, list[Object]]:
    """The ClusterServiceVersion, and the other manifests."""
    manifests = [yaml.safe_load(path.read_text()) for path in sorted((BUNDLE / "manifests").iterdir())]
    (csv,) = (manifest for manifest in manifests if manifest["kind"] == "ClusterServiceVersion")
    return csv, [manifest for manifest in manifests if manifest is not csv]


def olm_v0(cluster: Cluster) -> "OlmV0StandIn":
    return (RealOlmV0 if cluster.get(CRD, f"olmconfigs.{_OLM}") else OlmV0StandIn)(cluster)


class OlmV0StandIn:
    """Not OLM. It makes the objects that OLM v0 makes of a bundle, and removes them in OLM's order."""

    namespace = NAMESPACE

    def __init__(self, cluster: Cluster) -> None:
        self.cluster = cluster
        self.csv, self.manifests = read_bundle()
        self.strategy = self.csv["spec"]["install"]["spec"]

    def _marks(self) -> Object:
        """The metadata by which OLM knows its objects."""
        owner = {"": self.csv["metadata"]["name"], ".kind": self.csv["kind"], ".namespace": NAMESPACE}
        return {"labels": {"olm.managed": "true", **{f"olm.owner{part}": value for part, value in owner.items()}}}

    def _marked(self, objects: list[Object]) -> list[Object]:
        for each in objects:
            for field, marks in self._marks().items():
                each["metadata"][field] = each["metadata"].get(field, {}) | marks
        return objects

    def install(self) -> None:
        self.cluster.apply(_object("v1", "Namespace", NAMESPACE))
        self.cluster.apply([*self._crds(), *self._supporting(), *self._deployments()], NAMESPACE, "olm")

    def uninstall(self) -> None:
        """The rights go first, and are seen to be gone while the pods still run. The CRDs stay."""
        supporting = self._supporting()
        self._delete([each for each in supporting if each["apiVersion"].startswith(RBAC)])
        account = self.strategy["clusterPermissions"][0]["serviceAccountName"]
        eventually(lambda: not may_patch(self.cluster, "outlast.dev", "operands", NAMESPACE, account))
        self._delete([*self._deployments(), *supporting])

    def _crds(self) -> list[Object]:
        return [manifest for manifest in self.manifests if manifest["kind"] == CRD]

    def _supporting(self) -> list[Object]:
        objects = copy.deepcopy([manifest for manifest in self.manifests if manifest["kind"] != CRD])
        for number, permission in enumerate(self.strategy["clusterPermissions"]):
            account, name = permission["serviceAccountName"], f"{self.csv['metadata']['name']}-{number}"
            binding = {
                "roleRef": {"apiGroup": RBAC, "kind": "ClusterRole", "name": name},
                "subjects": [{"kind": "ServiceAccount", "name": account, "namespace": NAMESPACE}],
            }
            objects += [
                _object("v1", "ServiceAccount", account),
                _object(f"{RBAC}/v1", "ClusterRole", name, rules=permission["rules"]),
                _object(f"{RBAC}/v1", "ClusterRoleBinding", name, **binding),
            ]
        return self._marked(objects)

    def _deployments(self) -> list[Object]:
        deployments = []
        for entry in self.strategy["deployments"]:
            deployments.append(_object("apps/v1", "Deployment", entry["name"], spec=entry["spec"]))
            deployments[-1]["metadata"]["labels"] = entry.get("label", {})
        return self._marked(deployments)

    def _delete(self, objects: list[Object]) -> None:
        for each in objects:
            self.cluster.delete(each["kind"], each["metadata"]["name"], NAMESPACE)


class OlmV1StandIn(OlmV0StandIn):
    """Not OLM. Deleting a ClusterExtension deletes all that the bundle made at once, CRDs included."""

    def _marks(self) -> Object:
        return OLM_V1_MARKS

    def uninstall(self) -> None:
        self._delete([*self._crds(), *self._supporting(), *self._deployments()])


class RealOlmV0(OlmV0StandIn):
    """Subscribes if a CatalogSource named outlast offers the bundle. Otherwise it hands OLM the bundle's files."""

    def install(self) -> None:
        cluster, name = self.cluster, self.csv["metadata"]["name"]
        cluster.apply(_object("v1", "Namespace", NAMESPACE))
        cluster.apply(_object(f"{_OLM}/v1", "OperatorGroup", "all-namespaces", spec={}), NAMESPACE)
        catalogs = [each["metadata"] for each in cluster.list("CatalogSource") if each["metadata"]["name"] == "outlast"]
        if catalogs:
            spec = {"name": "outlast", "source": "outlast", "sourceNamespace": catalogs[0]["namespace"]}
            cluster.apply(_object(f"{_OLM}/v1alpha1", "Subscription", "outlast", spec=spec), NAMESPACE)
        else:
            # What an InstallPlan would do. OLM itself then makes the Deployment, and later removes everything.
            uid = cluster.apply([*self._crds(), self.csv], NAMESPACE)["metadata"]["uid"]
            owner = {"apiVersion": self.csv["apiVersion"], "kind": self.csv["kind"], "name": name, "uid": uid}
            for each in self._supporting():
                if not each["apiVersion"].startswith(RBAC):
                    each["metadata"]["ownerReferences"] = [owner]
                cluster.apply(each, NAMESPACE)
        eventually(lambda: cluster.get(self.csv["kind"], name, NAMESPACE)["status"]["phase"] == "Succeeded", 180)

    def uninstall(self) -> None:
        self.cluster.delete(f"Subscription.{_OLM}", "outlast", NAMESPACE)
        self.cluster.kubectl("delete", self.csv["kind"], self.csv["metadata"]["name"], "-n", NAMESPACE)


def _object(api_version: str, kind: str, name: str, **body: object) -> Object:
    return {"apiVersion": api_version, "kind": kind, "metadata": {"name": name}, **body}
