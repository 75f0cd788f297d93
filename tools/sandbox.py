"""`make sandbox`: a cluster with the operator and one Operand, kept up until Ctrl-C."""

import fcntl
import shlex
import signal
import sys
from pathlib import Path

from testkit.clusters.cluster import Cluster
from testkit.clusters.tools import tool
from testkit.clusters.workspace import REPOSITORY
from tools.demo.stage import Installer, perform
from tools.demo.story import Demo
from tools.demo.terminal import heading, show

HOME = REPOSITORY / ".sandbox"


def keep_up(cluster: Cluster, installer: Installer) -> None:
    demo = Demo(cluster, installer)
    demo.install()
    demo.apply_an_operand()
    programs = f"{Path(sys.executable).parent}:{tool('kubectl').parent}"
    cluster.workspace.on_close("rm", "-f", HOME / "env")
    (HOME / "env").write_text(
        f'export KUBECONFIG={shlex.quote(str(cluster.kubeconfig))}\nexport PATH={shlex.quote(programs)}:"$PATH"\n'
    )
    heading("The sandbox is up. In another terminal:")
    show("  . .sandbox/env\n  outlast status hello\n  kubectl delete deployment hello")
    if cluster.runs_pods:
        show("  kubectl port-forward service/hello 8080:80")
    show(f"Logs are in {cluster.workspace.directory}. Ctrl-C here removes the cluster.")
    while True:
        signal.pause()


if __name__ == "__main__":
    HOME.mkdir(exist_ok=True)
    with open(HOME / "lock", "w") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            sys.exit("error: a sandbox is already up; use it with `. .sandbox/env`")
        perform(keep_up)
