"""The record says whose an object is. Labels and annotations that someone forges change nothing."""

import json

import pytest

from testkit.clusters.client import ApiError
from testkit.harness.looking import record_of, uid
from testkit.harness.waiting import eventually
from testkit.sample import PARAMETERS, config

pytestmark = pytest.mark.cannot("Have an object written, read or deleted by labelling it")

TWO = config() + "{% if values.extra %}\n" + config("{{ values.extra }}") + "{% endif %}\n"
DIGEST = {"outlast.dev/digest": "0" * 24, "outlast.dev/version": "1.0.0"}


def owner(namespace, name="hello"):
    return {"outlast.dev/namespace": namespace, "outlast.dev/operand": name}


def config_map(name, **metadata):
    return {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name, **metadata}, "data": {"mine": "yes"}}


@pytest.fixture
def labeller(create_tenant):
    """May patch ConfigMaps, and neither get nor delete them."""
    return create_tenant(rules=[{"apiGroups": [""], "resources": ["configmaps"], "verbs": ["patch"]}])


def test_labels_on_anothers_object_get_it_neither_written_nor_deleted(cluster, namespace, labeller, editor, publish):
    for name in ("hello", "unrendered"):
        cluster.create(config_map(name), namespace)
    address = "ConfigMap", "hello", namespace
    with pytest.raises(ApiError, match="only someone who may delete an object"):
        labeller.patch(*address, {"metadata": {"labels": owner(namespace), "annotations": DIGEST}})
    with pytest.raises(ApiError, match="only someone who may delete an object"):
        labeller.patch(*address, {"metadata": {"labels": owner(namespace)}}, manager="outlast")
    labeller.patch(*address, {"metadata": {"labels": owner(namespace)}})
    marks = {"labels": owner(namespace), "annotations": DIGEST}
    editor.patch("ConfigMap", "unrendered", namespace, {"metadata": marks}, manager="kubectl-label")

    hello = labeller.create_operand(publish(TWO, parameters=PARAMETERS))
    hello.wait("Ready", False, "OwnershipConflict", "unknown to its record")
    # Even a perfect forgery comes too late for an object that the record knows to be someone else's.
    editor.apply(config_map("hello", **marks), namespace, manager="outlast")
    hello.next_pass()
    hello.wait("Ready", False, "OwnershipConflict")
    hello.delete(wait=True)
    assert [cluster.get("ConfigMap", name, namespace)["data"] for name in ("hello", "unrendered")] == [
        {"mine": "yes"}
    ] * 2


def test_a_running_operand_takes_no_forgery_and_its_rebuilt_record_nothing_of_another_namespace(
    cluster, namespace, create_namespace, create_tenant, editor, publish
):
    hello = editor.create_operand(publish(TWO, parameters=PARAMETERS))
    hello.wait()
    marks = {"labels": owner(namespace), "annotations": DIGEST}
    editor.apply(config_map("forged", **marks), namespace, manager="outlast")
    hello.patch(values={"extra": "forged"})
    hello.wait("Ready", False, "OwnershipConflict", "unknown to its record")
    cluster.delete("ConfigMap", "forged", namespace)
    hello.patch(values=None)

    stranger = create_tenant("edit", create_namespace("other"))
    stranger.apply(config_map("trap", finalizers=["example.org/never"], **marks), stranger.namespace, manager="outlast")
    lost, mine = record_of(hello), uid(hello.object("ConfigMap"))
    cluster.delete("Secret", lost["metadata"]["name"], "outlast-state")
    eventually(lambda: uid(record_of(hello)) != uid(lost))
    hello.wait()
    hello.next_pass()
    assert "deletionTimestamp" not in cluster.get("ConfigMap", "trap", stranger.namespace)["metadata"]
    assert uid(cluster.get("ConfigMap", "hello", namespace)) == mine
    stranger.patch("ConfigMap", "trap", stranger.namespace, {"metadata": {"finalizers": None}})


def test_an_object_whose_marks_are_changed_is_repaired_and_passes_to_nobody(cluster, namespace, editor, publish):
    hello = editor.create_operand(publish(config("shared")))
    hello.wait()
    rival = editor.create_operand(publish(config("shared", "{greeting: rival}")), "rival")
    rival.wait("Ready", False, "OwnershipConflict")
    for labels in (owner(namespace, "rival"), owner("elsewhere"), dict.fromkeys(owner(""))):
        marks = {"labels": labels, "annotations": dict.fromkeys(DIGEST)}
        editor.patch("ConfigMap", "shared", namespace, {"metadata": marks, "data": {"greeting": "x"}})
        eventually(lambda: hello.object("ConfigMap", "shared")["data"] == {"greeting": "hello"})
        assert owner(namespace).items() <= hello.object("ConfigMap", "shared")["metadata"]["labels"].items()
    hello.wait()
    assert not rival.is_ready()


def test_an_object_that_was_created_again_is_repaired_after_it_loses_every_mark(cluster, namespace, editor, publish):
    hello = editor.create_operand(publish(config()))
    hello.wait()
    editor.delete("ConfigMap", "hello", namespace)
    eventually(lambda: hello.object("ConfigMap"))
    hello.next_pass()
    marks = {"labels": None, "annotations": None}
    editor.patch("ConfigMap", "hello", namespace, {"metadata": marks, "data": {"greeting": "x"}})
    eventually(lambda: cluster.get("ConfigMap", "hello", namespace)["data"] == {"greeting": "hello"})


def test_objects_restored_without_their_record_or_managed_fields_are_taken_back(cluster, namespace, publish, tenant):
    template = publish(config())
    hello = tenant.create_operand(template, deletionPolicy="Orphan")
    hello.wait()
    backup = hello.object("ConfigMap")
    hello.delete(wait=True)
    cluster.delete("Secret", record_of(hello)["metadata"]["name"], "outlast-state")
    cluster.delete("ConfigMap", "hello", namespace)
    kept = {part: backup["metadata"][part] for part in ("name", "labels", "annotations")}
    restored = cluster.create({**backup, "metadata": kept}, namespace)
    tenant.create_operand(template).wait()
    assert uid(hello.object("ConfigMap")) == uid(restored)


def test_labels_in_another_namespace_make_no_orphan(cluster, operator, namespace, create_namespace, token):
    pods = {"metadata": {"labels": {"app": "a"}}, "spec": {"containers": [{"name": "a", "image": "app:1"}]}}
    metadata = {"name": "a", "labels": owner(namespace, token)}
    spec = {"replicas": 0, "selector": {"matchLabels": {"app": "a"}}, "template": pods}
    cluster.create(
        {"apiVersion": "apps/v1", "kind": "Deployment", "metadata": metadata, "spec": spec}, create_namespace("other")
    )
    listed = json.loads(cluster.outlast("list", "-A", "-o", "json", check=False).stdout)["items"]
    assert token not in [row["name"] for row in listed]
