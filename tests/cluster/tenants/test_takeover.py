"""Even someone who may set `adopt` takes nothing that is in use, or that lies outside their namespace."""

import pytest

from testkit.harness.waiting import eventually
from testkit.sample import config
from tests.cluster.tenants.test_values import ROLE

pytestmark = pytest.mark.cannot("Take over another namespace's object, or one that is in use")


def test_what_a_controller_owns_or_an_operand_uses_is_not_adopted(cluster, editor, publish, namespace):
    cluster.apply(config(name="boss") + config(name="hello"), namespace)
    boss = cluster.get("ConfigMap", "boss", namespace)["metadata"]["uid"]
    owner = {"apiVersion": "v1", "kind": "ConfigMap", "name": "boss", "uid": boss, "controller": True}
    cluster.patch("ConfigMap", "hello", namespace, {"metadata": {"ownerReferences": [owner]}})
    hello = editor.create_operand(publish(config()), adopt=True)
    hello.wait("Ready", False, "OwnershipConflict", "controlled by ConfigMap boss")
    shared = publish(config(name="shared"))
    first = editor.create_operand(shared, "first")
    first.wait()
    editor.create_operand(shared, "second", adopt=True).wait("Ready", False, message="belongs to Operand")
    assert len(first.objects("ConfigMap")) == 1


def test_an_operand_named_edit_cannot_adopt_the_built_in_role(cluster, editor, publish, namespace):
    eventually(lambda: cluster.get("ClusterRole", "edit")["rules"])
    before = cluster.get("ClusterRole", "edit")["metadata"]
    edit = editor.create_operand(publish(ROLE, clusterScoped=True, allowedNamespaces=[namespace]), "edit", adopt=True)
    edit.wait("Applied", False, "OwnershipConflict")
    edit.delete(wait=True)
    after = cluster.get("ClusterRole", "edit")["metadata"]
    assert (after["uid"], after["labels"]) == (before["uid"], before["labels"])
    assert "outlast" not in {entry["manager"] for entry in after.get("managedFields", ())}
