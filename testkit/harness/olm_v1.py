"""The real OLM v1, as two local processes under its own RBAC. It is on no package registry, so you supply it."""

import socket
from pathlib import Path

import yaml

from testkit.clusters.client import Object
from testkit.clusters.cluster import Cluster
from testkit.clusters.pki import Authority
from testkit.clusters.workspace import Daemon, free_port
from testkit.harness.waiting import eventually

_NAMESPACE = "olmv1-system"
_NEEDED = ("Namespace", "CustomResourceDefinition", "ServiceAccount", "ClusterRole", "Role")
# Both programs read their account's name from where a pod has its token. Each gets such a folder of its own.
_AS_POD = """
mount -t tmpfs tmpfs /var/run
mkdir -p /var/run/secrets/kubernetes.io/serviceaccount
cp "$HOME/token" /var/run/secrets/kubernetes.io/serviceaccount
exec "$@"
"""


class OlmV1:
    """`programs` holds `operator-controller`, `catalogd`, and `manifests.yaml`, which is OLM's own installer."""

    def __init__(self, cluster: Cluster, programs: Path, registry: str) -> None:
        self._cluster, self._programs, self._registry = cluster, programs, registry
        self._workspace = cluster.workspace.child("olm-v1")
        self.daemons: list[Daemon] = []

    def start(self, *controller_options: str) -> None:
        self._cluster.apply(self._access())
        eventually(lambda: self._cluster.list("ClusterExtension") == self._cluster.list("ClusterCatalog") == [])
        directory = self._workspace.directory
        Authority(directory, "ca").issue("catalogd", ["127.0.0.1"])
        (directory / "trusted").mkdir()
        (directory / "trusted/ca.crt").write_bytes((directory / "ca.crt").read_bytes())
        address = f"127.0.0.1:{free_port()}"
        self._start(
            "catalogd",
            f"--cache-dir={directory}/catalogs",
            f"--catalogs-server-addr={address}",
            f"--external-address={address}",
            f"--metrics-bind-address=127.0.0.1:{free_port()}",
            f"--webhook-server-port={free_port()}",
            f"--tls-cert={directory}/catalogd.crt",
            f"--tls-key={directory}/catalogd.key",
        )
        options = [f"--cache-path={directory}/bundles", f"--catalogd-cas-dir={directory}/trusted"]
        self._start("operator-controller", *options, *controller_options)

    def _access(self) -> list[Object]:
        """Its CRDs and RBAC, without the Deployments and all that serves those."""
        manifests = yaml.safe_load_all((self._programs / "manifests.yaml").read_text())
        return [each for each in manifests if each and each["kind"].removesuffix("Binding") in _NEEDED]

    def _start(self, program: str, *options: str) -> None:
        home, account, port = self._workspace.child(program).directory, f"{program}-controller-manager", free_port()
        (home / "token").write_text(self._cluster.token(account, _NAMESPACE))
        registries = home / ".config/containers/registries.conf"
        registries.parent.mkdir(parents=True)
        registries.write_text(f'[[registry]]\nlocation = "{self._registry}"\ninsecure = true\n')
        env = {"HOME": home, "TMPDIR": home, "KUBECONFIG": self._cluster.kubeconfig_for(account, _NAMESPACE)}
        command = [self._programs / program, f"--health-probe-bind-address=127.0.0.1:{port}", *options]
        daemon = self._workspace.daemon(program).start(
            ["unshare", "--mount", "sh", "-ec", _AS_POD, "sh", *command],
            {name: str(value) for name, value in env.items()},
        )
        self.daemons.append(daemon)
        daemon.wait_until(lambda: socket.create_connection(("127.0.0.1", port), 1).close() is None)
