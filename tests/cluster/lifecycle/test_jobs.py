"""A migration that fails can be debugged, and one that has finished is left alone."""

import pytest

from testkit.harness.looking import history, image_of, runs, uid
from testkit.harness.waiting import eventually
from testkit.sample import PARAMETERS, PASSWORD, app, config, job

FIRST = '{outlast.dev/phase: "-1"}'


def pods_of_job(hello, name="migrate"):
    return hello.cluster.list("Pod", hello.namespace, f"job-name={name}")


def fail_with(hello, message):
    """Play the kubelet, for the one pod that is still running."""
    [pod] = eventually(lambda: [pod for pod in pods_of_job(hello) if pod["status"]["phase"] == "Running"])
    [container] = pod["status"]["containerStatuses"]
    ended = {**container, "state": {"terminated": {"exitCode": 7, "reason": "Error", "message": message}}}
    status = {"phase": "Failed", "containerStatuses": [ended]}
    hello.cluster.patch("Pod", pod["metadata"]["name"], hello.namespace, {"status": status}, subresource="status")
    return uid(pod)


@pytest.mark.parametrize("before", ["", job(image="migrate:1", annotations=FIRST)], ids=["new", "changed"])
def test_a_failed_migration_rolls_back_at_once_and_stays_until_the_next_revision(
    cluster, operator, namespace, publish, create_operand, before
):
    cluster.apply("{apiVersion: v1, kind: Secret, metadata: {name: mine}, stringData: {key: not-outlasts}}", namespace)
    template = publish(app(more=PASSWORD) + before, parameters=PARAMETERS)
    hello = create_operand(template, version="*")
    hello.wait()
    mounts = "volumes: [{name: mine, secret: {secretName: mine}}]"
    migration = job(image="slow", annotations=FIRST, spec="ttlSecondsAfterFinished: 0", pod=mounts)
    template.release("1.1.0", app("app:2", PASSWORD) + migration)
    password = hello.object("Secret")["data"]["password"]
    pod = fail_with(hello, f"column users.age exists\nlogged in with {password} and not-outlasts")
    said = hello.wait("Stalled", True, "RolledBack", "1.0.0 runs as before")["message"]
    assert "exit code 7: column users.age exists logged in with <hidden> and <hidden>" in said
    assert image_of(hello) == "app:1"
    hello.next_pass()
    assert [uid(each) for each in pods_of_job(hello)] == [pod]
    assert "deletionTimestamp" not in hello.object("Job", "migrate")["metadata"]
    operator.settle(namespace)

    hello.reconcile()
    assert fail_with(hello, "the second try") != pod
    hello.wait("Stalled", True, "RolledBack", "the second try")
    template.release("1.2.0", app("app:3", PASSWORD) + before)
    eventually(lambda: runs(hello, "1.2.0") and hello.object("Job", "migrate") is None)


def test_a_first_install_stalls_as_soon_as_its_job_has_failed(publish, create_operand):
    hello = create_operand(publish(job(image="crash", annotations=FIRST) + config()))
    hello.wait("Stalled", True, "Unhealthy", "failed with exit code 3")
    assert history(hello) == [("1.0.0", "Failed")]


def test_a_finished_job_is_ready_while_it_is_cleaned_away_and_shown_as_gone(
    cluster, namespace, publish, create_operand
):
    hello = create_operand(publish(job(image="migrate:1")))
    since = hello.wait()["lastTransitionTime"]
    cluster.patch("Job", "migrate", namespace, {"metadata": {"finalizers": ["example.org/slow"]}})
    cluster.delete("Job", "migrate", namespace, propagation="Foreground")  # as the TTL controller does
    hello.next_pass()
    assert hello.is_ready()
    cluster.patch("Job", "migrate", namespace, {"metadata": {"finalizers": None}})
    eventually(lambda: hello.object("Job", "migrate") is None)
    assert (
        "- Job migrate  succeeded, and has been deleted" in cluster.outlast("status", "hello", "-n", namespace).stdout
    )
    assert hello.condition("Ready")["lastTransitionTime"] == since
    assert [event for event in hello.events() if event["type"] == "Warning"] == []


@pytest.mark.parametrize("image", ["migrate:1", "migrate:2"], ids=["same", "changed"])
def test_an_ejected_job_is_adopted_as_finished_unless_it_has_changed(
    cluster, namespace, publish, create_operand, image
):
    template = publish(job(), parameters=PARAMETERS)
    hello = create_operand(template, values={"image": "migrate:1"})
    hello.wait()
    ran = uid(hello.object("Job", "migrate"))
    cluster.outlast("eject", "hello", "-n", namespace, "--yes")
    again = create_operand(template, adopt=True, values={"image": image})
    again.wait()
    assert (uid(again.object("Job", "migrate")) == ran) == (image == "migrate:1")
