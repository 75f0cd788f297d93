"""Where each kind lives in the API. Kinds that are not named here are found by discovery."""

from typing import NamedTuple
from urllib.parse import quote

from outlast.api.labels import GROUP
from outlast.api.objects import GroupKind


class Resource(NamedTuple):
    group: str
    version: str
    plural: str
    kind: str
    namespaced: bool = True

    @property
    def api_version(self) -> str:
        return f"{self.group}/{self.version}" if self.group else self.version

    @property
    def group_kind(self) -> GroupKind:
        return self.group, self.kind

    def path(self, namespace: str = "", name: str = "") -> str:
        path = f"/apis/{self.group}/{self.version}" if self.group else f"/api/{self.version}"
        if namespace and self.namespaced:
            path += f"/namespaces/{_segment(namespace)}"
        return f"{path}/{self.plural}/{_segment(name)}" if name else f"{path}/{self.plural}"


def _segment(name: str) -> str:
    """Names come from tenants' values, and must not be able to reach another path."""
    return name.replace(".", "%2E") if name in (".", "..") else quote(name, safe=":")


OPERANDS = Resource(GROUP, "v1alpha1", "operands", "Operand")
TEMPLATES = Resource(GROUP, "v1alpha1", "operandtemplates", "OperandTemplate", False)
SOURCES = Resource(GROUP, "v1alpha1", "templatesources", "TemplateSource", False)
POLICIES = Resource(GROUP, "v1alpha1", "operandpolicies", "OperandPolicy", False)
PACKAGES = Resource(GROUP, "v1alpha1", "operandpackages", "OperandPackage", False)

NAMESPACES = Resource("", "v1", "namespaces", "Namespace", False)
NODES = Resource("", "v1", "nodes", "Node", False)
SECRETS = Resource("", "v1", "secrets", "Secret")
CONFIG_MAPS = Resource("", "v1", "configmaps", "ConfigMap")
SERVICE_ACCOUNTS = Resource("", "v1", "serviceaccounts", "ServiceAccount")
SERVICES = Resource("", "v1", "services", "Service")
CLAIMS = Resource("", "v1", "persistentvolumeclaims", "PersistentVolumeClaim")
PODS = Resource("", "v1", "pods", "Pod")
EVENTS = Resource("", "v1", "events", "Event")

DEPLOYMENTS = Resource("apps", "v1", "deployments", "Deployment")
STATEFUL_SETS = Resource("apps", "v1", "statefulsets", "StatefulSet")
DAEMON_SETS = Resource("apps", "v1", "daemonsets", "DaemonSet")
REPLICA_SETS = Resource("apps", "v1", "replicasets", "ReplicaSet")
CONTROLLER_REVISIONS = Resource("apps", "v1", "controllerrevisions", "ControllerRevision")
WORKLOADS = (DEPLOYMENTS, STATEFUL_SETS, DAEMON_SETS)
JOBS = Resource("batch", "v1", "jobs", "Job")

ROLES = Resource("rbac.authorization.k8s.io", "v1", "roles", "Role")
ROLE_BINDINGS = Resource("rbac.authorization.k8s.io", "v1", "rolebindings", "RoleBinding")
CLUSTER_ROLES = Resource("rbac.authorization.k8s.io", "v1", "clusterroles", "ClusterRole", False)
CLUSTER_ROLE_BINDINGS = Resource("rbac.authorization.k8s.io", "v1", "clusterrolebindings", "ClusterRoleBinding", False)

AUTOSCALERS = Resource("autoscaling", "v2", "horizontalpodautoscalers", "HorizontalPodAutoscaler")
BUDGETS = Resource("policy", "v1", "poddisruptionbudgets", "PodDisruptionBudget")
LEASES = Resource("coordination.k8s.io", "v1", "leases", "Lease")
API_SERVICES = Resource("apiregistration.k8s.io", "v1", "apiservices", "APIService", False)
CRDS = Resource("apiextensions.k8s.io", "v1", "customresourcedefinitions", "CustomResourceDefinition", False)

_ADMISSION = ("admissionregistration.k8s.io", "v1")
ADMISSION_POLICIES = Resource(*_ADMISSION, "validatingadmissionpolicies", "ValidatingAdmissionPolicy", False)
ADMISSION_BINDINGS = Resource(
    *_ADMISSION, "validatingadmissionpolicybindings", "ValidatingAdmissionPolicyBinding", False
)
