"""The operator as a local process, with no more rights than its shipped ServiceAccount has."""

import json
import os
import signal
import sys
import time
from collections.abc import Mapping, Sequence
from typing import Any, Self

import urllib3

from testkit.clusters.audit import Request
from testkit.clusters.cluster import Cluster
from testkit.clusters.tools import tool
from testkit.clusters.workspace import free_port
from testkit.harness import installation
from testkit.harness.installation import NAMESPACE, SERVICE_ACCOUNT, STATE_NAMESPACE
from testkit.harness.packages import is_catalog_current
from testkit.harness.waiting import eventually

USER = f"system:serviceaccount:{NAMESPACE}:{SERVICE_ACCOUNT}"
LEASE = ("Lease", "outlast", STATE_NAMESPACE)


class Operator:
    """Starts, stops and observes one process of the operator.

    `logs`, `requests` and `writes` cover the time since this handle was made, or since `mark`.
    """

    def __init__(self, cluster: Cluster, name: str = "operator") -> None:
        self.cluster = cluster
        self.daemon = cluster.workspace.daemon(name)
        self.daemon.log.touch()
        self._facts_file = cluster.workspace.directory / f"{name}.facts.json"
        self.mark()

    def mark(self) -> None:
        self._audit_start = self.cluster.audit.position()
        self._log_start = self.daemon.log.stat().st_size

    def install(self) -> Self:
        installation.install_crds(self.cluster)
        installation.grant_access(self.cluster)
        return self

    def start(
        self,
        *,
        server: str | None = None,
        certificate_authority: str | None = None,
        env: Mapping[str, str] | None = None,
        program: Sequence[object] = (sys.executable, "-m", "outlast"),
        wait: bool = True,
        lead: bool = True,
    ) -> Self:
        """Wait until it is ready and, with `lead`, holds the Lease. `server` is a proxy's URL to go through."""
        holder = self.lease_holder()
        if holder and holder == self._facts().get("holder"):
            # Left by this operator's last run, which was killed. Waiting for it to expire would test nothing here.
            self.cluster.delete(*LEASE)
            holder = None
        port = free_port()
        kubeconfig = self.cluster.kubeconfig_for(SERVICE_ACCOUNT, NAMESPACE, server, certificate_authority)
        plain = not (server or env) and program[0] == sys.executable
        self._facts_file.write_text(json.dumps({"port": port, "account": self._account_uid(), "plain": plain}))
        options = ["--kubeconfig", kubeconfig, "--metrics-address", f"127.0.0.1:{port}"]
        helm = {"OUTLAST_HELM": os.environ.get("OUTLAST_HELM") or str(tool("helm"))}
        self.daemon.start([*program, "run", *options], {"PYTHONUNBUFFERED": "1", **helm, **(env or {})})
        if wait:
            self.daemon.wait_until(self.is_ready)
        if wait and lead:
            self.daemon.wait_until(lambda: self.lease_holder() not in (None, holder))
            self.daemon.wait_until(self.is_ready)  # it was ready as a standby, and a leader has more to do first
        return self

    def stop(self) -> None:
        self.daemon.stop()

    def kill(self) -> None:
        self.daemon.kill()
        if not any(other.running for other in operators(self.cluster)):
            self._facts_file.write_text(json.dumps({**self._facts(), "holder": self.lease_holder()}))

    def restart(self, **options: Any) -> Self:
        self.stop()
        return self.start(**options)

    def freeze(self) -> None:
        self.daemon.send(signal.SIGSTOP)

    def thaw(self) -> None:
        self.daemon.send(signal.SIGCONT)

    def replica(self, name: str = "second", **options: Any) -> "Operator":
        """Start another beside this one, and wait until it is ready as a standby."""
        return Operator(self.cluster, f"operator-{name}").start(**{"lead": False, **options})

    @property
    def running(self) -> bool:
        return self.daemon.running

    @property
    def pid(self) -> int:
        return self.daemon.pid

    @property
    def port(self) -> int:
        """Where it serves its metrics and probes, on loopback."""
        return int(self._facts()["port"])

    def is_as_shipped(self) -> bool:
        """Whether it was started with no options, and its token is still good."""
        facts = self._facts()
        return bool(facts.get("plain")) and facts["account"] == self._account_uid()

    def is_ready(self) -> bool:
        try:
            return self.http("/readyz").status == 200
        except urllib3.exceptions.HTTPError:
            return False

    def http(self, path: str) -> urllib3.BaseHTTPResponse:
        return urllib3.request("GET", f"http://127.0.0.1:{self.port}{path}", retries=False, timeout=10)

    def metrics(self) -> dict[str, float]:
        """The value of each metric, keyed by its name and labels as /metrics writes them."""
        samples = [line.rsplit(" ", 1) for line in self.http("/metrics").data.decode().splitlines() if line[:1] != "#"]
        return {name: float(value) for name, value in samples}

    def lease_holder(self) -> str | None:
        return (self.cluster.get(*LEASE) or {}).get("spec", {}).get("holderIdentity") or None

    def logs(self) -> str:
        with open(self.daemon.log, "rb") as log:
            log.seek(self._log_start)
            return log.read().decode(errors="replace")

    def requests(self, namespace: str | None = None) -> list[Request]:
        """The operator's calls, from the audit log. All replicas share one identity, so those of all are included."""
        requests = self.cluster.audit.requests(self._audit_start)
        return [each for each in requests if each.user == USER and namespace in (None, each.namespace)]

    def writes(self, namespace: str | None = None) -> list[Request]:
        """Every attempt to write, dry runs too, except to its own Lease.

        A busy operator sends Events late. So in one namespace they count only if it has logged one since the mark.
        """
        own_lease = ("leases", STATE_NAMESPACE)
        writes = [r for r in self.requests(namespace) if r.is_write and (r.resource, r.namespace) != own_lease]
        if namespace and f'"outlast.controllers.events", "key": "{namespace}/' not in self.logs():
            return [write for write in writes if write.resource != "events"]
        return writes

    def settle(self, namespace: str | None = None, quiet: float = 1, timeout: float = 30) -> None:
        """Wait until it has written nothing for a while, then `mark`."""
        deadline = time.monotonic() + timeout
        if namespace is None:  # compiling a package's policy can take longer than `quiet`
            eventually(lambda: is_catalog_current(self.cluster), timeout)
        while True:
            self.mark()
            time.sleep(quiet)
            if not (writes := self.writes(namespace)):
                return
            assert time.monotonic() < deadline, f"still writing after {timeout:g} s: {writes}"

    def _facts(self) -> dict[str, Any]:
        return json.loads(self._facts_file.read_text()) if self._facts_file.exists() else {}

    def _account_uid(self) -> str | None:
        return (self.cluster.get("ServiceAccount", SERVICE_ACCOUNT, NAMESPACE) or {}).get("metadata", {}).get("uid")


def operators(cluster: Cluster) -> list[Operator]:
    """Every operator that has been started on this cluster."""
    return [Operator(cluster, log.stem) for log in sorted(cluster.workspace.directory.glob("operator*.log"))]
