import pytest

from outlast.decisions.health.builtin import assess, is_available
from outlast.decisions.health.causes import cause, trim_pod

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


def pod(name="web-1", phase="Running", conditions=(), field="containerStatuses", **container):
    return trim_pod(
        {
            "metadata": {"name": name, "uid": name, "creationTimestamp": "2026-01-01T10:00:00Z"},
            "spec": {"restartPolicy": "Always"},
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
