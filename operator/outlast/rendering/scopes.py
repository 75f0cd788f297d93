"""Which namespace each object goes to, and whether the template may put it there."""

from collections.abc import Iterable, Mapping
from fnmatch import fnmatchcase

from outlast.api import labels
from outlast.api.objects import CRD, NAMESPACE, GroupKind, Obj, dig, group_kind

# For use without a cluster.
_CLUSTER_SCOPED = {
    "": "Namespace Node PersistentVolume",
    "admissionregistration.k8s.io": "MutatingAdmissionPolicy MutatingAdmissionPolicyBinding "
    "MutatingWebhookConfiguration ValidatingAdmissionPolicy ValidatingAdmissionPolicyBinding "
    "ValidatingWebhookConfiguration",
    "apiextensions.k8s.io": "CustomResourceDefinition",
    "apiregistration.k8s.io": "APIService",
    "certificates.k8s.io": "CertificateSigningRequest ClusterTrustBundle",
    "flowcontrol.apiserver.k8s.io": "FlowSchema PriorityLevelConfiguration",
    "networking.k8s.io": "IngressClass IPAddress ServiceCIDR",
    "node.k8s.io": "RuntimeClass",
    "rbac.authorization.k8s.io": "ClusterRole ClusterRoleBinding",
    "resource.k8s.io": "DeviceClass ResourceSlice",
    "scheduling.k8s.io": "PriorityClass",
    "storage.k8s.io": "CSIDriver CSINode StorageClass VolumeAttachment VolumeAttributesClass",
    "cert-manager.io": "ClusterIssuer",
    "gateway.networking.k8s.io": "GatewayClass",
    "snapshot.storage.k8s.io": "VolumeSnapshotClass VolumeSnapshotContent",
    labels.GROUP: "OperandPackage OperandPolicy OperandTemplate TemplateSource",
}
BUILT_IN: Mapping[GroupKind, bool] = {
    (group, kind): False for group, kinds in _CLUSTER_SCOPED.items() for kind in kinds.split()
}


class Scopes:
    """Knows which kinds are namespaced.

    The cluster's word comes first: a CRD in a template must not make a ClusterRole pass for namespaced.
    """

    def __init__(self, known: Mapping[GroupKind, bool] | None, objects: Iterable[Obj]) -> None:
        defined = {
            (dig(obj, "spec", "group"), dig(obj, "spec", "names", "kind")): dig(obj, "spec", "scope") != "Cluster"
            for obj in objects
            if group_kind(obj) == CRD
        }
        self._tables = (known or {}, BUILT_IN, defined)

    def is_namespaced(self, obj: Obj) -> bool:
        kind = group_kind(obj)
        return next((table[kind] for table in self._tables if kind in table), True)

    def place(self, obj: Obj, home: str) -> None:
        if self.is_namespaced(obj):
            obj["metadata"]["namespace"] = obj["metadata"].get("namespace") or home
        else:
            obj["metadata"].pop("namespace", None)


def trespass(obj: Obj, home: str, template: Obj) -> str | None:
    """Why the template may not render a placed object."""
    namespace = obj["metadata"].get("namespace")
    if (obj["metadata"]["name"] if group_kind(obj) == NAMESPACE else namespace) == labels.STATE_NAMESPACE:
        return f"the namespace {labels.STATE_NAMESPACE} is outlast's own"
    if dig(template, "chart", "open"):
        return None
    if namespace is None:
        return None if template.get("clusterScoped") else "it is cluster-scoped; the template needs clusterScoped: true"
    if namespace == home or any(fnmatchcase(namespace, glob) for glob in template.get("targetNamespaces", ())):
        return None
    return f"it is outside the Operand's namespace, {home}; the template needs {namespace} in targetNamespaces"
