"""Large templates, and the shipped ones."""

import base64
import gzip

import pytest

from outlast.api import limits
from outlast.authoring.folder import shipped_templates
from testkit.harness.bundles import crd_bundle


def test_a_bundle_of_five_megabytes_installs_and_then_rests(
    cluster, operator, create_operand, namespace, package, token, tmp_path
):
    group = f"{token}.example.org"
    text = crd_bundle(group, 5 * limits.MIB)
    cluster.outlast("init", str(tmp_path / package), "--from", "-", input=text)
    cluster.outlast("publish", str(tmp_path / package), "--allow-namespace", namespace)
    assert "manifestsGzip" in cluster.get("OperandTemplate", f"{package}-0.1.0")["spec"]
    hello = create_operand(package)
    names = [f"big{n}s.{group}" for n in range(text.count("kind: CustomResourceDefinition"))]
    try:
        hello.wait(timeout=300)  # its namespace rests after each large call, while other tests are about
        assert sorted(obj["name"] for obj in hello.status()["objects"]) == sorted(names)
        assert cluster.get("CustomResourceDefinition", names[-1])
        operator.settle(namespace)
        hello.reconcile()
        assert [write for write in operator.writes() if write.name in names] == []
        hello.delete(wait=True)
    finally:
        for name in names:
            cluster.delete("CustomResourceDefinition", name)


@pytest.mark.parametrize(
    ("packed", "message"),
    [(gzip.compress(b"#" * 64 * limits.MIB), "expands past the limit of 8 MiB"), (b"text", "is not gzipped")],
    ids=["bomb", "no gzip"],
)
def test_a_bad_gzip_is_refused_and_what_runs_stays(publish, create_operand, package, packed, message):
    publish("{apiVersion: v1, kind: ConfigMap, metadata: {name: hello}}", package=package)
    hello = create_operand(package, version="*")
    hello.wait()
    before = hello.object("ConfigMap")
    bad = publish(None, "1.1.0", package, manifestsGzip=base64.b64encode(packed).decode())
    bad.wait("Ready", False, "InvalidTemplate", message)
    hello.wait("Ready", False, message=message)
    assert (hello.installed_version(), hello.object("ConfigMap")) == ("1.0.0", before)


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("web-service", {"env": {"N": 1}, "files": {"a": "b"}, "secretEnv": {"P": "x"}}),
        ("node-agent", {}),
        ("controller", {"clusterRules": [{"apiGroups": [""], "resources": ["nodes"], "verbs": ["list"]}]}),
        ("admission-controller", {"webhook": {"namespaceLabels": {"no": "such"}}, "teardown": {"args": ["a"]}}),
    ],
)
def test_a_shipped_template_is_admitted_as_restricted(publish, create_operand, create_namespace, name, values):
    namespace = create_namespace(labels={"pod-security.kubernetes.io/enforce": "restricted"})
    [spec] = [template.wire() for template in shipped_templates() if template.package == name]
    template = publish(**spec | {"package": None, "allowedNamespaces": [namespace]})
    hello = create_operand(template, namespace=namespace, values={"image": "app", **values})
    hello.wait()
    assert hello.pods()
    hello.delete(wait=True)
