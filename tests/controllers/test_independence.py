import pytest

from outlast.api.objects import Key, Ref
from outlast.controllers.operand.independence import judge

KEY = Key("team", "hello")
RBAC = "rbac.authorization.k8s.io"
OWNED = {
    Ref("", "ServiceAccount", "team", "theirs"),
    Ref("", "ConfigMap", "team", "theirs"),
    Ref("", "Secret", "team", "theirs"),
    Ref(RBAC, "Role", "team", "theirs"),
    Ref(RBAC, "ClusterRole", "", "theirs"),
}


def deployment(namespace="team", **pod):
    metadata = {"name": "web", "namespace": namespace}
    spec = {"template": {"spec": {"containers": [{"name": "main"}], **pod}}}
    return {"apiVersion": "apps/v1", "kind": "Deployment", "metadata": metadata, "spec": spec}


def binding(kind, name):
    metadata = {"name": "web", "namespace": "team"}
    return {
        "apiVersion": f"{RBAC}/v1",
        "kind": "RoleBinding",
        "metadata": metadata,
        "roleRef": {"kind": kind, "name": name},
    }


@pytest.mark.parametrize(
    ("needing", "needed"),
    [
        (lambda name: deployment(serviceAccountName=name), "ServiceAccount team/theirs"),
        (lambda name: deployment(imagePullSecrets=[{"name": name}]), "Secret team/theirs"),
        (lambda name: deployment(volumes=[{"name": "v", "configMap": {"name": name}}]), "ConfigMap team/theirs"),
        (lambda name: deployment(containers=[{"envFrom": [{"secretRef": {"name": name}}]}]), "Secret team/theirs"),
        (lambda name: binding("Role", name), "Role team/theirs"),
        (lambda name: binding("ClusterRole", name), "ClusterRole theirs"),
    ],
)
def test_needing_an_installers_object_is_named(needing, needed):
    found = judge(KEY, [needing("theirs")], OWNED, "outlast-system")
    assert (found.status, found.reason) == ("False", "NeedsInstallerObject")
    assert f"team/web needs {needed}," in found.message
    assert judge(KEY, [needing("own")], OWNED, "outlast-system").status == "True"


def test_an_object_or_the_operand_in_the_operators_namespace_is_named():
    assert judge(KEY, [deployment("ops")], OWNED, "ops").message.startswith("Deployment ops/web is in the operator's")
    assert judge(KEY, [], OWNED, "team").message.startswith("Operand team/hello is in the operator's")
