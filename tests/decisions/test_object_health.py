import base64

import pytest

from outlast.api.times import epoch_of
from outlast.decisions.health import causes
from outlast.decisions.health.builtin import assess, awaiting_status, is_available
from outlast.decisions.health.causes import trim_pod, why_unbound
from outlast.decisions.health.last_words import LastWords, last_words, quoted, secret_texts
from outlast.decisions.health.verdict import stuck_pods

API = {
    "Job": "batch/v1",
    "Widget": "example.org/v1",
    "CustomResourceDefinition": "apiextensions.k8s.io/v1",
    **dict.fromkeys(("Deployment", "StatefulSet", "DaemonSet"), "apps/v1"),
}


def live(kind, spec=None, metadata=None, **status):
    metadata = {"name": "x", "namespace": "ns", "generation": 2, **(metadata or {})}
    status = {"observedGeneration": 2, **status}
    return {"apiVersion": API.get(kind, "v1"), "kind": kind, "metadata": metadata, "spec": spec or {}, "status": status}


def holds(type, status="True", **more):
    return [{"type": type, "status": status, **more}]


ONE = {"replicas": 1, "updatedReplicas": 1, "availableReplicas": 1}
STALE = {**ONE, "updatedReplicas": 0}
PROVISIONING = {"annotations": {"volume.kubernetes.io/storage-provisioner": "csi"}}
CASES = {
    "Healthy": [
        live("Deployment", **ONE),
        live("Deployment", {"replicas": 0}),
        live("StatefulSet", {"updateStrategy": {"type": "OnDelete"}}, **STALE),
        live("StatefulSet", {"updateStrategy": {"rollingUpdate": {"partition": 1}}}, **STALE),
        live("DaemonSet", desiredNumberScheduled=0),
        live("Job", conditions=holds("Complete")),
        live("Job", metadata={"deletionTimestamp": "now"}, conditions=holds("Complete")),
        live("Pod", phase="Succeeded"),
        live("PersistentVolumeClaim", phase="Pending"),
        live("Service", {"type": "LoadBalancer"}),
        live("Widget"),
        live("Widget", conditions=holds("Ready")),
        live("Widget", observedGeneration="a hash", conditions="not a list"),
    ],
    "Progressing": [
        live("Deployment", observedGeneration=1, **ONE),
        live("Deployment", **{**ONE, "replicas": 2}),
        live("Deployment", **STALE),
        live("Deployment", metadata={"deletionTimestamp": "now"}, **ONE),
        live("StatefulSet", **STALE),
        live("DaemonSet", desiredNumberScheduled=2, updatedNumberScheduled=2, numberAvailable=1),
        live("Job", active=1),
        live("PersistentVolumeClaim", metadata=PROVISIONING, phase="Pending"),
        live("CustomResourceDefinition"),
        live("Widget", observedGeneration=1, conditions=holds("Ready")),
        live("Widget", conditions=holds("Ready", observedGeneration=1)),
        live("Widget", conditions=holds("Ready", "Unknown")),
        live("Widget", conditions=holds("Reconciling")),
    ],
    "Unhealthy": [
        live("Deployment", conditions=holds("Progressing", "False", reason="ProgressDeadlineExceeded")),
        live("Deployment", conditions=holds("ReplicaFailure", message="exceeded quota")),
        live("Job", conditions=holds("Failed")),
        live("PersistentVolumeClaim", phase="Lost"),
        live("CustomResourceDefinition", conditions=holds("NamesAccepted", "False")),
        live("Widget", conditions=holds("Stalled")),
    ],
}


@pytest.mark.parametrize(("state", "obj"), [(state, obj) for state, objects in CASES.items() for obj in objects])
def test_an_object_is_judged_by_its_kind_and_named(state, obj):
    health = assess(obj)
    assert health.state == state
    assert health.message.startswith(f"{obj['kind']} ns/x ") == (state != "Healthy")


def test_one_pod_makes_a_workload_available():
    assert is_available(live("Deployment", {"replicas": 3}, availableReplicas=1))
    assert not is_available(live("Deployment"))
    assert not is_available(live("DaemonSet", observedGeneration=0))


CREATED = epoch_of("2026-01-01T10:00:00Z")
NOW = CREATED + 60


def cause(pods, events, now=NOW):
    return causes.cause(pods, events, now)


def pod(name="web-1", phase="Running", conditions=(), field="containerStatuses", policy="Always", **container):
    return trim_pod(
        {
            "metadata": {"name": name, "uid": name, "creationTimestamp": "2026-01-01T10:00:00Z"},
            "spec": {"restartPolicy": policy},
            "status": {
                "phase": phase,
                "conditions": conditions,
                field: [{"name": "main", "image": "a:1", **container}],
            },
        }
    )


def event(reason, message, at="11", **about):
    return {"reason": reason, "message": message, "lastTimestamp": f"2026-01-01T{at}:00:00Z", "involvedObject": about}


def test_an_image_that_cannot_be_pulled_reads_the_same_at_every_try():
    tries = [pod(state={"waiting": {"reason": r, "message": r}}) for r in ("ErrImagePull", "ImagePullBackOff")]
    assert {cause([each], []).message for each in tries} == {"Pod web-1: container main cannot pull image a:1"}


def test_a_crash_loop_reads_the_same_all_the_way_round_and_hides_the_output():
    ended = {"terminated": {"exitCode": 137, "reason": "OOMKilled", "message": "password=hunter2"}}
    states = [ended, {"waiting": {"reason": "CrashLoopBackOff"}}, {"running": {}}]
    messages = {
        cause([pod(state=state, lastState=ended, restartCount=n)], []).message for n, state in enumerate(states)
    }
    assert messages == {"Pod web-1: container main is crashing with exit code 137 (OOMKilled)"}


def test_the_most_telling_cause_wins_in_any_order():
    pods = [
        pod("a", state={"running": {}}),
        pod("b", field="initContainerStatuses", state={"terminated": {"exitCode": 1}}),
    ]
    assert cause(pods, []) == cause(reversed(pods), [])
    assert (cause(pods, []).state, cause(pods, []).message[:5]) == ("Unhealthy", "Pod b")
    assert cause(pods[:1], []).state == "Progressing"


def test_ready_and_evicted_pods_are_no_cause():
    ended = {"terminated": {"exitCode": 1}}
    assert cause([pod(conditions=holds("Ready"), lastState=ended), pod(phase="Failed", state=ended)], []) is None


def test_an_unschedulable_pod_says_what_it_lacks():
    why = "0/3 nodes are available: 3 Insufficient cpu."
    stuck = pod(conditions=holds("PodScheduled", "False", reason="Unschedulable", message=f"{why} preemption: no"))
    assert cause([stuck], []).message == f"Pod web-1: unschedulable: {why}"


def test_a_missing_volume_is_named_for_its_own_pod_only():
    events = [event("FailedMount", 'secret "tls" not found', uid="web-1")]
    assert 'secret "tls" not found' in cause([pod(phase="Pending")], events).message
    assert cause([pod("other", phase="Pending")], events) is None


def test_a_quota_counts_until_a_pod_has_been_created_since():
    text = 'Error creating: pods "db-x7k" is forbidden: exceeded quota: small, requested: pods=1, used: pods=2'
    refused = event("FailedCreate", text, kind="DaemonSet", name="db")
    assert cause([], [refused]).message == "DaemonSet db cannot create pods: exceeded quota: small, requested: pods=1"
    assert cause([pod()], [event("FailedCreate", text, at="09")]) is None


DONE = {"terminated": {"exitCode": 0, "reason": "Completed"}}
RUNNING = {"running": {"startedAt": "2026-01-01T10:00:10Z"}}
CRASHED = {"terminated": {"exitCode": 1, "finishedAt": "2026-01-01T10:00:00Z"}}


@pytest.mark.parametrize(
    ("subject", "now", "is_crash"),
    [
        (pod(policy="Never", state=DONE), NOW, False),
        (pod(policy="OnFailure", state=DONE), NOW, False),
        (pod(field="initContainerStatuses", state=DONE), NOW, False),
        (pod(state=DONE), NOW, True),
        (pod(state={"waiting": {"reason": "CrashLoopBackOff"}}, lastState=CRASHED), NOW + 3600, True),
        (pod(state=RUNNING, lastState=CRASHED), NOW, True),
        (pod(state=RUNNING, lastState=CRASHED), NOW + 3600, False),
        (
            pod(state=RUNNING, lastState={"terminated": {"exitCode": 1, "finishedAt": "0000-01-01T00:00:00Z"}}),
            NOW,
            False,
        ),
        (
            pod(
                state=RUNNING,
                lastState=CRASHED,
                conditions=holds("Ready", "False", lastTransitionTime="2026-01-01T10:00:50Z"),
            ),
            NOW,
            False,
        ),
    ],
)
def test_only_a_container_that_keeps_ending_when_it_should_not_is_crashing(subject, now, is_crash):
    found = cause([subject], [], now)
    assert (found is not None and found.state == "Unhealthy") == is_crash


@pytest.mark.parametrize(
    ("waiting", "events"),
    [
        (pod(phase="Pending", conditions=holds("PodScheduled", "False", reason="Unschedulable")), []),
        (pod(phase="Pending"), [event("FailedAttachVolume", "it is attached to another node", uid="web-1")]),
    ],
)
def test_a_pod_that_waits_for_a_node_or_a_volume_is_progressing_until_it_has_waited_too_long(waiting, events):
    found = causes.cause([waiting], events, NOW, patience=300)
    assert (found.state, found.until) == ("Progressing", CREATED + 300)
    late = causes.cause([waiting], events, found.until, patience=300)
    assert (late.state, late.message, late.until) == ("Unhealthy", found.message, None)
    assert cause([waiting, pod("z", state=CRASHED)], events).state == "Unhealthy"


def test_a_new_custom_resource_waits_a_little_for_its_first_status():
    new = live("Widget", metadata={"creationTimestamp": "2026-01-01T10:00:00Z"}) | {"status": None}
    assert awaiting_status(new, CREATED + 1, 600).until == CREATED + 10
    assert awaiting_status(new, CREATED + 1, 4).until == CREATED + 2
    assert awaiting_status(new, CREATED + 10, 600) is None
    assert awaiting_status(new, CREATED - 3600, 600) is None
    assert awaiting_status(new | {"status": {"phase": "Up"}}, CREATED + 1, 600) is None


def test_an_unbound_claim_says_whether_anything_can_bind_it():
    assert why_unbound([event("WaitForFirstConsumer", "no pod yet")]).state == "Progressing"
    assert (
        why_unbound([event("WaitForFirstConsumer", "", at="09"), event("ProvisioningFailed", "")]).state == "Unhealthy"
    )


@pytest.mark.parametrize(
    ("template", "state", "has_served", "strategy", "is_stuck"),
    [
        ("between", RUNNING, True, {}, True),
        ("new", CRASHED, False, {}, False),
        ("old", RUNNING, False, {}, True),
        ("old", RUNNING, True, {}, False),
        ("old", CRASHED, True, {}, True),
        ("old", CRASHED, True, {"rollingUpdate": {"partition": 2}}, False),
        ("old", CRASHED, True, {"type": "OnDelete"}, False),
    ],
)
def test_a_stateful_set_is_stuck_on_an_outdated_pod_that_cannot_serve(template, state, has_served, strategy, is_stuck):
    workload = live("StatefulSet", {"updateStrategy": strategy}, currentRevision="old", updateRevision="new")
    unready = pod(state=state)
    unready["metadata"]["labels"] = {"controller-revision-hash": template}
    assert stuck_pods(workload, [unready], NOW, has_served=has_served) == [unready] * is_stuck


def test_the_last_words_are_those_of_the_container_that_failed_last():
    def ended(name, code, at, message=None):
        return pod(name, state={"terminated": {"exitCode": code, "finishedAt": at, "message": message}})

    pods = [ended("a", 1, "1", "first"), ended("b", 2, "2", "second"), ended("sidecar", 143, "3"), ended("d", 0, "4")]
    assert quoted(last_words(pods), []) == "Pod b: container main failed with exit code 2: second"
    assert last_words(pods[3:]) is None


SECRET = {
    "data": {"a": base64.b64encode(b"p@ss w/rd").decode(), "b": base64.b64encode(b"first line\nsecond line").decode()}
}


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("cannot log in with p@ss w/rd", "cannot log in with <hidden>"),
        ("sent p%40ss%20w%2Frd", "sent <hidden>"),
        ("cut off: second line", "cut off: <hidden>"),
        ("postgres://app:unknown@db/x refused", "postgres://app:<hidden>@db/x refused"),
        ('DB_PASSWORD=abc {"token": "a b"} Bearer xyz', 'DB_PASSWORD=<hidden> {"token": <hidden>} Bearer <hidden>'),
        ("invalid token: expired", "invalid token: expired"),
        ("two\r\nlines \x1b[31m", "two lines [31m"),
        ("a" * 95 + "p@ss w/rd" + "b" * 3000, "a" * 95 + "<hidd ... " + "b" * 200),
    ],
)
def test_a_termination_message_is_one_short_line_without_secrets(text, shown):
    assert quoted(LastWords("it failed", text), secret_texts([SECRET])) == f"it failed: {shown}"
