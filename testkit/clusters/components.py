"""etcd, kube-apiserver and kube-controller-manager as local processes."""

import json
import secrets
from collections.abc import Sequence

from testkit.clusters import audit
from testkit.clusters.client import ApiError, write_kubeconfig
from testkit.clusters.cluster import Cluster
from testkit.clusters.pki import Authority
from testkit.clusters.tools import tool
from testkit.clusters.workspace import free_port

SERVICE_NETWORK = "10.96.0.0/16"
KUBERNETES_SERVICE = "10.96.0.1"
# Trades memory for CPU, which is what a test machine lacks.
GO_RUNTIME = {"GOGC": "300"}


def flags(**values: object) -> list[str]:
    return [f"--{name.replace('_', '-')}={value}" for name, value in values.items()]


class LocalCluster(Cluster):
    """The part that the control-plane and real-nodes back ends share."""

    def _write_credentials(self, port: int, *addresses: str) -> None:
        directory = self.workspace.directory
        authority = Authority(directory, "ca")
        authority.issue(
            "apiserver", ["127.0.0.1", KUBERNETES_SERVICE, *addresses], ["localhost", "kubernetes.default.svc"]
        )
        authority.issue("service-accounts")
        Authority(directory, "front-proxy-ca").issue("front-proxy")
        token = secrets.token_hex(16)
        (directory / "tokens.csv").write_text(f"{token},admin,1,system:masters\n")
        write_kubeconfig(self.kubeconfig, f"https://127.0.0.1:{port}", (directory / "ca.crt").read_text(), token)

    def _start_api(self, extra: Sequence[str], audited: bool, enter: Sequence[str] = ()) -> None:
        directory = self.workspace.directory
        clients, peers = (f"http://127.0.0.1:{free_port()}" for _ in range(2))
        etcd = flags(
            data_dir=directory / "etcd",
            listen_client_urls=clients,
            advertise_client_urls=clients,
            listen_peer_urls=peers,
            unsafe_no_fsync=True,
            heartbeat_interval=20,
            election_timeout=100,
            quota_backend_bytes=8 << 30,
        )
        self.workspace.daemon("etcd").start([*enter, tool("etcd"), *etcd], GO_RUNTIME)
        apiserver = flags(
            etcd_servers=clients,
            tls_cert_file=directory / "apiserver.crt",
            tls_private_key_file=directory / "apiserver.key",
            client_ca_file=directory / "ca.crt",
            token_auth_file=directory / "tokens.csv",
            authorization_mode="RBAC",
            service_account_key_file=directory / "service-accounts.key",
            service_account_signing_key_file=directory / "service-accounts.key",
            service_account_issuer="https://kubernetes.default.svc",
            service_cluster_ip_range=SERVICE_NETWORK,
            requestheader_client_ca_file=directory / "front-proxy-ca.crt",
            requestheader_username_headers="X-Remote-User",
            requestheader_group_headers="X-Remote-Group",
            requestheader_extra_headers_prefix="X-Remote-Extra-",
            proxy_client_cert_file=directory / "front-proxy.crt",
            proxy_client_key_file=directory / "front-proxy.key",
            # Calls to webhooks go to a Service's endpoints, so a Service with none is an error, not a connection.
            enable_aggregator_routing=True,
            allow_privileged=True,
        )
        if audited:
            (directory / "audit-policy.json").write_text(json.dumps(audit.POLICY))
            self.audit.path.touch()
            apiserver += flags(
                audit_policy_file=directory / "audit-policy.json",
                audit_log_path=self.audit.path,
                audit_log_maxsize=1 << 20,
            )
        daemon = self.workspace.daemon("kube-apiserver")
        daemon.start([*enter, tool("kube-apiserver"), *apiserver, *extra], GO_RUNTIME).wait_until(self._is_ready)

    def _start_controllers(self, controllers: str) -> None:
        directory = self.workspace.directory
        options = flags(
            kubeconfig=self.kubeconfig,
            controllers=controllers,
            leader_elect=False,
            secure_port=0,
            horizontal_pod_autoscaler_sync_period="2s",  # also how long a new autoscaler waits for its first turn
            kube_api_qps=2000,
            kube_api_burst=4000,
            service_account_private_key_file=directory / "service-accounts.key",
            root_ca_file=directory / "ca.crt",
            flex_volume_plugin_dir=directory / "flex",
        )
        self.workspace.daemon("kube-controller-manager").start([tool("kube-controller-manager"), *options], GO_RUNTIME)

    def _is_ready(self) -> bool:
        try:
            return bool(self.request("GET", "/readyz"))
        except ApiError:
            return False

    def stop_api_server(self) -> None:
        self.workspace.daemon("kube-apiserver").kill()

    def start_api_server(self) -> None:
        self.workspace.daemon("kube-apiserver").start_again().wait_until(self._is_ready)

    def stop_controllers(self) -> None:
        self.workspace.daemon("kube-controller-manager").kill()

    def start_controllers(self) -> None:
        self.workspace.daemon("kube-controller-manager").start_again()

    def recover(self) -> None:
        if not self.workspace.daemon("kube-apiserver").running:
            self.start_api_server()
        controllers = self.workspace.daemon("kube-controller-manager")
        if controllers.log.exists() and not controllers.running:
            self.start_controllers()
