"""Three real nodes (kubelet, containerd, kube-proxy) on this machine, in namespaces with no route out. Needs root."""

import http.client
import json
import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from testkit.clusters import images, network
from testkit.clusters.client import write_kubeconfig
from testkit.clusters.components import GO_RUNTIME, LocalCluster, flags
from testkit.clusters.tools import tool
from testkit.clusters.workspace import Daemon, free_port

GATEWAY = "10.77.0.1"
API_PORT = 6443
CNI_PLUGINS = Path("/usr/lib/cni")
PROGRAMS = {
    "containerd": "containerd",
    "runc": "runc",
    "busybox": "busybox-static",
    "iptables": "iptables",
    "ip": "iproute2",
    "nsenter": "util-linux",
    str(CNI_PLUGINS / "bridge"): "containernetworking-plugins",
}

# A killed node leaves the cgroups of its containers behind. Each can go once its last process has died.
_REMOVE_CGROUPS = """
for container in "$1"/containerd/io.containerd.runtime.v2.task/k8s.io/*/; do
  [ -d "$container" ] || continue
  for group in /sys/fs/cgroup/k8s.io /sys/fs/cgroup/*/k8s.io; do
    group=$group/$(basename "$container")
    for _ in $(seq 30); do [ ! -d "$group" ] || rmdir "$group" 2>/dev/null && break; sleep 0.1; done
  done
done
"""


@dataclass(frozen=True)
class Node:
    number: int

    @property
    def name(self) -> str:
        return f"n{self.number}"

    @property
    def address(self) -> str:
        return f"10.77.0.{10 + self.number}"

    @property
    def pod_network(self) -> str:
        return f"10.244.{self.number}.0/24"


NODES = (Node(1), Node(2), Node(3))


class RealNodes(LocalCluster):
    backend = "real-nodes"
    runs_pods = True

    @classmethod
    def obstacle(cls) -> str | None:
        if sys.platform != "linux" or os.geteuid() != 0:
            return "needs root on Linux"
        if missing := [package for program, package in PROGRAMS.items() if not shutil.which(program)]:
            return f"needs the Debian packages {' '.join(missing)}"
        if obstacle := images.obstacle():
            return obstacle
        if subprocess.run(["unshare", "--net", "--mount", "--pid", "--fork", "true"], capture_output=True).returncode:
            return "needs the right to create namespaces"
        return None

    def start(self) -> None:
        directory = self.workspace.directory
        self._write_credentials(port := free_port(), GATEWAY)
        token = self.headers["Authorization"].removeprefix("Bearer ")
        write_kubeconfig(
            directory / "node.kubeconfig", f"https://{GATEWAY}:{API_PORT}", self.certificate_authority, token
        )
        images.write_archive(directory / "images.tar")

        hub = self._create_network("hub")
        _configure(hub, "link add br0 type bridge", f"addr add {GATEWAY}/24 dev br0", "link set br0 up")
        self.workspace.daemon("relay").start([sys.executable, "-m", network.__name__, port, hub.pid, API_PORT])
        options = flags(advertise_address=GATEWAY, secure_port=API_PORT, kubelet_preferred_address_types="InternalIP")
        self._start_api(options, audited=True, enter=_in_network(hub))
        self._start_controllers("*")
        scheduling = flags(kubeconfig=self.kubeconfig, leader_elect=False, secure_port=0)
        self.workspace.daemon("kube-scheduler").start([tool("kube-scheduler"), *scheduling], GO_RUNTIME)

        for node, daemon in [(node, self._start_node(node, hub)) for node in NODES]:
            daemon.wait_until(lambda node=node: self._is_schedulable(node))

    def _create_network(self, name: str) -> Daemon:
        script = "ip link set lo up && echo 1 >/proc/sys/net/ipv4/ip_forward && echo up && exec sleep infinity"
        holder = self.workspace.daemon(f"network-{name}").start(["unshare", "--net", "sh", "-c", script])
        holder.wait_until(lambda: holder.tail() == "up")
        return holder

    def _start_node(self, node: Node, hub: Daemon) -> Daemon:
        own = self._create_network(node.name)
        _configure(
            hub,
            f"link add {node.name} type veth peer name eth0 netns {own.pid}",
            f"link set {node.name} master br0 up",
            f"route add {node.pod_network} via {node.address}",
        )
        # Direct routes between nodes: through the hub, replies would take another way back than requests came.
        routes = [f"route add {other.pod_network} via {other.address}" for other in NODES if other != node]
        _configure(
            own, f"addr add {node.address}/24 dev eth0", "link set eth0 up", f"route add default via {GATEWAY}", *routes
        )
        home = self.workspace.directory / node.name
        _write_node_files(home, node)
        self.workspace.on_close("sh", "-c", _REMOVE_CGROUPS, "sh", home)
        isolate = ["unshare", "--mount", "--pid", "--fork", "--mount-proc", "--kill-child", f"--wd={home}"]
        script = ["bash", Path(__file__).with_name("node.sh"), tool("kubelet"), tool("kube-proxy")]
        command = [*_in_network(own), *isolate, *script, node.name, node.address, f"z{node.number}"]
        return self.workspace.daemon(node.name).start(command)

    def _is_schedulable(self, node: Node) -> bool:
        registered = self.get("Node", node.name)
        return registered is not None and not registered["spec"].get("taints")

    def load_image(self, archive: Path) -> None:
        def load(node: Node) -> None:
            # Through standard input, because the node does not see mounts made since it started.
            enter = ["nsenter", f"--target={self.workspace.daemon(node.name).pid}", "--mount"]
            with open(archive, "rb") as content:
                command = [*enter, "ctr", "--namespace", "k8s.io", "images", "import", "-"]
                subprocess.run(command, stdin=content, stdout=subprocess.DEVNULL, check=True)

        with ThreadPoolExecutor() as threads:
            list(threads.map(load, NODES))

    def http_get(self, address: str, port: int, path: str = "/", timeout: float = 2) -> str:
        connection = http.client.HTTPConnection(address, port)
        with network.socket_in(self.workspace.daemon(f"network-{NODES[0].name}").pid) as connection.sock:
            # The kernel sends a lost or rejected SYN again after a second, which would hide a short outage.
            connection.sock.settimeout(0.9)
            connection.sock.connect((address, port))
            connection.sock.settimeout(timeout)
            try:
                connection.request("GET", path)
                response = connection.getresponse()
                body = response.read().decode(errors="replace")
            except http.client.HTTPException as error:
                raise ConnectionError(repr(error)) from error
        if response.status // 100 != 2:
            raise ConnectionError(f"HTTP {response.status}: {body}")
        return body


def _in_network(holder: Daemon) -> list[str]:
    return ["nsenter", f"--net=/proc/{holder.pid}/ns/net"]


def _configure(holder: Daemon, *commands: str) -> None:
    subprocess.run([*_in_network(holder), "ip", "-batch", "-"], input="\n".join(commands) + "\n", text=True, check=True)


def _write_node_files(home: Path, node: Node) -> None:
    (home / "cni").mkdir(parents=True)
    bridge = {"type": "bridge", "isDefaultGateway": True, "ipam": {"type": "host-local", "subnet": node.pod_network}}
    (home / "cni/pods.conflist").write_text(json.dumps({"cniVersion": "0.4.0", "name": "pods", "plugins": [bridge]}))
    (home / "containerd.toml").write_text(
        f"""
        version = 2
        root = "{home}/containerd"
        disabled_plugins = ["io.containerd.internal.v1.opt"]
        [plugins."io.containerd.grpc.v1.cri"]
        sandbox_image = "{images.BUSYBOX}"
        restrict_oom_score_adj = true
        netns_mounts_under_state_dir = true
        cni = {{bin_dir = "{CNI_PLUGINS}", conf_dir = "{home}/cni"}}
        """
    )
    kubelet = {
        "apiVersion": "kubelet.config.k8s.io/v1beta1",
        "kind": "KubeletConfiguration",
        "containerRuntimeEndpoint": "unix:///run/containerd/containerd.sock",
        "podLogsDir": str(home / "logs"),
        "volumePluginDir": str(home / "flex"),
        "resolvConf": "",
        # Only the cluster's own network namespaces can reach a kubelet.
        "authentication": {"anonymous": {"enabled": True}, "webhook": {"enabled": False}},
        "authorization": {"mode": "AlwaysAllow"},
        # The machine is not the kubelet's to manage.
        "cgroupsPerQOS": False,
        "enforceNodeAllocatable": [],
        "failSwapOn": False,
        "oomScoreAdj": 0,
        "evictionHard": {"nodefs.available": "0%", "imagefs.available": "0%"},
        "imageGCHighThresholdPercent": 100,
    }
    (home / "kubelet.json").write_text(json.dumps(kubelet))
