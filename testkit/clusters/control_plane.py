"""A real control plane on loopback, with a stand-in where the nodes would be. Any user can run it."""

import sys

from testkit.clusters import pod_stand_in
from testkit.clusters.client import ApiError
from testkit.clusters.components import LocalCluster, flags
from testkit.clusters.workspace import Workspace, free_port

# The stand-in's nodes send no heartbeats, and its pods have no addresses.
CONTROLLERS = (
    "*,-node-lifecycle-controller,-taint-eviction-controller,"
    "-endpoints-controller,-endpointslice-controller,-endpointslice-mirroring-controller,"
    # It only adds hints to a policy's status, and reads a whole OpenAPI document for each package that is published.
    "-validatingadmissionpolicy-status-controller"
)


class ControlPlane(LocalCluster):
    backend = "control-plane"
    runs_pods = False

    def __init__(
        self,
        workspace: Workspace,
        *,
        controllers: str | None = CONTROLLERS,
        stand_in: bool = True,
        audit: bool = True,
    ) -> None:
        """`controllers` is kube-controller-manager's flag of that name, or None to run none."""
        super().__init__(workspace)
        self._controllers = controllers
        self._stand_in = stand_in
        self._audited = audit

    def start(self) -> None:
        port = free_port()
        self._write_credentials(port)
        options = flags(
            bind_address="127.0.0.1",
            advertise_address="127.0.0.1",
            secure_port=port,
            endpoint_reconciler_type="none",  # refuses a loopback address
            disable_admission_plugins="TaintNodesByCondition",
        )
        self._start_api(options, self._audited)
        if self._controllers:
            self._start_controllers(self._controllers)
        if self._stand_in:
            self.apply(pod_stand_in.nodes())
            self.workspace.daemon("pod-stand-in").start([sys.executable, "-m", pod_stand_in.__name__, self.kubeconfig])
        if self._controllers and self._controllers.startswith("*"):
            daemon = self.workspace.daemon("kube-controller-manager")
            daemon.wait_until(lambda: self.get("ServiceAccount", "default", "default"))

    def make_pods(self, behaviour: str, namespace: str, labels: str | None = None) -> None:
        """Have the stand-in treat the pods that exist now as `ready`, `slow`, `crash` or `missing`."""
        pods = self.list("Pod", namespace, labels)
        assert pods, f"no pods in {namespace} match {labels}"
        patch = {"metadata": {"annotations": {pod_stand_in.BEHAVIOUR: behaviour}}}
        for pod in pods:
            try:
                self.patch("Pod", pod["metadata"]["name"], namespace, patch)
            except ApiError as error:
                if error.status != 404:  # the last pods of a rollout may go at any moment
                    raise

    def release_pods(self, namespace: str, labels: str | None = None) -> None:
        self.make_pods("ready", namespace, labels)
