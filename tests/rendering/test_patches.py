import pytest

from outlast.api.errors import RenderFailed

MANIFESTS = """
{% for name in ["a", "b"] %}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: {{ name }}, annotations: {outlast.dev/phase: "1"}}
spec:
  selector: {}
  template:
    spec:
      containers: [{name: main, image: i}]
{% endfor %}
---
{apiVersion: v1, kind: Secret, metadata: {name: s}, stringData: {password: hunter2}}
"""
POD = "/spec/template/spec"


@pytest.fixture
def patched(rendering):
    def run(*operations, target=None, **fields):
        patch = {"target": target or {"kind": "Deployment"}, "patch": list(operations)}
        return rendering(MANIFESTS, patches=[patch], **fields).objects

    return run


def add(path, value):
    return {"op": "add", "path": path, "value": value}


def test_scheduling_and_resources_are_patchable_by_default(patched):
    resources = {"limits": {"cpu": 1}}
    operations = (add(f"{POD}/tolerations", []), add(f"{POD}/tolerations/-", {"key": "k"}))
    for deployment in patched(*operations, add(f"{POD}/containers/0/resources", resources))[:2]:
        pod = deployment["spec"]["template"]["spec"]
        assert (pod["tolerations"], pod["containers"][0]["resources"]) == ([{"key": "k"}], resources)


def test_a_patch_changes_only_its_target_and_only_this_render(patched, rendering):
    a, b, _ = patched(
        add("/spec/replicas", 3), target={"kind": "Deployment", "name": "b"}, patchable=["/spec/replicas"]
    )
    assert ("replicas" in a["spec"], b["spec"]["replicas"]) == (False, 3)
    assert "replicas" not in rendering(MANIFESTS).objects[1]["spec"]


@pytest.mark.parametrize(
    ("operation", "message"),
    [
        (add(f"{POD}/hostNetwork", True), "hostNetwork is not patchable"),
        (add(f"{POD}/containers/0", {"resources": {}}), "containers/0 is not patchable"),
        (add(POD, {}), "spec is not patchable"),
        (add("", {}), "the whole object is not patchable"),
        (add(f"{POD}/tolerationsX", []), "is not patchable"),
        ({"op": "move", "from": f"{POD}/containers", "path": f"{POD}/tolerations"}, r"\.from: .* is not patchable"),
        ({"op": "test", "path": f"{POD}/containers/0/image", "value": "i"}, "is not patchable"),
        ({"op": "copy", "path": f"{POD}/tolerations"}, r"\.from: required"),
        (add("spec/replicas", 1), "is not a JSON pointer"),
        (add(f"{POD}/nodeSelector/~9", "a"), "is not a JSON pointer"),
        (add(f"{POD}/nodeSelector/disk", "ssd"), "its parent does not exist in Deployment team/a"),
        (add(f"{POD}/containers/7/resources", {}), "its parent does not exist"),
        (add(f"{POD}/containers/-/resources", {}), "its parent does not exist"),
        ({"op": "remove", "path": f"{POD}/affinity"}, "it does not exist"),
        (add(f"{POD}/affinity", "near"), "affinity: expected a mapping"),
    ],
)
def test_a_bad_patch_is_refused_with_its_cause(patched, operation, message):
    with pytest.raises(RenderFailed, match=rf"^spec\.patches\[0\].*{message}"):
        patched(operation)


@pytest.mark.parametrize(
    "operation",
    [
        add("/metadata/name", "other"),
        add("/metadata/namespace", "kube-system"),
        add("/kind", "StatefulSet"),
        add("/metadata/annotations/outlast.dev~1keep", "true"),
        add("/metadata/labels", {"outlast.dev/operand": "other"}),
        {"op": "remove", "path": "/metadata/annotations"},
    ],
)
def test_no_patch_changes_identity_or_what_steers_outlast(patched, operation):
    with pytest.raises(RenderFailed, match="a patch may not change"):
        patched(operation, patchable=["/*"])


@pytest.mark.parametrize("operation", [add("/data/a/b", ""), {"op": "test", "path": "/data/password", "value": ""}])
def test_a_failing_patch_does_not_quote_a_secret(patched, operation):
    with pytest.raises(RenderFailed, match="Secret team/s") as failure:
        patched(operation, target={"kind": "Secret"}, patchable=["/data"])
    assert "aHVudGVy" not in str(failure.value)


def test_a_patch_without_a_target_is_refused(patched):
    with pytest.raises(RenderFailed, match="renders no Deployment c"):
        patched(target={"kind": "Deployment", "name": "c"})
