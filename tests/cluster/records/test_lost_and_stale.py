"""A record that is lost, or older than what runs, must cost neither a workload nor a password."""

import pytest

from testkit.harness.looking import history, image_of, record_of, runs, secret_value, uid
from testkit.harness.waiting import eventually
from testkit.sample import PARAMETERS, app, config, secret, workload


def lose_record(operand):
    lost = record_of(operand)
    operand.cluster.delete("Secret", lost["metadata"]["name"], "outlast-state")
    eventually(lambda: uid(record_of(operand)) != uid(lost))
    operand.next_pass()


def put_back(cluster, backup):
    name = backup["metadata"]["name"]
    cluster.patch("Secret", name, "outlast-state", {"data": backup["data"]}, manager="kubectl-replace")


def test_nothing_is_pruned_until_a_rendered_revision_is_healthy(cluster, publish, create_operand, create_namespace):
    other = create_namespace("other")
    far = workload(name="far").replace('name: "far",', f'name: "far", namespace: {other},', 1)
    template = publish(app() + far, parameters=PARAMETERS, targetNamespaces=[other], allowedNamespaces=["*"])
    hello = create_operand(template)
    hello.wait()
    before = uid(cluster.get("Deployment", "far", other))
    hello.patch(values={"replicas": "three"})
    hello.wait("Ready", False, "InvalidValues")
    lose_record(hello)
    hello.patch(values=None)
    hello.wait()
    assert uid(cluster.get("Deployment", "far", other)) == before


def test_a_password_that_was_kept_in_a_target_namespace_stays(cluster, publish, create_operand, create_namespace):
    other = create_namespace("other")
    place = f'", namespace: {other}, annotations: {{outlast.dev/keep: "true"}}}}\nstringData'
    template = publish(secret("a").replace('"}\nstringData', place), targetNamespaces=[other], allowedNamespaces=["*"])
    hello = create_operand(template)
    hello.wait()
    password = cluster.get("Secret", "hello", other)["data"]
    hello.delete(wait=True)
    create_operand(template).wait()
    assert cluster.get("Secret", "hello", other)["data"] == password


def test_a_malformed_rotation_on_a_lost_record_is_a_condition(publish, create_operand):
    hello = create_operand(publish(app() + secret("password"), parameters=PARAMETERS))
    hello.wait()
    password = secret_value(hello, "password")
    hello.annotate({"outlast.dev/rotate": "now"})
    lose_record(hello)
    hello.wait("Ready", False, "InvalidValues", "outlast.dev/rotate")
    hello.annotate({"outlast.dev/rotate": None})
    hello.wait()
    assert secret_value(hello, "password") == password


@pytest.mark.parametrize("operand_is_new", [False, True])
def test_a_record_from_an_old_backup_changes_no_password(cluster, publish, create_operand, operand_is_new):
    first = publish(app() + secret("a"), parameters=PARAMETERS)
    hello = create_operand(first, version="*", deletionPolicy="Orphan")
    hello.wait()
    backup, oldest = record_of(hello), secret_value(hello, "a")
    first.release("1.1.0", app("app:2") + secret("a", "b"))
    eventually(lambda: runs(hello, "1.1.0"))
    hello.annotate({"outlast.dev/rotate": '{"a": "1"}'})
    eventually(lambda: secret_value(hello, "a") != oldest and history(hello)[0] == ("1.1.0", "Healthy"))
    in_use, pods = hello.object("Secret")["data"], hello.settled_pod_uids()
    if operand_is_new:  # so that no status tells of the later revisions
        hello.delete(wait=True)
    put_back(cluster, backup)
    if operand_is_new:
        hello = create_operand(first, version="*", annotations={"outlast.dev/rotate": '{"a": "1"}'})
    eventually(lambda: record_of(hello)["data"] != backup["data"] and runs(hello, "1.1.0"))
    assert (hello.settled_pod_uids(), hello.object("Secret")["data"]) == (pods, in_use)
    eventually(lambda: any("older than what runs" in event["message"] for event in hello.events()))


def test_a_record_lost_during_a_bad_upgrade_leaves_nothing_to_go_back_to(publish, create_operand):
    first = publish(app(), parameters=PARAMETERS)
    hello = create_operand(first, version="*")
    hello.wait()
    first.release("1.1.0", app("slow"))
    eventually(lambda: image_of(hello) == "slow")
    lose_record(hello)
    hello.patch(timeout="1s", values={"image": "crash"})
    hello.wait("Ready", False, "TimedOut", "nothing to go back to")
    assert ("1.1.0", "Healthy") not in history(hello)


def test_a_teardown_from_an_old_backup_leaves_nothing_behind(cluster, publish, create_operand):
    first = publish(config())
    hello = create_operand(first, version="*")
    hello.wait()
    backup = record_of(hello)
    first.release("1.1.0", config() + config("later"))
    eventually(lambda: runs(hello, "1.1.0"))
    hello.delete()
    hello.wait("Ready", False, "TearingDown")
    put_back(cluster, backup)
    eventually(hello.is_gone)
    assert hello.objects("ConfigMap") == []
