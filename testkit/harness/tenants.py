"""A user with few rights, for tests of what a tenant can and cannot do. The API server authorizes their calls."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Self

from testkit.clusters.client import Client, Object
from testkit.clusters.cluster import Cluster, Finished
from testkit.harness.handles import API_VERSION, Operand
from testkit.harness.waiting import TIMEOUT, eventually

# The shipped ClusterRole that opens Operands, and no other kind.
OPERANDS_ONLY = "outlast-edit"
RBAC = "rbac.authorization.k8s.io"


class Tenant(Client):
    """A ServiceAccount with its own token. `get`, `create`, `patch` and the rest are made with that token."""

    def __init__(self, cluster: Cluster, name: str, namespace: str) -> None:
        super().__init__(cluster.kubeconfig_for(name, namespace))
        self.cluster, self.name, self.namespace = cluster, name, namespace

    @classmethod
    def admit(cls, cluster: Cluster, name: str, namespace: str, role: str, rules: Sequence[Object] = ()) -> Self:
        """Bind a ClusterRole, and a Role of `rules`, in the namespace. Returns once the API server honours them."""
        cluster.create({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": name}}, namespace)
        tenant = cls(cluster, name, namespace)
        if rules:
            own = {"apiVersion": f"{RBAC}/v1", "kind": "Role", "metadata": {"name": name}, "rules": list(rules)}
            cluster.create(own, namespace)
            tenant._bind("Role", name)
            eventually(lambda: tenant.may(*(rules[0][key][0] for key in ("verbs", "resources", "apiGroups"))))
        tenant._bind("ClusterRole", role)
        eventually(lambda: tenant.may("get", "operands", "outlast.dev"))
        return tenant

    def _bind(self, kind: str, role: str) -> None:
        binding = {
            "apiVersion": f"{RBAC}/v1",
            "kind": "RoleBinding",
            "metadata": {"name": f"{self.name}-{kind.lower()}"},
            "roleRef": {"apiGroup": RBAC, "kind": kind, "name": role},
            "subjects": [{"kind": "ServiceAccount", "name": self.name, "namespace": self.namespace}],
        }
        self.cluster.create(binding, self.namespace)

    def may(self, verb: str, resource: str, group: str = "") -> bool:
        """Whether they may do that to all objects of a kind in their namespace."""
        resource, _, part = resource.partition("/")
        asked = {"verb": verb, "resource": resource, "subresource": part, "group": group, "namespace": self.namespace}
        path = "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews"
        return bool(self.request("POST", path, {"spec": {"resourceAttributes": asked}})["status"]["allowed"])

    def kubectl(self, *arguments: object, **options: Any) -> str:
        return self.cluster.kubectl(*arguments, f"--kubeconfig={self.kubeconfig}", "-n", self.namespace, **options)

    def outlast(self, *arguments: object, **options: Any) -> Finished:
        return self.cluster.outlast(*arguments, f"--kubeconfig={self.kubeconfig}", "-n", self.namespace, **options)

    def create_operand(
        self,
        package: object,
        name: str = "hello",
        labels: Object | None = None,
        annotations: Object | None = None,
        **spec: Any,
    ) -> "TenantsOperand":
        """Create an Operand as this tenant. It takes the arguments of the fixture of that name, but no namespace."""
        metadata = {"name": name, "labels": labels or {}, "annotations": annotations or {}}
        body = {"metadata": metadata, "spec": {"package": getattr(package, "package", package), **spec}}
        self.create({"apiVersion": API_VERSION, "kind": Operand.kind, **body}, self.namespace)
        return TenantsOperand(self.cluster, name, self.namespace, tenant=self)


@dataclass(frozen=True, repr=False)
class TenantsOperand(Operand):
    """The tenant makes its changes. The administrator does the looking, so that a test sees what the tenant cannot."""

    tenant: Tenant = field(kw_only=True)

    def patch(self, spec: Object | None = None, **fields: object) -> None:
        self.tenant.patch(self.kind, self.name, self.namespace, {"spec": {**(spec or {}), **fields}})

    def annotate(self, annotations: Object) -> None:
        self.tenant.patch(self.kind, self.name, self.namespace, {"metadata": {"annotations": annotations}})

    def label(self, labels: Object) -> None:
        self.tenant.patch(self.kind, self.name, self.namespace, {"metadata": {"labels": labels}})

    def delete(self, wait: bool = False, timeout: float = TIMEOUT) -> None:
        __tracebackhide__ = True
        self.tenant.delete(self.kind, self.name, self.namespace)
        if wait:
            eventually(self.is_gone, timeout)
