"""The tenants of a run, and what each has a right to expect."""

import itertools
import random
from dataclasses import dataclass, field

from testkit.charts import chart, hook_job
from testkit.clusters.cluster import Cluster
from testkit.harness.handles import API_VERSION, Operand, Template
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
_RELEASE = "{{ .Release.Name }}"
# The same objects, with a password that is new at each run of Helm, and a hook.
_CHART = _MANIFESTS.replace("{{ operand.name }}", _RELEASE).replace(
    "secret('password', 24)", "randAlphaNum 24"
).replace('"{{ values.greeting }}"', "{{ toJson .Values.greeting }} ") + hook_job(
    f"{_RELEASE}-migrate", "pre-install,pre-upgrade", policy="hook-succeeded,before-hook-creation"
)


@dataclass
class Tenant:
    operand: Operand
    package: str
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
        self.operator, self.proxy, self.namespaces = operator, proxy, namespaces
        self.packages = [package, f"{package}-chart"]  # each version is released in both
        self.owner = ""  # the annotation that the policy gives to every Service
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
        wrapped = chart(_CHART.replace("IMAGE", image), version=version, wrapper="greeting: {{ values.greeting }}")
        Template.publish(self.cluster, self.packages[0], version, _MANIFESTS.replace("IMAGE", image), spec)
        Template.publish(self.cluster, self.packages[1], version, None, {**spec, "chart": wrapped})

    def publish_policy(self) -> None:
        patch = [{"op": "add", "path": "/metadata/annotations", "value": {"owner": self.owner}}]
        spec = {
            "match": {"packages": self.packages},
            "patches": [{"target": {"kind": "Service"}, "patch": patch}],
            "rollout": {"maxConcurrent": 2},
        }
        head = {"apiVersion": API_VERSION, "kind": "OperandPolicy", "metadata": {"name": self.packages[0]}}
        self.cluster.apply([{**head, "spec": spec}])

    def withdraw_unused_releases(self) -> None:
        for version in self.releases.keys() - {tenant.approved[-1] for tenant in self.tenants}:
            del self.releases[version]
            for package in self.packages:
                self.cluster.delete("OperandTemplate", f"{package}-{version}")

    def admit(self, package: str) -> None:
        operand = Operand(self.cluster, f"tenant-{next(self._numbers)}", self.random.choice(self.namespaces))
        self.tenants.append(Tenant(operand, package, [self.release()]))
        self.create(self.tenants[-1])

    def create(self, tenant: Tenant) -> None:
        metadata = {"name": tenant.operand.name, "namespace": tenant.operand.namespace}
        Operand.create(self.cluster, metadata, {"package": tenant.package, **tenant.spec()})

    def start_operator(self) -> None:
        self.operator.start(server=self.proxy.url)
