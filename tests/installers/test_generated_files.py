"""The installers say the same thing, by the word of the real helm and kustomize."""

import json
import re
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest
import yaml

from outlast.installers.access import access
from outlast.installers.manager import crds, manager, namespace_object
from testkit.clusters.tools import tool
from testkit.harness.olm import read_bundle

ROOT = Path(__file__).resolve().parents[2]
CHART = ROOT / "config" / "helm"


def run(*command):
    return subprocess.run([str(word) for word in command], capture_output=True, text=True, cwd=ROOT)


def generate(*arguments):
    return run(sys.executable, "-m", "tools.generate", *arguments)


def helm_template(*arguments, namespace="outlast-system"):
    return run(tool("helm"), "template", "outlast", CHART, "-n", namespace, "--kube-version", "1.30.0", *arguments)


def parsed(finished):
    assert finished.returncode == 0, finished.stderr
    return by_name(filter(None, yaml.safe_load_all(finished.stdout)))


def by_name(objects):
    return {(each["kind"], each["metadata"]["name"]): each for each in objects}


def test_the_check_passes_only_while_the_files_are_current(tmp_path):
    current = generate("--check")
    assert current.returncode == 0, current.stderr

    assert generate("--root", tmp_path).returncode == 0
    (tmp_path / "config/rbac/access.yaml").write_text("edited")
    (tmp_path / "config/helm/templates/left-over.yaml").write_text("")
    stale = generate("--root", tmp_path, "--check")
    assert stale.returncode == 1
    assert stale.stderr.endswith("update config/helm/templates/left-over.yaml, config/rbac/access.yaml\n")


def test_another_image_reaches_every_installer(tmp_path):
    assert generate("--root", tmp_path, "--image", "registry.example/outlast:7").returncode == 0
    texts = {path.name: path.read_text() for path in (tmp_path / "config").rglob("*.yaml")}
    naming = {name for name, text in texts.items() if "registry.example/outlast:7" in text}
    assert naming >= {"values.yaml", "outlast.clusterserviceversion.yaml", "catalog.yaml"}
    assert "registry.example/outlast:7" in (tmp_path / "config/manager/manager.yaml").read_text()
    assert not [name for name, text in texts.items() if re.search(r"image: outlast:", text, re.I)]


def test_kustomize_builds_what_outlast_install_applies():
    built = parsed(run(tool("kustomize"), "build", "config"))
    assert built == by_name([*crds(), namespace_object(), *access(), *manager()])


def test_the_chart_installs_the_same_by_default():
    assert run(tool("helm"), "lint", "--strict", "--kube-version", "1.30.0", CHART).returncode == 0
    rendered = parsed(helm_template(namespace="1234"))
    for crd in crds():
        kept = rendered[crd["kind"], crd["metadata"]["name"]]["metadata"].pop("annotations")
        assert kept == {"helm.sh/resource-policy": "keep"}
    template = rendered["Deployment", "outlast-operator"]["spec"]["template"]
    for part in ("metadata", "spec"):
        template[part] = {field: value for field, value in template[part].items() if value}
    assert rendered == by_name([*crds(), *access("1234"), *manager("1234")])


def test_the_chart_takes_its_values(tmp_path):
    rule = {"apiGroups": ["example.org"], "resources": ["widgets"], "verbs": ["*"]}
    placement = {"tolerations": [{"operator": "Exists"}], "nodeSelector": {"pool": "no"}, "priorityClassName": "high"}
    values = {
        **placement,
        "image": "registry.example/outlast:7",
        "env": [{"name": "NO_PROXY", "value": "1.10"}],
        "extraRules": [rule],
        "crds": {"keep": False},
        "catalog": {"public": False},
        "serviceMonitor": {"enabled": True, "labels": {"release": "prometheus"}},
    }
    (tmp_path / "values.json").write_text(json.dumps(values))
    rendered = parsed(helm_template("-f", tmp_path / "values.json"))

    pod = rendered["Deployment", "outlast-operator"]["spec"]["template"]["spec"]
    assert {field: pod[field] for field in placement} == placement
    assert (pod["containers"][0]["image"], pod["containers"][0]["env"][-1]) == (values["image"], values["env"][0])
    granted = rendered["ClusterRole", "outlast-operator-chart-rules"]
    assert (granted["rules"], granted["metadata"]["labels"]["outlast.dev/aggregate-to-operator"]) == ([rule], "true")
    assert not rendered["CustomResourceDefinition", "operands.outlast.dev"]["metadata"]["annotations"]
    monitor, service = rendered["ServiceMonitor", "outlast-operator"], rendered["Service", "outlast-metrics"]
    assert monitor["metadata"]["labels"]["release"] == "prometheus"
    assert monitor["spec"]["selector"]["matchLabels"].items() <= service["metadata"]["labels"].items()
    assert monitor["spec"]["endpoints"][0]["port"] == service["spec"]["ports"][0]["name"]
    assert ("PrometheusRule", "outlast-operator") not in rendered
    assert [kind for kind, name in rendered if name == "outlast-package-view"] == ["ClusterRole"]


def test_the_dashboard_is_labelled_for_the_sidecar_even_with_the_values_of_an_earlier_release(tmp_path):
    """`helm upgrade --reuse-values` leaves out the defaults that a newer chart has added."""
    chart = shutil.copytree(CHART, tmp_path / "chart")
    values = yaml.safe_load((chart / "values.yaml").read_text())
    del values["dashboard"]
    (chart / "values.yaml").write_text(yaml.safe_dump(values))

    def dashboard(*settings):
        rendered = run(tool("helm"), "template", chart, "--kube-version", "1.30.0", *(f"--set={s}" for s in settings))
        return parsed(rendered).get(("ConfigMap", "outlast-dashboard"))

    assert dashboard() is None
    assert dashboard("dashboard.enabled=true")["metadata"]["labels"]["grafana_dashboard"] == "1"
    own = dashboard("dashboard.enabled=true", "dashboard.labels.grafana_dashboard=ops", "dashboard.annotations.dir=k8s")
    assert (own["metadata"]["labels"]["grafana_dashboard"], own["metadata"]["annotations"]) == ("ops", {"dir": "k8s"})


@pytest.mark.parametrize("setting", ["replica=3", "replicas=many", "crds.kept=true"])
def test_the_chart_refuses_a_mistaken_value(setting):
    refused = helm_template("--set", setting)
    assert refused.returncode == 1
    assert setting.partition("=")[0].rpartition(".")[2] in refused.stderr


def test_the_bundle_is_one_that_both_olms_take():
    csv, others = read_bundle()
    spec = csv["spec"]
    assert [mode["type"] for mode in spec["installModes"] if mode["supported"]] == ["AllNamespaces"]
    assert not {"webhookdefinitions", "apiservicedefinitions"} & set(spec)
    assert list(spec["customresourcedefinitions"]) == ["owned"]
    assert {each["kind"] for each in others} == {
        "ClusterRole",
        "CustomResourceDefinition",
        "PodDisruptionBudget",
        "Service",
    }
    assert not [each for each in (csv, *others) if "namespace" in each["metadata"]]

    owned = spec["customresourcedefinitions"]["owned"]
    assert {each["name"] for each in owned} == {crd["metadata"]["name"] for crd in crds()}
    examples = json.loads(csv["metadata"]["annotations"]["alm-examples"])
    assert {each["kind"] for each in examples} == {each["kind"] for each in owned} - {"OperandPackage"}
    assert all(each["specDescriptors"] and each["statusDescriptors"] for each in owned)


def test_helm_finds_nothing_to_expand_in_the_bundle_and_the_examples_are_whole():
    files = [path for path in (ROOT / "config/bundle").rglob("*") if path.is_file()]
    assert files
    assert [path.name for path in files if "{{" in path.read_text()] == []
    template = json.loads(read_bundle()[0]["metadata"]["annotations"]["alm-examples"])[0]
    assert template == yaml.safe_load((ROOT / "config/samples/operandtemplate.yaml").read_text())


def test_the_bundle_its_image_and_the_catalog_agree():
    csv, _ = read_bundle()
    annotations = yaml.safe_load((ROOT / "config/bundle/metadata/annotations.yaml").read_text())["annotations"]
    assert dict(re.findall(r"^LABEL (.*)=(.*)$", (ROOT / "config/bundle/Dockerfile").read_text(), re.M)) == annotations
    package, channel, bundle = yaml.safe_load_all((ROOT / "config/catalog/outlast/catalog.yaml").read_text())
    assert package["name"] == annotations["operators.operatorframework.io.bundle.package.v1"]
    assert (
        package["defaultChannel"] == channel["name"] == annotations["operators.operatorframework.io.bundle.channels.v1"]
    )
    assert channel["entries"][0]["name"] == bundle["name"] == csv["metadata"]["name"]


def test_the_image_pins_every_dependency_within_its_declared_range():
    from packaging.requirements import Requirement

    text = (ROOT / "requirements.txt").read_text()
    pinned = dict(re.findall(r"^(\S+)==(\S+) \\\n +--hash=sha256:", text, re.M))
    assert len(pinned) == len(re.findall(r"^[^#\s]", text, re.M))
    for line in tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]:
        required = Requirement(line)
        assert pinned[required.name] in required.specifier


def test_the_releaser_imports_nothing_heavy():
    loaded = run(
        sys.executable, "-c", "import sys, outlast.cli.main, outlast.cli.commands.release; print(*sys.modules)"
    )
    assert "aiohttp" in loaded.stdout.split()
    assert not {"pydantic", "kopf", "kubernetes", "rich", "yaml", "jinja2", "cryptography"} & set(loaded.stdout.split())
