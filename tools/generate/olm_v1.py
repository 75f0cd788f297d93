"""What an administrator applies to have OLM v1 install the bundle."""

from outlast.api.objects import Obj
from outlast.installers.access import DEFAULT_NAMESPACE, MANAGE, RBAC, binding, cluster_role, rule
from outlast.installers.manager import namespace_object
from tools.generate.bundle import CHANNEL, PACKAGE
from tools.generate.text import yaml_file

_OLM = "olm.operatorframework.io"
_INSTALLER = "outlast-installer"
# Without the operator's own label, by which `outlast uninstall` and the releaser know what is the operator's.
_LABELS = {"app.kubernetes.io/name": "outlast"}


def extension_file(catalog_image: str) -> str:
    account = {"name": _INSTALLER, "namespace": DEFAULT_NAMESPACE, "labels": _LABELS}
    wanted = {"packageName": PACKAGE, "channels": [CHANNEL], "selector": {"matchLabels": _LABELS}}
    return yaml_file(
        namespace_object(),
        {"apiVersion": "v1", "kind": "ServiceAccount", "metadata": account},
        cluster_role(_INSTALLER, _LABELS, rules=_installer_rules()),
        binding(_INSTALLER, DEFAULT_NAMESPACE, _INSTALLER, _LABELS),
        _object("ClusterCatalog", source={"type": "Image", "image": {"ref": catalog_image}}),
        _object(
            "ClusterExtension",
            namespace=DEFAULT_NAMESPACE,
            serviceAccount={"name": _INSTALLER},
            source={"sourceType": "Catalog", "catalog": wanted},
        ),
    )


def _installer_rules() -> list[Obj]:
    """OLM acts as this account, and watches each kind that it installs in all namespaces."""
    return [
        rule("", ("serviceaccounts", "services"), MANAGE),
        rule("apiextensions.k8s.io", ("customresourcedefinitions",), MANAGE),
        rule("apps", ("deployments",), MANAGE),
        rule("policy", ("poddisruptionbudgets",), MANAGE),
        rule(RBAC, ("clusterrolebindings", "clusterroles"), MANAGE),
        # Holding the operator's rights would not do: only `escalate` lets it create a role that aggregates others.
        rule(RBAC, ("clusterroles",), ("bind", "escalate")),
        rule(_OLM, ("clusterextensions/finalizers",), ("update",), PACKAGE),
    ]


def _object(kind: str, **spec: object) -> Obj:
    return {"apiVersion": f"{_OLM}/v1", "kind": kind, "metadata": {"name": PACKAGE, "labels": _LABELS}, "spec": spec}
