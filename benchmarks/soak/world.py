"""The tenants of a run, and what each has a right to expect."""

import itertools
import random
from dataclasses import dataclass, field

from testkit.clusters.cluster import Cluster
from testkit.harness.handles import Operand, Template
from testkit.harness.operator import Operator
from testkit.harness.proxy import Proxy
from testkit.sample import PARAMETERS, PASSWORD, READS_CONFIG, SERVICE, config, workload

REPLICAS = 2
_APPROVALS_KEPT = 6
_MANIFESTS = (
    PASSWORD
    + config(data='{greeting: "{{ values.greeting }}"}')
    + SERVICE
    + workload(image="IMAGE", replicas=REPLICAS, container=READS_CONFIG)
)


@dataclass
class Tenant:
    operand: Operand
    approved: list[str]  # the last is the one that must run
    greeting: str = "hello"
    trying: str | None = None  # a bad release, approved for now
    password: str | None = None
    pods: set[str] = field(default_factory=set)  # those that have had no reason to go
    ever_approved: set[str] = field(default_factory=set)

    def spec(self) -> dict[str, object]:
        self.approved = self.approved[-_APPROVALS_KEPT:]
        listed = [*self.approved, *filter(None, [self.trying])]
        self.ever_approved.update(listed)
        return {"version": "*", "approvedVersions": listed, "values": {"greeting": self.greeting}}

    def ask(self) -> None:
        self.operand.patch(self.spec())


class World:
    def __init__(self, operator: Operator, proxy: Proxy, package: str, namespaces: list[str], seed: int) -> None:
        self.cluster: Cluster = operator.cluster
        self.operator, self.proxy, self.package, self.namespaces = operator, proxy, package, namespaces
        self.random = random.Random(seed)
        self.tenants: list[Tenant] = []
        self.departed: list[Operand] = []
        self.releases: dict[str, str] = {}  # the image of each version
        self._numbers = itertools.count(1)

    def release(self, *, bad: bool = False) -> str:
        version = f"1.{next(self._numbers)}.0"
        self.releases[version] = f"{'crash' if bad else 'app'}:{version}"
        self.publish(version)
        return version

    def publish(self, version: str) -> None:
        image = self.releases[version]
        # Only a bad release has a short timeout, so that a busy machine rolls back no good one.
        hurried = {"rollout": {"timeout": "2s", "maxConcurrent": "100%", "maxFailures": 10}} if "crash" in image else {}
        spec = {"parameters": PARAMETERS, **hurried}
        Template.publish(self.cluster, self.package, version, _MANIFESTS.replace("IMAGE", image), spec)

    def withdraw_unused_releases(self) -> None:
        for version in self.releases.keys() - {tenant.approved[-1] for tenant in self.tenants}:
            del self.releases[version]
            self.cluster.delete("OperandTemplate", f"{self.package}-{version}")

    def admit(self) -> None:
        operand = Operand(self.cluster, f"tenant-{next(self._numbers)}", self.random.choice(self.namespaces))
        self.tenants.append(Tenant(operand, [self.release()]))
        self.create(self.tenants[-1])

    def create(self, tenant: Tenant) -> None:
        metadata = {"name": tenant.operand.name, "namespace": tenant.operand.namespace}
        Operand.create(self.cluster, metadata, {"package": self.package, **tenant.spec()})

    def start_operator(self) -> None:
        self.operator.start(server=self.proxy.url)
