"""The stand-in gives the real workload controllers what they need from a kubelet."""

import pytest

from testkit.harness.waiting import eventually


def test_a_slow_deployment_is_available_only_once_released(cluster, namespace):
    cluster.kubectl("-n", namespace, "create", "deployment", "web", "--image=slow")
    eventually(lambda: cluster.list("Pod", namespace)[0]["status"]["phase"] == "Running")
    assert "readyReplicas" not in cluster.get("Deployment", "web", namespace)["status"]
    cluster.release_pods(namespace)
    eventually(lambda: cluster.get("Deployment", "web", namespace)["status"]["readyReplicas"] == 1)
    cluster.delete("Deployment", "web", namespace)
    eventually(lambda: not cluster.list("Pod", namespace))


@pytest.mark.parametrize(("image", "count"), [("fine", "succeeded"), ("crash", "failed")])
def test_a_job_ends_as_its_image_says(cluster, namespace, image, count):
    cluster.kubectl("-n", namespace, "create", "job", "once", f"--image={image}")
    eventually(lambda: cluster.get("Job", "once", namespace)["status"][count] >= 1)
