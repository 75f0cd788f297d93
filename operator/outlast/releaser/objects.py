"""The releaser's objects. The operator makes them, never an installer, so no uninstall takes them away."""

from outlast.api import labels
from outlast.api.objects import Obj, annotation, dig, digest
from outlast.installers.access import (
    BIND_EXTRA,
    EXTRA,
    PACKAGE_VIEW,
    PRIVATE_CATALOG,
    RBAC,
    READ,
    binding,
    cluster_role,
    public_catalog,
    rule,
)
from outlast.installers.manager import restricted_pod

NAME = labels.RELEASER
LABELS = {"app.kubernetes.io/name": NAME, labels.COMPONENT: "releaser"}
SELECTOR = f"{labels.COMPONENT}=releaser"
EXTRA_BINDING = f"{EXTRA}-olm"
CATALOG_BINDING = f"{PACKAGE_VIEW}-olm"


def owner_role() -> Obj:
    """Build the role that owns the releaser's other objects, so that the releaser can leave by deleting it alone."""
    rules = [
        rule("apps", ("daemonsets", "deployments", "statefulsets"), ("get", "list", "patch")),
        rule("apps", ("deployments",), ("watch",)),
        rule("", ("pods",), ("list",)),
        rule(labels.GROUP, ("operands",), ("get", "list", "patch")),
        rule(labels.GROUP, ("operands/status",), ("patch",)),
        rule(labels.GROUP, ("operandpackages",), ("list", "delete")),
        rule(
            "admissionregistration.k8s.io",
            ("validatingadmissionpolicies", "validatingadmissionpolicybindings"),
            ("list", "delete"),
        ),
        rule(RBAC, ("clusterroles",), ("delete",), NAME),
    ]
    return cluster_role(NAME, dict(LABELS), rules=rules)


def account() -> Obj:
    return _object("v1", "ServiceAccount")


def grants(operator_pod: Obj) -> list[Obj]:
    rules = [
        rule("coordination.k8s.io", ("leases",), (*READ, "update"), labels.LEASE),
        rule("coordination.k8s.io", ("leases",), ("create",)),
        rule("", ("namespaces",), ("get",), labels.STATE_NAMESPACE),
    ]
    wide = binding(NAME, labels.STATE_NAMESPACE, NAME, dict(LABELS))
    role_ref = {**wide["roleRef"], "kind": "Role"}
    objects = [
        wide,
        _object(f"{RBAC}/v1", "Role", rules=rules),
        _object(f"{RBAC}/v1", "RoleBinding", roleRef=role_ref, subjects=wide["subjects"]),
    ]
    if annotation(operator_pod, BIND_EXTRA) == "true":
        # Not the releaser's own, but kept with its objects so that it goes when the operator has gone.
        namespace, operator = operator_pod["metadata"]["namespace"], operator_pod["spec"]["serviceAccountName"]
        extra = binding(EXTRA, namespace, operator, dict(LABELS))
        objects.append({**extra, "metadata": {**extra["metadata"], "name": EXTRA_BINDING}})
        variables = (variable for each in operator_pod["spec"]["containers"] for variable in each.get("env", ()))
        if {"name": PRIVATE_CATALOG, "value": "true"} not in variables:
            objects.append(public_catalog(LABELS, CATALOG_BINDING))
    return objects


def pull_secrets(operator_pod: Obj) -> dict[str, str]:
    """The names of the operator's pull secrets, each with the name of its copy."""
    names = (entry.get("name") for entry in operator_pod["spec"].get("imagePullSecrets", ()))
    return {name: f"{NAME}-pull-{digest(name)[:8]}" for name in names if name}


def secret_copy(name: str, source: Obj) -> Obj:
    return _object("v1", "Secret", name, type=source["type"], data=source.get("data", {}))


def deployment(operator_pod: Obj, account_uid: str) -> Obj:
    source = operator_pod["spec"]
    operator = next((each for each in source["containers"] if each["name"] == "operator"), source["containers"][0])
    container = {
        "name": "releaser",
        "image": operator["image"],
        "imagePullPolicy": operator["imagePullPolicy"],
        "args": ["release", "--when-uninstalled", f"--operator-namespace={operator_pod['metadata']['namespace']}"],
        "resources": {"requests": {"cpu": "5m", "memory": "48Mi"}, "limits": {"memory": "256Mi"}},
    }
    node_affinity = dig(source, "affinity", "nodeAffinity")
    copied = {
        "imagePullSecrets": [{"name": name} for name in pull_secrets(operator_pod).values()],
        "tolerations": source.get("tolerations"),
        "nodeSelector": source.get("nodeSelector"),
        "affinity": node_affinity and {"nodeAffinity": node_affinity},
    }
    spec = {
        "replicas": 1,
        "revisionHistoryLimit": 1,
        "selector": {"matchLabels": dict(LABELS)},
        # The old pod stays until a new one runs, so an image that cannot be pulled leaves a working releaser.
        "strategy": {"type": "RollingUpdate", "rollingUpdate": {"maxUnavailable": 0, "maxSurge": 1}},
        "template": {
            # A pod's token dies with its ServiceAccount, even if another of that name follows.
            "metadata": {"labels": dict(LABELS), "annotations": {f"{labels.GROUP}/account-uid": account_uid}},
            "spec": restricted_pod(NAME, container) | {field: value for field, value in copied.items() if value},
        },
    }
    return _object("apps/v1", "Deployment", spec=spec)


def _object(api_version: str, kind: str, name: str = NAME, **body: object) -> Obj:
    metadata = {"name": name, "namespace": labels.STATE_NAMESPACE, "labels": dict(LABELS)}
    return {"apiVersion": api_version, "kind": kind, "metadata": metadata, **body}
