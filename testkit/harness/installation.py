"""The shipped CRDs and RBAC, as an operator that runs out of cluster needs them."""

import contextlib

from testkit.clusters.client import ApiError, Object
from testkit.clusters.cluster import Cluster
from testkit.harness.packages import admission_objects
from testkit.harness.waiting import eventually

NAMESPACE = "outlast-system"
SERVICE_ACCOUNT = "outlast-operator"
STATE_NAMESPACE = "outlast-state"
FINALIZED_KINDS = ("Operand", "Deployment", "StatefulSet", "DaemonSet")


def _definitions() -> list[Object]:
    from outlast.api.crds import definitions  # not at import: pure tests load this module too

    return definitions()


def _access() -> list[Object]:
    from outlast.installers.access import access

    return access(namespace=NAMESPACE)


def install_crds(cluster: Cluster) -> None:
    for definition in _definitions():
        name = definition["metadata"]["name"]
        if is_terminating(cluster.get("CustomResourceDefinition", name)):
            with contextlib.suppress(ApiError):
                for left in cluster.list(name):
                    force_delete(cluster, left)
            eventually(lambda name=name: cluster.get("CustomResourceDefinition", name) is None)
        cluster.apply(definition)
    for definition in _definitions():
        eventually(lambda name=definition["metadata"]["name"]: cluster.list(name) is not None)


def grant_access(cluster: Cluster) -> None:
    for namespace in (NAMESPACE, STATE_NAMESPACE):
        eventually(lambda namespace=namespace: not is_terminating(cluster.get("Namespace", namespace)), 60)
    cluster.apply([{"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": NAMESPACE}}, *_access()])
    eventually(lambda: may_patch(cluster, "apps", "deployments") and may_patch(cluster, "outlast.dev", "operands"))


def grant_kinds(cluster: Cluster, name: str, group: str, plurals: list[str]) -> None:
    """Let the operator manage more kinds, in the way that an administrator would."""
    cluster.apply(
        {
            "apiVersion": "rbac.authorization.k8s.io/v1",
            "kind": "ClusterRole",
            "metadata": {"name": name, "labels": {"outlast.dev/aggregate-to-operator": "true"}},
            "rules": [{"apiGroups": [group], "resources": plurals, "verbs": ["*"]}],
        }
    )
    eventually(lambda: all(may_patch(cluster, group, plural) for plural in plurals))


def revoke_access(cluster: Cluster) -> None:
    for granted in _access():
        cluster.delete(granted["kind"], granted["metadata"]["name"], granted["metadata"].get("namespace"))


def remove_everything(cluster: Cluster) -> None:
    """Leave the cluster as if outlast and its tenants had never been on it. The operator must have stopped."""
    for operand in cluster.list("Operand"):
        cluster.delete("Namespace", operand["metadata"]["namespace"])
    sweep(cluster)
    for left in admission_objects(cluster):
        cluster.delete(left["kind"], left["metadata"]["name"])
    revoke_access(cluster)
    targets = [("CustomResourceDefinition", definition["metadata"]["name"]) for definition in _definitions()]
    targets += [("Namespace", NAMESPACE), ("Namespace", STATE_NAMESPACE)]
    for kind, name in targets:
        cluster.delete(kind, name)
    eventually(lambda: not any(cluster.get(kind, name) for kind, name in targets), 60)


def sweep(cluster: Cluster) -> None:
    """Remove what outlast still has in terminating namespaces, without waiting for it or for them."""
    namespaces = {each["metadata"]["name"] for each in cluster.list("Namespace") if is_terminating(each)}
    for kind in FINALIZED_KINDS:
        for left in cluster.list(kind):
            if left["metadata"]["namespace"] in namespaces:
                force_delete(cluster, left)
    for kind in ("Secret", "ValidatingWebhookConfiguration", "MutatingWebhookConfiguration", "APIService"):
        for left in cluster.list(kind, STATE_NAMESPACE):
            if any(owner["name"] in namespaces for owner in left["metadata"].get("ownerReferences", [])):
                force_delete(cluster, left)


def force_delete(cluster: Cluster, subject: Object) -> None:
    address = (
        f"{subject['kind']}.{subject['apiVersion']}",
        subject["metadata"]["name"],
        subject["metadata"].get("namespace"),
    )
    cluster.delete(*address)
    with contextlib.suppress(ApiError):
        cluster.patch(*address, {"metadata": {"finalizers": None}})


def is_terminating(subject: Object | None) -> bool:
    return subject is not None and "deletionTimestamp" in subject["metadata"]


def may_patch(
    cluster: Cluster, group: str, plural: str, namespace: str = NAMESPACE, account: str = SERVICE_ACCOUNT
) -> bool:
    """Whether a ServiceAccount, by default the operator's, may patch that kind in every namespace."""
    spec = {
        "user": f"system:serviceaccount:{namespace}:{account}",
        "resourceAttributes": {"group": group, "resource": plural, "verb": "patch"},
    }
    review = {"apiVersion": "authorization.k8s.io/v1", "kind": "SubjectAccessReview", "metadata": {}, "spec": spec}
    return bool(cluster.create(review)["status"]["allowed"])
