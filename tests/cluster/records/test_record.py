"""A record that is lost, damaged or too new."""

import pytest

from testkit.harness.looking import record_of, uid
from testkit.harness.waiting import eventually
from testkit.sample import APP, CLAIM, PARAMETERS, PASSWORD, config


@pytest.fixture
def template(publish):
    return publish(APP + CLAIM + PASSWORD, parameters=PARAMETERS)


@pytest.fixture
def hello(template, create_operand):
    operand = create_operand(template)
    operand.wait("Ready")
    return operand


def lose_record(hello):
    lost = record_of(hello)
    hello.cluster.delete("Secret", lost["metadata"]["name"], "outlast-state")
    eventually(lambda: uid(record_of(hello)) != uid(lost))


def test_a_lost_record_is_rebuilt_with_the_same_password_version_and_pods(template, hello):
    pods, password = hello.pod_uids(), hello.object("Secret")["data"]
    template.release("2.0.0")
    lose_record(hello)
    hello.reconcile()
    hello.wait("Ready")
    assert (hello.pod_uids(), hello.object("Secret")["data"], hello.installed_version()) == (pods, password, "1.0.0")


def test_a_rebuilt_record_repairs_and_tears_down_without_the_template(cluster, template, hello):
    template.delete()
    hello.wait("Resolved", "False")
    lose_record(hello)
    rules = hello.object("Role")["rules"]
    cluster.delete("Role", "hello", hello.namespace)
    eventually(lambda: hello.object("Role")["rules"] == rules)
    hello.delete(wait=True)
    assert hello.objects("Deployment") == hello.objects("Role") == []


def test_no_new_password_is_made_for_old_data_until_someone_asks(cluster, hello):
    hello.patch(suspend=True)
    hello.wait("Ready")
    cluster.delete("Secret", "hello", hello.namespace)
    lose_record(hello)
    hello.patch(suspend=False)
    hello.wait("Ready", "False", "RecordLost", "outlast rotate")
    assert hello.object("Secret") is None
    cluster.outlast("rotate", "hello", "password", "-n", hello.namespace)
    hello.wait("Ready")
    assert hello.object("Secret")["data"]["password"]


def test_a_secret_planted_in_another_namespace_cannot_choose_the_password(cluster, create_namespace, hello):
    real = hello.object("Secret")
    metadata = {key: real["metadata"][key] for key in ("name", "labels", "annotations")}
    planted = {"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "stringData": {"password": "x" * 24}}
    cluster.apply([planted], create_namespace("zz"))
    lose_record(hello)
    hello.reconcile()
    assert hello.object("Secret")["data"] == real["data"]


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        ({"data": {"data": "bm90IHpsaWI="}}, "is damaged"),
        ({"metadata": {"annotations": {"outlast.dev/format": "99"}}}, "needs a newer outlast"),
    ],
)
def test_an_unreadable_record_is_reported_and_nothing_is_deleted_on_its_account(
    cluster, publish, create_operand, hello, damage, message
):
    pods = hello.pod_uids()
    cluster.patch("Secret", record_of(hello)["metadata"]["name"], "outlast-state", damage)
    damaged = record_of(hello)
    hello.wait("Ready", "False", "RecordLost", message)
    hello.delete(wait=True)
    create_operand(publish(config()), "next-in-the-queue").wait()
    assert hello.pod_uids() == pods and "deletionTimestamp" not in hello.object("Deployment")["metadata"]
    assert record_of(hello) == damaged
    assert "finalizers" not in hello.object("Deployment")["metadata"]
