"""The operator's identity and rights, and the roles that open outlast's kinds to tenants."""

from outlast.api import labels
from outlast.api.objects import Obj

DEFAULT_NAMESPACE = "outlast-system"
OPERATOR = "outlast-operator"
EXTRA = "outlast-operator-extra"
PACKAGE_VIEW = "outlast-package-view"
RBAC = "rbac.authorization.k8s.io"
LABELS = {"app.kubernetes.io/name": "outlast", labels.COMPONENT: "operator"}
SELECTOR = f"{labels.COMPONENT}=operator"
# A bundle cannot know the namespace that a binding must name. This annotation on its pods has the operator bind EXTRA.
BIND_EXTRA = f"{labels.GROUP}/bind-extra-rights"
# It then binds PACKAGE_VIEW too, unless this variable is "true": a Subscription can set variables, but drop no object.
PRIVATE_CATALOG = "OUTLAST_PRIVATE_CATALOG"

READ = ("get", "list", "watch")
MANAGE = (*READ, "create", "update", "patch", "delete")

# What templates may render without a further grant.
RENDERED = {
    "": (
        "configmaps",
        "endpoints",
        "limitranges",
        "namespaces",
        "persistentvolumeclaims",
        "pods",
        "resourcequotas",
        "secrets",
        "serviceaccounts",
        "services",
    ),
    "admissionregistration.k8s.io": (
        "mutatingwebhookconfigurations",
        "validatingadmissionpolicies",
        "validatingadmissionpolicybindings",
        "validatingwebhookconfigurations",
    ),
    "apiextensions.k8s.io": ("customresourcedefinitions",),
    "apiregistration.k8s.io": ("apiservices",),
    "apps": ("daemonsets", "deployments", "statefulsets"),
    "autoscaling": ("horizontalpodautoscalers",),
    "batch": ("cronjobs", "jobs"),
    "coordination.k8s.io": ("leases",),
    "monitoring.coreos.com": ("podmonitors", "prometheusrules", "servicemonitors"),
    "networking.k8s.io": ("ingressclasses", "ingresses", "networkpolicies"),
    "operators.coreos.com": ("catalogsources", "operatorgroups", "subscriptions"),
    "policy": ("poddisruptionbudgets",),
    RBAC: ("clusterrolebindings", "clusterroles", "rolebindings", "roles"),
    "scheduling.k8s.io": ("priorityclasses",),
    "storage.k8s.io": ("csidrivers", "storageclasses"),
}


def rule(group: str, resources: tuple[str, ...], verbs: tuple[str, ...], *names: str) -> Obj:
    named = {"resourceNames": list(names)} if names else {}
    return {"apiGroups": [group], "resources": list(resources), **named, "verbs": list(verbs)}


def operator_rules() -> list[Obj]:
    kinds = ("operands", "operandtemplates", "templatesources", "operandpolicies", "operandpackages")
    return [
        rule(labels.GROUP, kinds, MANAGE),
        rule(labels.GROUP, tuple(f"{kind}/status" for kind in kinds), ("get", "update", "patch")),
        *(rule(group, resources, MANAGE) for group, resources in RENDERED.items()),
        # An operand's roles hold rights that the operator itself has no use for.
        rule(RBAC, ("clusterroles", "roles"), ("bind", "escalate")),
        rule("", ("namespaces/finalizers",), ("update",)),
        rule("", ("nodes",), READ),
        rule("", ("events",), (*READ, "create", "patch")),
        rule("events.k8s.io", ("events",), (*READ, "create", "patch")),
        rule("apps", ("controllerrevisions", "replicasets"), READ),
        rule("operators.coreos.com", ("clusterserviceversions",), READ),
        rule("operators.coreos.com", ("installplans",), (*READ, "patch")),
    ]


def cluster_role(name: str, role_labels: dict[str, str], **body: object) -> Obj:
    return {
        "apiVersion": f"{RBAC}/v1",
        "kind": "ClusterRole",
        "metadata": {"name": name, "labels": role_labels},
        **body,
    }


def binding(role: str, namespace: str, account: str, binding_labels: dict[str, str]) -> Obj:
    return {
        "apiVersion": f"{RBAC}/v1",
        "kind": "ClusterRoleBinding",
        "metadata": {"name": role, "labels": binding_labels},
        "roleRef": {"apiGroup": RBAC, "kind": "ClusterRole", "name": role},
        "subjects": [{"kind": "ServiceAccount", "name": account, "namespace": namespace}],
    }


def extra_role() -> Obj:
    """Collects an administrator's further grants. A role of its own, so that the base rights need no controller."""
    selector = {"matchLabels": {labels.AGGREGATE: "true"}}
    return cluster_role(EXTRA, dict(LABELS), aggregationRule={"clusterRoleSelectors": [selector]})


def tenant_roles() -> list[Obj]:
    def joining(*roles: str) -> dict[str, str]:
        return LABELS | {f"{RBAC}/aggregate-to-{role}": "true" for role in roles}

    view = [rule(labels.GROUP, ("operands",), READ)]
    edit = [rule(labels.GROUP, ("operands",), (*MANAGE, "deletecollection"))]
    # Templates are cluster-scoped, so a RoleBinding to `view` could not grant this. It waits for a binding of its own.
    browse = [rule(labels.GROUP, ("operandtemplates", "templatesources", "operandpolicies", "operandpackages"), READ)]
    return [
        cluster_role("outlast-view", joining("view", "edit", "admin"), rules=view),
        cluster_role("outlast-edit", joining("edit", "admin"), rules=edit),
        cluster_role("outlast-catalog-view", dict(LABELS), rules=browse),
        cluster_role(PACKAGE_VIEW, dict(LABELS), rules=[rule(labels.GROUP, ("operandpackages",), READ)]),
    ]


def public_catalog(binding_labels: dict[str, str] = LABELS, name: str = PACKAGE_VIEW) -> Obj:
    """The binding that lets every authenticated user read the OperandPackages."""
    everyone = {"apiGroup": RBAC, "kind": "Group", "name": "system:authenticated"}
    metadata = {"name": name, "labels": dict(binding_labels)}
    return {**binding(PACKAGE_VIEW, "", "", {}), "metadata": metadata, "subjects": [everyone]}


def access(namespace: str = DEFAULT_NAMESPACE, *, private_catalog: bool = False) -> list[Obj]:
    """The ServiceAccount, roles and bindings. The namespace must exist."""
    metadata = {"name": OPERATOR, "namespace": namespace, "labels": dict(LABELS)}
    return [
        {"apiVersion": "v1", "kind": "ServiceAccount", "metadata": metadata},
        cluster_role(OPERATOR, dict(LABELS), rules=operator_rules()),
        binding(OPERATOR, namespace, OPERATOR, dict(LABELS)),
        extra_role(),
        binding(EXTRA, namespace, OPERATOR, dict(LABELS)),
        *tenant_roles(),
        *(() if private_catalog else (public_catalog(),)),
    ]
