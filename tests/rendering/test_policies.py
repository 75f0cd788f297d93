"""What policies do to a render: values between the template's and the tenant's, patches, mirrors and pull secrets."""

import pytest

from outlast.api.errors import InvalidValues
from outlast.rendering.policies import mirrored
from outlast.rendering.request import SourcedValue
from testkit.sample import job, workload

SCHEMA = {
    "properties": {
        "replicas": {"type": "integer", "default": 1, "x-renamed-from": "count"},
        "limits": {
            "type": "object",
            "default": {"cpu": "1", "memory": "1Gi"},
            "properties": {"cpu": {"type": "string"}, "memory": {"type": "string"}},
        },
    }
}
LIMITS = SCHEMA["properties"]["limits"]["default"]


@pytest.mark.parametrize(
    ("offered", "given", "sourced", "expected"),
    [
        ([{"replicas": 2, "unknown": 1}], {}, [], (2, LIMITS)),
        ([{"replicas": 2}, {"replicas": 3}], {}, [], (3, LIMITS)),
        ([{"replicas": 2}], {"replicas": 4}, [], (4, LIMITS)),
        ([{"replicas": 2}], {"count": 4}, [], (4, LIMITS)),
        ([{"count": 2}], {}, [], (2, LIMITS)),
        ([{"replicas": 2}], {}, [SourcedValue("replicas", "5", False)], (5, LIMITS)),
        ([{"replicas": 2}], {}, [SourcedValue(".", "replicas: 6", False)], (6, LIMITS)),
        ([{"limits": {"cpu": "2", "gpu": 1}}], {}, [], (1, {"cpu": "2", "memory": "1Gi"})),
        ([{"limits": {"cpu": "2"}}], {"limits": {"memory": "2Gi"}}, [], (1, {"cpu": "2", "memory": "2Gi"})),
    ],
)
def test_values_lie_between_the_templates_and_the_tenants(fields, offered, given, sourced, expected):
    policies = [{"values": values} for values in offered]
    values = fields("seen: {{ values }}", given, sourced=sourced, parameters=SCHEMA, policies=policies)["seen"]
    assert (values["replicas"], values["limits"]) == expected


def test_a_value_of_the_wrong_type_is_refused(fields):
    with pytest.raises(InvalidValues, match=r"values\.replicas"):
        fields("a: 1", parameters=SCHEMA, policies=[{"values": {"replicas": "three"}}])


def test_patches_come_after_the_tenants_on_any_path_and_what_they_add_is_mirrored(rendering):
    def adding(field, value, kind="Deployment"):
        return {
            "target": {"kind": kind},
            "patch": [{"op": "add", "path": f"/spec/template/spec/{field}", "value": value}],
        }

    patches = [
        adding("priorityClassName", "policy"),
        adding("containers/-", {"name": "agent", "image": "agent:1"}),
        adding("hostPID", True, "DaemonSet"),
    ]
    policies = [{"images": [{"from": "docker.io", "to": "m.example"}]}, {"patches": patches}]
    own = [adding("priorityClassName", "tenant")]
    [deployment] = rendering(workload(image="app:1", replicas=1), patches=own, policies=policies).objects
    pod = deployment["spec"]["template"]["spec"]
    assert (pod["priorityClassName"], "hostPID" in pod) == ("policy", False)
    assert [each["image"] for each in pod["containers"]] == ["m.example/library/app:1", "m.example/library/agent:1"]


@pytest.mark.parametrize("field", ["serviceAccountName", "serviceAccount"])
def test_pull_secrets_are_added_to_those_that_a_pod_has_or_would_have_got(rendering, field):
    account = "---\n{apiVersion: v1, kind: ServiceAccount, metadata: {name: own}, imagePullSecrets: [{name: theirs}]}\n"
    named = job("a", "app", pod="imagePullSecrets: [{name: mirror}, {name: first}]")
    manifests = named + job("b", "app", pod=f"{field}: own") + account
    *jobs, _ = rendering(manifests, policies=[{"imagePullSecrets": ["mirror"]}]).objects
    found = [[secret["name"] for secret in each["spec"]["template"]["spec"]["imagePullSecrets"]] for each in jobs]
    assert found == [["mirror", "first"], ["theirs", "mirror"]]


@pytest.mark.parametrize(
    ("image", "expected"),
    [
        ("nginx:1", "m.example/hub/library/nginx:1"),
        ("bitnami/redis@sha256:ab", "m.example/hub/bitnami/redis@sha256:ab"),
        ("index.docker.io/nginx", "m.example/hub/library/nginx"),
        ("registry-1.docker.io/bitnami/redis:7", "m.example/hub/bitnami/redis:7"),
        ("busybox:1", "m.example/box:1"),
        ("ghcr.io/acme/app:1", "m.example/acme/app:1"),
        ("ghcr.io/acme-labs/app:1", None),
        ("docker.io.example.org/app", None),
        ("localhost/app", None),
        ("quay.io:5000/app", None),
        ("quay.io/app", "quay.io/copies/app"),
        ("quay.io/copies/app", None),
    ],
)
def test_the_longest_prefix_of_whole_steps_names_the_mirror(image, expected):
    mirrors = {
        "docker.io": "m.example/hub",
        "docker.io/library/busybox": "m.example/box",
        "ghcr.io/acme": "m.example/acme",
        "quay.io": "quay.io/copies",
    }
    assert mirrored(image, mirrors) == (expected or image)
