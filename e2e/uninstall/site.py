"""The operator's place on the cluster: which route installed it, and whether it is at work or gone."""

from e2e.uninstall.routes import Route
from testkit.clusters.client import Object
from testkit.clusters.cluster import Cluster
from testkit.harness.installation import STATE_NAMESPACE, is_terminating
from testkit.harness.packages import admission_objects
from testkit.harness.waiting import eventually

OPERATOR = "outlast.dev/component=operator"
RELEASER = "outlast.dev/component=releaser"
SLOW = 90  # seconds for what starts or stops several Python pods
_RELEASER_KINDS = ("ClusterRole", "ClusterRoleBinding", "Role", "RoleBinding", "ServiceAccount", "Deployment", "Pod")


class Site:
    def __init__(self, cluster: Cluster) -> None:
        self.cluster = cluster
        self.route: Route | None = None

    def use(self, route: Route) -> None:
        """Costs nothing when the test before has reinstalled by the same route."""
        if type(route) is not type(self.route) or not self.is_at_work():
            self.clear()
            self.install(route)

    def install(self, route: Route) -> None:
        eventually(lambda: not is_terminating(self.cluster.get("Namespace", route.namespace)), SLOW)
        self.route = route
        route.install()
        eventually(self.is_at_work, SLOW)

    def clear(self) -> None:
        if self.route and self.cluster.get("Deployment", "outlast-operator", self.route.namespace):
            self.route.uninstall()
        eventually(lambda: not self.traces(), SLOW)
        self.route = None

    def pods(self) -> list[Object]:
        return self.cluster.list("Pod", labels=OPERATOR)

    def releaser(self) -> Object:
        """Its one pod."""
        (pod,) = self.cluster.list("Pod", STATE_NAMESPACE, RELEASER)
        return pod

    def is_at_work(self) -> bool:
        """Two replicas are ready, one of them leads, and a releaser that is modelled on them watches over them."""
        pods, releasers = self.pods(), self.cluster.list("Pod", STATE_NAMESPACE, RELEASER)
        if len(pods) != 2 or len(releasers) != 1 or not all(map(is_ready, [*pods, *releasers])):
            return False
        holder = self.cluster.get("Lease", "outlast", STATE_NAMESPACE)["spec"].get("holderIdentity", "")
        own, container = pods[0], releasers[0]["spec"]["containers"][0]
        return (
            any(holder.startswith(pod["metadata"]["name"]) for pod in pods)
            and container["image"] == own["spec"]["containers"][0]["image"]
            and container["args"][-1].endswith(f"={own['metadata']['namespace']}")
            and "waiting" in "".join(self.log(releasers[0]).splitlines()[-1:])
        )

    def traces(self) -> list[str]:
        """What must be gone after an uninstall: our pods, the releaser, our admission policies and finalizers."""
        found = [*self.pods(), *(each for kind in _RELEASER_KINDS for each in self.cluster.list(kind, labels=RELEASER))]
        found += admission_objects(self.cluster)
        kinds = ["Deployment", "StatefulSet", "DaemonSet", *(["Operand"] if self.has_crds() else [])]
        for each in (each for kind in kinds for each in self.cluster.list(kind)):
            if "outlast.dev/lifecycle" in each["metadata"].get("finalizers", ()):
                found.append(each)
        return [f"{each['kind']} {each['metadata']['name']}" for each in found]

    def has_crds(self) -> bool:
        return self.cluster.get("CustomResourceDefinition", "operands.outlast.dev") is not None

    def log(self, pod: Object) -> str:
        metadata = pod["metadata"]
        return str(
            self.cluster.request("GET", self.cluster.path("Pod", metadata["name"], metadata["namespace"], "log"))
        )

    def describe(self) -> str:
        logs = [
            f"{pod['metadata']['name']}:\n"
            + self.cluster.kubectl(
                "logs", "--tail=30", pod["metadata"]["name"], "-n", pod["metadata"]["namespace"], check=False
            )
            for pod in (*self.pods(), *self.cluster.list("Pod", STATE_NAMESPACE))
        ]
        return "\n".join([self.cluster.kubectl("get", "pods", "-A"), f"present: {self.traces()}", *logs])


def is_ready(pod: Object) -> bool:
    conditions = {condition["type"]: condition["status"] for condition in pod["status"].get("conditions", ())}
    return conditions.get("Ready") == "True" and not is_terminating(pod)
