import copy
import textwrap

import pytest

from testkit.clusters.images import WEB
from testkit.harness.handles import Template
from testkit.harness.waiting import eventually


class Nodes:
    def __init__(self, cluster):
        self._cluster = cluster
        self.names = [node["metadata"]["name"] for node in cluster.list("Node", labels="topology.kubernetes.io/zone")]

    def allow(self, *names):
        """Cordon all others."""
        for name in self.names:
            self._cluster.patch("Node", name, None, {"spec": {"unschedulable": name not in names}})

    def allow_all(self):
        self.allow(*self.names)

    def drain(self, name, timeout=60):
        options = ["--ignore-daemonsets", "--delete-emptydir-data", f"--timeout={timeout}s"]
        self._cluster.kubectl("drain", name, *options)

    def of(self, operand):
        return sorted(pod["spec"]["nodeName"] for pod in operand.pods())


@pytest.fixture
def nodes(cluster):
    nodes = Nodes(cluster)
    yield nodes
    nodes.allow_all()


@pytest.fixture
def namespace(create_namespace, operator):
    """Everything here runs under the restricted Pod Security level."""
    return create_namespace(labels={"pod-security.kubernetes.io/enforce": "restricted"})


@pytest.fixture
def serve(create_operand):
    """Creates a Ready Operand of the shipped web-service, or of a variant of it."""

    def serve(package="web-service", name="hello", values=None, **spec):
        image = {"image": WEB} if package == "web-service" else {}
        operand = create_operand(package, name, values={**image, **(values or {})}, **spec)
        operand.wait("Ready", timeout=60)
        return operand

    return serve


@pytest.fixture
def publish_variant(cluster, operator, publish, package):
    """Publishes the shipped web-service under the test's package, with a default image and an edit or more objects."""

    def publish_variant(version="1.0.0", image=WEB, edit=("", ""), more=""):
        shipped = eventually(Template(cluster, "web-service-1.0.0").get)["spec"]
        parameters = copy.deepcopy(shipped["parameters"])
        parameters["properties"]["image"]["default"] = image
        assert edit[0] in shipped["manifests"]
        manifests = f"{shipped['manifests'].replace(*edit)}\n---\n{textwrap.dedent(more)}"
        return publish(manifests, version, package, parameters=parameters)

    return publish_variant
